"""Reading the feedback behind a pattern, and what became of the pattern."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.event import Event
from feedback_pipeline.contract.fix import Fix, read_fix
from feedback_pipeline.edits.cross_row import KEPT, VOTER
from feedback_pipeline.frames import collect_column, events_of
from feedback_pipeline.masking.people import CUSTOMER
from feedback_pipeline.patterns.triage import undismissed
from feedback_pipeline.rules.effect import effect_lines
from feedback_pipeline.rules.fix_drafts import Proposal
from feedback_pipeline.rules.fixes.backtest import SentReply, backtest
from feedback_pipeline.rules.fixes.replies import sent_replies
from feedback_pipeline.rules.store import Backtest, RuleRecord, RuleStatus
from feedback_pipeline.schemas import EDITS, PATTERN_MEMBERS, PATTERNS
from feedback_pipeline.storage.tables import Tables

FIX_WEEKS = 6
_COLUMNS = (
    *("event_id", "timestamp", "context", "retrieved", "original", "edited", "target", "comment", "spans"),
    *("original_tool_calls", "corrected_tool_calls", "tags", "rating", "suggested_prompt", "alternative"),
)


ShownEdit = dict[str, Any]
"""An edit's row, with its `customer`, and with the numbers of the changes in question as `shown_changes`."""


def request_of(event: Mapping[str, Any]) -> str:
    return chat.request_of(chat.messages_of(event["context"]))


@dataclass(frozen=True)
class Feedback:
    """The tables of some weeks, without the patterns that people have dismissed."""

    edits: pl.LazyFrame
    members: pl.LazyFrame
    patterns: pl.LazyFrame
    weeks: list[date]

    @property
    def is_recent(self) -> pl.Expr:
        return pl.col("week") >= min(self.weeks[-FIX_WEEKS:], default=date.min)


def feedback_in(tables: Tables, weeks: list[date]) -> Feedback:
    patterns = undismissed(tables, tables.scan(PATTERNS, weeks))
    return Feedback(tables.scan(EDITS, weeks), tables.scan(PATTERN_MEMBERS, weeks), patterns, weeks)


def is_member(feedback: Feedback, pattern_id: str | None) -> pl.Expr:
    hashes = collect_column(feedback.members.filter(pattern_id=pattern_id or ""), "content_hash")
    return pl.col("content_hash").is_in(hashes.implode())


def newest_members(feedback: Feedback, pattern_id: str | None, limit: int) -> list[Event]:
    """Oldest first."""
    newest = collect_column(feedback.edits.filter(is_member(feedback, pattern_id)), "content_hash").tail(limit)
    return events_of(
        feedback.edits.filter(pl.col("content_hash").is_in(newest.implode())).select(*_COLUMNS, CUSTOMER).collect()
    )


def events(feedback: Feedback, event_ids: list[str]) -> list[Event]:
    found = (
        feedback.edits.filter(pl.col("event_id").is_in(event_ids))
        .select(*_COLUMNS, "content_hash", "changes")
        .collect()
    )
    return events_of(found.unique("event_id", keep="last", maintain_order=True))


def _with_shown_changes(feedback: Feedback, numbers: pl.DataFrame) -> list[ShownEdit]:
    """The events that `numbers` has a `content_hash` and the `shown_changes` of, in its order."""
    rows = feedback.edits.filter(pl.col("content_hash").is_in(numbers["content_hash"].implode()))
    found = rows.select(*_COLUMNS, "content_hash", "changes", "user_id", "trust", CUSTOMER).collect()
    return numbers.join(found, on="content_hash", maintain_order="left").to_dicts()


def examples_for(feedback: Feedback, rule: RuleRecord, limit: int) -> list[ShownEdit]:
    """Of its pattern: its own evidence, and then the newest that it isn't going to be tried on."""
    members = feedback.members.filter(pattern_id=rule.pattern_id).join(
        feedback.edits.select("content_hash", "event_id", "timestamp"), on="content_hash"
    )
    chosen = members.filter(~pl.col("event_id").is_in(rule.held_out)).sort(
        pl.col("event_id").is_in(rule.evidence), "timestamp", "content_hash", descending=True
    )
    return _with_shown_changes(
        feedback, chosen.head(limit).select("content_hash", shown_changes="change_numbers").collect()
    )


def unexplained(feedback: Feedback, agent: str, limit: int) -> list[ShownEdit]:
    """The newest edits with a change that is in no pattern. Such a one may pass for the case's or a courtesy."""
    edits = feedback.edits.filter(feedback.is_recent, KEPT, agent_id=agent).drop_nulls(["changes", "context"])
    changes = edits.select("timestamp", "content_hash", "changes").explode("changes").unnest("changes")
    explained = feedback.members.explode("change_numbers").select("content_hash", number="change_numbers")
    rest = changes.filter(pl.col("owner").is_in(["team", "case"]) | (pl.col("shape") == "courtesy")).join(
        explained, on=["content_hash", "number"], how="anti"
    )
    by_edit = rest.group_by("timestamp", "content_hash").agg(shown_changes="number").sort("timestamp", "content_hash")
    return _with_shown_changes(feedback, by_edit.tail(limit).drop("timestamp").collect())


def traffic(feedback: Feedback, agent: str, week: date, limit: int) -> list[Event]:
    """The week's latest distinct requests, each with a reply that stood or was put right."""
    rows = feedback.edits.filter(agent_id=agent, week=week)
    is_recent = pl.col("content_hash").is_in(collect_column(rows, "content_hash").tail(100 * limit).implode())
    latest = rows.filter(is_recent).drop_nulls(["context", "original"]).select(*_COLUMNS, "drop_reason").collect()
    usable = latest.filter(pl.col("drop_reason").is_null()).unique("context", keep="last", maintain_order=True)
    return events_of(usable.tail(limit))


def recent_replies(feedback: Feedback, agent: str) -> list[SentReply]:
    """What fixes are judged and measured on."""
    return sent_replies(feedback.edits.filter(feedback.is_recent, agent_id=agent))


def backtest_of(feedback: Feedback, agent: str, fixes: Sequence[Fix]) -> Backtest | None:
    replies = recent_replies(feedback, agent) if fixes else []
    return Backtest(saving=backtest(fixes, replies)) if replies else None


def proposals(feedback: Feedback, patterns: pl.DataFrame) -> dict[str, Proposal]:
    members = feedback.members.group_by("pattern_id").agg("content_hash").collect()
    found = patterns.select("pattern_id", pl.col("proposed_fixes").fill_null([])).join(members, on="pattern_id")
    return {name: Proposal(list(map(read_fix, fixes)), frozenset(hashes)) for name, fixes, hashes in found.rows()}


def outcomes(feedback: Feedback, rule: RuleRecord) -> pl.DataFrame:
    """A row for each of the agent's replies, with the texts of those that had the rule and were edited.

    `has_mistake` is whether it was corrected for the rule's pattern or, for a rule without one, at all.
    """
    is_edit, had_rule = pl.col("signal").is_not_null(), pl.col("rule_ids").list.contains(rule.rule_id).fill_null(False)
    has_mistake = is_member(feedback, rule.pattern_id)
    mined_weeks = collect_column(feedback.patterns, "week").implode()
    edits = feedback.edits.filter(pl.col("drop_reason").ne_missing("excluded"), agent_id=rule.agent_id)
    edits = edits.filter(pl.col("week").is_in(mined_weeks)) if rule.pattern_id else edits
    replies = edits.group_by("reply_id").agg(
        pl.min("week"),
        pl.col("experiment", "arm").drop_nulls().first(),
        voter=VOTER.first(),
        has_mistake=(has_mistake if rule.pattern_id else is_edit).any(),
        had_rule=had_rule.any(),
    )
    texts = edits.filter(had_rule, is_edit).select("reply_id", "original", "edited").unique("reply_id", keep="last")
    return replies.join(texts, on="reply_id", how="left").collect()


def effect(feedback: Feedback, rule: RuleRecord) -> list[str]:
    was_served = any(step.status in (RuleStatus.IN_TEST, RuleStatus.ACTIVE) for step in rule.history)
    return effect_lines(rule, outcomes(feedback, rule)) if was_served else []
