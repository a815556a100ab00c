"""`run`: doing in this process what the daemon would, by evaluating the same conditions until they ask for nothing."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial

import dagster as dg

from feedback_pipeline.assets import sources
from feedback_pipeline.assets.automation import Scope
from feedback_pipeline.assets.failures import Failure, failures_of
from feedback_pipeline.assets.graph import specs_of, weekly_assets
from feedback_pipeline.assets.home_info import load_home_info
from feedback_pipeline.assets.provenance import Partition
from feedback_pipeline.assets.specs import Group, groups_until, keys_in
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.jobs.abandoned import BY_COMMAND, fail_abandoned_runs
from feedback_pipeline.jobs.assembly import assemble
from feedback_pipeline.jobs.scopes import wanted_by_run
from feedback_pipeline.jobs.sensors import alert_on, outcomes_key
from feedback_pipeline.progress import say

_MOST_BUILDS = 5
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_OUTCOMES_TAG = "feedback-pipeline/outcomes"


@dataclass(frozen=True)
class Request:
    week: date
    assets: list[dg.AssetKey]


class Runner:
    def __init__(self, home: Home, instance: dg.DagsterInstance, until: Group, only: date | None = None) -> None:
        self._home, self._instance, self._weeks = home, instance, home.calendar().begun
        self.info = load_home_info(home.address)
        self.failures: list[Failure] = []
        """Its own. Whatever failed in another run is tried once more."""
        assets, scope = weekly_assets(self.info), Scope(partial(wanted_by_run, until, only), lambda *_: self.failures)
        self.specs, self._definitions = specs_of(assets), assemble(self.info, assets, scope)
        self.last_built: set[dg.AssetKey | None] = set()
        """What the last run built or skipped: not what failed, or followed something that did."""
        fail_abandoned_runs(home, instance)
        sources.observe(instance, self.info, sources.event_versions(home, self._weeks))

    def _requested(self) -> Request | None:
        """The next week to work on, with those of its assets that can go now."""
        sources.observe(self._instance, self.info, sources.decided_versions(self._home, self._weeks))
        try:
            with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
                result = dg.evaluate_automation_conditions(self._definitions, self._instance)
        except Exception as error:  # Dagster wraps whatever a condition raises
            if isinstance(error.__cause__, UserError):
                raise error.__cause__ from None
            raise
        weeks = {spec.key: week for spec in self.specs for week in result.get_requested_partitions(spec.key)}
        return Request(date.fromisoformat(str(*set(weeks.values()))), list(weeks)) if weeks else None

    def execute(
        self,
        job: str,
        week: date | None = None,
        assets: list[dg.AssetKey] | None = None,
        tags: dict[str, str] | None = None,
    ) -> bool:
        """Returns whether it succeeded. If not, `failures` says why."""
        result = self._definitions.resolve_job_def(job).execute_in_process(
            run_config=_QUIET,
            instance=self._instance,
            partition_key=str(week) if week else None,
            asset_selection=assets,
            raise_on_error=False,
            tags={BY_COMMAND: "run"} | (tags or {}),
        )
        events = (*result.get_asset_materialization_events(), *result.get_asset_observation_events())
        self.last_built = {event.asset_key for event in events}
        if not result.success:
            self.failures += (failures := failures_of(self._instance, result.dagster_run))
            alert_on(self._home, failures)
        alerts_of(self._home).deliver()
        return result.success

    def _execute_requested(self, request: Request) -> Request:
        say(f"Week of {request.week}: {', '.join(key.path[-1] for key in request.assets)}")
        self.execute("weekly_run", request.week, request.assets)
        return request

    def _build_next(self) -> Request | None:
        """Each choice is made under a lock, so that two commands at once don't both do the same work."""
        data = keys_in(self.specs, groups_until(Group.DATASETS))
        with self._home.tables.lock:
            if not (request := self._requested()):
                return None
            if set(keys_in(self.specs, [Group.TRAINING])).isdisjoint(request.assets):
                return self._execute_requested(request)
            if first := [key for key in request.assets if key in data]:
                return self._execute_requested(Request(request.week, first))
        with self._home.models.training_lock:
            request = self._requested()
            return request and self._execute_requested(request)

    def build(self) -> Iterator[Request]:
        """Yields each request once it has run."""
        builds = Counter[Partition]()
        while request := self._build_next():
            yield request
            builds[first := request.assets[0], request.week] += 1
            if builds[first, request.week] > _MOST_BUILDS:
                raise UserError(f"What {first.path[-1]} reads for {request.week} keeps changing. Run again later.")

    def check_release(self) -> bool:
        """Unless the gate has already looked at the same events and releases. Returns whether it did."""
        has_looked = False
        while key := outcomes_key(self._home):
            looks = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS], tags={_OUTCOMES_TAG: key})
            if self._instance.get_runs(looks, limit=1) or not self.execute("check_release", tags={_OUTCOMES_TAG: key}):
                break
            has_looked = True
        return has_looked

    def raise_if_failed(self) -> None:
        if self.failures:
            raise UserError("\n".join(map(str, self.failures)))
