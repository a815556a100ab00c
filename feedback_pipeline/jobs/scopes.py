"""Which weeks of which assets the daemon, and the command `run`, keep up to date."""

import time
from datetime import date

import dagster as dg

from feedback_pipeline.assets.automation import Scope, Wanted
from feedback_pipeline.assets.failures import Failure, failures_since
from feedback_pipeline.assets.specs import Group, groups_until
from feedback_pipeline.home.folder import Home
from feedback_pipeline.storage import outcomes

_RETRY_SECONDS = 3600


def _in_the_background(home: Home) -> Wanted:
    calendar = home.calendar()
    wanted: dict[str, list[date]] = dict.fromkeys(groups_until(Group.DATASETS), calendar.finished)
    if outcomes.read(home.tables, "promotion", calendar.current):
        wanted["promotion"] = [calendar.current]
    return wanted


def _in_the_last_hour(home: Home, instance: dg.DagsterInstance) -> list[Failure]:
    return failures_since(instance, home.events.weeks(), time.time() - _RETRY_SECONDS)


DAEMON = Scope(_in_the_background, _in_the_last_hour)
"""The finished weeks' data, and what `promotion` says. The schedule trains. What failed is tried again in an hour."""


def wanted_by_run(until: Group, only: date | None, home: Home) -> Wanted:
    """Data for every week, and training and the gate for the current one once it has ended.

    For one chosen week, the earlier ones are built only as far as it reads them.
    """
    calendar = home.calendar()
    chosen = [only] if only else [week for week in calendar.finished if week == calendar.current]
    every = [week for week in calendar.begun if week <= (only or week)]
    for_every_week = groups_until(Group.PATTERNS if only else Group.DATASETS)
    return {group: every if group in for_every_week else chosen for group in groups_until(until)}
