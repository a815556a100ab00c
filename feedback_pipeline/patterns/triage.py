"""What people have decided about gaps and patterns. The views lay it over the tables, so no rerun loses it."""

from dataclasses import asdict
from datetime import date, datetime
from enum import StrEnum

import polars as pl

from feedback_pipeline.errors import Conflict, UserError
from feedback_pipeline.schemas.patterns import TRIAGE
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import TriageEntry
from feedback_pipeline.storage.tables import Tables

MAX_CHARS = 1000


class TriageStatus(StrEnum):
    OPEN = "open"
    HANDLED = "handled"
    DISMISSED = "dismissed"


def standing(decisions: Decisions) -> dict[str, TriageEntry]:
    """By subject."""
    return {entry.subject: entry for entry in decisions.read(TriageEntry)}


def snapshot(decisions: Decisions) -> None:
    with decisions.lock:
        rows = [
            asdict(entry)
            | {"week": date.fromisoformat(entry.week), "decided_at": datetime.fromisoformat(entry.decided_at)}
            for entry in standing(decisions).values()
        ]
        decisions.snapshots.write(TRIAGE, pl.from_dicts(rows, schema=TRIAGE.schema))


def require_seen(decisions: Decisions, subject: str, seen: str) -> None:
    """`seen` is the number of the entry that stood when the person looked, if any did."""
    if (entry := standing(decisions).get(subject)) and seen != str(entry.number):
        raise Conflict(f"{entry.actor} has decided on this since you opened it, so nothing was saved.")


def _one_line(text: str | None) -> str | None:
    if text and len(text) > MAX_CHARS:
        raise UserError(f"That can have {MAX_CHARS:,} characters.")
    return " ".join((text or "").split()) or None


def _save(decisions: Decisions, entry: TriageEntry) -> None:
    decisions.save(entry)
    snapshot(decisions)


def decide(decisions: Decisions, subject: str, week: date, status: TriageStatus, person: str, why: str | None) -> None:
    with decisions.lock:
        last = standing(decisions).get(subject)
        _save(
            decisions, TriageEntry(subject, str(week), status, last.wording if last else None, person, _one_line(why))
        )


def reword(decisions: Decisions, subject: str, week: date, wording: str, person: str) -> None:
    """An empty wording brings the editors' back. A gap that is handled or dismissed stays so, on that person's word."""
    with decisions.lock:
        entry = TriageEntry(subject, str(week), TriageStatus.OPEN, _one_line(wording), person, None)
        if (last := standing(decisions).get(subject)) and last.status != TriageStatus.OPEN:
            entry = TriageEntry(
                subject, last.week, last.status, entry.wording, last.actor, last.reason, last.decided_at
            )
        _save(decisions, entry)


def undismissed(tables: Tables, rows: pl.LazyFrame, subject: str = "pattern_id") -> pl.LazyFrame:
    dismissed = tables.scan(TRIAGE).filter(status=TriageStatus.DISMISSED.value).collect()["subject"]
    return rows.filter(~pl.col(subject).is_in(dismissed.implode()).fill_null(False))
