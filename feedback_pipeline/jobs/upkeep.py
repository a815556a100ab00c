"""The work that sensors ask for between builds: taking events in, and watching them."""

from collections.abc import Sequence
from datetime import date

import dagster as dg

from feedback_pipeline import monitor
from feedback_pipeline.assets import sources
from feedback_pipeline.assets.automation import WeekState, week_states
from feedback_pipeline.assets.failures import failures_since
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.specs import Group, groups_until, keys_in
from feedback_pipeline.events import buffer, retention, store
from feedback_pipeline.events.inbox import ingest_inbox
from feedback_pipeline.home.assembly import alerts_of, traffic_in
from feedback_pipeline.masking.mask import Masker


def observe_sources(home: HomeInfo, instance: dg.DagsterInstance, weeks: list[date]) -> None:
    opened = home.open()
    with opened.place.glancing():
        versions = sources.event_versions(opened, weeks) | sources.decided_versions(opened, weeks)
    sources.observe(instance, home, versions)


def data_states(home: HomeInfo, weekly: Sequence[dg.AssetSpec], instance: dg.DagsterInstance) -> list[WeekState]:
    """What is out of date in each week's data, and whatever failed when it was last tried."""
    opened = home.open()
    with opened.place.glancing():
        weeks = opened.calendar().begun
        observe_sources(home, instance, weeks)
        wanted: dict[str, list[date]] = dict.fromkeys(groups_until(Group.DATASETS), weeks)
        return list(week_states(opened, instance, weekly, wanted, failures_since(instance, weeks)))


def expire_events(home: HomeInfo, weekly: Sequence[dg.AssetSpec], instance: dg.DagsterInstance) -> list[date]:
    """Up to the first week whose tables aren't up to date."""
    opened = home.open()
    retention.delete_expired_versions(opened.events)
    if not (overdue := retention.overdue(opened.events, home.settings.storage.raw_retention_weeks)):
        return []
    with opened.tables.lock, opened.events.lock:
        data = set(keys_in(weekly, groups_until(Group.DATASETS)))
        unbuilt = [s.week for s in data_states(home, weekly, instance) if data & {*s.unsynced, *s.failed, *s.blocked}]
        expired = [week for week in overdue if week < min(unbuilt, default=date.max)]
        for week in expired:
            retention.expire(opened.events, week)
    return expired


def take_in_events_job(home: HomeInfo, weekly: Sequence[dg.AssetSpec]) -> dg.JobDefinition:
    @dg.op(name=home.name("ingest_inbox_and_observe"), required_resource_keys={home.events.key})
    def take_in(context: dg.OpExecutionContext) -> None:
        log, opened = home.events.get(context), home.open()
        buffer.drain(log)
        if inbox := opened.place.resolve(home.settings.schedule.inbox):
            for trouble in ingest_inbox(log, inbox, home.settings, Masker(home.settings.masking).mask_one):
                alerts_of(opened).announce(trouble.kind, trouble.subject, trouble.message)
        observe_sources(home, context.instance, opened.calendar().finished)
        expire_events(home, weekly, context.instance)

    @dg.job(name=home.name("take_in_events"), executor_def=dg.in_process_executor)
    def take_in_events() -> None:
        """Ingest the inbox, tell Dagster which sources have changed, and delete the raw events that are overdue."""
        take_in()

    return take_in_events


def watch_feedback_job(home: HomeInfo) -> dg.JobDefinition:
    @dg.op(name=home.name("watch_fresh_events"), required_resource_keys={home.events.key})
    def watch(context: dg.OpExecutionContext) -> None:
        opened = home.open()
        for agent in store.agents(home.events.get(context), opened.calendar().begun[-2:]):
            monitor.watch(traffic_in(opened), alerts_of(opened), agent, home.settings)
        alerts_of(opened).deliver()

    @dg.job(name=home.name("watch_feedback"), executor_def=dg.in_process_executor)
    def watch_feedback() -> None:
        """Look for a jump in edits or a burst of one fix, and deliver the alerts."""
        watch()

    return watch_feedback
