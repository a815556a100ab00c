"""A person's decision on a knowledge gap."""

from datetime import date
from typing import Any

from feedback_pipeline.errors import UserError
from feedback_pipeline.patterns import triage
from feedback_pipeline.patterns.triage import TriageStatus
from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.storage.tables import Tables


def _newest_row(tables: Tables, gap_id: str) -> dict[str, Any]:
    rows = tables.scan(KNOWLEDGE_GAPS).filter(gap_id=gap_id).sort("week").tail(1).collect()
    if rows.is_empty():
        raise UserError(f"There is no gap {gap_id}. `feedback-pipeline gaps` has their ids.")
    return rows.row(0, named=True)


def decide(
    tables: Tables, decisions: Decisions, gap_id: str, status: TriageStatus, person: str, why: str | None
) -> None:
    gap = _newest_row(tables, gap_id)
    with decisions.lock:
        of_pattern = triage.standing(decisions).get(gap["pattern_id"])
        if of_pattern and of_pattern.status == TriageStatus.DISMISSED:
            raise UserError(f"{of_pattern.actor} has dismissed its pattern, {of_pattern.subject}. Reopen that first.")
        triage.decide(decisions, gap_id, gap["week"], status, person, why)


def reword(tables: Tables, decisions: Decisions, gap_id: str, wording: str, person: str) -> None:
    week: date = _newest_row(tables, gap_id)["week"]
    triage.reword(decisions, gap_id, week, wording, person)
