"""Events that a person has set aside."""

from datetime import UTC, datetime
from typing import Literal

import polars as pl
from upath import UPath

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import ids
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.hashing import pseudonym
from feedback_pipeline.schemas import RAW
from feedback_pipeline.sql.records import Exclusion


def ledger(log: EventLog, import_id: str) -> UPath:
    """The hashes of an import's events, those that the store already had among them."""
    return log.root / "imports" / f"{import_id}.parquet"


def in_force(log: EventLog) -> list[Exclusion]:
    return log.decisions.read(Exclusion, undone_by=None)


def add(log: EventLog, kind: Literal["import", "user", "period"], subject: str, person: str, reason: str | None) -> int:
    return log.decisions.save(Exclusion(kind, subject, person, reason))[0].number


def undo(log: EventLog, number: int, person: str) -> None:
    if not (found := log.decisions.read(Exclusion, number=number, undone_by=None)):
        raise UserError(f"No exclusion {number} is in force. `feedback-pipeline exclude` lists them.")
    found[0].undone_by = person
    log.decisions.save(*found)


def _stored(log: EventLog, pattern: str = "*") -> pl.LazyFrame:
    return log.place.scan(RAW, log.glob(f"2*/{pattern}.parquet"))


def named(log: EventLog, events: pl.LazyFrame, column: str, pseudonyms: set[str]) -> list[str]:
    """The values of an id column that stand behind these pseudonyms."""
    key, values = log.pseudonym_key(), events.select(pl.col(column).drop_nulls().unique()).collect().to_series()
    return [value for value in values if any(pseudonym(key, form) in pseudonyms for form in {value, ids.plain(value)})]


def pseudonym_of(log: EventLog, masked: pl.LazyFrame, user: str) -> str:
    """For a user's own id, or for the pseudonym that the views show. `masked` has the events of expired weeks too."""
    is_pseudonym = len(user) == 17 and (
        named(log, _stored(log), "user_id", {user}) or masked.filter(user_id=user).head(1).collect().height
    )
    return user if is_pseudonym else pseudonym(log.pseudonym_key(), ids.plain(user))


def of_users(log: EventLog, pseudonyms: set[str]) -> pl.Expr:
    """Their events, with those that name no user and are about their replies."""
    is_theirs = pl.col("user_id").is_in(named(log, _stored(log), "user_id", pseudonyms))
    replies = _stored(log).filter(is_theirs).select(pl.col("message_id").drop_nulls().unique()).collect().to_series()
    return (is_theirs | (pl.col("user_id").is_null() & pl.col("message_id").is_in(replies.implode()))).fill_null(False)


def _of_imports(log: EventLog, import_ids: set[str]) -> pl.Expr:
    """An event that another import has too, such as the corrected file, stays."""
    stored = [_stored(log, f"{import_id}-*").select("content_hash") for import_id in import_ids]
    files = log.place.parquet_files(log.glob("imports/*.parquet"))
    ledgers = {file.stem: pl.scan_parquet(file, glob=False) for file in files}
    hashes = pl.concat(stored + [rows for name, rows in ledgers.items() if name in import_ids])
    if others := [rows for name, rows in ledgers.items() if name not in import_ids]:
        hashes = hashes.join(pl.concat(others), on="content_hash", how="anti")
    return pl.col("content_hash").is_in(hashes.collect().to_series().implode())


def condition(log: EventLog) -> pl.Expr:
    """True for an excluded raw event."""
    made = in_force(log)
    subjects = {kind: {e.subject for e in made if e.kind == kind} for kind in ("import", "user", "period")}
    tests = [_of_imports(log, subjects["import"])] if subjects["import"] else []
    tests += [of_users(log, subjects["user"])] if subjects["user"] else []
    for period in subjects["period"]:
        start, end = (datetime.fromisoformat(side).astimezone(UTC) for side in period.split("/"))
        tests.append(pl.col("timestamp").is_between(start, end, closed="left"))
    return pl.any_horizontal(tests) if tests else pl.lit(False)
