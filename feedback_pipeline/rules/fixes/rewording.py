"""Keeping a rule's fixes in step with the numbers in its wording."""

import re
from collections.abc import Sequence

from feedback_pipeline.contract.fix import Fix, written_by
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.errors import UserError
from feedback_pipeline.rules.fixes.wording import described

_NUMBER = re.compile(r"(?<![{\d])\d+(?:[.,]\d+)*")  # but not a slot, such as {1}
_PHRASES = {"old", "new", "text", "instead", "when", "unless", "starts", "has"}


class UnclearRewording(UserError):
    """The rule would say one thing and do another, and only its reviewer knows which is meant."""


def _swaps(before: str, after: str) -> dict[str, str]:
    """The numbers that took another's place, among words that stayed."""
    spans = ((span.removed.strip(), span.added.strip()) for span in diff(before, after).spans)
    pairs = (pair for pair in spans if _NUMBER.sub("#", pair[0]) == _NUMBER.sub("#", pair[1]))
    return {old: new for pair in pairs for old, new in zip(*map(_NUMBER.findall, pair), strict=True) if old != new}


def _with_numbers(fix: Fix, swaps: dict[str, str]) -> Fix:
    def swapped(text: str) -> str:
        return _NUMBER.sub(lambda number: swaps.get(number[0], number[0]), text)

    phrases = fix.model_dump(include=_PHRASES, exclude_defaults=True) if written_by(fix) else {}
    changed = {name: swapped(it) if isinstance(it, str) else tuple(map(swapped, it)) for name, it in phrases.items()}
    return fix.model_copy(update=changed)


def reworded(fixes: Sequence[Fix], before: str, after: str) -> tuple[Fix, ...]:
    """The fixes, with each number that the new wording plainly swaps."""
    swaps, had, has = _swaps(before, after), set(_NUMBER.findall(before)), set(_NUMBER.findall(after))
    unclear = (had - has - set(swaps)) | (set(swaps) & (has - set(swaps.values())))
    for fix in fixes:
        for number in sorted(unclear.intersection(_NUMBER.findall(written_by(fix)))):
            raise UnclearRewording(
                f"The wording has changed its {number}. Should this fix still write it? {described(fix)}"
            )
    return tuple(_with_numbers(fix, swaps) for fix in fixes)
