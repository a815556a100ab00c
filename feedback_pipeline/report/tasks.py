"""What waits for a person, for the report and the overview."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from urllib.parse import urlencode

import polars as pl

from feedback_pipeline.audit.standing import Audit
from feedback_pipeline.gaps.wording import counted, title
from feedback_pipeline.rollout import log, promotion
from feedback_pipeline.rollout.kinds import Stage, VerdictKind
from feedback_pipeline.rules import store
from feedback_pipeline.rules.store import RuleRecord, RuleStatus
from feedback_pipeline.settings import Settings
from feedback_pipeline.sql import queries
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.storage.tables import Tables


@dataclass(frozen=True)
class Task:
    agent: str | None
    """None where it is for them all."""
    title: str
    detail: str
    link: str
    """A path among the review pages."""


def _of_releases(agent: str, state: log.State, starts_by_itself: bool) -> Iterator[Task]:
    def link(name: str) -> str:
        return f"/release?{urlencode({'agent': agent, 'name': name})}"

    look = promotion.last_decision(state)
    if look and look.release_id and (look.stage, look.verdict) == (Stage.TRIAL, VerdictKind.ADVANCE):
        detail = f"{look.release_id} has won its trial, and waits for a person."
        yield Task(agent, "Promote a release", detail, link(look.release_id))
    elif state.waiting and not state.testing and not starts_by_itself:
        name = state.waiting.release.release_id
        yield Task(agent, "Start a test", f"{name} waits for approval.", link(name))


def _of_gaps(agent: str, gaps: pl.DataFrame) -> Iterator[Task]:
    opened = gaps.filter(status="open")
    for gap in opened.head(1).to_dicts():
        detail = f"The most edited: {title(gap)} ({counted(gap['edits'], 'edit')})."
        yield Task(agent, f"Mend {counted(opened.height, 'knowledge gap')}", detail, "/gaps")
    for gap in gaps.filter(pl.col("last_seen") > pl.col("decided_at"), status="handled").head(1).to_dicts():
        detail = f"Editors still make the fix: {title(gap)}."
        yield Task(agent, "Check a gap that was handled", detail, "/gaps?status=handled")


def _of_rules(agent: str, rules: list[RuleRecord]) -> Iterator[Task]:
    if drafts := [rule for rule in rules if rule.status == RuleStatus.DRAFT]:
        first = max(drafts, key=lambda rule: rule.priority)
        yield Task(
            agent, f"Review {counted(len(drafts), 'draft rule')}", f"The first: {first.text}", "/rules?show=draft"
        )
    if unready := [rule for rule in rules if rule.status == RuleStatus.APPROVED and rule.replay is None]:
        detail = unready[0].obstacle or "Each is replayed on past requests before its test."
        yield Task(agent, f"Prepare {counted(len(unready), 'approved rule')}", detail, f"/rules/{unready[0].rule_id}")


def tasks_of(tables: Tables, decisions: Decisions, settings: Settings, week: date | None) -> list[Task]:
    """The most pressing first. `week` is the newest that is built."""
    states, rules, gaps = log.states(decisions), store.read(decisions), queries.knowledge_gaps(tables, week)
    tasks: list[Task] = []
    for agent in sorted({*states, *(rule.agent_id for rule in rules), *gaps["agent_id"]}):
        tasks += _of_releases(agent, states.get(agent, log.State()), settings.rollout.automatic_start)
        tasks += _of_gaps(agent, gaps.filter(agent_id=agent))
        tasks += _of_rules(agent, [rule for rule in rules if rule.agent_id == agent])
    if week and (audit := Audit(tables, decisions, settings.audit).standing(week)).judged < audit.size:
        detail = f"{audit.judged} of {audit.size} rows of the week of {week} are judged."
        tasks.append(Task(None, "Audit the labels", detail, "/audit"))
    return tasks
