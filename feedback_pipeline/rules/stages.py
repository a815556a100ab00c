"""The stage that drafts rules for a week's patterns."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from feedback_pipeline.edits.asking import asked_about
from feedback_pipeline.frames import value_counts
from feedback_pipeline.patterns.trend import Trend
from feedback_pipeline.rules import evidence, scope
from feedback_pipeline.rules.drafting import Drafter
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


def _draft(
    feedback: Feedback, pattern: dict[str, Any], drafter: Drafter, traffic: list[str], settings: Settings
) -> RuleRecord:
    members = evidence.newest_members(feedback, pattern["pattern_id"], 4 * scope.MAX_REQUESTS)
    newest = members[len(members) - min(_MAX_HELD_OUT, len(members) // 4) :]
    held_out = [event["event_id"] for event in newest if event["event_id"] not in pattern["example_event_ids"]]
    requests = [evidence.request_of(event) for event in reversed(members) if event["event_id"] not in held_out]
    found = scope.Calibration(None, "every request: its feedback names no request")
    if requests := list(filter(None, requests)):
        its_requests = {evidence.request_of(event) for event in members}  # the held-out ones are no counter-examples
        others = [request for request in traffic if request not in its_requests]
        about = asked_about(members)
        found = scope.calibrate(settings.patterns.encoder, requests, others, settings.rules.threshold, about)
    draft, author = drafter.draft(pattern, evidence.events(feedback, pattern["example_event_ids"]))
    return RuleRecord(
        **draft.model_dump(exclude={"rule"}),
        agent_id=pattern["agent_id"],
        pattern_id=pattern["pattern_id"],
        week=pattern["week"],
        text=" ".join(draft.rule.split()),
        author=author,
        priority=round(10 * pattern["severity"]),
        scopes=(found.scope,) if found.scope else (),
        scope=found.description,
        encoder=settings.patterns.encoder,
        evidence=pattern["example_event_ids"],
        changes=pattern["examples"],
        held_out=held_out,
        history=[HistoryEntry(status=RuleStatus.DRAFT, actor=author)],
    )


def _wanting_rules(rules: list[RuleRecord], patterns: pl.DataFrame, max_drafts: int) -> list[dict[str, Any]]:
    """Patterns that no rule covers, or that are back after theirs was retired. A rejection stands."""
    rules = [rule for rule in rules if rule.in_prompt or rule.reviewer or rule.replaces]
    rules = [rule for rule in rules if not was_withdrawn(rule)]
    patterns = patterns.filter(pl.col("size") > 0, pl.col("intent") != "")
    everywhere = {rule.text for rule in rules if not rule.scopes and rule.status != RuleStatus.RETIRED}
    wanting = [
        pattern
        for pattern in patterns.iter_rows(named=True)
        if pattern["intent"] not in everywhere
        if all(
            rule.status == RuleStatus.RETIRED and pattern["status"] == Trend.BACK_AGAIN and rule.week != pattern["week"]
            for rule in rules
            if rule.pattern_id == pattern["pattern_id"]
        )
    ]
    room = max(0, max_drafts - sum(rule.status == RuleStatus.DRAFT for rule in rules))
    return wanting[:room]


def _with(rules: list[RuleRecord], changed: Iterable[RuleRecord]) -> list[RuleRecord]:
    """A new draft gets an id that lasts until it is saved."""
    merged = {rule.rule_id: rule for rule in rules}
    for rule in changed:
        name = rule.rule_id or f"{_NEW}{rule.agent_id} {len(merged)}"
        merged[name] = rule.model_copy(update={"rule_id": name})
    return list(merged.values())


def _redrafted(rules: list[RuleRecord], feedback: Feedback, drafter: Drafter) -> Iterator[RuleRecord]:
    """Has the LLM word the drafts that were made without it."""
    for rule in (rule for rule in rules if rule.is_untouched and rule.author == EVIDENCE):
        guess = {"pattern_id": rule.pattern_id or rule.rule_id, "name": rule.description, "intent": rule.text}
        guess |= {"cause": rule.cause, "fix_in": rule.fix_in, "tool_step": None}
        draft, author = drafter.draft(guess, evidence.events(feedback, rule.evidence))
        if author != EVIDENCE:
            fields = draft.model_dump(exclude={"rule"}) | {"text": " ".join(draft.rule.split()), "author": author}
            yield rule.moved(RuleStatus.DRAFT, author, "Redrafted.", **fields)


def _with_reach(rules: list[RuleRecord], feedback: Feedback, settings: Settings) -> Iterator[RuleRecord]:
    for rule in (r for r in rules if r.status in (RuleStatus.DRAFT, *IN_FORCE) and r.in_prompt and r.pattern_id):
        requests = list(map(evidence.request_of, evidence.newest_members(feedback, rule.pattern_id, _REACH_REQUESTS)))
        if requests and (not rule.scopes or rule.encoder == settings.patterns.encoder):
            yield rule.model_copy(update={"reach": reach_of(rule, rules, requests, settings.rules)})


def draft_week(
    known: list[RuleRecord], feedback: Feedback, drafter: Drafter, is_latest: bool, settings: Settings
) -> tuple[list[RuleRecord], Result]:
    """The rules as they now stand. Fixes and reach look back over several weeks, so only the latest works them out."""
    week = feedback.weeks[-1]
    redrafted: list[RuleRecord] = []
    after = {agent: [r for r in known if r.agent_id == agent] for agent in {rule.agent_id for rule in known}}
    for agent in value_counts(feedback.edits.filter(week=week), "agent_id"):
        rules, patterns = after.get(agent, []), feedback.patterns.filter(week=week, agent_id=agent).collect()
        rules = _with(rules, kept_up(rules, patterns, week)) if is_latest else rules
        if wanting := _wanting_rules(rules, patterns, settings.rules.max_drafts):
            traffic = list(map(evidence.request_of, evidence.traffic(feedback, agent, week, scope.MAX_OTHERS)))
            rules = _with(rules, (_draft(feedback, pattern, drafter, traffic, settings) for pattern in wanting))
        tried = {rule.rule_id for rule in rules if rule.rule_id.startswith(_NEW)}
        if is_latest:
            proposals, replies = evidence.proposals(feedback, patterns), evidence.recent_replies(feedback, agent)
            rules = _with(rules, with_fixes(rules, proposals, replies, settings.patterns.min_users))
            rules = _with(rules, _with_reach(rules, feedback, settings))
        if settings.rules.drafter.model:
            reworded = list(_redrafted([rule for rule in rules if rule.rule_id not in tried], feedback, drafter))
            rules, redrafted = _with(rules, reworded), redrafted + reworded
        after[agent] = rules
    rules = [rule for agent in sorted(after) for rule in after[agent]]
    drafts, notes = [rule for rule in rules if rule.status == RuleStatus.DRAFT], drafter.notes[:3]
    if named := [rule.rule_id for rule in redrafted if not rule.rule_id.startswith(_NEW)]:
        notes.append(f"redrafted by the LLM: {', '.join(named)}")
    if (fixing := sum(bool(rule.fixes) for rule in drafts)) and is_latest:
        notes.append(f"{fixing} of them carry fixes; try those with `rules backtest FILE --drafts`")
    return rules, Result(Drafted(drafted=len(rules) - len(known), waiting=len(drafts), notes=notes))
