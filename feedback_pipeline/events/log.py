"""The event log: events as received, by week, readable by their owner alone."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
from upath import UPath

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import pseudonym_key
from feedback_pipeline.schemas import RAW
from feedback_pipeline.sql.buffer import Buffer
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.postgres import Database
from feedback_pipeline.sql.shared_buffer import SharedBuffer
from feedback_pipeline.storage.files import Lock
from feedback_pipeline.storage.place import Place
from feedback_pipeline.storage.tables import Tables

EXPIRED = "expired.json"
_ERASING = "raw/erasing.json"


def require_no_unfinished_erasure(place: Place) -> None:
    if place.has(place.root / _ERASING):
        raise UserError("An erasure was interrupted. Finish it with `feedback-pipeline forget --resume`.")


def weeks_in(place: Place) -> list[date]:
    """The weeks that have events, or had them until they expired, oldest first."""
    files = place.glob(place.root / "raw", "2*/*")
    return sorted({date.fromisoformat(f.parent.name) for f in files if f.suffix == ".parquet" or f.name == EXPIRED})


@dataclass(frozen=True)
class EventLog:
    place: Place
    database: Database | None
    """For the buffer, in a shared home."""
    timezone: str
    decisions: Decisions
    """For the imports, and for who is excluded or forgotten."""
    rejected: Tables

    @property
    def root(self) -> UPath:
        return self.place.root / "raw"

    @property
    def lock(self) -> Lock:
        return self.place.lock("raw")

    @property
    def buffer(self) -> Buffer | SharedBuffer:
        if self.database:
            return SharedBuffer(self.database.engine)
        return Buffer(self.place.local / "raw" / "buffer.sqlite")

    @property
    def scratch(self) -> Path:
        """For frames that no check has passed yet."""
        return self.place.local / "raw" / "scratch"

    @property
    def staging(self) -> Path:
        """For the events of a file that is still being read."""
        return self.place.local / "raw" / "staging"

    @property
    def unfinished_erasure(self) -> UPath:
        """It exists from when an erasure starts until it is done."""
        return self.place.root / _ERASING

    def pseudonym_key(self) -> bytes:
        """Raises unless it is the home's own."""
        return pseudonym_key.read(self.place)

    def glob(self, pattern: str) -> list[UPath]:
        return self.place.glob(self.root, pattern)

    def files(self, week: date) -> list[UPath]:
        return self.place.glob(self.root / str(week), "*.parquet")

    def listing(self, weeks: Iterable[date]) -> list[tuple[str, int]]:
        """It changes whenever one of the weeks gains or loses an event."""
        return [(file.name, file.stat().st_size) for file in self.place.all_on_disk(self.files_of(weeks))]

    def files_of(self, weeks: Iterable[date]) -> list[UPath]:
        if len(weeks := list(weeks)) == 1:
            return self.files(weeks[0])
        by_week = defaultdict[str, list[UPath]](list)
        for file in self.glob("2*/*.parquet"):
            by_week[file.parent.name].append(file)
        return [file for week in weeks for file in by_week[str(week)]]

    def weeks(self) -> list[date]:
        """The weeks that have events, oldest first."""
        return weeks_in(self.place)

    def expired_weeks(self) -> list[date]:
        """The weeks whose raw events have been deleted, and whose tables remain."""
        return [date.fromisoformat(file.parent.name) for file in self.glob(f"2*/{EXPIRED}")]

    def scan_stored(self, weeks: Iterable[date] | None = None) -> pl.LazyFrame:
        """Excluded events too."""
        return self.place.scan(RAW, self.glob("2*/*.parquet") if weeks is None else self.files_of(weeks))
