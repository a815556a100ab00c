"""Deleting the raw events of old weeks. Their masked tables and dataset versions stay."""

import json
from datetime import date

from feedback_pipeline.events.log import EXPIRED, EventLog
from feedback_pipeline.events.store import calendar
from feedback_pipeline.events.versions import lent_by
from feedback_pipeline.weeks import WEEK, unfinished_week


def overdue(log: EventLog, kept_weeks: int | None) -> list[date]:
    """The weeks that are past their retention, and still have raw events."""
    now = unfinished_week(log.timezone)
    return [week for week in log.weeks() if kept_weeks and week + kept_weeks * WEEK < now and log.files(week)]


def expire(log: EventLog, week: date) -> None:
    """Only for a week whose tables are up to date, or its events would be lost."""
    # A week that only a wrong clock has reached has no tables to stand for it.
    if week in calendar(log).begun and not (marker := log.root / str(week) / EXPIRED).exists():
        log.place.write_text(marker, json.dumps(lent_by(log, week)))
    for file in log.files(week):
        log.place.remove(file)
    log.place.delete_old_versions(log.root / str(week))


def delete_expired_versions(log: EventLog) -> None:
    """What a bucket still keeps of the expired weeks: an expiry was cut short, or an earlier release made it."""
    for week in log.expired_weeks():
        log.place.delete_old_versions(log.root / str(week))
