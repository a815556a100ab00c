"""What the team's LLM makes of the drafts: it words, splits, merges or dismisses them, and adds what counting missed.

It touches no draft that a person has, and a person can still approve one that it has rejected.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from feedback_pipeline.edits.mining.evidence import Seen, support
from feedback_pipeline.patterns.examples import ChangeExample
from feedback_pipeline.rules import evidence, scope
from feedback_pipeline.rules.drafting import Drafter, Opinion, on_habits, on_pattern
from feedback_pipeline.rules.evidence import Feedback, ShownEdit
from feedback_pipeline.rules.store import EVIDENCE, HistoryEntry, RuleRecord, RuleStatus
from feedback_pipeline.settings import Settings

_EXAMPLES, _UNEXPLAINED = 10, 150
_EXAMPLE_CHARS = 240


def _worded(rule: RuleRecord, opinion: Opinion, author: str) -> Iterator[RuleRecord]:
    """The draft, and a new one for each further habit that the LLM sees in its pattern."""
    if not opinion.rules:
        yield rule.moved(
            RuleStatus.REJECTED, author, f"Dismissed as no habit of the team's. {opinion.reason or ''}".strip()
        )
        return
    first, *others = opinion.rules
    yield rule.moved(RuleStatus.DRAFT, author, "Redrafted.", author=author, **first.fields)
    for draft in others:
        history = [HistoryEntry(status=RuleStatus.DRAFT, actor=author, reason=f"Split from {rule.pattern_id}.")]
        unset: dict[str, Any] = {"rule_id": "", "fixes": (), "fixes_from": [], "backtest": None}
        yield rule.model_copy(update=draft.fields | unset | {"author": author, "history": history})


def _merged(rule: RuleRecord, into: RuleRecord, author: str) -> tuple[RuleRecord, RuleRecord]:
    """`rule` has the wording that covers both."""
    examples = dict(pair for part in (into, rule) for pair in zip(part.evidence, part.changes, strict=False))
    is_scoped = bool(into.scopes and rule.scopes)
    both = rule.model_dump(include={"text", "description", "intent"}) | {
        "author": author,
        "fixes_from": [name for part in (into, rule) for name in part.fixes_from or [str(part.pattern_id)]],
        "scopes": into.scopes + rule.scopes if is_scoped else (),
        "scope": f"{into.scope}; or {rule.scope}" if is_scoped else "every request",
        "evidence": list(examples),
        "changes": list(examples.values()),
        "held_out": [event_id for event_id in into.held_out + rule.held_out if event_id not in examples],
    }
    return (
        rule.moved(RuleStatus.REJECTED, author, f"Merged into the draft of {into.pattern_id}."),
        into.moved(RuleStatus.DRAFT, author, f"It now covers {rule.pattern_id} too.", **both),
    )


def redrafted(
    rules: Sequence[RuleRecord], patterns: Mapping[str, dict[str, Any]], feedback: Feedback, drafter: Drafter
) -> list[RuleRecord]:
    """The drafts that change, and new ones. The LLM is asked about each that was made without it."""
    drafts = {rule.pattern_id: rule for rule in reversed(rules) if rule.is_untouched and rule.pattern_id in patterns}
    pending = [rule for rule in reversed(drafts.values()) if rule.author == EVIDENCE]
    questions = [
        on_pattern(
            patterns[str(rule.pattern_id)],
            evidence.examples_for(feedback, rule, _EXAMPLES),
            {str(name): other.text for name, other in drafts.items() if other is not rule},
        )
        for rule in pending
    ]
    answered = [(rule, opinion) for rule, opinion in zip(pending, drafter.ask(questions), strict=True) if opinion]
    splits = []
    for rule, opinion in answered:
        drafts[rule.pattern_id], *others = _worded(rule, opinion, str(drafter.author))
        splits += others
    for rule, opinion in answered:
        one, other = drafts[rule.pattern_id], drafts.get(opinion.same_as)
        if other and other is not one and one.is_untouched and other.is_untouched:
            drafts[one.pattern_id], drafts[other.pattern_id] = _merged(one, other, str(drafter.author))
    return [*drafts.values(), *splits]


def _example(event: ShownEdit) -> str:
    changes = [change for change in event["changes"] if change["number"] in event["shown_changes"]]
    old, new = (" ".join(change[side].strip() for change in changes)[:_EXAMPLE_CHARS] for side in ("removed", "added"))
    return str(ChangeExample(old.strip(), new.strip()))


def found_habits(
    rules: Sequence[RuleRecord], agent: str, week: date, feedback: Feedback, drafter: Drafter, settings: Settings
) -> Iterator[RuleRecord]:
    """Drafts without a pattern, once a week. The edits that it cites must give the support that a pattern needs."""
    if any(rule.week == week and not rule.pattern_id and rule.history[0].is_drafting for rule in rules):
        return
    events = evidence.unexplained(feedback, agent, _UNEXPLAINED)
    if len(events) < settings.patterns.min_records:
        return
    known = [rule.text for rule in rules if rule.status != RuleStatus.RETIRED]
    [opinion] = drafter.ask([question := on_habits(events, known, settings)])
    for draft in opinion.rules if opinion else ():
        cited = question.cited(draft)
        backing = support(Seen(event["user_id"], event["customer"], trust=event["trust"]) for event in cited)
        if len(cited) >= settings.patterns.min_records and backing >= settings.patterns.min_users:
            yield RuleRecord(
                **draft.fields,
                **scope.scope_fields(cited, cited, evidence.traffic(feedback, agent, week, scope.MAX_OTHERS), settings),
                agent_id=agent,
                week=week,
                author=str(drafter.author),
                evidence=[event["event_id"] for event in cited],
                changes=list(map(_example, cited)),
                history=[HistoryEntry(status=RuleStatus.DRAFT, actor=str(drafter.author), reason="No pattern has it.")],
            )
