"""Rules and their review state, in the home's SQLite. No rerun overwrites what a person decided."""

from datetime import UTC, date, datetime
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, Field

from feedback_pipeline.contract.release import Rule, Scope
from feedback_pipeline.errors import UserError
from feedback_pipeline.home import state, tables
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.schemas import RULES

EVIDENCE = "evidence"
"""The author of a draft that no LLM wrote."""
MAX_RULE_CHARS = 600

Status = Literal["draft", "approved", "rejected", "in_test", "active", "retired"]
IN_FORCE = ("approved", "in_test", "active")


class Step(BaseModel, frozen=True):
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    status: Status
    actor: str
    reason: str | None = None


class Replay(BaseModel, frozen=True):
    model: str
    passed: bool
    findings: list[str]


class Record(BaseModel, frozen=True):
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
    """Its pattern's typical changes, as “removed” → “added”."""
    held_out: list[str] = []
    """Events of its pattern that neither its text nor its scope was made from."""
    replaces: list[str] = []
    """Rules that retire when this one goes live."""
    replay: Replay | None = None
    resolved_until: datetime | None = None
    live_after: date | None = None
    """The newest week with events when it went live."""
    history: list[Step]

    @property
    def status(self) -> Status:
        return self.history[-1].status

    def moved(self, status: Status, actor: str, reason: str | None = None, **changes: Any) -> "Record":
        step = Step(status=status, actor=actor, reason=reason)
        return self.model_copy(update=changes | {"history": [*self.history, step]})

    def released(self) -> Rule:
        return Rule(rule_id=self.rule_id, text=self.text, priority=self.priority, scopes=self.scopes)


def read(home: Home, agent: str | None = None) -> list[Record]:
    with state.transaction(home) as db:
        rows = db.execute("SELECT number, rule FROM rules ORDER BY number").fetchall()
    records = (Record.model_validate_json(text).model_copy(update={"rule_id": f"r{number}"}) for number, text in rows)
    return [record for record in records if agent in (None, record.agent_id)]


def get(home: Home, rule_id: str) -> Record:
    for record in read(home):
        if record.rule_id == rule_id:
            return record
    raise UserError(f"There is no rule {rule_id}. `feedback-pipeline rules list` has their ids.")


def save(home: Home, *records: Record) -> list[Record]:
    """Add or replace. Hold the `releases` lock from reading a rule until saving it."""
    saved = []
    with state.transaction(home) as db:
        for record in records:
            values = int(record.rule_id[1:]) if record.rule_id else None, record.model_dump_json()
            number = db.execute("INSERT OR REPLACE INTO rules (number, rule) VALUES (?, ?)", values).lastrowid
            saved.append(record.model_copy(update={"rule_id": f"r{number}"}))
    rows = [
        dict(record) | {"status": record.status, "replay": record.replay and " ".join(record.replay.findings)}
        for record in read(home)
    ]
    shown = [[row[name] for name in RULES.columns] for row in rows]
    tables.write_snapshot(home, RULES, pl.DataFrame(shown, schema=RULES.schema, orient="row"))
    return saved
