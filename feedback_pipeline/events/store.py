"""The raw store: events as received, by week, readable by their owner alone."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from feedback_pipeline.events.load import Rejection, event_batches, no_usable_row
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.home import tables
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.schemas import RAW, REJECTED


@dataclass(frozen=True)
class Import:
    accepted: int
    duplicate: int
    rejections: list[Rejection]
    weeks: list[date]


def scan_raw(home: Home, weeks: Iterable[date]) -> pl.LazyFrame:
    return tables.scan_files(RAW, [file for week in weeks for file in home.raw_files(week)])


def week_column(timezone: str) -> pl.Expr:
    return pl.col("timestamp").dt.convert_time_zone(timezone).dt.date().dt.truncate("1w").alias("week")


def ingest(home: Home, path: Path, mask: Callable[[str], str]) -> Import:
    """Add a file's new events. Nothing is added until the whole file has been read.

    `mask` cleans the file's name, which `rejected` shows.
    """
    rejections: list[Rejection] = []
    staging = home.raw / "staging"
    with home.lock("raw"):
        shutil.rmtree(staging, ignore_errors=True)
        try:
            batches = event_batches(path, home.settings.timezone, rejections)
            read, accepted = _stage(home, batches, staging)
            import_id = file_digest(path)[:16]
            if rejections:
                rows = [(mask(path.name), *rejection) for rejection in rejections]
                frame = pl.DataFrame(rows, schema=REJECTED.schema, orient="row")
                tables.write_parquet(frame, home.table_folder(REJECTED.name) / f"{import_id}.parquet")
            if not read:
                raise no_usable_row(path, rejections)
            weeks = set()
            for file in sorted(staging.glob("*/*.parquet")):
                weeks.add(date.fromisoformat(file.parent.name))
                (home.raw / file.parent.name).mkdir(mode=0o700, exist_ok=True)
                file.chmod(0o600)
                file.replace(home.raw / file.parent.name / f"{import_id}-{file.name}")
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return Import(accepted, read - accepted, rejections, sorted(weeks))


def _stage(home: Home, batches: Iterable[pl.DataFrame], staging: Path) -> tuple[int, int]:
    """Write the events that the store lacks under `staging`. Returns the numbers read and written."""
    read = written = 0
    known: dict[date, set[str]] = {}
    for batch in batches:
        read += batch.height
        distinct = batch.unique("content_hash", keep="first", maintain_order=True)
        for (week,), events in distinct.group_by(week_column(home.settings.timezone)):
            if week not in known:
                known[week] = set(scan_raw(home, [week]).select("content_hash").collect().to_series())
            new = events.filter(pl.Series([key not in known[week] for key in events["content_hash"]]))
            if hashes := new["content_hash"].to_list():
                known[week].update(hashes)
                written += len(hashes)
                tables.write_parquet(new, staging / str(week) / f"{digest(hashes)}.parquet")
    return read, written
