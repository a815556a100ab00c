"""The jobs that select a home's assets, and the schedules that run them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import dagster as dg

from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.specs import Group, groups_until, keys_in
from feedback_pipeline.weeks import WEEK, week_of

AssetJob = Any
"""What `define_asset_job` returns. Dagster doesn't export its type."""


@dataclass(frozen=True)
class AssetJobs:
    weekly_run: AssetJob
    refresh_data: AssetJob
    refresh_patterns: AssetJob
    release_rules: AssetJob
    check_release: AssetJob


def asset_jobs(home: HomeInfo, weekly: Sequence[dg.AssetSpec]) -> AssetJobs:
    def job(name: str, keys: list[dg.AssetKey], description: str) -> AssetJob:
        # One process: starting another for each step would spend more time importing than working.
        return dg.define_asset_job(home.name(name), keys, description=description, executor_def=dg.in_process_executor)

    def until(last: Group) -> list[dg.AssetKey]:
        return keys_in(weekly, groups_until(last))

    return AssetJobs(
        job("weekly_run", until(Group.GATE), "One week, from raw events to promotion."),
        job("refresh_data", until(Group.DATASETS), "One week, up to a dataset version. Backfill this one."),
        job("refresh_patterns", until(Group.PATTERNS), "One week, up to draft rules and the report."),
        job("release_rules", [home.key("rule_set")], "Replay the approved rules, and queue them for the gate."),
        job("check_release", [home.key("live_release")], "Look at the running tests, and act on their verdicts."),
    )


def weekly_schedule(home: HomeInfo, job: AssetJob) -> dg.ScheduleDefinition:
    timezone = home.settings.timezone
    days, hour = divmod(home.settings.schedule.grace_hours, 24)

    @dg.schedule(
        job=job,
        name=home.name("weekly"),
        cron_schedule=f"0 {hour} * * {(1 + days) % 7}",
        execution_timezone=timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def weekly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Runs the week that has just ended, once the grace period for late events is over."""
        week = week_of(context.scheduled_execution_time, timezone) - WEEK
        if week != home.open().calendar().current:
            return dg.SkipReason(f"The week of {week} has no events, or only strays.")
        return dg.RunRequest(run_key=str(week), partition_key=str(week))

    return weekly


def daily_schedule(home: HomeInfo, job: AssetJob) -> dg.ScheduleDefinition:
    timezone = home.settings.timezone

    @dg.schedule(
        job=job,
        name=home.name("daily_patterns"),
        cron_schedule="0 4 * * *",
        execution_timezone=timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def daily_patterns(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Refreshes the patterns, draft rules and report of yesterday's week, finished or not."""
        week = week_of(context.scheduled_execution_time - timedelta(days=1), timezone)
        if not home.open().events.files(week):
            return dg.SkipReason(f"The week of {week} has no events.")
        return dg.RunRequest(partition_key=str(week))

    return daily_patterns
