"""What failed in a run, in words that name the asset, the week and the cause."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime

import dagster as dg

from feedback_pipeline.errors import full_disk_message, user_error_names

_MAX_RUNS = 200
_FAILURES = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RESOURCE_INIT_FAILURE}


@dataclass(frozen=True)
class Failure:
    """Of one step, or of a whole run that stopped with no step to blame."""

    name: str
    assets: list[dg.AssetKey]
    week: date | None
    cause: str
    timestamp: float

    @property
    def subject(self) -> str:
        return f"{self.name} for the week of {self.week}" if self.week else self.name

    def __str__(self) -> str:
        return f"{self.subject} stopped, and earlier results stand. {self.cause}"


def _log_of(run: dg.DagsterRun) -> str:
    if url := os.environ.get("FEEDBACK_DAGSTER_URL"):
        return f"Its full log is at {url.rstrip('/')}/runs/{run.run_id}."
    return f"Its full log is in the Dagster UI, at /runs/{run.run_id}."


def _cause(event: dg.DagsterEvent, run: dg.DagsterRun) -> str:
    errors = [getattr(event.event_specific_data, "error", None)]
    while errors[-1] and errors[-1].cause:
        errors.append(errors[-1].cause)
    if not errors[-1]:
        return _log_of(run)
    for error in errors:
        if error and error.cls_name in user_error_names():
            return str(error.message.partition(": ")[2].strip())
    first_line = errors[-1].message.strip().partition("\n")[0]
    return full_disk_message(str(errors[0])) or f"An unexpected error: {first_line.rstrip('.')}. {_log_of(run)}"


def failures_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[Failure]:
    kinds = _FAILURES | {dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED, dg.DagsterEventType.RUN_FAILURE}
    entries = instance.all_logs(run.run_id, of_type=kinds)
    planned: dict[dg.AssetKey, str | None] = {}
    week = None
    for entry in entries:
        if (event := entry.get_dagster_event()).is_asset_materialization_planned and event.asset_key:
            planned[event.asset_key] = event.step_key
    with suppress(ValueError):  # it has no partition, or one of a team's own
        week = date.fromisoformat(run.tags.get("dagster/partition", ""))

    failures = []
    for entry in (entry for entry in entries if entry.dagster_event_type in _FAILURES):
        step = entry.step_key if entry.dagster_event_type == dg.DagsterEventType.STEP_FAILURE else None
        assets = [key for key, planned_in in planned.items() if step in (None, planned_in)]
        cause = _cause(entry.get_dagster_event(), run)
        failures.append(Failure(step or _name_of(run, assets), assets, week, cause, entry.timestamp))
    if not failures:
        cause, ended = f"The run ended before it finished. {_log_of(run)}", max(e.timestamp for e in entries)
        failures.append(Failure(_name_of(run, list(planned)), list(planned), week, cause, ended))
    return failures


def _name_of(run: dg.DagsterRun, assets: list[dg.AssetKey]) -> str:
    """A selection of assets runs under a job name that is Dagster's own."""
    if assets and (run.asset_selection or run.job_name.startswith("__")):
        return f"The build of {', '.join(sorted(key.to_user_string() for key in assets))}"
    return run.job_name


def failures_since(instance: dg.DagsterInstance, weeks: Collection[date], since: float = 0) -> list[Failure]:
    """Of the runs of these weeks, oldest first."""
    if not weeks:
        return []
    failed = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.FAILURE],
        tags={"dagster/partition": list(map(str, weeks))},
        updated_after=datetime.fromtimestamp(since, UTC),
    )
    return [
        failure
        for run in reversed(instance.get_runs(failed, limit=_MAX_RUNS))
        for failure in failures_of(instance, run)
    ]
