"""A file's events as frames, with its unreadable rows set aside."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from feedback_pipeline.errors import UserError
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.normalise import Event, normalise
from feedback_pipeline.events.readers import read_rows
from feedback_pipeline.home.schemas import RAW
from feedback_pipeline.progress import track

BATCH_ROWS = 50_000

Rejection = tuple[int, str]


def event_batches(path: Path, timezone: str, rejections: list[Rejection]) -> Iterator[pl.DataFrame]:
    """Yield the readable rows, and add the row and reason of each other one to `rejections`."""
    zone = ZoneInfo(timezone)
    batch: list[Event] = []
    for number, row in track(read_rows(path), "Reading events"):
        try:
            if isinstance(row, BadRow):
                raise row
            if event := normalise(row, zone):
                batch.append(event)
        except BadRow as error:
            rejections.append((number, str(error)))
        if len(batch) == BATCH_ROWS:
            yield pl.from_dicts(batch, schema=RAW.schema)
            batch = []
    if batch:
        yield pl.from_dicts(batch, schema=RAW.schema)


def no_usable_row(path: Path, rejections: list[Rejection]) -> UserError:
    if not rejections:
        return UserError(f"{path.name} has no rows.")
    reason, count = Counter(reason for _, reason in rejections).most_common(1)[0]
    first = next(number for number, other in rejections if other == reason)
    return UserError(
        f"{path.name} has no usable row: {reason} ({count:,} of {len(rejections):,} rows, from row {first})."
    )


def load_events(path: Path, timezone: str) -> tuple[pl.DataFrame, list[Rejection]]:
    """The whole file at once, for commands that have no home."""
    rejections: list[Rejection] = []
    batches = list(event_batches(path, timezone, rejections))
    if not batches:
        raise no_usable_row(path, rejections)
    return pl.concat(batches).unique("content_hash", keep="first", maintain_order=True), rejections
