"""A version for each week of the log, which changes exactly when masking that week could give other rows."""

import json
from collections import defaultdict
from datetime import date

import polars as pl

from feedback_pipeline.events import exclusions, ids
from feedback_pipeline.events.log import EXPIRED, EventLog
from feedback_pipeline.events.store import week_column
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas.events import USAGE

_SUM = pl.col("content_hash").str.head(9).str.to_integer(base=16).sum()  # the same in any order


def _events(log: EventLog, through: date) -> pl.DataFrame:
    named = pl.when(pl.col("event_id") != pl.col("content_hash")).then("event_id")
    columns = pl.col("content_hash", "agent_id", "rating", "rating_scale"), named
    joining = map(ids.plain_id, ("message_id", "session_id"))
    stored = log.scan_stored(week for week in log.weeks() if week <= through)
    updated = pl.struct("extra", "private", *USAGE, pl.col("original", "edited") == "").hash()  # by a later export
    return stored.select(
        *columns, *joining, week_column(log.timezone), updated=updated, excluded=exclusions.condition(log)
    ).collect()


def _lent(events: pl.DataFrame) -> pl.DataFrame:
    """A hash of what each `week` has for a `later` one: the events that share an id, and the scales of ratings."""
    kept, is_earlier = events.filter(~pl.col("excluded")), pl.col("week") < pl.col("later")
    shared = (
        kept.join(kept.drop_nulls(name).select(name, later="week").unique(), on=name).filter(is_earlier)
        for name in ("message_id", "event_id", "session_id")
    )
    bare = kept.filter(pl.col("rating").is_not_null(), pl.col("rating_scale").is_null()).select(later="week").unique()
    firsts = (
        kept.drop_nulls("rating_scale").sort("week", "content_hash").unique(["agent_id", "rating_scale"], keep="first")
    )
    scales = firsts.join(bare, how="cross").filter(is_earlier)
    return (
        pl.concat(rows.select("week", "later", "content_hash") for rows in (*shared, scales))
        .group_by("week", "later")
        .agg(_SUM)
    )


def lent_by(log: EventLog, week: date) -> dict[str, int]:
    """An expired week keeps this, so that the later weeks aren't masked again without it."""
    return {str(later): total for _, later, total in _lent(_events(log, date.max)).filter(week=week).iter_rows()}


def week_versions(log: EventLog, through: date = date.max) -> dict[date, tuple[str, str]]:
    """Each week's version of its events, and of its exclusions, which is empty without any."""
    events, borrowed = _events(log, through), defaultdict[str, int](int)
    for _, later, total in _lent(events).iter_rows():
        borrowed[str(later)] += total
    for marker in log.glob(f"2*/{EXPIRED}"):
        for later, total in json.loads(marker.read_text()).items():
            borrowed[later] += total
    sums = events.group_by("week").agg(
        _SUM, pl.len(), pl.sum("updated"), excluded=pl.col("content_hash").filter("excluded").sort()
    )
    return {
        week: (digest(total, count, updated, borrowed[str(week)]), digest(excluded) if excluded else "")
        for week, total, count, updated, excluded in sums.iter_rows()
    }
