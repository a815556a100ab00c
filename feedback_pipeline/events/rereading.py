"""Recognising a row that release 0.2.0 stored, where today's reading of it has another hash.

That release kept null markers, guards against formulas and the spaces after separators, and took some conversations
for plain text. What it stored stays as it is, since reviews and dataset versions go by its hashes.
"""

import json
import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.events import cells, conversations, exclusions, fields, ids, usage
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.schemas import CONTRACT, RAW
from feedback_pipeline.storage.parquet import scan_files

_COMPARED = [name for name in CONTRACT if name not in ("event_id", "context", "dwell_ms", "rating", "rating_scale")]


def _bare(value: Any) -> str:
    text = (
        " ".join(map(_bare, value)).strip() if isinstance(value, list) else fields.text("" if value is None else value)
    )
    return "" if cells.is_no_value(text.strip()) else re.sub(r"""^[\s'"=]+|[\s"]+$""", "", text)


def _request(context: str | None) -> str:
    request = chat.request_of(conversations.plain_messages(chat.messages_of(context)))
    with suppress(BadRow):
        request = chat.request_of(chat.messages_of(conversations.read_context(request).turns))
    return request


def _gist(event: dict[str, Any]) -> tuple[Any, ...]:
    """What both readings of a row share. Another tool's own id says it all."""
    if re.match(ids.OF_AN_IMPORTER, event["event_id"]):
        return event["timestamp"], event["event_id"]
    teams_columns = sorted(
        pair for pair in json.loads(event["extra"] or "{}").items() if fields.word(pair[0]) not in usage.NAMES
    )
    named = event["event_id"] != event["content_hash"] and event["event_id"]
    said = [
        named or None,
        _request(event["context"]),
        *(event[name] for name in _COMPARED),
        *(v for _, v in teams_columns),
    ]
    return event["timestamp"], event["rating"], *map(_bare, said)


def with_former_hashes(log: EventLog, events: pl.DataFrame) -> pl.DataFrame:
    """Each event that the log has in its former reading takes that one's hash, and so is a duplicate."""
    first, last = events.select(pl.min("timestamp").dt.date(), last=pl.max("timestamp").dt.date()).row(0)
    weeks = [week for week in log.weeks() if first - timedelta(days=8) <= week <= last + timedelta(days=1)]
    nearby = log.place.parquet_files(log.files_of(weeks))
    if not (files := [file for file in nearby if "from_csv" not in pl.read_parquet_schema(file)]):
        return events
    stored = scan_files(RAW, files).filter(~exclusions.condition(log))
    new = events.join(stored.select("content_hash").collect(), "content_hash", "anti")
    old = stored.filter(
        pl.col("timestamp").is_in(new["timestamp"].implode()),
        ~pl.col("content_hash").is_in(events["content_hash"].implode()),
    ).collect()
    former = {_gist(event): event["content_hash"] for event in old.iter_rows(named=True)}
    hashes = {
        event["content_hash"]: known
        for event in new.join(old, "timestamp", "semi").iter_rows(named=True)
        if (known := former.get(_gist(event)))
    }
    return events.with_columns(pl.col("content_hash").replace(hashes)) if hashes else events
