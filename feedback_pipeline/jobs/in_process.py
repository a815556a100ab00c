"""`run`: doing in this process what the daemon would, by evaluating the same conditions until they ask for nothing."""

from collections.abc import Iterator
from datetime import date

import dagster as dg

from feedback_pipeline import definitions
from feedback_pipeline.assets import sources
from feedback_pipeline.assets.automation import Scope
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.progress import say

from .instance import alert_on_failure, fail_abandoned_runs
from .sensors import RUN_KEY, outcomes_key
from .weekly import check_release, release_rules, weekly_run

_MOST_BUILDS = 5
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Runner:
    def __init__(self, home: Home, instance: dg.DagsterInstance, scope: Scope) -> None:
        self._home, self._instance, self._definitions = home, instance, definitions.build(home, scope)
        self._weeks, self.assets = home.calendar().begun, definitions.graph_of(home).names
        fail_abandoned_runs(home, instance)
        sources.observe(instance, sources.event_versions(home, self._weeks))

    def requested(self, observe: bool = True) -> tuple[date, list[str]] | None:
        """The next week to work on, with those of its assets that can go now."""
        if observe:
            sources.observe(self._instance, sources.decided_versions(self._home, self._weeks))
        result = dg.evaluate_automation_conditions(self._definitions, self._instance)
        weeks = {name: own for name in self.assets if (own := result.get_requested_partitions(dg.AssetKey(name)))}
        if not weeks:
            return None
        [week] = set[str | None]().union(*weeks.values())
        return date.fromisoformat(str(week)), list(weeks)

    def execute(self, job: str, week: date | None = None, assets: list[str] | None = None, key: str = "") -> None:
        result = self._definitions.resolve_job_def(job).execute_in_process(
            run_config=_QUIET,
            instance=self._instance,
            partition_key=str(week) if week else None,
            asset_selection=list(map(dg.AssetKey, assets)) if assets else None,
            raise_on_error=False,
            tags={RUN_KEY: key} if key else {},
        )
        try:
            if not result.success:
                raise UserError(alert_on_failure(self._home, result.dagster_run, result.get_step_failure_events()))
        finally:
            alerts_of(self._home).deliver()

    def build(self) -> Iterator[tuple[date, list[str]]]:
        """Yields each week as it is done, with the assets that ran."""
        request = self.requested()
        while request:
            week, done = request[0], list[str]()
            while request and request[0] == week:
                say(f"Week of {week}: {', '.join(request[1])}")
                self.execute(weekly_run.name, *request)
                done += request[1]
                if done.count(name := request[1][0]) > _MOST_BUILDS:
                    raise UserError(f"What {name} reads for the week of {week} keeps changing. Run again later.")
                request = self.requested(observe=bool({"ab_gate", "promotion"} & set(request[1])))
            yield week, [name for name in self.assets if name in done]

    def release_rules(self) -> None:
        self.execute(release_rules.name)

    def check_release(self) -> bool:
        """Unless the gate has already looked at the same events and releases. Returns whether it did."""
        succeeded, has_looked = [dg.DagsterRunStatus.SUCCESS], False
        while (key := outcomes_key(self._home)) and not self._instance.get_runs(
            dg.RunsFilter(statuses=succeeded, tags={RUN_KEY: key}), limit=1
        ):
            self.execute(check_release.name, key=key)
            has_looked = True
        return has_looked
