"""Reading and replacing the weekly Parquet tables."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

import polars as pl

from feedback_pipeline.errors import UserError
from feedback_pipeline.home.files import replacing
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.schemas import Table


def write_parquet(frame: pl.DataFrame, path: Path, mode: int | None = None) -> None:
    with replacing(path, mode) as scratch:
        frame.write_parquet(scratch)


def write(home: Home, table: Table, week: date, frame: pl.DataFrame) -> None:
    write_parquet(frame.select(*table.columns), home.table_file(table.name, week))


def write_snapshot(home: Home, table: Table, frame: pl.DataFrame) -> None:
    """Replace a table that mirrors SQLite or MLflow, and so has one file for all weeks."""
    write_parquet(frame.select(*table.columns), home.table_folder(table.name) / "all.parquet")


def scan_files(table: Table, files: list[Path]) -> pl.LazyFrame:
    if not files:
        return table.empty().lazy()
    return pl.scan_parquet(files, glob=False, hive_partitioning=False)


def scan(home: Home, table: Table, weeks: Iterable[date]) -> pl.LazyFrame:
    files = [home.table_file(table.name, week) for week in weeks]
    if missing := [file.stem for file in files if not file.exists()]:
        raise UserError(f"The {table.name} table of {missing[0]} is missing. Run `feedback-pipeline run`.")
    return scan_files(table, files)


def scan_existing(home: Home, table: Table, weeks: Iterable[date]) -> pl.LazyFrame:
    """Without the weeks that haven't been built."""
    return scan(home, table, [week for week in weeks if home.table_file(table.name, week).exists()])


def read(home: Home, table: Table, week: date) -> pl.DataFrame:
    return scan(home, table, [week]).collect()


def counts(frame: pl.DataFrame, column: str) -> dict[str, int]:
    """How many rows have each value, nulls aside."""
    return dict(sorted(frame.get_column(column).drop_nulls().value_counts().rows()))
