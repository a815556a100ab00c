"""What a person can do with a rule."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

from pydantic import ValidationError

from feedback_pipeline.client.injection import tokens_in
from feedback_pipeline.client.sentences import split
from feedback_pipeline.contract.fix import Fix, read_fix
from feedback_pipeline.contract.release import Scope
from feedback_pipeline.errors import Conflict, UserError
from feedback_pipeline.rules import evidence, store
from feedback_pipeline.rules.conflicts import Relation, text_relation
from feedback_pipeline.rules.evidence import Feedback
from feedback_pipeline.rules.fixes.rewording import reworded, with_swapped_numbers
from feedback_pipeline.rules.store import (
    IN_FORCE,
    MAX_RULE_CHARS,
    HistoryEntry,
    Replay,
    ReplayOutcome,
    RuleRecord,
    RuleStatus,
)
from feedback_pipeline.settings import Rules, Settings
from feedback_pipeline.sql.decisions import Decisions

Parts = Literal["prompt", "fixes", "both"]

_MERGED = "Merged into {}."
_UNTRIED = dict.fromkeys(("reviewer", "replay", "obstacle", "reach", "resolved_until", "live_after"))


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


def _require_its_parts(decisions: Decisions, rule: RuleRecord) -> None:
    """Or what someone has since taken out of them would come back inside it."""
    rules = store.read(decisions, rule.agent_id)
    rivals = [r for r in rules if r.status in IN_FORCE and r.rule_id not in (rule.rule_id, *rule.made_from)]
    for part in (other for other in rules if other.rule_id in rule.made_from):
        is_withdrawn = part.was_withdrawn_by_hand and part.history[-1].at > rule.history[0].at
        is_replaced = any(part.rule_id in r.replaces and rule.rule_id not in r.made_from for r in rivals)
        if is_withdrawn or is_replaced or rule.made_from[part.rule_id] not in (None, part.content):
            became = part.status if is_withdrawn else "replaced" if is_replaced else "changed"
            raise Conflict(
                f"{rule.rule_id} was made from {part.rule_id}, which has since been {became}. "
                f"Reject {rule.rule_id}, and start again from what should stay."
            )


def _made_from(rules: Sequence[RuleRecord]) -> dict[str, str | None]:
    inherited = {rule_id: content for rule in rules for rule_id, content in rule.made_from.items()}
    return inherited | {rule.rule_id: rule.content for rule in rules}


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
    fixes: Sequence[Fix] | None = None,
    only: Parts | None = None,
    everywhere: bool = False,
) -> RuleRecord:
    """`fixes` take the place of its own, which otherwise follow the numbers in `text`."""
    with decisions.lock:
        rule = _in_state(decisions, rule_id, (RuleStatus.DRAFT, RuleStatus.REJECTED, RuleStatus.APPROVED), "approved")
        for other in replaces or []:
            if other == rule_id or store.get(decisions, other).agent_id != rule.agent_id:
                raise UserError(f"{rule_id} can only replace another rule of the same agent.")
        _require_its_parts(decisions, rule)
        wording = rule.text if text is None else text
        kept = () if only == "prompt" else reworded(rule.fixes, rule.text, wording) if fixes is None else tuple(fixes)
        if only == "fixes" and not kept:
            raise UserError(f"{rule_id} has no fixes. Give it one with --fix, or leave out --only.")
        in_prompt = only != "fixes" if only else rule.in_prompt or not kept
        wording = _checked(settings, wording, in_prompt)
        changes: dict[str, Any] = {"scopes": (), "scope": "every request", "reach": None} if everywhere else {}
        if kept != rule.fixes:
            changes |= {"fixes": kept, "backtest": evidence.backtest_of(feedback, rule.agent_id, kept)}
        notes = {
            "Reworded.": wording != rule.text,
            "Fixes were taken off." if set(kept) < set(rule.fixes) else "Its fixes were changed.": kept != rule.fixes,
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
        outdated = [
            other.moved(RuleStatus.DRAFT, person, f"{rule_id} was changed.")
            for other in store.read(decisions, rule.agent_id)
            if other.status == RuleStatus.APPROVED and other.made_from.get(rule_id) not in (None, approved.content)
        ]
        return store.save(decisions, approved, *outdated)[0]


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


def restore(decisions: Decisions, rule_id: str, person: str, reason: str | None, is_live: bool) -> RuleRecord:
    """Undo a retirement. Unless the live release still has the rule, it must be tested again."""
    with decisions.lock:
        rule = _in_state(decisions, rule_id, (RuleStatus.RETIRED,), "restored")
        if not rule.was_withdrawn_by_hand:
            raise UserError(f"No person retired {rule_id}, so there is nothing to undo. {rule.history[-1].reason}")
        if is_live:
            return store.save(decisions, rule.moved(RuleStatus.ACTIVE, person, reason, reviewer=person))[0]
        _require_its_parts(decisions, rule)
        return store.save(decisions, rule.moved(RuleStatus.APPROVED, person, reason, reviewer=person, replay=None))[0]


def skip_replay(decisions: Decisions, rule_id: str, person: str) -> RuleRecord:
    """For a team with no model to replay it on. Its test on live replies still decides."""
    with decisions.lock:
        rule = _in_state(decisions, rule_id, (RuleStatus.APPROVED,), "tested")
        skipped = Replay(model="no model", outcome=ReplayOutcome.NOT_TESTED, findings=[f"{person} skipped its replay."])
        return store.save(decisions, rule.model_copy(update={"replay": skipped, "obstacle": None}))[0]


def revise(decisions: Decisions, rule_id: str, person: str) -> RuleRecord:
    """A draft to change in the place of a rule that customers meet, which goes on until that is live."""
    with decisions.lock:
        rule = _in_state(decisions, rule_id, (RuleStatus.IN_TEST, RuleStatus.ACTIVE), "revised")
        history = [HistoryEntry(status=RuleStatus.DRAFT, actor=person, reason=f"Revises {rule_id}.")]
        fields: dict[str, Any] = {"rule_id": "", "author": person, "experiments": [], "history": history}
        fields |= {"replaces": [rule_id, *rule.replaces], "made_from": _made_from([rule])}
        return store.save(decisions, rule.model_copy(update=fields | _UNTRIED))[0]


def offered_fixes(decisions: Decisions, rule: RuleRecord) -> list[Fix]:
    """Those that a reviewer can tick: its own, and any taken off it, or off what it was made from."""
    rules = [rule, *(store.get(decisions, rule_id) for rule_id in rule.made_from)]
    steps = (step for one in rules for step, following in pairwise(one.history) if not following.is_drafting)
    return list(dict.fromkeys([*rule.fixes, *(fix for step in steps for fix in step.fixes)]))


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
        fixes = with_swapped_numbers(fixes, merged_text(rules), text) if text else fixes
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
            "made_from": _made_from(rules),
            "experiments": [],
            "history": [HistoryEntry(status=RuleStatus.DRAFT, actor=person, reason=f"Merges {', '.join(rule_ids)}.")],
        }
        [merged] = store.save(decisions, rules[0].model_copy(update=fields | _UNTRIED))
        drafts = (rule for rule in rules if rule.status == RuleStatus.DRAFT)
        store.save(
            decisions, *(rule.moved(RuleStatus.RETIRED, person, _MERGED.format(merged.rule_id)) for rule in drafts)
        )
        return merged
