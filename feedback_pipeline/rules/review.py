"""What a person can do with a rule, and what they should know first."""

import re
from itertools import combinations, product
from typing import NamedTuple

from rapidfuzz.distance import Indel

from feedback_pipeline.client.injection import tokens_in
from feedback_pipeline.client.vectors import unpack
from feedback_pipeline.contract.release import Scope
from feedback_pipeline.edits.text import words_only
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rules import evidence, store
from feedback_pipeline.rules.store import IN_FORCE, MAX_RULE_CHARS, Record, Step

_ALIKE = 0.75
_SAME_KIND = 0.3  # the cosine from which two directions pick out one kind of request
_DENIAL = re.compile(r"(?i)\b(?:not|no|never|avoid|without|leave out)\b|n['’]t\b|[不别勿]|禁止|避免")


class Conflict(NamedTuple):
    kind: str
    """contradicts or overlaps."""
    other: Record

    def advice(self, rule: Record) -> str:
        own, other = rule.rule_id, self.other.rule_id
        if self.kind == "overlaps":
            return f"{own} overlaps {other}. Join them: rules merge {own} {other}"
        return f"{own} contradicts {other}. Keep one: rules approve {own} --replaces {other}"


def _checked(home: Home, text: str) -> str:
    """On one line, so that a rule can't pose as the next rule, or as another part of the prompt."""
    text = " ".join(text.split())
    if not 0 < len(text) <= MAX_RULE_CHARS:
        raise UserError(f"A rule needs from 1 to {MAX_RULE_CHARS} characters.")
    if tokens_in(text) > home.settings.rules.token_budget:
        raise UserError("This rule alone is past rules.token_budget, so it would never be injected. Shorten it.")
    return text


def _in_state(home: Home, rule_id: str, allowed: tuple[str, ...], verb: str) -> Record:
    if (rule := store.get(home, rule_id)).status not in allowed:
        raise UserError(f"{rule_id} is {rule.status}. Only a rule that is {' or '.join(allowed)} can be {verb}.")
    return rule


def add(home: Home, agent: str, text: str, person: str, requests: list[str], priority: int = 0) -> Record:
    """A person's own draft. Without example requests it applies to all."""
    settings, scopes, described = home.settings, (), "every request"
    if requests:
        from feedback_pipeline.edits.mask import Masker
        from feedback_pipeline.rules.scope import calibrate

        masked = [Masker(settings.masking).mask_one(request) for request in requests]
        found, described = calibrate(settings.patterns.encoder, masked, [], settings.rules.threshold)
        scopes = (found,) if found else ()  # type: ignore[assignment]
    rule = Record(
        agent_id=agent,
        text=_checked(home, text),
        author=person,
        priority=priority,
        scopes=scopes,
        scope=described,
        encoder=settings.patterns.encoder,
        history=[Step(status="draft", actor=person)],
    )
    return store.save(home, rule)[0]


def approve(
    home: Home,
    rule_id: str,
    person: str,
    text: str | None = None,
    priority: int | None = None,
    replaces: list[str] | None = None,
) -> Record:
    with home.lock("releases"):
        rule = _in_state(home, rule_id, ("draft", "rejected", "approved"), "approved")
        for other in replaces or []:
            if other == rule_id or store.get(home, other).agent_id != rule.agent_id:
                raise UserError(f"{rule_id} can only replace another rule of the same agent.")
        wording = _checked(home, rule.text if text is None else text)
        approved = rule.moved(
            "approved",
            person,
            None if wording == rule.text else "Reworded.",
            text=wording,
            priority=rule.priority if priority is None else priority,
            replaces=sorted({*rule.replaces, *(replaces or [])}),
            reviewer=person,
            replay=None,
            resolved_until=evidence.newest_time(home, rule.pattern_id),
        )
        return store.save(home, approved)[0]


def reject(home: Home, rule_id: str, person: str, reason: str | None) -> Record:
    with home.lock("releases"):
        rule = _in_state(home, rule_id, ("draft", "approved"), "rejected")
        return store.save(home, rule.moved("rejected", person, reason, reviewer=person))[0]


def retire(home: Home, rule_id: str, person: str, reason: str | None) -> Record:
    with home.lock("releases"):
        rule = _in_state(home, rule_id, IN_FORCE, "retired")
        return store.save(home, rule.moved("retired", person, reason, reviewer=person))[0]


def merge(home: Home, rule_ids: list[str], person: str, text: str | None) -> Record:
    """A draft with the scopes and evidence of all. Once it is live, they retire."""
    rules = [_in_state(home, rule_id, ("draft", *IN_FORCE), "merged") for rule_id in dict.fromkeys(rule_ids)]
    if len(rules) < 2 or len({(rule.agent_id, rule.encoder) for rule in rules}) > 1:
        raise UserError("Merging takes two or more rules of one agent.")
    is_scoped = all(rule.scopes for rule in rules)
    pooled = {name: [x for rule in rules for x in getattr(rule, name)] for name in ("evidence", "held_out", "changes")}
    merged = rules[0].model_copy(
        update=pooled
        | {
            "rule_id": "",
            "text": _checked(home, text or " ".join(dict.fromkeys(rule.text for rule in rules))),
            "author": person,
            "priority": max(rule.priority for rule in rules),
            "scopes": tuple(scope for rule in rules for scope in rule.scopes) if is_scoped else (),
            "scope": "; or ".join(rule.scope for rule in rules) if is_scoped else "every request",
            "replaces": [rule.rule_id for rule in rules],
            "history": [Step(status="draft", actor=person, reason=f"Merges {', '.join(rule_ids)}.")],
        }
        | dict.fromkeys(("reviewer", "replay", "resolved_until", "live_after"))
    )
    return store.save(home, merged)[0]


def overlap(one: Scope, other: Scope) -> bool:
    if one.direction and other.direction and unpack([one.direction])[0] @ unpack([other.direction])[0] < _SAME_KIND:
        return False
    return bool((unpack(one.vectors) @ unpack(other.vectors).T).max() >= max(one.threshold, other.threshold))


def _meet(one: Record, other: Record) -> bool:
    """Whether some request would get both."""
    if not one.scopes or not other.scopes:
        return True
    return one.encoder == other.encoder and any(overlap(*pair) for pair in product(one.scopes, other.scopes))


def _undoes(one: Record, other: Record) -> bool:
    """Users now take out what the other rule's users put in, or replace the same thing differently."""
    fixes = [[change.split(" → ", 1) for change in rule.changes[:2] if " → " in change] for rule in (one, other)]
    return any(
        (words_only(old) and old == their_new)
        or (words_only(new) and new == their_old)
        or (any(c.isdigit() for c in old) and old == their_old and new != their_new)
        for old, new in fixes[0]
        for their_old, their_new in fixes[1]
    )


def _relation(one: Record, other: Record) -> str | None:
    bare = [words_only(re.sub(r"\d", "", _DENIAL.sub("", rule.text))) for rule in (one, other)]
    is_alike, undoes = Indel.normalized_similarity(*bare) >= _ALIKE, _undoes(one, other)
    if not (is_alike or undoes) or not _meet(one, other):
        return None
    claims = [(set(re.findall(r"\d+", rule.text)), bool(_DENIAL.search(rule.text))) for rule in (one, other)]
    return "contradicts" if undoes or claims[0] != claims[1] else "overlaps"


def conflicts(rules: list[Record]) -> dict[str, list[Conflict]]:
    """For each rule's id, the drafts and rules in force that it clashes with."""
    found: dict[str, list[Conflict]] = {rule.rule_id: [] for rule in rules}
    for one, other in combinations([rule for rule in rules if rule.status in ("draft", *IN_FORCE)], 2):
        is_settled = one.rule_id in other.replaces or other.rule_id in one.replaces
        if one.agent_id == other.agent_id and not is_settled and (kind := _relation(one, other)):
            found[one.rule_id].append(Conflict(kind, other))
            found[other.rule_id].append(Conflict(kind, one))
    return found
