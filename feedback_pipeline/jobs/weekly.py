"""The jobs, which select assets by group, and the weekly schedule."""

from datetime import date, timedelta

import dagster as dg

from feedback_pipeline.home.folder import Home, open_home
from feedback_pipeline.storage import outcomes
from feedback_pipeline.weeks import WEEK, week_of

# `run --until` takes these names, and its `patterns` has the report too.
GROUPS = ("edits", "report", "patterns", "datasets", "training", "gate")
PATTERN_GROUPS, DATA_GROUPS = GROUPS[:3], GROUPS[:4]


def _job(name: str, groups: tuple[str, ...], description: str):  # type: ignore[no-untyped-def]  # Dagster doesn't export the type
    # One process: starting another for each step would spend more time importing than working.
    selection = dg.AssetSelection.groups(*groups).materializable()
    return dg.define_asset_job(name, selection, description=description, executor_def=dg.in_process_executor)


weekly_run = _job("weekly_run", GROUPS, "One week, from raw events to promotion.")
refresh_data = _job("refresh_data", DATA_GROUPS, "One week, from raw events to a dataset version. Backfill this one.")
refresh_patterns = _job("refresh_patterns", PATTERN_GROUPS, "One week, from raw events to draft rules and the report.")
release_rules = _job("release_rules", ("rules",), "Replay the approved rules, and queue them for the gate.")
check_release = _job("check_release", ("live",), "Look at the running tests, and act on their verdicts.")
JOBS = [weekly_run, refresh_data, refresh_patterns, release_rules, check_release]


def background_scope(home: Home) -> dict[str, list[date]]:
    """The daemon keeps the finished weeks' data up to date, and what `promotion` says. The schedule trains."""
    calendar = home.calendar()
    promoted = [calendar.current] if outcomes.read(home.tables, "promotion", calendar.current) else []
    return dict.fromkeys(DATA_GROUPS, calendar.finished) | {"promotion": promoted}


def command_scope(only: date | None, until: str, home: Home) -> dict[str, list[date]]:
    """Data for every week, and training and the gate for the current one once it has ended.

    For one chosen week, the earlier ones are built only as far as it reads them.
    """
    calendar = home.calendar()
    chosen = [only] if only else [week for week in calendar.finished if week == calendar.current]
    every = [week for week in calendar.begun if week <= (only or week)]
    for_every = PATTERN_GROUPS if only else DATA_GROUPS
    return {group: every if group in for_every else chosen for group in GROUPS[: GROUPS.index(until) + 1]}


def weekly_schedule(home: Home) -> dg.ScheduleDefinition:
    timezone, grace = home.settings.timezone, home.settings.schedule.grace_hours
    days, hour = divmod(grace, 24)

    @dg.schedule(
        job=weekly_run,
        name="weekly",
        cron_schedule=f"0 {hour} * * {(1 + days) % 7}",
        execution_timezone=timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def weekly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Runs the week that has just ended, once the grace period for late events is over."""
        week = week_of(context.scheduled_execution_time, timezone) - WEEK
        if week != open_home(home.root).calendar().current:
            return dg.SkipReason(f"The week of {week} has no events, or only strays.")
        return dg.RunRequest(run_key=str(week), partition_key=str(week))

    return weekly


def daily_schedule(home: Home) -> dg.ScheduleDefinition:
    timezone = home.settings.timezone

    @dg.schedule(
        job=refresh_patterns,
        name="daily_patterns",
        cron_schedule="0 4 * * *",
        execution_timezone=timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def daily_patterns(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Refreshes the patterns, draft rules and report of yesterday's week, finished or not."""
        week = week_of(context.scheduled_execution_time - timedelta(days=1), timezone)
        if not open_home(home.root).events.files(week):
            return dg.SkipReason(f"The week of {week} has no events.")
        return dg.RunRequest(partition_key=str(week))

    return daily_patterns
