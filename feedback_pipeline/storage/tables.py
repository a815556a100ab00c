"""The masked Parquet tables."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
from upath import UPath

from feedback_pipeline.schemas import Table
from feedback_pipeline.storage.damage import has_footer
from feedback_pipeline.storage.files import Lock
from feedback_pipeline.storage.parquet import scan_files, write_parquet
from feedback_pipeline.storage.place import Place

_SNAPSHOT = "all"


@contextmanager
def spilling(folder: Path) -> Iterator[Callable[[Iterable[pl.DataFrame]], pl.LazyFrame]]:
    """A function that joins chunks into one frame on disk, which lasts as long as the block."""

    def spill(chunks: Iterable[pl.DataFrame]) -> pl.LazyFrame:
        files: list[Path] = []
        for chunk in chunks:
            files.append(folder / f"{len(files)}.parquet")
            write_parquet(chunk, files[-1])
        return pl.scan_parquet(files, glob=False, hive_partitioning=False)

    try:
        yield spill
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class Selection:
    """Those files of one table that have these names, or all of them."""

    place: Place
    table: str
    names: frozenset[str] | None

    def files(self) -> list[UPath]:
        found = self.place.glob(self.place.root / "tables" / self.table, "*.parquet")
        return [file for file in found if self.names is None or file.stem in self.names]

    def on_disk(self) -> list[Path]:
        return self.place.parquet_files(self.files())

    def of(self, week: date) -> "Selection":
        names = frozenset([str(week)])
        return Selection(self.place, self.table, names if self.names is None else names & self.names)


class Stored(dict[str, Selection]):
    """Some weeks of some tables, by the tables' names. No file is listed or read before `scan`."""

    def scan(self, table: Table) -> pl.LazyFrame:
        return scan_files(table, self[table.name].on_disk())

    def of(self, week: date) -> "Stored":
        return Stored({name: selection.of(week) for name, selection in self.items()})


@dataclass(frozen=True)
class Tables:
    place: Place

    @property
    def root(self) -> UPath:
        """The home's."""
        return self.place.root

    @property
    def lock(self) -> Lock:
        """Held by whatever writes weekly tables."""
        return self.place.lock("tables")

    def names(self) -> list[str]:
        """Of the tables that have a file."""
        return sorted({file.parent.name for file in self.place.glob(self.root / "tables", "*/*.parquet")})

    def file(self, table: Table, name: date | str) -> UPath:
        return self.root / "tables" / table.name / f"{name}.parquet"

    def files(self, table: Table) -> list[UPath]:
        return Selection(self.place, table.name, None).files()

    def weeks(self, table: Table) -> list[date]:
        return [date.fromisoformat(file.stem) for file in self.files(table)]

    def stored(self, tables: Iterable[str], weeks: Iterable[date] | None = None) -> Stored:
        """All that is built of these weeks, or of every week. A snapshot belongs to them all."""
        names = None if weeks is None else frozenset([_SNAPSHOT, *map(str, weeks)])
        return Stored({table: Selection(self.place, table, names) for table in tables})

    def scan(self, table: Table, weeks: Iterable[date] | None = None) -> pl.LazyFrame:
        return self.stored([table.name], weeks).scan(table)

    def is_whole(self, file: UPath) -> bool:
        return self.place.has(file) and (file.suffix != ".parquet" or has_footer(self.place.on_disk(file)))

    def write(self, table: Table, frame: pl.DataFrame | pl.LazyFrame, name: date | str = _SNAPSHOT) -> None:
        """Without a name it is a snapshot: one file that mirrors the decisions."""
        self.place.write_parquet(frame.select(*table.columns), self.file(table, name))
