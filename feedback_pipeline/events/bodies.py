"""Reading the events in the JSON body of a request or a queue's message."""

import hashlib
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import orjson

from feedback_pipeline.contract.event import MAX_BATCH, MAX_BODY_BYTES, MAX_KEYS, MAX_NESTING, MAX_VALUES
from feedback_pipeline.events.buffer import Entry
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.normalise import normalise


class BadBody(Exception):
    pass


class TooLarge(BadBody):
    pass


def require_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"A body can have at most {MAX_BODY_BYTES:,} bytes.")


def _refuse_sprawling(event: Any) -> None:
    """Reading takes time for each key and item, however short, so they are counted first."""
    waiting, count = [event], 0
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            if isinstance(value, dict) and len(value) > MAX_KEYS:
                raise TooLarge(f"An object can have at most {MAX_KEYS:,} keys.")
            if (count := count + len(value)) > MAX_VALUES:
                raise TooLarge(f"An event can have at most {MAX_VALUES:,} keys and items in all.")
            waiting += value.values() if isinstance(value, dict) else value


def parse(body: bytes) -> Any:
    require_size(len(body))
    try:
        value = orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        is_too_deep = "depth" in error.msg or "recursion" in error.msg
        limit = f"; an event can nest {MAX_NESTING} levels" if is_too_deep else ""
        raise BadBody(f"The body isn't JSON in UTF-8: {error.msg}{limit}.") from None
    if body.count(b",") >= MAX_KEYS:
        for event in rows_of(value):
            _refuse_sprawling(event)
    return value


def rows_of(body: Any) -> list[Any]:
    rows = body["events"] if isinstance(body, dict) and list(body) == ["events"] else body
    if len(rows := rows if isinstance(rows, list) else [rows]) > MAX_BATCH:
        raise TooLarge(f"A batch can have at most {MAX_BATCH:,} events.")
    return rows


def entry_of(row: Any, zone: ZoneInfo, now: datetime) -> Entry:
    if not isinstance(row, dict):
        raise BadRow("an event must be a JSON object")
    if (event := normalise(row, zone, now=now)) is None:
        raise BadRow("the event is empty")
    if event["timestamp"] is not now or event["event_id"] == event["content_hash"]:
        return Entry(event)
    said = orjson.dumps(event | {"timestamp": None, "content_hash": None}, option=orjson.OPT_SORT_KEYS)
    return Entry(event, hashlib.sha256(said).hexdigest()[:32])
