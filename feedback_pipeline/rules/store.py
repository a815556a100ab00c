"""Rules and their review state. No rerun overwrites what a person decided."""

from datetime import UTC, date, datetime
from enum import StrEnum
from itertools import pairwise
from typing import Any

import polars as pl
from pydantic import BaseModel, Field

from feedback_pipeline.contract.fix import Fix
from feedback_pipeline.contract.release import Rule, Scope
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest
from feedback_pipeline.rules.fixes.backtest import Saving
from feedback_pipeline.rules.fixes.wording import described
from feedback_pipeline.schemas import RULES
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import StoredRule

EVIDENCE = "evidence"
"""The author of a draft that no LLM wrote."""
MAX_RULE_CHARS = 600


class RuleStatus(StrEnum):
    DRAFT = "draft"
    APPROVED = "approved"
    REJECTED = "rejected"
    IN_TEST = "in_test"
    ACTIVE = "active"
    RETIRED = "retired"


class ReplayOutcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_TESTED = "not tested"


IN_FORCE = (RuleStatus.APPROVED, RuleStatus.IN_TEST, RuleStatus.ACTIVE)


class HistoryEntry(BaseModel, frozen=True):
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    status: RuleStatus
    actor: str
    reason: str | None = None
    text: str | None = None
    """The rule's wording from then on. Steps from 0.2 have none."""
    fixes: tuple[Fix, ...] = ()

    @property
    def is_drafting(self) -> bool:
        return self.actor == EVIDENCE or self.actor.startswith("llm:")


class Replay(BaseModel, frozen=True):
    model: str
    outcome: ReplayOutcome
    findings: list[str]
    of_fixes: str | None = None

    @property
    def passed(self) -> bool:
        return self.outcome == ReplayOutcome.PASSED

    @property
    def lines(self) -> list[str]:
        return [*self.findings, *filter(None, [self.of_fixes])]


class Backtest(BaseModel, frozen=True):
    """What a rule's fixes would have done to the recent replies."""

    saving: Saving
    fired: int = 0
    agreed: int = 0
    """Of the newest replies that a mined fix changes, those whose editors made the same change."""

    def __str__(self) -> str:
        saving = f"It {self.saving}."
        if not self.fired:
            return saving
        return f"Editors made the same change in {self.agreed} of the {self.fired} replies where it fires. {saving}"


class Reach(BaseModel, frozen=True):
    """Of its pattern's recent requests, those whose prompt would get it."""

    reached: int
    crowded_out: int
    """Inside its scope, but past the rules or the tokens that one prompt takes."""
    requests: int

    def __str__(self) -> str:
        missed = self.requests - self.reached - self.crowded_out
        sentences = [f"{self.reached} of the {self.requests} recent requests that it is for."]
        if missed:
            sentences.append(f"{missed} are outside its scope.")
        if 2 * missed > self.requests:
            sentences.append("`rules approve --everywhere` would lift that.")
        if self.crowded_out:
            sentences.append(f"{self.crowded_out} have no room: see its priority, and rules.max_injected.")
        return " ".join(sentences)


class RuleRecord(BaseModel, frozen=True):
    rule_id: str = ""
    agent_id: str
    pattern_id: str | None = None
    week: date | None = None
    text: str
    description: str | None = None
    intent: str | None = None
    cause: str | None = None
    fix_in: str | None = None
    author: str
    reviewer: str | None = None
    priority: int = 0
    scopes: tuple[Scope, ...] = ()
    scope: str
    encoder: str
    evidence: list[str] = []
    changes: list[str] = []
    """Its pattern's examples, as stored. Those of changes are `ChangeExample`s."""
    held_out: list[str] = []
    """Events of its pattern that neither its text nor its scope was made from."""
    replaces: list[str] = []
    """Rules that retire when this one goes live."""
    made_from: dict[str, str | None] = {}
    """Those that a person merged or revised into it, each with its `content` at the time, where that was noted."""
    fixes: tuple[Fix, ...] = ()
    fixes_from: list[str] | None = None
    """The patterns whose fixes a run puts on it, where the LLM has merged or split it. Otherwise, its own."""
    in_prompt: bool = True
    backtest: Backtest | None = None
    reach: Reach | None = None
    replay: Replay | None = None
    obstacle: str | None = None
    """Why the last try to replay it came to nothing."""
    experiments: list[str] = []
    """The tests in which only the candidate had it."""
    resolved_until: datetime | None = None
    live_after: date | None = None
    """The newest week with events when it went live."""
    history: list[HistoryEntry]

    @property
    def status(self) -> RuleStatus:
        return self.history[-1].status

    @property
    def revision(self) -> str:
        """It changes with whatever a person would decide by. A run may improve a draft without adding a step."""
        return digest(len(self.history), self.model_dump(mode="json", include={"text", "fixes", "in_prompt"}))

    @property
    def is_untouched(self) -> bool:
        """A draft that no person has acted on, and that a run may therefore improve."""
        return self.status == RuleStatus.DRAFT and all(step.is_drafting for step in self.history)

    @property
    def content(self) -> str:
        """A hash of what it would do to a reply."""
        return digest(self.model_dump(mode="json", include={"text", "fixes", "in_prompt"}))

    @property
    def _is_closed_for_good(self) -> bool:
        """A draft that is retired went into a merge, which has its fixes."""
        return self.status == RuleStatus.REJECTED or (
            self.status == RuleStatus.RETIRED and self.history[-2].status != RuleStatus.DRAFT
        )

    @property
    def was_withdrawn_by_hand(self) -> bool:
        """Rejected or retired by a person, and not by a run, the gate or a merge."""
        return self._is_closed_for_good and self.history[-1].actor == self.reviewer

    @property
    def refused_fixes(self) -> list[tuple[Fix, ...]]:
        """Those that a person took off it, rejected or retired."""
        return [
            before.fixes
            for before, step in pairwise(self.history)
            if before.fixes and not step.is_drafting
            if step.fixes != before.fixes or (step is self.history[-1] and self._is_closed_for_good)
        ]

    def with_wording_recorded(self) -> "RuleRecord":
        *earlier, last = self.history
        last = last if last.text else last.model_copy(update={"text": self.text, "fixes": self.fixes})
        return self.model_copy(update={"history": [*earlier, last]})

    @property
    def reviews(self) -> list[HistoryEntry]:
        """Its reviewer's steps, without those in which they moved its release."""
        return [
            s
            for s in self.history
            if s.actor == self.reviewer and s.status not in (RuleStatus.IN_TEST, RuleStatus.ACTIVE)
        ]

    def moved(self, status: RuleStatus, actor: str, reason: str | None = None, **changes: Any) -> "RuleRecord":
        history = [*self.with_wording_recorded().history, HistoryEntry(status=status, actor=actor, reason=reason)]
        return self.model_copy(update=changes | {"history": history}).with_wording_recorded()

    def released(self) -> Rule:
        if not self.in_prompt:
            return Rule(rule_id=self.rule_id, text=self.text, fixes=self.fixes, in_prompt=False)
        return Rule(rule_id=self.rule_id, text=self.text, priority=self.priority, scopes=self.scopes, fixes=self.fixes)


def read(decisions: Decisions, agent: str | None = None) -> list[RuleRecord]:
    rows = decisions.read(StoredRule)
    records = (
        RuleRecord.model_validate_json(row.rule).model_copy(update={"rule_id": f"r{row.number}"}) for row in rows
    )
    return [record for record in records if agent in (None, record.agent_id)]


def get(decisions: Decisions, rule_id: str) -> RuleRecord:
    for record in read(decisions):
        if record.rule_id == rule_id:
            return record
    raise UserError(f"There is no rule {rule_id}. `feedback-pipeline rules list` has their ids.")


def _row(record: RuleRecord) -> dict[str, Any]:
    replay, saving, reach = record.replay, record.backtest and record.backtest.saving, record.reach
    return dict(record) | {
        "status": record.status,
        "replay": replay and " ".join(replay.lines),
        "replay_outcome": replay and replay.outcome,
        "fixes": list(map(described, record.fixes)),
        "saved_share": saving and saving.saved_share,
        "worse_share": saving and saving.worse_share,
        "reached": reach and reach.reached,
        "reachable": reach and reach.requests,
    }


def save(decisions: Decisions, *records: RuleRecord) -> list[RuleRecord]:
    """Add or replace. Hold the lock from reading a rule until saving it."""
    records = tuple(map(RuleRecord.with_wording_recorded, records))
    rows = [StoredRule(record.model_dump_json()) for record in records]
    for row, record in zip(rows, records, strict=True):
        if record.rule_id.startswith("r"):
            row.number = int(record.rule_id[1:])
    with decisions.lock:
        rows = decisions.save(*rows)
        shown = [[row[name] for name in RULES.columns] for row in map(_row, read(decisions))]
        decisions.snapshots.write(RULES, pl.DataFrame(shown, schema=RULES.schema, orient="row"))
    return [record.model_copy(update={"rule_id": f"r{row.number}"}) for row, record in zip(rows, records, strict=True)]


def save_unless_changed(decisions: Decisions, before: list[RuleRecord], after: list[RuleRecord]) -> list[RuleRecord]:
    """A person may have acted on a rule while a run worked on it. Theirs stands."""
    with decisions.lock:
        now = {rule.rule_id: rule for rule in read(decisions)}
        stale = {rule.rule_id for rule in before if now[rule.rule_id] != rule}
        changed = [rule for rule in after if rule.rule_id not in stale and rule != now.get(rule.rule_id)]
        return save(decisions, *changed) if changed else []


def awaiting_replay(decisions: Decisions) -> list[RuleRecord]:
    return [rule for rule in read(decisions) if rule.status == RuleStatus.APPROVED and rule.replay is None]
