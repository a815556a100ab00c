"""The event log: events as received, by week, readable by their owner alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from feedback_pipeline.events import pseudonym_key
from feedback_pipeline.schemas import RAW
from feedback_pipeline.sql.buffer import Buffer
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.postgres import database_of
from feedback_pipeline.sql.shared_buffer import SharedBuffer
from feedback_pipeline.storage.files import Lock, lock_of
from feedback_pipeline.storage.tables import Tables, scan_files

EXPIRED = "expired.json"


@dataclass(frozen=True)
class EventLog:
    root: Path
    timezone: str
    decisions: Decisions
    """For the imports, and for who is excluded or forgotten."""
    rejected: Tables

    @property
    def lock(self) -> Lock:
        return lock_of(self.root.parent, "raw")

    @property
    def buffer(self) -> Buffer | SharedBuffer:
        database = database_of(self.root.parent)
        return SharedBuffer(database.engine) if database else Buffer(self.root / "buffer.sqlite")

    @property
    def scratch(self) -> Path:
        """For frames that no check has passed yet."""
        return self.root / "scratch"

    @property
    def unfinished_erasure(self) -> Path:
        """It exists from when an erasure starts until it is done."""
        return self.root / "erasing.json"

    def pseudonym_key(self) -> bytes:
        """Raises unless it is the home's own."""
        return pseudonym_key.read(self.root.parent)

    def files(self, week: date) -> list[Path]:
        return sorted((self.root / str(week)).glob("*.parquet"))

    def listing(self, weeks: Iterable[date]) -> list[tuple[str, int]]:
        """It changes whenever one of the weeks gains or loses an event."""
        return [(file.name, file.stat().st_size) for week in weeks for file in self.files(week)]

    def weeks(self) -> list[date]:
        """The weeks that have events, oldest first."""
        stored = {date.fromisoformat(file.parent.name) for file in self.root.glob("2*/*.parquet")}
        return sorted(stored.union(self.expired_weeks()))

    def expired_weeks(self) -> list[date]:
        """The weeks whose raw events have been deleted, and whose tables remain."""
        return sorted(date.fromisoformat(file.parent.name) for file in self.root.glob(f"2*/{EXPIRED}"))

    def scan_stored(self, weeks: Iterable[date] | None = None) -> pl.LazyFrame:
        """Excluded events too."""
        return scan_files(
            RAW, [file for week in (self.weeks() if weeks is None else weeks) for file in self.files(week)]
        )
