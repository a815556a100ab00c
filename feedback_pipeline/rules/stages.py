"""The stage that drafts rules for a week's patterns."""

from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

import polars as pl

from feedback_pipeline.contract.event import Event
from feedback_pipeline.frames import value_counts
from feedback_pipeline.patterns.trend import Trend
from feedback_pipeline.rules import evidence, redrafting, scope
from feedback_pipeline.rules.drafting import Drafter, from_evidence
from feedback_pipeline.rules.evidence import Feedback
from feedback_pipeline.rules.fix_drafts import with_fixes
from feedback_pipeline.rules.reach import reach_of
from feedback_pipeline.rules.store import EVIDENCE, IN_FORCE, HistoryEntry, RuleRecord, RuleStatus
from feedback_pipeline.rules.upkeep import kept_up, was_withdrawn
from feedback_pipeline.settings import Settings
from feedback_pipeline.stage import Result, Summary

_NEW = "new "
_MAX_HELD_OUT = 40
_REACH_REQUESTS = 400


class Drafted(Summary):
    drafted: int
    waiting: int
    notes: list[str]

    def lines(self) -> Iterator[str]:
        yield f"{self.drafted} drafted; {self.waiting} waiting for review in `rules list`"
        yield from self.notes


def _draft(feedback: Feedback, pattern: dict[str, Any], traffic: list[Event], settings: Settings) -> RuleRecord:
    """From the evidence. Where that gives no instruction, it has the pattern's name until the LLM words it."""
    members = evidence.newest_members(feedback, pattern["pattern_id"], 4 * scope.MAX_REQUESTS)
    newest = members[len(members) - min(_MAX_HELD_OUT, len(members) // 4) :]
    held_out = [event["event_id"] for event in newest if event["event_id"] not in pattern["example_event_ids"]]
    fitted = [event for event in members if event["event_id"] not in held_out]
    return RuleRecord(
        **from_evidence(pattern).fields | ({} if pattern["intent"] else {"text": pattern["name"]}),
        **scope.scope_fields(fitted, members, traffic, settings),
        agent_id=pattern["agent_id"],
        pattern_id=pattern["pattern_id"],
        week=pattern["week"],
        author=EVIDENCE,
        priority=round(10 * pattern["severity"]),
        evidence=pattern["example_event_ids"],
        changes=pattern["examples"],
        held_out=held_out,
        history=[HistoryEntry(status=RuleStatus.DRAFT, actor=EVIDENCE)],
    )


def _room(rules: list[RuleRecord], settings: Settings) -> int:
    return max(0, settings.rules.max_drafts - sum(rule.status == RuleStatus.DRAFT for rule in rules))


def _wanting_rules(rules: list[RuleRecord], patterns: pl.DataFrame, least: int | None) -> list[dict[str, Any]]:
    """Patterns that no rule covers, or that are back after theirs was retired. A rejection stands.

    With an LLM, those that have no instruction come last, if they have the `least` edits.
    """
    rules = [rule for rule in rules if rule.in_prompt or rule.reviewer or rule.replaces]
    rules = [rule for rule in rules if not was_withdrawn(rule)]
    is_worded = pl.col("intent") != ""
    patterns = patterns.filter(pl.col("size") > 0, is_worded | (pl.col("edits") >= least) if least else is_worded)
    patterns = patterns.sort(~is_worded, maintain_order=True)
    everywhere = {rule.text for rule in rules if not rule.scopes and rule.status != RuleStatus.RETIRED}
    return [
        pattern
        for pattern in patterns.iter_rows(named=True)
        if pattern["intent"] not in everywhere
        if all(
            rule.status == RuleStatus.RETIRED and pattern["status"] == Trend.BACK_AGAIN and rule.week != pattern["week"]
            for rule in rules
            if rule.pattern_id == pattern["pattern_id"]
        )
    ]


def _with(rules: list[RuleRecord], changed: Iterable[RuleRecord]) -> list[RuleRecord]:
    """A new draft gets an id that lasts until it is saved."""
    merged = {rule.rule_id: rule for rule in rules}
    for rule in changed:
        names = (f"{_NEW}{rule.agent_id} {number}" for number in count(len(merged)))
        name = rule.rule_id or next(name for name in names if name not in merged)
        merged[name] = rule.model_copy(update={"rule_id": name})
    return list(merged.values())


def _with_the_llm(
    rules: list[RuleRecord], patterns: pl.DataFrame, feedback: Feedback, drafter: Drafter, settings: Settings
) -> list[RuleRecord]:
    """Without the new drafts that only the LLM could have worded, and didn't."""
    by_id = {pattern["pattern_id"]: pattern for pattern in patterns.iter_rows(named=True)}
    changed = redrafting.redrafted(rules, by_id, feedback, drafter)
    rules = _with(rules, (rule for rule in changed if rule.rule_id))
    rules = _with(rules, [rule for rule in changed if not rule.rule_id][: _room(rules, settings)])
    return [rule for rule in rules if not (rule.rule_id.startswith(_NEW) and rule.is_untouched and not rule.intent)]


def _what_the_llm_did(known: list[RuleRecord], rules: list[RuleRecord], author: str | None) -> Iterator[str]:
    steps = {rule.rule_id: len(rule.history) for rule in known}
    touched = [r for r in rules if any(step.actor == author for step in r.history[steps.get(r.rule_id, 0) :])]
    if worded := [rule for rule in touched if rule.status == RuleStatus.DRAFT]:
        found = sum(not rule.pattern_id for rule in worded)
        yield f"the LLM worded {len(worded)}" + (f", of which {found} for a habit that no pattern has" if found else "")
    if closed := [str(rule.pattern_id) for rule in touched if rule.status == RuleStatus.REJECTED]:
        yield f"it dismissed or merged the drafts of {', '.join(closed)}, which `rules list` has as rejected"


def _with_reach(rules: list[RuleRecord], feedback: Feedback, settings: Settings) -> Iterator[RuleRecord]:
    for rule in (r for r in rules if r.status in (RuleStatus.DRAFT, *IN_FORCE) and r.in_prompt and r.pattern_id):
        requests = list(map(evidence.request_of, evidence.newest_members(feedback, rule.pattern_id, _REACH_REQUESTS)))
        if requests and (not rule.scopes or rule.encoder == settings.patterns.encoder):
            yield rule.model_copy(update={"reach": reach_of(rule, rules, requests, settings.rules)})


def draft_week(
    known: list[RuleRecord], feedback: Feedback, drafter: Drafter, is_latest: bool, settings: Settings
) -> tuple[list[RuleRecord], Result]:
    """The rules as they now stand. Fixes, reach and the LLM look back over weeks, so only the latest has them."""
    week = feedback.weeks[-1]
    after = {agent: [r for r in known if r.agent_id == agent] for agent in {rule.agent_id for rule in known}}
    for agent in value_counts(feedback.edits.filter(week=week), "agent_id"):
        rules, patterns = after.get(agent, []), feedback.patterns.filter(week=week, agent_id=agent).collect()
        rules = _with(rules, kept_up(rules, patterns, week)) if is_latest else rules
        least = settings.patterns.min_records if drafter.author and is_latest else None
        if wanting := _wanting_rules(rules, patterns, least)[: _room(rules, settings)]:
            traffic = evidence.traffic(feedback, agent, week, scope.MAX_OTHERS)
            rules = _with(rules, (_draft(feedback, pattern, traffic, settings) for pattern in wanting))
        if drafter.author and is_latest:
            rules = _with_the_llm(rules, patterns, feedback, drafter, settings)
            found = redrafting.found_habits(rules, agent, week, feedback, drafter, settings)
            rules = _with(rules, list(islice(found, _room(rules, settings))))
        if is_latest:
            proposals, replies = evidence.proposals(feedback, patterns), evidence.recent_replies(feedback, agent)
            rules = _with(rules, with_fixes(rules, proposals, replies, settings.patterns.min_users))
            rules = _with(rules, _with_reach(rules, feedback, settings))
        after[agent] = rules
    rules = [rule for agent in sorted(after) for rule in after[agent]]
    drafts = [rule for rule in rules if rule.status == RuleStatus.DRAFT]
    notes = [*_what_the_llm_did(known, rules, drafter.author), *drafter.notes[:3]]
    if (fixing := sum(bool(rule.fixes) for rule in drafts)) and is_latest:
        notes.append(f"{fixing} of them carry fixes; try those with `rules backtest FILE --drafts`")
    return rules, Result(Drafted(drafted=len(rules) - len(known), waiting=len(drafts), notes=notes))
