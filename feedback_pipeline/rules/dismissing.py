"""Dismissing a pattern that is no habit of the team's, and taking that back."""

from feedback_pipeline.errors import UserError
from feedback_pipeline.frames import collect_column
from feedback_pipeline.patterns import triage
from feedback_pipeline.patterns.triage import TriageStatus
from feedback_pipeline.rules import store
from feedback_pipeline.rules.store import EVIDENCE, RuleStatus
from feedback_pipeline.schemas import PATTERNS
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.storage.tables import Tables


def decide(
    tables: Tables, decisions: Decisions, pattern_id: str, status: TriageStatus, person: str, why: str | None
) -> None:
    """A dismissed pattern's drafts are withdrawn as a run would withdraw them, so a reopened one gets a new draft."""
    weeks = collect_column(tables.scan(PATTERNS).filter(pattern_id=pattern_id), "week").to_list()
    if not weeks:
        raise UserError(f"There is no pattern {pattern_id}. `feedback-pipeline patterns` has their ids.")
    with decisions.lock:
        triage.decide(decisions, pattern_id, max(weeks), status, person, why)
        drafts = [rule for rule in store.read(decisions) if rule.pattern_id == pattern_id and rule.is_untouched]
        if status == TriageStatus.DISMISSED:
            reason = f"{person} has dismissed its pattern."
            store.save(decisions, *(rule.moved(RuleStatus.RETIRED, EVIDENCE, reason) for rule in drafts))
