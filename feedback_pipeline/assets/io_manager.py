"""The IO manager of a home's weekly assets."""

from dataclasses import dataclass
from datetime import date
from typing import Any, get_args

import dagster as dg
import polars as pl
import pyarrow as pa
from pydantic import PrivateAttr

from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import Home, ensure_home, locate
from feedback_pipeline.schemas.table import DECLARED
from feedback_pipeline.sql import queries
from feedback_pipeline.stage import Result, Summary
from feedback_pipeline.storage import outcomes
from feedback_pipeline.storage.tables import Stored


@dataclass(frozen=True)
class StoredWithSummary:
    """One week of an asset."""

    tables: Stored
    summary: dict[str, Any]


def _weeks_of(context: dg.InputContext, home: Home) -> list[date]:
    """Those that are asked for and have events. Raises if one isn't built, or failed a check.

    An asset without partitions asks for every week, and goes without the one that hasn't ended.
    """
    asset, asked = context.asset_key.path[-1], context.asset_partition_keys if context.has_asset_partitions else []
    weeks = [week for week in home.events.weeks() if str(week) in asked]
    outcomes.require_checks_passed(home.tables, [asset], weeks)
    for week in (week for week in weeks if home.events.files(week) and not outcomes.read(home.tables, asset, week)):
        if context.has_partition_key or week in home.calendar().finished:
            raise UserError(f"It needs {asset} for the week of {week}. Backfill that, or `feedback-pipeline run`.")
    return weeks


def _as_frame(rows: pl.DataFrame, annotation: Any) -> Any:
    kind = (get_args(annotation) or [annotation])[0]  # of an optional one too
    if kind is pl.LazyFrame:
        return rows.lazy()
    if kind.__module__.partition(".")[0] == "pandas":  # so that a run needn't import it
        return rows.to_pandas()
    return rows.to_arrow() if kind is pa.Table else rows


class ParquetIOManager(dg.ConfigurableIOManager):
    """Stores a stage's `Result` under its week: the tables as Parquet, and the summary as JSON.

    An input is loaded as its annotation asks: as a polars, pandas or Arrow frame with the rows that analysts see;
    as `Stored`, which scans any of the asset's tables; as the stage's `Summary`; or as both.
    """

    home: str
    _has_stored: bool = PrivateAttr(default=False)

    def handle_output(self, context: dg.OutputContext, obj: Result) -> None:
        week = date.fromisoformat(context.asset_partition_key)
        outcomes.save(ensure_home(locate(self.home)).tables, context.asset_key.path[-1], week, obj)
        self._has_stored = True

    def load_input(self, context: dg.InputContext) -> Any:
        assert context.upstream_output is not None
        home, asset, kind = ensure_home(locate(self.home)), context.asset_key.path[-1], context.dagster_type.typing_type
        if isinstance(kind, type) and issubclass(kind, Summary):
            return outcomes.summary(home.tables, asset, date.fromisoformat(context.asset_partition_key), kind) or kind()
        with home.place.glancing():
            tables, weeks = context.upstream_output.definition_metadata["tables"], _weeks_of(context, home)
        if kind is Stored:
            return home.tables.stored(tables, weeks)
        if kind is StoredWithSummary:
            outcome = outcomes.read(home.tables, asset, date.fromisoformat(context.asset_partition_key))
            return StoredWithSummary(home.tables.stored(tables, weeks), outcome.summary if outcome else {})
        if not tables:
            raise UserError(f"{asset} has no table to load. Name it in `deps`.")
        return _as_frame(queries.weeks_of(home.tables, home.settings.timezone, DECLARED[tables[-1]], weeks), kind)

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        if self._has_stored:
            ensure_home(locate(self.home)).publish_views()
