"""Ending the runs that nothing works on any more, in a home's own Dagster instance. Each would hold the pool."""

import time

import dagster as dg
import psutil

from feedback_pipeline.assets.resources import is_instance_of
from feedback_pipeline.home.folder import Home

BY_COMMAND = "feedback-pipeline/command"
"""The tag of a run that a command works on in its own process."""
_STARTING_SECONDS = 30
_LAUNCHED = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def _is_alive(home: Home, start: dg.EventLogRecord) -> bool:
    if home.database:
        return time.time() - start.timestamp < _STARTING_SECONDS or home.is_locked(start.run_id)
    try:
        process = psutil.Process(start.event_log_entry.get_dagster_event().pid)
        return bool(process.create_time() <= start.timestamp + 5 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def fail_abandoned_runs(home: Home, instance: dg.DagsterInstance) -> None:
    """Dagster's default launcher can't tell that a run's process is gone. A team's own instance is left alone."""
    if is_instance_of(home, instance) and isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
            starts = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.RUN_START).records
            if not any(_is_alive(home, start) for start in starts):
                instance.report_run_failed(run, "The process that ran it was stopped.")


def cancel_launched_runs(instance: dg.DagsterInstance) -> None:
    """For when the servers that run them stop or start. That is no failure, so their work is asked for again."""
    if isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        for run in instance.get_runs(dg.RunsFilter(statuses=_LAUNCHED)):
            if BY_COMMAND not in run.tags:
                instance.report_run_canceled(run, "`feedback-pipeline ui` was stopped.")
