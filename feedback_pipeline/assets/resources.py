"""The home as a resource, and the IO manager of its tables."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import date
from typing import Self

import dagster as dg

from feedback_pipeline.errors import UserError, reporting_full_disk
from feedback_pipeline.home.folder import Home, locate, open_home, reach
from feedback_pipeline.stage import Result
from feedback_pipeline.storage import outcomes
from feedback_pipeline.storage.tables import Stored


class HomeResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The folder or the address of a team's data. Its settings are read afresh for each step."""

    root: str

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        """In a shared home a run holds a lock of its own, by which other hosts can tell that it is alive."""
        _, database = reach(locate(self.root))
        with database.lock(context.run.run_id) if database and context.run else nullcontext():
            yield self

    @contextmanager
    def opened(self) -> Iterator[Home]:
        try:
            with reporting_full_disk():
                yield open_home(locate(self.root))
        except UserError as error:
            raise dg.Failure(str(error), allow_retries=False) from None


class ParquetIOManager(dg.ConfigurableIOManager):
    """Stores a stage's result under its week, and hands an asset those weeks of an input that have events."""

    home: HomeResource

    def handle_output(self, context: dg.OutputContext, obj: tuple[Result, str]) -> None:
        with self.home.opened() as home:
            week = date.fromisoformat(context.asset_partition_key)
            outcomes.save(home.tables, context.asset_key.path[-1], week, *obj)

    def load_input(self, context: dg.InputContext) -> Stored:
        assert context.upstream_output is not None
        asset, wanted = context.asset_key.path[-1], context.asset_partition_keys if context.has_asset_partitions else []
        with self.home.opened() as home:
            weeks = [week for week in home.events.weeks() if str(week) in wanted]
            for week in (w for w in weeks if home.events.files(w) and not outcomes.read(home.tables, asset, w)):
                raise UserError(f"It needs {asset} for the week of {week}. Backfill that, or `feedback-pipeline run`.")
            return home.tables.stored(context.upstream_output.definition_metadata["tables"], weeks)

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        with self.home.opened() as home:
            home.publish_views()
