"""Adding events to the log, and reading those that count."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl

from feedback_pipeline.contract.event import DEFAULT_AGENT, REVIEW_ROLE
from feedback_pipeline.events import exclusions, forgotten, overlaps, rereading
from feedback_pipeline.events.load import BATCH_ROWS, Rejection, Source, event_batches, file_source, no_usable_row
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.events.options import Options
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import RAW, REJECTED
from feedback_pipeline.sql.records import Import
from feedback_pipeline.storage.parquet import scan_files, write_parquet
from feedback_pipeline.storage.place import PRIVATE
from feedback_pipeline.weeks import BUSY, CLOCK_SKEW, Calendar, calendar_of, unfinished_week

COLLECTOR = "collector"
"""The import that the collector's events belong to."""
_AGAIN = "again"


@dataclass(frozen=True)
class Ingested:
    import_id: str
    accepted: int
    duplicate: int
    rejections: list[Rejection]
    weeks: list[date]
    withheld: int = 0
    """Events of people who were forgotten, or of weeks that have expired."""


def scan_raw(log: EventLog, weeks: Iterable[date]) -> pl.LazyFrame:
    """Without the excluded events."""
    return log.scan_stored(weeks).filter(~exclusions.condition(log))


def agents(log: EventLog, weeks: list[date] | None = None) -> list[str]:
    """A later event about a reply needn't name its agent, so it doesn't make a default one."""
    is_later = pl.col("agent_id").is_null() & pl.col("message_id").is_not_null() & pl.col("original").is_null()
    is_later |= pl.col("agent_id").is_null() & pl.col("feedback_type").eq_missing("sent")
    naming = scan_raw(log, log.weeks() if weeks is None else weeks).filter(
        ~is_later | (pl.col("feedback_type") == "shown")
    )
    return naming.select(pl.col("agent_id").fill_null(DEFAULT_AGENT).unique().sort()).collect().to_series().to_list()


def calendar(log: EventLog) -> Calendar:
    """Reviewers' events are about older replies, so they are no week's traffic. Nor is what hasn't happened yet."""
    with log.place.glancing():
        raw = log.scan_stored().filter(~exclusions.condition(log))
        weeks, expired = log.weeks(), log.expired_weeks()
    events = raw.filter(
        pl.col("user_role").ne_missing(REVIEW_ROLE), pl.col("timestamp") <= datetime.now(UTC) + CLOCK_SKEW
    )
    counted = dict(events.group_by(week_column(log.timezone)).len().collect().iter_rows())
    traffic = dict.fromkeys(weeks, 0) | dict.fromkeys(expired, BUSY) | counted
    return calendar_of(traffic, unfinished_week(log.timezone))


def week_column(timezone: str) -> pl.Expr:
    return pl.col("timestamp").dt.convert_time_zone(timezone).dt.date().dt.truncate("1w").alias("week")


def _write_staged(frame: pl.DataFrame, path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_parquet(frame, path, PRIVATE)


def _by_week(log: EventLog, events: pl.DataFrame) -> Iterable[tuple[date, pl.DataFrame]]:
    return ((week, rows) for (week,), rows in events.group_by(week_column(log.timezone), maintain_order=True))


def _not_in(events: pl.DataFrame, stored: pl.LazyFrame) -> pl.DataFrame:
    known = stored.select("content_hash").filter(pl.col("content_hash").is_in(events["content_hash"].implode()))
    distinct = events.unique("content_hash", keep="last", maintain_order=True)
    return distinct.filter(~pl.col("content_hash").is_in(known.collect().to_series().implode()))


def ingest(log: EventLog, path: Path, mask: Callable[[str], str]) -> Ingested:
    return ingest_source(log, file_source(path, Options(log.timezone)), mask)


def ingest_source(log: EventLog, source: Source, mask: Callable[[str], str]) -> Ingested:
    """Add a source's new events. Nothing is added until all of it has been read.

    `mask` cleans the source's name, which `rejected` shows.
    """
    staging = log.staging
    with log.lock:
        shutil.rmtree(staging, ignore_errors=True)
        try:
            import_id = source.import_id
            is_news = not log.decisions.read(Import, import_id=import_id)
            hashes, accepted, withheld = _stage(log, event_batches(source), staging)
            if source.rejections:
                rows = [(mask(source.name), *rejection) for rejection in source.rejections]
                frame = pl.DataFrame(rows, schema=REJECTED.schema, orient="row")
                log.rejected.write(REJECTED, frame, import_id)
            if hashes.is_empty() and not withheld:
                raise no_usable_row(source)
            log.place.write_parquet(hashes.to_frame(), exclusions.ledger(log, import_id), PRIVATE)
            if is_news:  # yesterday's export, read again, doesn't take back today's
                _update_stored(log, staging)
                log.decisions.save(Import(import_id, mask(source.name), len(hashes)))
            weeks = set()
            for file in sorted(staging.glob("2*/*.parquet")):
                weeks.add(date.fromisoformat(file.parent.name))
                log.place.move(file, log.root / file.parent.name / f"{import_id}-{file.name}")
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return Ingested(import_id, accepted, len(hashes) - accepted, source.rejections, sorted(weeks), withheld)


def _stage(log: EventLog, batches: Iterable[pl.DataFrame], staging: Path) -> tuple[pl.Series, int, int]:
    """Write the events under `staging`, the new apart. Returns every hash, and the numbers new and withheld."""
    hashes, written, withheld = [RAW.empty()["content_hash"]], 0, 0
    for number, batch in enumerate(batches):
        admitted = forgotten.admitted(log, rereading.with_former_hashes(log, batch))
        withheld += batch.height - admitted.height
        for week, of_week in _by_week(log, admitted):
            events = overlaps.with_stored_hashes(of_week, log.scan_stored([week]))
            hashes.append(events["content_hash"])
            files = [*log.place.parquet_files(log.files(week)), *(staging / str(week)).glob("*.parquet")]
            if (new := _not_in(events, scan_files(RAW, files))).height:
                written += new.height
                _write_staged(new, staging / str(week) / f"{digest(new['content_hash'][0], new.height)}.parquet")
            if (again := events.join(new, on="content_hash", how="anti", maintain_order="left")).height:
                _write_staged(again, staging / _AGAIN / str(week) / f"{number:06}.parquet")
    return pl.concat(hashes), written, withheld


def _update_stored(log: EventLog, staging: Path) -> None:
    for part in sorted((staging / _AGAIN).glob("*/*.parquet")):
        events, week = scan_files(RAW, [part]).collect(), part.parent.name
        for stored in log.files(date.fromisoformat(week)):
            if (rows := overlaps.brought_up_to_date(log.place.scan(RAW, [stored]), events)) is not None:
                log.place.write_parquet(rows, stored, PRIVATE)
        for staged in list((staging / week).glob("*.parquet")):
            if (rows := overlaps.brought_up_to_date(scan_files(RAW, [staged]), events)) is not None:
                _write_staged(rows, staged)


def append(log: EventLog, events: pl.DataFrame) -> None:
    """Add the collector's events, unless they are there. A file grows until it is full, so there are few."""
    with log.lock:
        for week, of_week in _by_week(log, forgotten.admitted(log, events)):
            if (new := _not_in(of_week, log.scan_stored([week]))).height:
                files = [file for file in log.files(week) if file.name.startswith(COLLECTOR)]
                path = log.root / str(week) / f"{COLLECTOR}-{int(files[-1].stem[-6:]) + 1 if files else 0:06}.parquet"
                last = log.place.scan(RAW, files[-1:])
                if files and last.select(pl.len()).collect().item() < BATCH_ROWS // 2:
                    new, path = pl.concat([last.collect(), new]), files[-1]
                log.place.write_parquet(new, path, PRIVATE)
