"""Making a weekly asset of a function: its partitions, versions, checks and pool, and what Dagster is told."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import dagster as dg
import polars as pl

from feedback_pipeline import __version__
from feedback_pipeline.errors import UserError
from feedback_pipeline.frames import Spill
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.assembly import CHECKED_DATA
from feedback_pipeline.home.folder import Home
from feedback_pipeline.schemas import RAW, Table
from feedback_pipeline.schemas.checks import ADVICE, MEANINGS, Check
from feedback_pipeline.settings import Settings
from feedback_pipeline.stage import Result
from feedback_pipeline.storage import outcomes
from feedback_pipeline.storage.tables import spilling
from feedback_pipeline.weeks import unfinished_week

from .automation import DATA_VERSION, Provenance
from .metadata import columns_of, metadata_of
from .resources import HomeResource

POOL = "weekly"
REVISION = 8
"""Part of every code version. Raise it when a stage gives other rows, so that each home builds them again."""

Mappings = Mapping[str, dg.PartitionMapping | None]
"""Upstream assets, each with the weeks that are read of it. None is the asset's own week."""
_NONE: Mappings = {}
Events = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]


@dataclass(frozen=True)
class Step:
    """What an asset's function gets beside its inputs."""

    home: Home
    week: date
    settings: Settings
    """Only the sections that the asset declares."""
    spill: Spill = lambda chunks: pl.concat(chunks).lazy()
    metadata: dict[str, Any] = field(default_factory=dict)
    """More for the UI to show."""


Compute = Callable[..., Result]


def _data_version(result: Result) -> tuple[str, list[int]]:
    """A hash of the rows, or else of the summary, and each table's number of rows."""
    totals = pl.len(), pl.struct(pl.all()).hash().sum()
    sums = [
        frame.lazy().select(*table.columns).select(totals).collect().row(0) for table, frame in result.frames.items()
    ]
    said = not sums and result.summary.model_dump(mode="json", serialize_as_any=True)
    return digest(sums, dict(result.documents), said, result.skipped), [rows for rows, _ in sums]


def _reported(context: dg.AssetExecutionContext, checks: Sequence[Check]) -> Events:
    selected = {key.name for key in context.selected_asset_check_keys}
    for check in (check for check in checks if check.name in selected):
        said = {"detail": check.detail} | ({} if check.passed else {"what to do": ADVICE[check.name]})
        yield dg.AssetCheckResult(check_name=check.name, passed=check.passed, metadata=said)


def materialise(
    context: dg.AssetExecutionContext, home: Home, key: dg.AssetKey, work: Callable[[Step], Result]
) -> Events:
    """A skip is only observed, and a table that fails a check isn't stored, so neither shows as materialised."""
    spec, name, week = context.assets_def.specs_by_key[key], key.path[-1], date.fromisoformat(context.partition_key)
    with home.tables.lock, spilling(home.events.scratch) as spill:
        if home.events.unfinished_erasure.exists():
            raise UserError("An erasure was interrupted. Finish it with `feedback-pipeline forget --resume`.")
        if not home.events.files(week):
            reason = "its raw events have expired" if week in home.events.weeks() else "no events"
            context.log_event(dg.AssetObservation(key, partition=str(week), metadata={"skipped": reason}))
            return
        outcomes.require_checks_passed(home.tables, spec.metadata["blocked_by"], home.window(week))
        tags_for = Provenance(context.instance, home.events.weeks()).tags_for(spec, week)
        result = work(step := Step(home, week, home.settings.only(*spec.metadata["settings"]), spill))
        (version, rows), tags = _data_version(result) if result.passed else ("", []), tags_for(result.is_provisional)
        if not (result.frames and result.passed):  # there is no table for the IO manager
            outcomes.save(home.tables, name, week, result, version)
        if result.skipped:
            shown, tags = {"skipped": result.skipped}, tags | {DATA_VERSION: version}
            context.log_event(dg.AssetObservation(key, partition=str(week), metadata=shown, tags=tags))
        elif result.passed:
            counted = {"dagster/partition_row_count": rows[-1]} if rows else {}
            stored: dict[str, Any] = {"value": (result, version)} if result.frames else {}
            metadata = metadata_of(result.summary) | step.metadata | counted
            yield dg.MaterializeResult(
                asset_key=key, data_version=dg.DataVersion(version), tags=tags, metadata=metadata, **stored
            )
    yield from _reported(context, result.checks)
    for check in (check for check in result.checks if not check.passed):
        raise UserError(f"It failed the check {check}")


class WeeklyGraph:
    """The assets of one home, whose events and settings shape their partitions and versions."""

    def __init__(self, home: Home, condition: dg.AutomationCondition[dg.AssetKey] | None) -> None:
        self._settings, self._condition = home.settings, condition
        first = min([*home.calendar().begun, unfinished_week(timezone := home.settings.timezone)])
        self.weeks = dg.WeeklyPartitionsDefinition(start_date=str(first), day_offset=1, end_offset=1, timezone=timezone)
        reach = home.settings.datasets.window_weeks - 1
        self.window, self.earlier, self.lately = (
            self._back(reach, 0),
            self._back(reach, 1),
            self._back(min(reach, 4), 1),
        )
        self.definitions: list[dg.AssetsDefinition | dg.AssetSpec] = []
        self.functions: dict[str, Compute] = {}
        self._tables, self._ancestors = {"raw_events": RAW}, dict[str, set[str]]()

    @staticmethod
    def _back(first: int, last: int) -> dg.PartitionMapping:
        offsets = {"start_offset": -max(first, last), "end_offset": -last}
        return dg.TimeWindowPartitionMapping(**offsets, allow_nonexistent_upstream_partitions=True)

    @property
    def names(self) -> list[str]:
        """Of the weekly assets, in the order that they were defined."""
        return list(self._ancestors)

    def specs(self) -> list[dg.AssetSpec]:
        specs = {
            s.key.path[-1]: s for own in self.definitions if isinstance(own, dg.AssetsDefinition) for s in own.specs
        }
        return [specs[name] for name in self.names]

    def options(self, name: str, upstream: Sequence[str], settings: Sequence[str], **metadata: Any) -> dict[str, Any]:
        """What `dg.asset` and `dg.AssetSpec` share."""
        self._ancestors[name] = {far for near in upstream for far in (near, *self._ancestors.get(near, ()))} - {name}
        blocked_by = [asset for asset in CHECKED_DATA if asset in self._ancestors[name]]
        return {
            "partitions_def": self.weeks,
            "code_version": digest(__version__, REVISION, self._settings.sections(*settings)),
            "automation_condition": self._condition,
            "metadata": {"settings": list(settings), "blocked_by": blocked_by, "tables": []} | metadata,
        }

    def asset(
        self,
        *,
        ins: Mappings = _NONE,
        deps: Mappings = _NONE,
        settings: Sequence[str] = (),
        tables: Sequence[Table] = (),
        derived_from: Sequence[str] = (),
        checks: Sequence[str] = (),
        **more: Any,
    ) -> Callable[[Compute], None]:
        """As `dg.asset`, for a function of a `Step` and its `ins`. The last of its `tables` is the one shown."""

        def define(function: Compute) -> None:
            name = function.__name__
            self.functions[name], read = (
                function,
                {key: self._tables[key] for key in {**ins, **deps} if key in self._tables},
            )
            self._tables |= {name: tables[-1]} if tables else {}
            shown = columns_of(tables[-1], read, derived_from) if tables else {}
            weekly: dict[str, Any] = {"asset": name, "blocking": True, "partitions_def": self.weeks}
            check_specs = [dg.AssetCheckSpec(check, description=MEANINGS[check], **weekly) for check in checks]

            options = self.options(name, [*ins, *deps], settings, tables=[table.name for table in tables], **shown)

            # Unless it can run without its checks, Dagster also requests the earlier weeks that it reads of itself.
            @dg.multi_asset(
                name=name,
                description=function.__doc__,
                partitions_def=options.pop("partitions_def"),
                outs={name: dg.AssetOut(is_required=False, description=function.__doc__, **options, **more)},
                ins={"earlier" if key == name else key: dg.AssetIn(key, partition_mapping=m) for key, m in ins.items()},
                deps=[dg.AssetDep(key, partition_mapping=mapping) for key, mapping in deps.items()],
                check_specs=check_specs,
                can_subset=True,
                pool=POOL,
            )
            def asset(context: dg.AssetExecutionContext, home: HomeResource, **inputs: Any) -> Events:
                with home.opened() as folder:
                    if context.selected_asset_keys:
                        yield from materialise(context, folder, dg.AssetKey(name), lambda s: function(s, **inputs))
                    elif outcome := outcomes.read(folder.tables, name, date.fromisoformat(context.partition_key)):
                        yield from _reported(context, outcome.checks)

            self.definitions.append(asset)

        return define
