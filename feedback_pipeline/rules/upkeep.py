"""Keeping the drafts that no person has touched in step with their patterns."""

from collections.abc import Iterator, Sequence
from datetime import date

import polars as pl

from feedback_pipeline.rules.drafting import from_evidence
from feedback_pipeline.rules.store import EVIDENCE, RuleRecord, RuleStatus


def was_withdrawn(rule: RuleRecord) -> bool:
    """By a run, and not by a person. Should its pattern be found again, that gets a new draft."""
    return rule.status == RuleStatus.RETIRED and rule.history[-1].actor == EVIDENCE


def kept_up(rules: Sequence[RuleRecord], patterns: pl.DataFrame, week: date) -> Iterator[RuleRecord]:
    """The drafts that change. `patterns` are the latest week's, among which every standing one has a row."""
    standing = {pattern["pattern_id"]: pattern for pattern in patterns.iter_rows(named=True)}
    for rule in rules:
        if not (rule.is_untouched and rule.in_prompt and rule.pattern_id and rule.week and rule.week <= week):
            continue
        if (pattern := standing.get(rule.pattern_id)) is None:
            yield rule.moved(RuleStatus.RETIRED, EVIDENCE, "Too few team changes still bear its pattern out.")
            continue
        draft = from_evidence(pattern)
        if rule.author == EVIDENCE and not draft.rule:
            yield rule.moved(RuleStatus.RETIRED, EVIDENCE, pattern["why_no_draft"])
        elif rule.author == EVIDENCE and draft.fields["text"] != rule.text:
            shown = pattern["example_event_ids"]
            fields = draft.fields | {"changes": pattern["examples"]}
            fields |= {"evidence": shown, "held_out": [event_id for event_id in rule.held_out if event_id not in shown]}
            yield rule.moved(RuleStatus.DRAFT, EVIDENCE, "Newer edits word it otherwise.", **fields)
