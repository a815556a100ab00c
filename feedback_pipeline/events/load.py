"""A file's events as frames, with its unreadable rows set aside."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from feedback_pipeline.contract.event import MAX_KEYS, Event
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import fields, times, usage
from feedback_pipeline.events.blanks import Blanks
from feedback_pipeline.events.cells import Cells
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.normalise import normalise
from feedback_pipeline.events.options import OWN, DateOrder, Options, contract_name
from feedback_pipeline.events.readers import format_of, read_rows
from feedback_pipeline.events.sheets import Rows
from feedback_pipeline.events.staff import doubt_about_agents
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.progress import track
from feedback_pipeline.schemas import RAW

BATCH_ROWS = 50_000
_BATCH_CHARS = 100_000_000
_LIKE_A_TIMES_NAME = re.compile(
    r"(?:created|sent|updated)(?:_?(?:at|on|date|time))?|date|(?:date_?)?time|.{0,2}(?:时间|日期)"
)

Rejection = tuple[int, str]


class Doubt(str):
    """A note that a person has to see, so the inbox raises an alert for it."""


@dataclass
class Source:
    """What one import reads: a file, or the files of another tool's export."""

    name: str
    paths: list[Path]
    options: Options
    rows: Callable[[], Rows]
    rejections: list[Rejection] = field(default_factory=list)
    columns: dict[str, None] = field(default_factory=dict)
    """The names that its rows use, as far as it has been read."""
    notes: Counter[str] = field(default_factory=Counter)
    """What an export lacks, and for how many of its records."""
    variant: object = None
    """Whatever else decides how it is read."""
    is_saved: bool = False
    """Whether its options are the team's standing ones, which may name a column that this file leaves empty."""

    @property
    def import_id(self) -> str:
        """The same bytes, read another way, are another import."""
        return digest([file_digest(path) for path in self.paths], self.options.stated, self.variant)


def file_source(path: Path, options: Options) -> Source:
    return Source(path.name, [path], options, lambda: read_rows(path, options))


def frame_of(events: list[Event]) -> pl.DataFrame:
    return pl.from_dicts(events, schema=RAW.schema)


def _mapped_rows(source: Source) -> Iterator[dict[str, Any]]:
    return (source.options.mapped(row) for _, row in source.rows() if isinstance(row, dict))


def _values_in(source: Source, column: str) -> Iterator[Any]:
    return (value for row in _mapped_rows(source) for name, value in row.items() if contract_name(name) == column)


def _date_order(source: Source, number: int) -> DateOrder:
    if order := times.order_in(_values_in(source, "timestamp")):
        return order
    raise UserError(
        f"The date in row {number} of {source.name} is ambiguous: the file doesn't show whether the day or the "
        "month comes first. Pass --date-order dmy or --date-order mdy."
    )


class _Reader:
    """Turns the rows of one source into events, and learns how the source writes its dates."""

    def __init__(self, source: Source) -> None:
        self._source, self._order = source, source.options.date_order
        self._zone = ZoneInfo(source.options.timezone)
        formats = {format_of(path) for path in source.paths}
        self._is_csv, self._is_sheet = formats <= {".csv", ".tsv"}, formats <= {".csv", ".tsv", ".xlsx"}
        self.cells = Cells(source.name, source.options, source.notes, partial(_values_in, source))
        self._blanks = Blanks(partial(_mapped_rows, source), source.notes)

    def event(self, number: int, given: dict[str, Any]) -> Event | None:
        row = self._source.options.mapped(given)
        row = self.cells.cleaned(self._blanks.filled(row) if self._is_sheet else row, number, self._is_sheet)
        if (event := self._normalised(number, row)) and "extra" in event:
            event["from_csv"] = self._is_csv
            self._source.notes.update(usage.faults(row))
        return event

    def _normalised(self, number: int, row: dict[str, Any]) -> Event | None:
        try:
            return normalise(row, self._zone, self._order)
        except times.UnknownOrder:
            self._order = _date_order(self._source, number)
        except BadRow as error:
            if (rest := self.cells.without_unreadable(row, error)) is None:
                raise
            row = rest
        return self._normalised(number, row)


def _check_columns(source: Source, agents: Counter[str | None]) -> None:
    options, present = source.options, {fields.word(name) for name in source.columns}
    for name in (n for n in options.mapping if present and n not in present and n.partition(".")[0] not in present):
        if not source.is_saved:
            raise UserError(f"--map names {name}, but no row of {source.name} has a value in such a column.")
        unused = f"The saved map names {name}, but no row has a value in such a column."
        is_vital = options.mapping[name] in ("context", "original", "edited")
        source.notes[Doubt(unused) if is_vital else unused] = agents.total()
    if note := doubt_about_agents(source.name, source.columns, [name for name in agents if name], options):
        source.notes[Doubt(note)] = agents.total() - agents[None]


def event_batches(source: Source) -> Iterator[pl.DataFrame]:
    """Yield the readable rows, and add the row and reason of each other one to the source's rejections."""
    reader, chars = _Reader(source), 0
    batch: list[Event] = []
    agents: Counter[str | None] = Counter()
    for number, row in track(source.rows(), "Reading events"):
        try:
            if isinstance(row, BadRow):
                raise row
            if len(row) > MAX_KEYS:
                raise BadRow(f"the row has more than {MAX_KEYS:,} columns")
            source.columns.update(dict.fromkeys(row))
            if event := reader.event(number, row):
                agents[event.get("agent_id")] += 1
                batch.append(event)
                chars += len(event.get("context") or "") + 2 * len(event.get("original", ""))
        except BadRow as error:
            source.rejections.append((number, str(error)))
        if len(batch) == BATCH_ROWS or chars > _BATCH_CHARS:
            yield frame_of(batch)
            batch, chars = [], 0
    _check_columns(source, agents)
    reader.cells.check_ratings()
    if batch:
        yield frame_of(batch)


def commonest_rejection(source: Source) -> str:
    reason, count = Counter(reason for _, reason in source.rejections).most_common(1)[0]
    first = next(number for number, other in source.rejections if other == reason)
    return f"{reason} ({count:,} of {len(source.rejections):,} rows, from row {first})"


def no_usable_row(source: Source) -> UserError:
    if not source.rejections:
        return UserError(" ".join([f"{source.name} has no rows that are events.", *+source.notes]))
    reason = commonest_rejection(source)
    timed = next((name for name in source.columns if _LIKE_A_TIMES_NAME.fullmatch(fields.word(name))), None)
    option = f'"{timed}=timestamp"' if timed else "YOURS=timestamp"
    advice = ""
    if reason.startswith("timestamp is missing"):
        advice = f" If it has another name, pass --map {option}."
    elif choice := re.match(r"(\w+) must be one of", reason):
        advice = f" If that column is your own, pass --map {choice[1]}={OWN}."
    return UserError(f"{source.name} has no usable row: {reason}.{advice}")


def load_source(source: Source) -> pl.DataFrame:
    """The whole of it at once, for commands that store nothing."""
    if not (batches := list(event_batches(source))):
        raise no_usable_row(source)
    return pl.concat(batches).unique("content_hash", keep="last", maintain_order=True)


def load_events(path: Path, timezone: str) -> tuple[pl.DataFrame, list[Rejection]]:
    source = file_source(path, Options(timezone))
    return load_source(source), source.rejections
