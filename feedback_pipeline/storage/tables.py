"""The masked Parquet tables."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from feedback_pipeline.schemas import Table
from feedback_pipeline.storage.files import Lock, lock_of, replacing

_GROUP_ROWS = 25_000


def write_parquet(frame: pl.DataFrame | pl.LazyFrame, path: Path, mode: int | None = None) -> None:
    with replacing(path, mode) as scratch:
        frame.lazy().sink_parquet(scratch, row_group_size=_GROUP_ROWS)


def scan_files(table: Table, files: list[Path]) -> pl.LazyFrame:
    """The declared columns and fields, with nulls where an older release's file lacks one."""
    if not files:
        return table.empty().lazy()
    stored = pl.scan_parquet(files[0], glob=False).collect_schema()  # so that the schema check finds a wrong type
    schema = {name: dtype if name == "changes" else stored.get(name, dtype) for name, dtype in table.schema.items()}
    options: dict[str, Any] = {"missing_columns": "insert", "extra_columns": "ignore"}
    options["cast_options"] = pl.ScanCastOptions(missing_struct_fields="insert", extra_struct_fields="ignore")
    return pl.scan_parquet(files, glob=False, hive_partitioning=False, schema=schema, **options)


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


class Stored(dict[str, list[Path]]):
    """Some weeks of some tables, by the tables' names. An asset gets one for each input."""

    def scan(self, table: Table) -> pl.LazyFrame:
        return scan_files(table, self[table.name])

    def of(self, week: date) -> "Stored":
        return Stored({name: [file for file in files if file.stem == str(week)] for name, files in self.items()})


@dataclass(frozen=True)
class Tables:
    root: Path
    """The home's."""

    @property
    def lock(self) -> Lock:
        """Held by whatever writes weekly tables."""
        return lock_of(self.root, "tables")

    def file(self, table: Table, name: date | str) -> Path:
        return self.root / "tables" / table.name / f"{name}.parquet"

    def files(self, table: Table) -> list[Path]:
        return self.stored([table.name])[table.name]

    def weeks(self, table: Table) -> list[date]:
        return [date.fromisoformat(file.stem) for file in self.files(table)]

    def stored(self, tables: Iterable[str], weeks: Iterable[date] | None = None) -> Stored:
        """All that is built of these weeks, or of every week. A snapshot belongs to them all."""
        names = None if weeks is None else {"all", *map(str, weeks)}
        found = {name: sorted((self.root / "tables" / name).glob("*.parquet")) for name in tables}
        return Stored({name: [f for f in files if names is None or f.stem in names] for name, files in found.items()})

    def scan(self, table: Table, weeks: Iterable[date] | None = None) -> pl.LazyFrame:
        return self.stored([table.name], weeks).scan(table)

    def write(self, table: Table, frame: pl.DataFrame | pl.LazyFrame, name: date | str = "all") -> None:
        """Without a name it is a snapshot: one file that mirrors the decisions."""
        write_parquet(frame.select(*table.columns), self.file(table, name))
