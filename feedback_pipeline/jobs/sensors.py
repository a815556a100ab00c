"""The sensors. Each compares a cheap key and asks for a run, so that the daemon does no heavy work."""

import time
from collections.abc import Collection

import dagster as dg

from feedback_pipeline.alerts.incidents import shown
from feedback_pipeline.assets.failures import Failure, failures_of
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.sources import decided_versions
from feedback_pipeline.events import exclusions, inbox
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.jobs.abandoned import fail_abandoned_runs
from feedback_pipeline.jobs.schedules import AssetJob
from feedback_pipeline.rollout import log
from feedback_pipeline.rules.store import awaiting_replay
from feedback_pipeline.sql.records import Import
from feedback_pipeline.training.tracking import ui_url
from feedback_pipeline.weeks import unfinished_week

_RUNNING = dg.DefaultSensorStatus.RUNNING
_BUSY = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
_KEY_TAG = "feedback-pipeline/sensor_key"
_HOUR, _DAY = 3600, 86_400


def _once(instance: dg.DagsterInstance, home: Home, job: str, key: object, every: int = _HOUR) -> list[dg.RunRequest]:
    """A run, unless the job is busy, or its last run had this key and wasn't cancelled.

    With the time in the key, a failure is tried again and a cool-down's end is noticed. Dagster's own run keys would
    pass over a change back to an earlier state, such as an exclusion that is undone.
    """
    fail_abandoned_runs(home, instance)
    if instance.get_runs(dg.RunsFilter(job_name=job, statuses=_BUSY), limit=1):
        return []
    hashed = digest(key, time.time() // every)
    for last in instance.get_runs(dg.RunsFilter(job_name=job), limit=1):
        if last.tags.get(_KEY_TAG) == hashed and last.status != dg.DagsterRunStatus.CANCELED:
            return []
    return [dg.RunRequest(tags={_KEY_TAG: hashed})]


def _events_key(home: Home, finished_only: bool = False) -> object:
    now = unfinished_week(home.settings.timezone)
    weeks = [week for week in home.events.weeks() if week < now or not finished_only]
    excluded = [exclusion.number for exclusion in exclusions.in_force(home.events)]
    # A new import can bring an excluded one's events back without adding a file.
    return home.events.listing(weeks), excluded, len(home.decisions.read(Import))


def outcomes_key(home: Home) -> str | None:
    """It changes with all that `live_release` goes by, or shows. None before the first release."""
    if not (changes := [len(state.changes) for state in log.states(home.decisions).values()]):
        return None
    return digest(_events_key(home), changes, home.settings.sections("rollout"), ui_url(home.models))


def alert_on(home: Home, failures: list[Failure]) -> None:
    for failure in failures:
        alerts_of(home).announce("failed_run", failure.subject, str(failure))


def new_events_sensor(home: HomeInfo, job: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(name=home.name("new_events"), job=job, minimum_interval_seconds=60, default_status=_RUNNING)
    def new_events(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Has new files in `schedule.inbox` ingested, and changes to the finished weeks' sources observed."""
        opened = home.open()
        folder = opened.place.resolve(opened.settings.schedule.inbox)
        delivered = inbox.new_files(opened.events, folder, opened.settings) if folder else None
        decided = list(decided_versions(opened, opened.calendar().begun).values())
        key = _events_key(opened, finished_only=True), delivered, decided
        return dg.SensorResult(_once(context.instance, opened, job.name, key))

    return new_events


def release_outcomes_sensor(home: HomeInfo, job: AssetJob) -> dg.SensorDefinition:
    @dg.sensor(name=home.name("release_outcomes"), job=job, minimum_interval_seconds=60, default_status=_RUNNING)
    def release_outcomes(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Has the gate look again whenever events arrive, so that a rollback takes minutes."""
        key = outcomes_key(opened := home.open())
        return dg.SensorResult(_once(context.instance, opened, job.name, key) if key else [])

    return release_outcomes


def approved_rules_sensor(home: HomeInfo, job: AssetJob) -> dg.SensorDefinition:
    @dg.sensor(name=home.name("approved_rules"), job=job, minimum_interval_seconds=60, default_status=_RUNNING)
    def approved_rules(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Has newly approved rules replayed."""
        opened = home.open()
        waiting = [(rule.rule_id, rule.history[-1].at) for rule in awaiting_replay(opened.decisions)]
        key = waiting, opened.settings.sections("rules", "training")
        return dg.SensorResult(_once(context.instance, opened, job.name, key) if waiting else [])

    return approved_rules


def feedback_monitor_sensor(home: HomeInfo, job: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(name=home.name("feedback_monitor"), job=job, minimum_interval_seconds=60, default_status=_RUNNING)
    def feedback_monitor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Has fresh events watched. Each alert, from there or elsewhere, goes to the `alerts` asset and the webhook."""
        last, alerts = int((context.cursor or "0").rpartition(":")[2]), alerts_of(opened := home.open())
        new, unsent = alerts.after(last), [alert.number for alert in alerts.undelivered()]
        return dg.SensorResult(
            _once(context.instance, opened, job.name, (_events_key(opened), unsent), every=300 if unsent else _DAY),
            asset_events=[dg.AssetObservation(home.key("alerts"), metadata=shown(alert)) for alert in new],
            cursor=str(new[-1].number if new else last),
        )

    return feedback_monitor


def failed_runs_sensor(home: HomeInfo, jobs: Collection[str], assets: set[dg.AssetKey]) -> dg.SensorDefinition:
    @dg.run_failure_sensor(name=home.name("failed_runs"), default_status=_RUNNING)
    def failed_runs(context: dg.RunFailureSensorContext) -> None:
        """Raises an alert for each of this home's jobs and assets that failed, or that a check blocked."""
        failures = failures_of(context.instance, context.dagster_run)
        if context.dagster_run.job_name not in jobs:
            failures = [failure for failure in failures if assets.intersection(failure.assets)]
        if failures:
            alert_on(home.open(), failures)

    return failed_runs


def unsynced_weeks_sensor(home: HomeInfo, assets: Collection[dg.AssetKey]) -> dg.SensorDefinition:
    return dg.AutomationConditionSensorDefinition(
        home.name("unsynced_weeks"),
        target=dg.AssetSelection.assets(*assets),
        description="Rebuilds the data of finished weeks whose inputs or settings have changed, the oldest first.",
        default_status=_RUNNING,
        use_user_code_server=True,
    )
