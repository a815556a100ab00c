"""An agent's recent replies, read from the event log, and the time as they tell it.

The clock is the events' own: "now" is the newest that isn't a stray. A pause in delivery can't pass for a quiet,
harmless day, and a file gives the same verdict whenever it is judged.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from feedback_pipeline.contract.event import DEFAULT_AGENT
from feedback_pipeline.edits.cross_row import settling_time
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.events.store import scan_raw
from feedback_pipeline.rollout import clock, outcomes
from feedback_pipeline.settings import Cleaning
from feedback_pipeline.weeks import week_of

_CLOCK_SKEW = timedelta(minutes=5)
_NEWEST_EVENTS = 5000  # enough to tell a stray from the rest
_TIME = pl.col("timestamp")


@dataclass(frozen=True)
class Traffic:
    """One agent's replies."""

    replies: pl.DataFrame
    kinds: set[str]
    """Every kind of event that the agent has logged, in this stretch or before."""
    now: datetime

    def settled(self, settings: Cleaning) -> pl.DataFrame:
        """A wrong date says nothing of how long an edit takes to arrive."""
        in_time = (pl.col("shown_at") >= (clock.began(self.replies) or self.now)) & (
            pl.col("last_event_at") <= self.now
        )
        wait = settling_time(self.replies.filter(in_time)["edit_delay"], settings)
        return self.replies.filter(pl.col("shown_at") <= self.now - wait)


def traffic_of(replies: pl.DataFrame, earlier_kinds: set[str] | None = None) -> Traffic:
    now = clock.ended(replies) or datetime.now(UTC)
    return Traffic(replies, outcomes.kinds_in(replies) | (earlier_kinds or set()), now)


def _events_of(log: EventLog, agent: str) -> pl.LazyFrame:
    is_agents = pl.col("agent_id").fill_null(DEFAULT_AGENT) == agent
    return scan_raw(log, log.weeks()).filter(is_agents, datetime.now(UTC) + _CLOCK_SKEW >= _TIME)


def recent_events(log: EventLog, agent: str, reach: timedelta, experiment: str | None = None) -> pl.LazyFrame:
    """From `reach` before the agent's newest event, or before the experiment's first."""
    events = _events_of(log, agent)
    first = events.filter(pl.col("experiment") == (experiment or "")).select(_TIME.min()).collect().item()
    newest = events.select("user_id", last_event_at=_TIME).top_k(_NEWEST_EVENTS, by="last_event_at")
    if (anchor := first or clock.ended(newest.collect())) is None:
        return events.head(0)
    weeks = [week for week in log.weeks() if week >= week_of(anchor - reach, log.timezone)]
    # A later event about a reply needn't name its agent.
    return scan_raw(log, weeks).filter(
        pl.col("agent_id").fill_null(agent) == agent, _TIME.is_between(anchor - reach, datetime.now(UTC) + _CLOCK_SKEW)
    )


def recent_traffic(
    log: EventLog,
    team_changes: outcomes.TeamChanges,
    agent: str,
    metric: str,
    reach: timedelta,
    experiment: str | None = None,
    keep_html: bool = False,
) -> Traffic:
    events = recent_events(log, agent, reach, experiment)
    replies = outcomes.replies_of(events, metric, team_changes, agent, keep_html)
    kinds = _events_of(log, agent).select(pl.col("feedback_type").drop_nulls().unique()).collect()
    return traffic_of(replies, set(kinds.to_series()))
