"""An export that overlaps an earlier one: each event is stored once, with the team's own columns as last seen."""

import json

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.events.normalise import IDENTIFYING
from feedback_pipeline.frames import overlaid
from feedback_pipeline.schemas import CONTRACT, RAW

_IS_IDENTIFIED = pl.any_horizontal(
    pl.all_horizontal(pl.col(name).ne_missing(pl.col("content_hash")) & pl.col(name).is_not_null() for name in names)
    for names in IDENTIFYING
)
# A stored row's hash may cover its own columns, `private` among them, and a blank cell may have been read as none.
_IDENTITY = pl.struct(
    pl.when(pl.col("event_id") != pl.col("content_hash")).then("event_id"),
    pl.col("original", "edited").replace("", None),
    *(name for name in CONTRACT if name not in ("event_id", "original", "edited", "private", "tags", "rule_ids")),
    pl.col("tags", "rule_ids").list.join("\n"),
).hash()


def with_stored_hashes(events: pl.DataFrame, stored: pl.LazyFrame) -> pl.DataFrame:
    """An event that is stored under another hash takes that one, since reviews and dataset versions go by it."""
    at_once = stored.filter(pl.col("timestamp").is_in(events["timestamp"].implode()), _IS_IDENTIFIED)
    known = at_once.select("content_hash", "event_id", identity=_IDENTITY).collect()
    new = events.join(known, on="content_hash", how="anti").select("content_hash", identity=_IDENTITY)
    same = new.join(known.sort("content_hash").unique("identity", keep="first"), on="identity", suffix="_stored")
    hashes = dict(same.select("content_hash", "content_hash_stored").rows())
    return events.with_columns(pl.col("content_hash", "event_id").replace(hashes)) if hashes else events


def _merged(old: str | None, new: str | None) -> str | None:
    return chat.to_json(dict(sorted((json.loads(old) | json.loads(new)).items()))) if old and new else old or new


def brought_up_to_date(stored: pl.LazyFrame, events: pl.DataFrame) -> pl.DataFrame | None:
    """The stored rows with what these events say of them now. None if that is nothing new."""
    had = stored.filter(pl.col("content_hash").is_in(events["content_hash"].implode())).collect()
    now = events.unique("content_hash", keep="last").join(had, on="content_hash", suffix="_had")
    may_change = [name for name in RAW.columns if name not in ("content_hash", "event_id", "context", "from_csv")]
    changed = now.filter(pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_had")) for name in may_change))
    if changed.is_empty():
        return None
    extras = [_merged(*pair) for pair in changed["extra_had", "extra"].rows()]
    changed = changed.select("content_hash", *(pl.coalesce(name, f"{name}_had") for name in (*may_change, "from_csv")))
    changed = changed.with_columns(extra=pl.Series(extras, dtype=pl.String))
    return overlaid(stored, changed).collect()
