"""The masked Parquet tables, and beside them the outcome of each asset's last build of each week."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from feedback_pipeline.errors import UserError
from feedback_pipeline.schemas import Table
from feedback_pipeline.schemas.checks import Check
from feedback_pipeline.stage import Result, S
from feedback_pipeline.storage.files import Lock, lock_of, portable, replacing, rooted, write_text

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


class Outcome(BaseModel):
    summary: dict[str, Any] = {}
    lines: list[str] = []
    checks: list[Check] = []
    skipped: str | None = None
    files: list[str] = []
    data_version: str | None = None
    """Dagster's name for what is stored. It builds again whatever isn't stored under the name that it knows."""

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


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

    def outcome_file(self, asset: str, week: date | str) -> Path:
        return self.root / "tables" / "outcomes" / asset / f"{week}.json"

    def outcome(self, asset: str, week: date) -> Outcome | None:
        file = self.outcome_file(asset, week)
        return Outcome.model_validate_json(rooted(file.read_text("utf-8"), self.root)) if file.exists() else None

    def record(self, asset: str, week: date, outcome: Outcome) -> None:
        write_text(self.outcome_file(asset, week), portable(outcome.model_dump_json(), self.root))

    def summary(self, asset: str, week: date, kind: type[S]) -> S | None:
        outcome = self.outcome(asset, week)
        return kind.model_validate(outcome.summary) if outcome and not (outcome.skipped or outcome.failures) else None

    def save(self, asset: str, week: date, result: Result, data_version: str | None) -> None:
        """A result that failed a check leaves only its outcome, so the earlier tables stand."""
        outcome = Outcome(checks=list(result.checks), skipped=result.skipped)
        if result.passed:
            for table, frame in result.frames.items():
                self.write(table, frame, week)
            for path, text in result.documents.items():
                write_text(self.root / path, text)
            outcome.files = [f"tables/{table.name}/{week}.parquet" for table in result.frames] + [*result.documents]
            outcome.summary = result.summary.model_dump(mode="json", serialize_as_any=True)
            outcome.lines, outcome.data_version = result.summary.text(), data_version
        self.record(asset, week, outcome)

    def holds(self, asset: str, week: date, data_version: str) -> bool:
        outcome = self.outcome(asset, week) or Outcome()
        return outcome.data_version == data_version and all((self.root / file).exists() for file in outcome.files)

    def require_checks_passed(self, assets: Iterable[str], weeks: list[date]) -> None:
        for asset, week in ((asset, week) for asset in assets for week in weeks):
            for check in (self.outcome(asset, week) or Outcome()).failures:
                raise UserError(f"It is blocked: {asset} for the week of {week} failed the check {check}")
