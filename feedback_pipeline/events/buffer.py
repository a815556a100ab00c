"""Events are durable in the collector's buffer at once, and move to the log in bulk.

A move writes the log first and empties the buffer after. If a crash comes between, the next move finds those
events stored already, so each lands exactly once.
"""

from typing import Any, NamedTuple

import polars as pl

from feedback_pipeline.contract.event import Event
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import ids, store
from feedback_pipeline.events.load import BATCH_ROWS
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.schemas import RAW
from feedback_pipeline.sql import buffer, shared_buffer
from feedback_pipeline.storage.parquet import scan_files

DRAIN_SECONDS = 5


class Entry(NamedTuple):
    event: Event
    retry_key: str | None = None
    """For an event with an id and no time of its own: a retry gets another time, and mustn't count twice."""


def put(connection: Any, entries: list[Entry]) -> None:
    """On disk when this returns."""
    distinct = {key or position: (key, event.get("message_id"), event) for position, (event, key) in enumerate(entries)}
    (buffer if connection.dialect.name == "sqlite" else shared_buffer).put(connection, list(distinct.values()))


def knows_reply(log: EventLog, message_id: str) -> bool:
    plain = ids.plain(message_id)
    forms = list(dict.fromkeys((message_id, plain, f"{plain}.0" if plain.isdecimal() else plain)))
    if any(map(log.buffer.has_reply, forms)):  # first, since a move adds to the log before it empties the buffer
        return True
    newest_first = reversed(log.place.parquet_files(log.glob("2*/*.parquet")))
    found = (scan_files(RAW, [file]).filter(pl.col("message_id").is_in(forms)) for file in newest_first)
    return any(rows.select(pl.len()).collect().item() for rows in found)


def drain(log: EventLog) -> int:
    """Move what is waiting to the log. Returns how many events that was."""
    moved = 0
    with log.lock:
        for lines in log.buffer.taken(BATCH_ROWS):
            events = pl.read_ndjson(lines, schema=RAW.schema | {"timestamp": pl.String()})
            store.append(log, events.with_columns(pl.col("timestamp").str.to_datetime("%+", time_unit="us")))
            moved += events.height
    return moved


def why_not_drained(error: Exception) -> str:
    """For a log. A library's error may quote an event, so only its name is given."""
    return str(error) if isinstance(error, UserError) else f"The event log gave {type(error).__name__}."
