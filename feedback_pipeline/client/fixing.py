"""Applying a set of fixes to a reply, whole or as it streams."""

from collections.abc import Iterable
from typing import Self

from feedback_pipeline.client.operations import operation
from feedback_pipeline.client.sentences import Sentence, Splitter
from feedback_pipeline.contract.fix import Fix, Replace

_ORDER = ("cut", "add", "replace", "list_marks", "format")


class Fixed(str):
    """A reply after its fixes. It is the text itself, so a captured function can return it."""

    rule_ids: tuple[str, ...]
    """The rules whose fixes changed it."""

    def __new__(cls, text: str, rule_ids: tuple[str, ...] = ()) -> Self:
        fixed = super().__new__(cls, text)
        fixed.rule_ids = rule_ids
        return fixed

    @property
    def text(self) -> str:
        return str(self)


def in_order(fixes: Iterable[tuple[str, Fix]]) -> list[tuple[str, Fix]]:
    """By kind, and longer phrases first, so that “gift card” is swapped before “card”, whichever rule came first."""

    def rank(fix: Fix) -> tuple[int, int]:
        return _ORDER.index(fix.op), -max(map(len, fix.old)) if isinstance(fix, Replace) else 0

    return sorted(fixes, key=lambda pair: rank(pair[1]))


class Fixer:
    """For one reply. `fixes` pairs each fix with its rule's id. A stream ends as the same text that `whole` gives."""

    def __init__(self, fixes: Iterable[tuple[str, Fix]], request: str) -> None:
        self._operations = [(rule_id, operation(fix, request)) for rule_id, fix in in_order(fixes)]
        self._splitter = Splitter()

    @property
    def rule_ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(rule_id for rule_id, step in self._operations if step.has_fired))

    def apply(self, sentences: list[Sentence], is_end: bool = True) -> str:
        for _, step in self._operations:
            sentences = [settled for sentence in sentences for settled in step.feed(sentence)]
            sentences += step.close() if is_end else []
        return "".join(map(str, sentences))

    def feed(self, piece: str) -> str:
        """The text that is now settled, which may be none. With no fixes, nothing is held back."""
        if not self._operations:
            return piece
        sentences = self._splitter.feed(piece)
        return self.apply(sentences, is_end=False) if sentences else ""

    def close(self) -> str:
        sentences, ending = self._splitter.close()
        return self.apply(sentences) + ending

    def whole(self, reply: str) -> Fixed:
        text = self.feed(reply) + self.close()
        return Fixed(text, self.rule_ids if text != reply else ())
