"""Choosing a pattern's fixes by how often editors made that same change where each one fires.

Character distance would reward any deletion on a desk that shortens, and would count a forgetful editor as harm.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from feedback_pipeline.client.phrases import clue_of
from feedback_pipeline.contract.fix import Add, Cut, Fix, Replace
from feedback_pipeline.edits.mining.habits import MOST
from feedback_pipeline.edits.mining.terms import terms_of
from feedback_pipeline.rules.fixes.backtest import SentReply

_READ = 150  # a fix's newest firings, so that a habit that has died out is none


@dataclass(frozen=True)
class Agreement:
    fired: int = 0
    agreed: int = 0


def _may_fire(fix: Fix, reply: SentReply) -> bool:
    """Looking for a phrase is much quicker than applying the fix."""
    match fix:
        case Replace():
            phrases = fix.old
        case Cut():
            phrases = fix.starts + fix.has
        case Add():
            phrases = fix.when[:1]
        case _:
            phrases = ()
    return not phrases or any(clue_of(phrase) in reply.lowered for phrase in phrases)


def _firings(
    fix: Fix, given: Sequence[Fix], replies: Sequence[SentReply], members: Collection[str]
) -> list[tuple[SentReply, bool]]:
    """The replies that it changes beyond the `given` fixes, newest first, and whether their editors did the same."""
    found = []
    for reply in (reply for reply in reversed(replies) if _may_fire(fix, reply)):
        before, after = reply.fixed(given) if given else reply.original, reply.fixed([*given, fix])
        if before != after:
            lost, by_editor = terms_of(before) - terms_of(after), terms_of(reply.original) - terms_of(reply.sent)
            single = [term for term in lost.elements() if " " not in term]
            is_same = sum(min(by_editor[term], lost[term]) for term in set(single)) >= MOST * len(single)
            found.append((reply, is_same and reply.content_hash in members))
        if len(found) == _READ:
            break
    return found


def _is_agreed(firings: list[tuple[SentReply, bool]], least: int) -> bool:
    """Whether `least` editors agree with it, and most do, lately too."""
    agreed, lately = [reply for reply, is_same in firings if is_same], firings[: max(least, len(firings) // 3)]
    is_current = 2 * sum(is_same for _, is_same in lately) >= len(lately) and any(same for _, same in lately[:least])
    return len({reply.editor for reply in agreed}) >= least and len(agreed) >= MOST * len(firings) and is_current


def _distance(fixes: Sequence[Fix], edits: Sequence[SentReply]) -> int:
    return sum(Levenshtein.distance(reply.fixed(fixes), reply.target) for reply in edits)


def _merit(fix: Fix, given: Sequence[Fix], edits: Sequence[SentReply], firings: list[tuple[SentReply, bool]]) -> float:
    """How much of what the pattern's own edits teach it would do, less as much as it would do wrongly elsewhere."""
    done = _distance(given, edits) - _distance([*given, fix], edits)
    return done * (2 * sum(is_same for _, is_same in firings) / len(firings) - 1)


def chosen(
    proposed: Sequence[Fix], replies: Sequence[SentReply], members: Collection[str], least: int
) -> tuple[tuple[Fix, ...], Agreement]:
    """Greedily, each for what it adds to those before. `members` are the hashes of the pattern's edits."""
    fixes, left = list[Fix](), list(proposed)
    edits = [reply for reply in replies if reply.content_hash in members][-_READ:]
    while left:
        firings = {fix: _firings(fix, fixes, replies, members) for fix in left}
        merits = {fix: _merit(fix, fixes, edits, firings[fix]) for fix in left if _is_agreed(firings[fix], least)}
        if left := [fix for fix, merit in merits.items() if merit > 0 or not fixes]:
            best = max(left, key=merits.__getitem__)
            fixes.append(best)
            left = [fix for fix in left if fix != best and not isinstance(fix, Add)]
    every = {reply: is_same for fix in fixes for reply, is_same in _firings(fix, (), replies, members)}
    return tuple(fixes), Agreement(len(every), sum(every.values()))
