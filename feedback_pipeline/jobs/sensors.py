"""The sensors. Each compares a cheap key and asks for a run, so that the daemon does no heavy work."""

import time
import warnings

import dagster as dg

from feedback_pipeline.alerts.incidents import shown
from feedback_pipeline.assets.resources import HomeResource
from feedback_pipeline.assets.sources import decided_versions
from feedback_pipeline.events import exclusions, inbox
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout import log
from feedback_pipeline.rules.store import awaiting_replay
from feedback_pipeline.sql.records import Import
from feedback_pipeline.weeks import unfinished_week

from .instance import alert_on_failure, fail_abandoned_runs
from .upkeep import take_in_events, watch_feedback
from .weekly import check_release, release_rules

RUN_KEY = "feedback-pipeline/outcomes"
_RUNNING = dg.DefaultSensorStatus.RUNNING
_BUSY = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]


def _once(
    context: dg.SensorEvaluationContext, home: Home, job: str, *key: object, every: int = 3600
) -> list[dg.RunRequest]:
    """One run for each key. With the time in it, a failure is tried again and a cool-down's end is noticed."""
    fail_abandoned_runs(home, context.instance)
    is_busy = context.instance.get_runs(dg.RunsFilter(job_name=job, statuses=_BUSY), limit=1)
    return [] if is_busy else [dg.RunRequest(digest(key, time.time() // every))]


def _events_key(home: Home, finished_only: bool = False) -> object:
    now = unfinished_week(home.settings.timezone)
    weeks = [week for week in home.events.weeks() if week < now or not finished_only]
    # A new import can bring an excluded one's events back without adding a file.
    return (
        home.events.listing(weeks),
        [e.number for e in exclusions.in_force(home.events)],
        len(home.decisions.read(Import)),
    )


def outcomes_key(home: Home) -> str | None:
    """It changes with all that the gate goes by. None before the first release."""
    changes = [len(state.changes) for state in log.states(home.decisions).values()]
    return digest(_events_key(home), changes, home.settings.sections("rollout")) if changes else None


@dg.sensor(job=take_in_events, minimum_interval_seconds=60, default_status=_RUNNING)
def new_events(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    """Has new files in `schedule.inbox` ingested, and changes to the finished weeks' sources observed."""
    with home.opened() as folder:
        delivered = (box := folder.resolve(folder.settings.schedule.inbox)) and inbox.new_files(
            folder.events, box, folder.settings
        )
        decided = list(decided_versions(folder, folder.calendar().begun).values())
        return dg.SensorResult(
            _once(context, folder, take_in_events.name, _events_key(folder, True), delivered, decided)
        )


@dg.sensor(job=check_release, minimum_interval_seconds=60, default_status=_RUNNING)
def release_outcomes(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    """Has the gate look again whenever events arrive, so that a rollback takes minutes."""
    with home.opened() as folder:
        return dg.SensorResult(_once(context, folder, check_release.name, key) if (key := outcomes_key(folder)) else [])


@dg.sensor(job=release_rules, minimum_interval_seconds=60, default_status=_RUNNING)
def approved_rules(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    """Has newly approved rules replayed."""
    with home.opened() as folder:
        waiting = [(rule.rule_id, rule.history[-1].at) for rule in awaiting_replay(folder.decisions)]
        settings = folder.settings.sections("rules", "training")
        return dg.SensorResult(_once(context, folder, release_rules.name, waiting, settings) if waiting else [])


@dg.sensor(job=watch_feedback, minimum_interval_seconds=60, default_status=_RUNNING)
def feedback_monitor(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    """Has fresh events watched. Each alert, from there or elsewhere, goes to the `alerts` asset and the webhook."""
    last = int((context.cursor or "0").rpartition(":")[2])
    with home.opened() as folder:
        new, unsent = alerts_of(folder).after(last), [alert.number for alert in alerts_of(folder).undelivered()]
        return dg.SensorResult(
            _once(context, folder, watch_feedback.name, _events_key(folder), unsent, every=300 if unsent else 86_400),
            asset_events=[dg.AssetObservation("alerts", metadata=shown(alert)) for alert in new],
            cursor=str(new[-1].number if new else last),
        )


@dg.run_failure_sensor(default_status=_RUNNING)
def failed_runs(context: dg.RunFailureSensorContext, home: HomeResource) -> None:
    """Raises an alert for a run that failed, or that a check blocked."""
    with home.opened() as folder:
        alert_on_failure(folder, context.dagster_run, context.get_step_failure_events())


with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
    unsynced_weeks = dg.AutomationConditionSensorDefinition(
        "unsynced_weeks",
        target=dg.AssetSelection.all(),
        description="Rebuilds the data of finished weeks whose inputs or settings have changed, the oldest first.",
        default_status=_RUNNING,
        use_user_code_server=True,
    )

SENSORS = [new_events, unsynced_weeks, approved_rules, release_outcomes, feedback_monitor, failed_runs]
