"""The work that sensors ask for between builds: taking events in, and watching them."""

from datetime import date

import dagster as dg

from feedback_pipeline import monitor
from feedback_pipeline.assets import sources
from feedback_pipeline.assets.automation import unsynced_weeks
from feedback_pipeline.assets.resources import HomeResource
from feedback_pipeline.events import buffer, retention, store
from feedback_pipeline.events.inbox import ingest_inbox
from feedback_pipeline.home.assembly import alerts_of, traffic_in
from feedback_pipeline.home.folder import Home
from feedback_pipeline.masking.mask import Masker

from .weekly import DATA_GROUPS


def unbuilt_weeks(home: Home, instance: dg.DagsterInstance) -> list[date]:
    """Those whose data Dagster would build now. Later ones may follow from them."""
    from feedback_pipeline.definitions import graph_of  # which imports this module

    weeks = home.calendar().begun
    sources.observe(instance, sources.event_versions(home, weeks) | sources.decided_versions(home, weeks))
    return [
        week for week, _ in unsynced_weeks(home, instance, graph_of(home).specs(), dict.fromkeys(DATA_GROUPS, weeks))
    ]


def expire_events(home: Home, instance: dg.DagsterInstance) -> list[date]:
    """Up to the first week whose tables aren't up to date."""
    retention.delete_expired_versions(home.events)
    if not (overdue := retention.overdue(home.events, home.settings.storage.raw_retention_weeks)):
        return []
    with home.tables.lock, home.events.lock:
        unbuilt = min(unbuilt_weeks(home, instance), default=date.max)
        for week in (expired := [week for week in overdue if week < unbuilt]):
            retention.expire(home.events, week)
    return expired


@dg.op
def take_in(context: dg.OpExecutionContext, home: HomeResource) -> None:
    with home.opened() as folder:
        buffer.drain(folder.events)
        if inbox := folder.resolve(folder.settings.schedule.inbox):
            for trouble in ingest_inbox(
                folder.events, inbox, folder.settings, Masker(folder.settings.masking).mask_one
            ):
                alerts_of(folder).announce(*trouble)
        weeks = folder.calendar().finished
        sources.observe(
            context.instance, sources.event_versions(folder, weeks) | sources.decided_versions(folder, weeks)
        )
        expire_events(folder, context.instance)


@dg.op
def watch(home: HomeResource) -> None:
    with home.opened() as folder:
        for agent in store.agents(folder.events, folder.calendar().begun[-2:]):
            monitor.watch(traffic_in(folder), alerts_of(folder), agent, folder.settings)
        alerts_of(folder).deliver()


@dg.job(executor_def=dg.in_process_executor)
def take_in_events() -> None:
    """Ingest the inbox, tell Dagster which sources have changed, and delete the raw events that are overdue."""
    take_in()


@dg.job(executor_def=dg.in_process_executor)
def watch_feedback() -> None:
    """Look for a jump in edits or a burst of one fix, and deliver the alerts."""
    watch()
