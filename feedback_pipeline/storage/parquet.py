"""Reading and writing Parquet files on this host's disk."""

from pathlib import Path
from typing import Any

import polars as pl

from feedback_pipeline.schemas import Table
from feedback_pipeline.storage.files import replacing

_GROUP_ROWS = 25_000


def sink(frame: pl.DataFrame | pl.LazyFrame, file: Path) -> None:
    frame.lazy().sink_parquet(file, row_group_size=_GROUP_ROWS)


def write_parquet(frame: pl.DataFrame | pl.LazyFrame, path: Path, mode: int | None = None) -> None:
    with replacing(path, mode) as scratch:
        sink(frame, scratch)


def scan_files(table: Table, files: list[Path]) -> pl.LazyFrame:
    """The declared columns and fields, with nulls where an older release's file lacks one."""
    if not files:
        return table.empty().lazy()
    stored = pl.scan_parquet(files[0], glob=False).collect_schema()  # so that the schema check finds a wrong type
    schema = {name: dtype if name == "changes" else stored.get(name, dtype) for name, dtype in table.schema.items()}
    options: dict[str, Any] = {"missing_columns": "insert", "extra_columns": "ignore"}
    options["cast_options"] = pl.ScanCastOptions(missing_struct_fields="insert", extra_struct_fields="ignore")
    return pl.scan_parquet(files, glob=False, hive_partitioning=False, schema=schema, **options)
