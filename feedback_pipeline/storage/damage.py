"""The error for a file of a home that can't be read. It names the file, and the cure for a file of that kind."""

from functools import lru_cache
from pathlib import Path, PurePosixPath

import polars as pl
from upath import UPath

from feedback_pipeline.errors import StoreError

PARQUET_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)

_RESTORE = "Restore it from a backup."
_RUN = "Delete it, and `feedback-pipeline run` builds it again."
_MOVE_DAGSTER = "Stop `ui`, and move dagster/ away. Only Dagster's history is lost: `run` builds the tables again."
_CURES = {
    "home.json": f"{_RESTORE} If there is none, write this in it, with the `timezone` of settings.toml: "
    '{"format_version": 2, "timezone": "UTC"}',
    "state.sqlite": f"{_RESTORE} It has the reviews, the rules, the release log and who was forgotten. If there is "
    "none, ingest your files into a new home, and repeat each `forget` there.",
    "raw/buffer.sqlite": "Stop the collector, and delete raw/buffer.sqlite*. The events that waited in it are lost.",
    "raw/inbox.json": "Delete it. The inbox is read again, and no event counts twice.",
    "raw/*/*.parquet": f"{_RESTORE} If there is none, delete it, and ingest that import's or week's files again.",
    "tables/*/????-??-??.parquet": f"{_RUN} If that week's raw events have expired, restore it from a backup instead.",
    "tables/*/all.parquet": _RUN,
    "tables/rejected/*.parquet": "Delete it. It only lists the rows that one import rejected.",
    "tables/outcomes/*/*.json": _RUN,
    "history/*.db": _MOVE_DAGSTER,
    "history/runs/*.db": _MOVE_DAGSTER,
    "schedules/*.db": _MOVE_DAGSTER,
    "releases/*.json": "Delete it, and `feedback-pipeline release check` writes it again.",
}


class Damaged(StoreError):
    def __init__(self, file: Path | UPath) -> None:
        path = PurePosixPath(*file.parts[-4:])
        cure = next((cure for pattern, cure in _CURES.items() if path.match(pattern)), _RESTORE)
        super().__init__(f"{file} is damaged. {cure}")


@lru_cache(maxsize=10_000)
def _has_footer(file: Path, _size: int, _changed_at: int) -> bool:
    try:
        pl.scan_parquet(file, glob=False, hive_partitioning=False).collect_schema()
    except PARQUET_ERRORS:
        return False
    return True


def has_footer(file: Path) -> bool:
    """A Parquet file that was cut short has none. It is quick, and asked before each read."""
    status = file.stat()
    return _has_footer(file, status.st_size, status.st_mtime_ns)


def has_rows(file: Path) -> bool:
    """Whether all of a Parquet file can be read. It is slow, and asked only after a read has failed."""
    try:
        pl.read_parquet(file, glob=False, hive_partitioning=False)
    except (*PARQUET_ERRORS, OSError):
        return False
    return True
