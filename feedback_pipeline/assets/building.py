"""One week of one asset: holding the lock, checking the result before it is stored, and telling Dagster."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

import dagster as dg

from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.metadata import metadata_of
from feedback_pipeline.assets.provenance import BUILT_FROM, DATA_VERSION, Provenance, for_this_hour
from feedback_pipeline.assets.specs import Group, group_of, tables_of
from feedback_pipeline.errors import UserError
from feedback_pipeline.events.log import EventLog, require_no_unfinished_erasure
from feedback_pipeline.home.diagnosis import reporting_damage
from feedback_pipeline.schemas.checks import ADVICE, Check, check_schema
from feedback_pipeline.stage import Result, Summary
from feedback_pipeline.storage import outcomes
from feedback_pipeline.storage.tables import Tables
from feedback_pipeline.weeks import window_of

Events = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]


@dataclass(frozen=True)
class WeekBuild:
    context: dg.AssetExecutionContext
    spec: dg.AssetSpec
    events: EventLog
    tables: Tables
    week: date
    window: list[date]
    """The weeks with events in the rolling window that ends with it."""
    built_from: str

    @classmethod
    def start(cls, context: dg.AssetExecutionContext, home: HomeInfo, asset: str) -> "WeekBuild":
        """The inputs' versions are taken before the work, so that what arrives meanwhile leaves the week unsynced."""
        events, spec = home.events.get(context), context.assets_def.specs_by_key[home.key(asset)]
        week, weeks = date.fromisoformat(context.partition_key), events.weeks()
        window = window_of(weeks, week, home.settings.datasets.window_weeks)
        built_from = Provenance(context.instance, weeks).built_from(spec, week)
        return cls(context, spec, events, home.tables.get(context), week, window, built_from)

    @property
    def _asset(self) -> str:
        return self.spec.key.path[-1]

    @property
    def _is_selected(self) -> bool:
        """False when only its checks are."""
        return self.spec.key in self.context.selected_asset_keys

    def existing(self, summary: type[Summary] = Summary) -> Result | None:
        """The result if there is no stage to run: the week has no raw events, or only the checks are selected."""
        if not self.events.files(self.week):
            return Result(summary(), {table: table.empty() for table in tables_of(self.spec)})
        if not self._is_selected:
            return outcomes.load(self.tables, self._asset, self.week, tables_of(self.spec), summary)
        return None

    def finish(self, result: Result, more_checks: Iterable[Check] = (), metadata: Mapping[str, Any] = {}) -> Events:
        """A result that fails a check isn't stored, and a skip is only observed, so neither shows as materialised.

        `more_checks` are taken once the tables have passed `schema`.
        """
        if self.week in self.events.expired_weeks():
            self._observe("its raw events have expired", self._known_tags())
            return
        found = [check_schema(result.frames)] if result.frames else []
        if all(check.passed for check in found):
            found += more_checks
        if failed := [check for check in found if not check.passed]:
            outcomes.block(self.tables, self._asset, self.week, failed)
        elif self._is_selected:
            yield from self._materialise(result, metadata)

        selected = {key.name for key in self.context.selected_asset_check_keys}
        for check in (check for check in found if check.name in selected):
            shown = {"detail": check.detail} | ({} if check.passed else {"what to do": ADVICE[check.name]})
            yield dg.AssetCheckResult(check_name=check.name.value, passed=check.passed, metadata=shown)
        if failed:
            raise UserError(f"It failed the check {failed[0]}")

    def _known_tags(self) -> dict[str, str]:
        return {DATA_VERSION: Provenance(self.context.instance, [self.week]).version(self.spec.key, self.week)}

    def _observe(self, reason: str, tags: Mapping[str, str]) -> None:
        observation = dg.AssetObservation(
            self.spec.key, partition=str(self.week), metadata={"skipped": reason}, tags=tags
        )
        self.context.log_event(observation)

    def _materialise(self, result: Result, metadata: Mapping[str, Any]) -> Events:
        if not self.events.files(self.week):
            if group_of(self.spec) in (Group.TRAINING, Group.GATE):
                self._observe("no events", {})
            else:  # with no rows and no file. Were it skipped, Dagster would skip the checks of all that follows.
                yield dg.MaterializeResult(asset_key=self.spec.key, metadata={"dagster/partition_row_count": 0})
            return
        tags = {BUILT_FROM: for_this_hour(self.built_from) if result.is_provisional else self.built_from}
        if result.skipped:
            outcomes.save(self.tables, self._asset, self.week, result)
            self._observe(result.skipped, tags | {DATA_VERSION: result.data_version})
            return
        tables = tables_of(self.spec)
        rows = {"dagster/partition_row_count": result.rows(tables[-1])} if tables else {}
        yield dg.MaterializeResult(
            asset_key=self.spec.key,
            value=result,
            data_version=dg.DataVersion(result.data_version),
            tags=tags,
            metadata=metadata_of(result.summary) | rows | dict(metadata),
        )


@contextmanager
def building(context: dg.AssetExecutionContext, home: HomeInfo, asset: str) -> Iterator[WeekBuild]:
    """Under the tables' lock, so that `forget` can't come between what a stage reads and what it stores."""
    tables = home.tables.get(context)
    with tables.lock, tables.place.glancing(), reporting_damage(tables.root):
        require_no_unfinished_erasure(tables.place)
        yield WeekBuild.start(context, home, asset)
