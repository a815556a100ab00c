"""The home's own Dagster instance, and what becomes of a run that fails or is killed in it."""

import time
from collections.abc import Sequence
from pathlib import Path

import dagster as dg
import psutil
import yaml

from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.storage.files import write_text

_SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "run_monitoring": {"enabled": True},
    # One weekly run at a time, however it was launched, since each uses every core. Release checks don't wait.
    "concurrency": {"pools": {"default_limit": 1, "granularity": "run"}},
}
_STARTING_SECONDS = 30
_UNCAPTURED = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
_KEPT_OPEN: dict[str, object] = {"module": "feedback_pipeline.jobs.event_storage", "class": "KeptOpenEventLog"}


def instance_folder(home: Home) -> str:
    """Its settings gain what they lack, and keep what the team has set."""
    file = home.local / "dagster" / "dagster.yaml"
    found = (yaml.safe_load(file.read_bytes()) if file.exists() else None) or {}
    wanted = found | {name: values | found.get(name, {}) for name, values in _SETTINGS.items()}
    if database := home.database:
        wanted["storage"] = {"postgres": {"postgres_url": str(database.url("_dagster"))}}
    if wanted != found:
        write_text(file, yaml.safe_dump(wanted))
    return str(file.parent)


def command_instance(home: Home) -> dg.DagsterInstance:
    """A command's output goes to its terminal, and capturing it would start four processes for each run."""
    folder, overrides = Path(instance_folder(home)), dict[str, object](compute_logs=_UNCAPTURED)
    if not {"storage", "event_log_storage"} & yaml.safe_load((folder / "dagster.yaml").read_bytes()).keys():
        overrides["event_log_storage"] = _KEPT_OPEN | {"config": {"base_dir": str(folder / "history" / "runs")}}
    instance = dg.DagsterInstance.local_temp(str(folder), overrides)
    if home.database:  # or it connects afresh for each event
        instance.optimize_for_webserver(statement_timeout=0, pool_recycle=60, max_overflow=-1)
    return instance


def _is_alive(home: Home, start: dg.EventLogRecord) -> bool:
    if database := home.database:
        return time.time() - start.timestamp < _STARTING_SECONDS or database.is_taken(start.run_id)
    try:
        process = psutil.Process(start.event_log_entry.get_dagster_event().pid)
        return bool(process.create_time() <= start.timestamp + 5 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def fail_abandoned_runs(home: Home, instance: dg.DagsterInstance) -> None:
    """Dagster's default launcher can't tell that a run's process is gone, and it would hold the pool for ever."""
    if isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
            starts = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.RUN_START).records
            if not any(_is_alive(home, start) for start in starts):
                instance.report_run_failed(run, "The process that ran it was stopped.")


def failure_message(failures: Sequence[dg.DagsterEvent]) -> str:
    error = failures[0].step_failure_data.error if failures else None
    while error and error.cause and error.cls_name != "Failure":
        error = error.cause
    message = error.message.strip() if error else "The run stopped before it finished."
    return message.removeprefix("dagster._core.definitions.events.Failure: ")


def alert_on_failure(home: Home, run: dg.DagsterRun, failures: Sequence[dg.DagsterEvent]) -> str:
    step, week = failures[0].step_key if failures else run.job_name, run.tags.get("dagster/partition")
    where = f"{step} for the week of {week}" if week else str(step)
    said = f"{where} stopped, and earlier results stand. {failure_message(failures)}"
    alerts_of(home).announce("failed_run", where, said)
    return said
