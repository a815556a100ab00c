"""Finding the rules that say the same thing, or opposite things, about one subject."""

import re
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, product

from rapidfuzz.distance import Indel

from feedback_pipeline.client.vectors import unpack
from feedback_pipeline.contract.fix import Replace
from feedback_pipeline.contract.release import Scope
from feedback_pipeline.patterns.examples import ChangeExample
from feedback_pipeline.rules.store import IN_FORCE, RuleRecord, RuleStatus
from feedback_pipeline.text.scripts import words_only
from feedback_pipeline.text.words import subjects

_ALIKE = 0.75
_SAME_KIND = 0.3  # the cosine from which two directions pick out one kind of request
_SAME_SUBJECT = 0.6
_DENIAL = re.compile(r"(?i)\b(?:not|no|never|avoid|without|leave out)\b|n['’]t\b|[不别勿]|禁止|避免")
# What any instruction may say, whatever it is about.
_INSTRUCTING = subjects(
    "say tell write state mention use give add answer reply correct right user customer instead sentence "
    "告诉 回答 回复 用户 客户 顾客 说明 使用 正确 答案 总是 始终 应该"
)


class Relation(StrEnum):
    CONTRADICTS = "contradicts"
    OVERLAPS = "overlaps"


@dataclass(frozen=True)
class RuleConflict:
    kind: Relation
    other: RuleRecord

    def advice(self, rule: RuleRecord) -> str:
        this, other = rule.rule_id, self.other.rule_id
        if self.kind == Relation.OVERLAPS:
            return f"{this} overlaps {other}. Join them: rules merge {this} {other}"
        return f"{this} contradicts {other}. Keep one: rules approve {this} --replaces {other}"


def overlap(one: Scope, other: Scope) -> bool:
    if one.direction and other.direction and unpack([one.direction])[0] @ unpack([other.direction])[0] < _SAME_KIND:
        return False
    return bool((unpack(one.vectors) @ unpack(other.vectors).T).max() >= max(one.threshold, other.threshold))


def _meet(one: RuleRecord, other: RuleRecord) -> bool:
    """Whether some request would get both."""
    if not one.scopes or not other.scopes:
        return True
    return one.encoder == other.encoder and any(overlap(*pair) for pair in product(one.scopes, other.scopes))


def _subjects(text: str) -> frozenset[str]:
    return subjects(_DENIAL.sub(" ", text)) - _INSTRUCTING


def _swaps(rule: RuleRecord) -> list[tuple[str, str]]:
    swaps = [(old, fix.new) for fix in rule.fixes if isinstance(fix, Replace) for old in fix.old]
    if rule.in_prompt:
        examples = filter(None, map(ChangeExample.from_stored, rule.changes[:2]))
        swaps += [(example.old, example.new) for example in examples]
    return swaps


def _undoes(one: RuleRecord, other: RuleRecord) -> bool:
    """Users now take out what the other rule's users put in, or replace the same value differently."""
    return any(
        (words_only(old) and old == their_new)
        or (words_only(new) and new == their_old)
        or (any(c.isdigit() for c in old) and old == their_old and _numbers(new) != _numbers(their_new))
        for (old, new), (their_old, their_new) in product(_swaps(one), _swaps(other))
    )


def _numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+", text))


def _may_share_a_subject(one: RuleRecord, other: RuleRecord) -> bool:
    """What a fix says that it is about outranks the words of a text."""
    about = [
        subjects(" ".join(word for fix in r.fixes if isinstance(fix, Replace) for word in fix.about))
        for r in (one, other)
    ]
    ours, theirs = about if all(about) else (_subjects(one.text) | about[0], _subjects(other.text) | about[1])
    return len(ours & theirs) >= _SAME_SUBJECT * min(len(ours), len(theirs))


def text_relation(one: str, other: str) -> Relation | None:
    """Sentences that are worded alike are about different things if either names something that the other doesn't."""
    bare = [words_only(re.sub(r"\d", "", _DENIAL.sub("", text))) for text in (one, other)]
    if Indel.normalized_similarity(*bare) < _ALIKE:
        return None
    ours, theirs = _subjects(one), _subjects(other)
    if (_numbers(one), bool(_DENIAL.search(one))) != (_numbers(other), bool(_DENIAL.search(other))):
        return Relation.CONTRADICTS if ours == theirs else None
    quoted = [set(re.findall("“([^”]*)”", text)) for text in (one, other)]
    is_nested = (ours <= theirs or theirs <= ours) and (quoted[0] <= quoted[1] or quoted[1] <= quoted[0])
    return Relation.OVERLAPS if is_nested else None


def _relation(one: RuleRecord, other: RuleRecord) -> Relation | None:
    undoes = _undoes(one, other) and _may_share_a_subject(one, other)
    kind = Relation.CONTRADICTS if undoes else text_relation(one.text, other.text)
    is_by_fixes = undoes and one.fixes and other.fixes  # which know no scope
    is_about_the_same = kind == Relation.OVERLAPS or _may_share_a_subject(one, other)
    return kind if kind and is_about_the_same and (is_by_fixes or _meet(one, other)) else None


def conflicts(rules: list[RuleRecord]) -> dict[str, list[RuleConflict]]:
    """For each rule's id, the drafts and rules in force that it clashes with."""
    found: dict[str, list[RuleConflict]] = {rule.rule_id: [] for rule in rules}
    for one, other in combinations([rule for rule in rules if rule.status in (RuleStatus.DRAFT, *IN_FORCE)], 2):
        is_settled = one.rule_id in other.replaces or other.rule_id in one.replaces
        if one.agent_id == other.agent_id and not is_settled and (kind := _relation(one, other)):
            found[one.rule_id].append(RuleConflict(kind, other))
            found[other.rule_id].append(RuleConflict(kind, one))
    return found
