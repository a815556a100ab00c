"""What a person can do with a rule."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import ValidationError

from feedback_pipeline.client.injection import tokens_in
from feedback_pipeline.client.sentences import split
from feedback_pipeline.contract.fix import NUMBER_SLOT, Fix, read_fix, written_by
from feedback_pipeline.contract.release import Scope
from feedback_pipeline.errors import Conflict, UserError
from feedback_pipeline.rules import evidence, store
from feedback_pipeline.rules.conflicts import Relation, conflicts, text_relation
from feedback_pipeline.rules.evidence import Feedback
from feedback_pipeline.rules.store import IN_FORCE, MAX_RULE_CHARS, HistoryEntry, RuleRecord, RuleStatus
from feedback_pipeline.settings import Rules, Settings
from feedback_pipeline.sql.decisions import Decisions

__all__ = ["add", "approve", "conflicts", "merge", "merged_text", "read_fixes", "reject", "require_seen", "retire"]

Only = Literal["prompt", "fixes"]

_MERGED = "Merged into {}."


def read_fixes(texts: Sequence[str]) -> tuple[Fix, ...]:
    try:
        return tuple(map(read_fix, texts))
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{part}: " for part in problem["loc"][1:2])
        raise UserError(f"That is no fix ({where}{problem['msg']}). docs/fixes.md has the operations.") from None


def _checked(settings: Rules, text: str, in_prompt: bool = True) -> str:
    """On one line, so that a rule can't pose as the next rule, or as another part of the prompt."""
    text = " ".join(text.split())
    if not 0 < len(text) <= MAX_RULE_CHARS:
        raise UserError(f"A rule needs from 1 to {MAX_RULE_CHARS} characters.")
    if in_prompt and tokens_in(text) > settings.token_budget:
        raise UserError("This rule alone is past rules.token_budget, so it would never be injected. Shorten it.")
    return text


def _in_state(decisions: Decisions, rule_id: str, allowed: tuple[RuleStatus, ...], verb: str) -> RuleRecord:
    if (rule := store.get(decisions, rule_id)).status not in allowed:
        raise UserError(f"{rule_id} is {rule.status}. Only a rule that is {' or '.join(allowed)} can be {verb}.")
    return rule


def require_seen(rule: RuleRecord, seen: str) -> None:
    """`seen` is its revision when the person read it. Hold the lock from here until their decision is saved."""
    if seen != rule.revision and (seen or not rule.is_untouched):
        step = rule.history[-1]
        change = "A run has redrafted" if step.is_drafting else f"{step.actor} has changed"
        raise Conflict(f"{change} {rule.rule_id} since you opened it, so nothing was done. It is now {rule.status}.")


def add(
    decisions: Decisions,
    feedback: Feedback,
    settings: Settings,
    agent: str,
    text: str,
    person: str,
    requests: list[str],
    priority: int = 0,
    fixes: Sequence[Fix] = (),
) -> RuleRecord:
    """A person's own draft. Without example requests it applies to all."""
    scopes: tuple[Scope, ...] = ()
    described = "every request"
    if requests:
        from feedback_pipeline.masking.mask import Masker
        from feedback_pipeline.rules.scope import calibrate

        masked = [Masker(settings.masking).mask_one(request) for request in requests]
        found = calibrate(settings.patterns.encoder, masked, [], settings.rules.threshold)
        scopes = (found.scope,) if found.scope else ()
        described = found.description
    rule = RuleRecord(
        agent_id=agent,
        text=_checked(settings.rules, text),
        author=person,
        priority=priority,
        scopes=scopes,
        scope=described,
        encoder=settings.patterns.encoder,
        fixes=tuple(fixes),
        backtest=evidence.backtest_of(feedback, agent, fixes),
        history=[HistoryEntry(status=RuleStatus.DRAFT, actor=person)],
    )
    return store.save(decisions, rule)[0]


def _still_meant(fixes: Sequence[Fix], before: str, after: str) -> tuple[Fix, ...]:
    """Without those that write a number which a rewording took out. The rule would say one thing and do another."""
    lost = set(re.findall(r"\d+", before)) - set(re.findall(r"\d+", after))
    numbers = (set(re.findall(r"\d+", NUMBER_SLOT.sub("", written_by(fix)))) for fix in fixes)
    return tuple(fix for fix, written in zip(fixes, numbers, strict=True) if not written & lost)


def approve(
    decisions: Decisions,
    feedback: Feedback,
    settings: Rules,
    rule_id: str,
    person: str,
    text: str | None = None,
    priority: int | None = None,
    replaces: list[str] | None = None,
    *,
    fixes: Sequence[Fix] = (),
    only: Only | None = None,
    everywhere: bool = False,
) -> RuleRecord:
    """`fixes` take the place of its own."""
    with decisions.lock:
        rule = _in_state(decisions, rule_id, (RuleStatus.DRAFT, RuleStatus.REJECTED, RuleStatus.APPROVED), "approved")
        for other in replaces or []:
            if other == rule_id or store.get(decisions, other).agent_id != rule.agent_id:
                raise UserError(f"{rule_id} can only replace another rule of the same agent.")
        wording = rule.text if text is None else text
        kept = () if only == "prompt" else tuple(fixes) or _still_meant(rule.fixes, rule.text, wording)
        if only == "fixes" and not kept:
            raise UserError(f"{rule_id} has no fixes. Give it one with --fix, or leave out --only.")
        in_prompt = only != "fixes" and (rule.in_prompt or not kept)
        wording = _checked(settings, wording, in_prompt)
        changes: dict[str, Any] = {"scopes": (), "scope": "every request", "reach": None} if everywhere else {}
        if kept != rule.fixes:
            changes |= {"fixes": kept, "backtest": evidence.backtest_of(feedback, rule.agent_id, kept)}
        notes = {
            "Reworded.": wording != rule.text,
            "Its fixes were changed." if fixes else "Fixes were taken off.": kept != rule.fixes,
            "It applies to every request.": everywhere,
        }
        approved = rule.moved(
            RuleStatus.APPROVED,
            person,
            " ".join(note for note, holds in notes.items() if holds) or None,
            text=wording,
            in_prompt=in_prompt,
            priority=rule.priority if priority is None else priority,
            replaces=sorted({*rule.replaces, *(replaces or [])}),
            reviewer=person,
            replay=None,
            obstacle=None,
            resolved_until=next((e["timestamp"] for e in evidence.newest_members(feedback, rule.pattern_id, 1)), None),
            **changes,
        )
        return store.save(decisions, approved)[0]


def reject(decisions: Decisions, rule_id: str, person: str, reason: str | None) -> RuleRecord:
    """Rejecting a merge brings back the drafts that went into it."""
    with decisions.lock:
        rule = _in_state(decisions, rule_id, (RuleStatus.DRAFT, RuleStatus.APPROVED), "rejected")
        parts = [part for part in store.read(decisions) if part.history[-1].reason == _MERGED.format(rule_id)]
        back = [
            part.moved(RuleStatus.DRAFT, person, f"{rule_id}, which it was merged into, was rejected.")
            for part in parts
        ]
        return store.save(decisions, rule.moved(RuleStatus.REJECTED, person, reason, reviewer=person), *back)[0]


def retire(decisions: Decisions, rule_id: str, person: str, reason: str | None) -> RuleRecord:
    with decisions.lock:
        rule = _in_state(decisions, rule_id, IN_FORCE, "retired")
        return store.save(decisions, rule.moved(RuleStatus.RETIRED, person, reason, reviewer=person))[0]


def _approved_first(rule: RuleRecord) -> tuple[bool, bool]:
    return rule.status == RuleStatus.DRAFT, rule.is_untouched


def merged_text(rules: Sequence[RuleRecord]) -> str:
    """Each sentence that no earlier one says already."""
    kept: list[str] = []
    for rule in sorted(rules, key=_approved_first):
        sentences = [str(sentence).strip() for sentence in split(rule.text)[0]]
        kept += [new for new in sentences if not any(text_relation(new, old) == Relation.OVERLAPS for old in kept)]
    return " ".join(kept)


def merge(
    decisions: Decisions, feedback: Feedback, settings: Rules, rule_ids: list[str], person: str, text: str | None
) -> RuleRecord:
    """A draft with the scopes, fixes and evidence of all, and approved wording before any other.

    The drafts among them close at once. Those in force go on until it is live.
    """
    with decisions.lock:
        rules = [
            _in_state(decisions, rule_id, (RuleStatus.DRAFT, *IN_FORCE), "merged")
            for rule_id in dict.fromkeys(rule_ids)
        ]
        if len(rules) < 2 or len({(rule.agent_id, rule.encoder) for rule in rules}) > 1:
            raise UserError("Merging takes two or more rules of one agent.")
        replaces = [*(rule.rule_id for rule in rules), *(old for rule in rules for old in rule.replaces)]
        rules.sort(key=_approved_first)
        prompted = [rule for rule in rules if rule.in_prompt]
        is_scoped = bool(prompted) and all(rule.scopes for rule in prompted)
        examples = dict(pair for rule in rules for pair in zip(rule.evidence, rule.changes, strict=False))
        fixes = tuple(dict.fromkeys(fix for rule in rules for fix in rule.fixes))
        fields = {
            "rule_id": "",
            "text": _checked(settings, text or merged_text(rules), bool(prompted)),
            "author": person,
            "pattern_id": next((rule.pattern_id for rule in rules if rule.pattern_id), None),
            "priority": max(rule.priority for rule in rules),
            "scopes": tuple(dict.fromkeys(scope for rule in prompted for scope in rule.scopes)) if is_scoped else (),
            "scope": "; or ".join(dict.fromkeys(rule.scope for rule in prompted)) if is_scoped else "every request",
            "fixes": fixes,
            "in_prompt": bool(prompted),
            "backtest": evidence.backtest_of(feedback, rules[0].agent_id, fixes),
            "evidence": list(examples),
            "changes": list(examples.values()),
            "held_out": list(dict.fromkeys(event for rule in rules for event in rule.held_out)),
            "replaces": list(dict.fromkeys(replaces)),
            "experiments": [],
            "history": [HistoryEntry(status=RuleStatus.DRAFT, actor=person, reason=f"Merges {', '.join(rule_ids)}.")],
        }
        unset = dict.fromkeys(("reviewer", "replay", "obstacle", "reach", "resolved_until", "live_after"))
        [merged] = store.save(decisions, rules[0].model_copy(update=fields | unset))
        drafts = (rule for rule in rules if rule.status == RuleStatus.DRAFT)
        store.save(
            decisions, *(rule.moved(RuleStatus.RETIRED, person, _MERGED.format(merged.rule_id)) for rule in drafts)
        )
        return merged
