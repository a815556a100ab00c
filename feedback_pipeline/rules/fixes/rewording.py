"""Keeping a rule's fixes in step with the numbers in its wording."""

import re
from collections.abc import Sequence

from pydantic import ValidationError

from feedback_pipeline.contract.fix import Fix, written_by
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.errors import UserError
from feedback_pipeline.rules.fixes.wording import described

_NUMBER = re.compile(r"(?<![{\d])\d+(?:[.,]\d+)*")  # but not a slot, such as {1}
_PHRASES = {"old", "new", "text", "instead", "when", "unless", "starts", "has"}


class UnclearRewording(UserError):
    """The rule would say one thing and do another, and only its reviewer knows which is meant."""


def _swaps(before: str, after: str) -> set[tuple[str, str]]:
    """The numbers that took another's place, among words that stayed."""
    spans = ((span.removed.strip(), span.added.strip()) for span in diff(before, after).spans)
    pairs = (pair for pair in spans if _NUMBER.split(pair[0]) == _NUMBER.split(pair[1]))
    return {(old, new) for pair in pairs for old, new in zip(*map(_NUMBER.findall, pair), strict=True) if old != new}


def _plain_swaps(before: str, after: str) -> dict[str, str]:
    """Of the numbers that became one other, wherever they stood."""
    swaps = _swaps(before, after)
    staying = set(_NUMBER.findall(after)) - {new for _, new in swaps}
    return {old: new for old, new in swaps if old not in staying and sum(old == other for other, _ in swaps) == 1}


def with_swapped_numbers(fixes: Sequence[Fix], before: str, after: str) -> tuple[Fix, ...]:
    swaps = _plain_swaps(before, after)

    def swapped(phrases: str | tuple[str, ...]) -> object:
        if isinstance(phrases, tuple):
            return tuple(map(swapped, phrases))
        return _NUMBER.sub(lambda number: swaps.get(number[0], number[0]), phrases)

    def changed(fix: Fix) -> Fix:
        fields = {name: swapped(value) if name in _PHRASES else value for name, value in fix}
        try:
            return type(fix).model_validate(fields)
        except ValidationError:
            raise UnclearRewording(f"This fix can't take the new number. {described(fix)}") from None

    return tuple(map(changed, fixes))


def reworded(fixes: Sequence[Fix], before: str, after: str) -> tuple[Fix, ...]:
    """The fixes, with each number that the new wording plainly swaps. If it drops one that they write, it asks."""
    dropped = set(_NUMBER.findall(before)) - set(_NUMBER.findall(after))
    unclear = (dropped | {old for old, _ in _swaps(before, after)}) - set(_plain_swaps(before, after))
    for fix in fixes:
        for number in sorted(unclear.intersection(_NUMBER.findall(written_by(fix)))):
            question = f"The wording has changed its {number}. Should this fix still write it?"
            raise UnclearRewording(f"{question} {described(fix)}")
    return with_swapped_numbers(fixes, before, after)
