"""Reading the feedback behind a pattern, and what became of the pattern."""

from datetime import date, datetime
from typing import Any

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.settle import KEPT, VOTER
from feedback_pipeline.home import tables
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.schemas import EDITS, PATTERN_MEMBERS, PATTERNS
from feedback_pipeline.patterns.trend import Tally, direction
from feedback_pipeline.rules.store import Record

Event = dict[str, Any]

_COMPARED, _OUTNUMBERED, _DISTINCTIVE_BYTES = 300, 3, 12
_COLUMNS = (
    *("event_id", "timestamp", "context", "retrieved", "original", "edited", "comment", "spans"),
    *("original_tool_calls", "corrected_tool_calls", "tags", "rating", "suggested_prompt", "alternative"),
)


def request_of(event: Event) -> str:
    return chat.request_of(chat.messages_of(event["context"]))


def _members(home: Home, pattern_id: str | None, weeks: list[date], limit: int) -> pl.LazyFrame:
    own = tables.scan_existing(home, PATTERN_MEMBERS, weeks).filter(pl.col("pattern_id") == (pattern_id or ""))
    hashes = own.select("content_hash").collect().to_series().implode()
    edits = tables.scan_existing(home, EDITS, weeks)
    newest = tables.column(edits.filter(pl.col("content_hash").is_in(hashes)), "content_hash").tail(limit)
    return edits.filter(pl.col("content_hash").is_in(newest.implode()))


def newest_members(home: Home, pattern_id: str, week: date, limit: int) -> list[Event]:
    """Oldest first."""
    return _members(home, pattern_id, home.window(week), limit).select(_COLUMNS).collect().to_dicts()


def is_minority_view(home: Home, pattern_id: str, week: date) -> bool:
    """Whether, for most of its edits, far more users accepted that very reply or agreed on another fix of it."""
    own = _members(home, pattern_id, [week], _COMPARED).select("original", "edited").drop_nulls().collect()
    # A bare "Yes." answers many questions, so what others made of it says nothing.
    replies = own.filter(pl.col("original").str.len_bytes() >= _DISTINCTIVE_BYTES)["original"].implode()
    outcomes = tables.scan_existing(home, EDITS, [week]).filter(
        KEPT,
        pl.col("signal").is_not_null() | (pl.col("feedback_type") == "accepted"),
        pl.col("original").is_in(replies),
    )
    tally = outcomes.group_by("original", pl.coalesce("edited", "original")).agg(users=VOTER.n_unique()).collect()
    outnumbered = tally.filter(pl.max("users").over("original") >= _OUTNUMBERED * pl.col("users"))
    return 2 * own.join(outnumbered, on=["original", "edited"], how="semi").height > own.height


def newest_time(home: Home, pattern_id: str | None) -> datetime | None:
    newest: datetime | None = _members(home, pattern_id, home.weeks(), 1).select(pl.max("timestamp")).collect().item()
    return newest


def events(home: Home, event_ids: list[str]) -> list[Event]:
    found = tables.scan_existing(home, EDITS, home.weeks()).filter(pl.col("event_id").is_in(event_ids))
    return found.select(_COLUMNS).collect().unique("event_id", keep="last", maintain_order=True).to_dicts()


def traffic(home: Home, agent: str, week: date, limit: int) -> list[Event]:
    """The week's latest distinct requests, each with a reply that stood or was put right."""
    rows = tables.scan_existing(home, EDITS, [week]).filter(agent_id=agent)
    is_recent = pl.col("content_hash").is_in(tables.column(rows, "content_hash").tail(100 * limit).implode())
    latest = rows.filter(is_recent).drop_nulls(["context", "original"]).select(*_COLUMNS, "drop_reason").collect()
    usable = latest.filter(pl.col("drop_reason").is_null()).unique("context", keep="last", maintain_order=True)
    return usable.tail(limit).to_dicts()


def effect(home: Home, rule: Record) -> str | None:
    """Whether the rule's pattern faded once the rule was live."""
    if rule.live_after is None or rule.week is None:
        return None
    weeks = tables.scan_existing(home, PATTERNS, home.weeks()).filter(pattern_id=rule.pattern_id).collect()
    sides = weeks.filter(week=rule.week), weeks.filter(pl.col("week") > rule.live_after)
    before, after = (Tally(*side.select(pl.sum("size", "replies")).row(0)) for side in sides)
    if not before.replies or not after.replies:
        return "No week has begun since it went live."
    verdict = {"fading": "faded", "growing": "grew", "steady": "hasn't changed"}[direction(before, after)]
    rates = [f"{100 * tally.size / tally.replies:.1f}" for tally in (before, after)]
    return f"Its pattern {verdict}: {rates[0]} per 100 replies before it, and {rates[1]} since it went live."
