"""What a set of fixes would have saved, in characters of edit distance to the text that editors sent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pydantic import BaseModel
from rapidfuzz.distance import Levenshtein

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.client.sentences import Sentence, split
from feedback_pipeline.contract.fix import Fix


@dataclass(frozen=True, eq=False)
class SentReply:
    """A reply that went out, edited or not."""

    event_id: str
    content_hash: str
    editor: str
    request: str
    original: str
    sent: str
    target: str
    """The reply with the changes that may be learned, and no others."""

    @cached_property
    def _split(self) -> tuple[list[Sentence], str]:
        return split(self.original)

    @property
    def sentences(self) -> list[Sentence]:
        return self._split[0]

    @cached_property
    def lowered(self) -> str:
        return self.original.lower()

    @cached_property
    def editing(self) -> int:
        return self.distance(self.original)

    def distance(self, text: str) -> int:
        return Levenshtein.distance(text, self.sent)

    def fixed(self, fixes: Iterable[Fix]) -> str:
        return Fixer([("", fix) for fix in fixes], self.request).apply(self.sentences) + self._split[1]


class Saving(BaseModel, frozen=True):
    replies: int = 0
    editing: int = 0
    """The characters that editors changed in them."""
    saved: int = 0
    better: int = 0
    worse: int = 0

    @classmethod
    def of(cls, distances: Sequence[tuple[int, int]]) -> Self:
        """From each reply's distance before and after."""
        return cls(
            replies=len(distances),
            editing=sum(before for before, _ in distances),
            saved=sum(before - after for before, after in distances),
            better=sum(after < before for before, after in distances),
            worse=sum(after > before for before, after in distances),
        )

    @property
    def saved_share(self) -> float:
        return self.saved / max(1, self.editing)

    @property
    def worse_share(self) -> float:
        return self.worse / max(1, self.replies)

    def __str__(self) -> str:
        saves = f"saves {self.saved_share:.1%} of the editing" if self.saved >= 0 else "adds to the editing"
        return (
            f"{saves} ({abs(self.saved):,} of {self.editing:,} characters); of {self.replies:,} replies, "
            f"{self.better:,} get better and {self.worse:,} worse ({self.worse_share:.1%})"
        )


def backtest(fixes: Sequence[Fix], replies: Sequence[SentReply]) -> Saving:
    return Saving.of([(reply.editing, reply.distance(reply.fixed(fixes))) for reply in replies])


def harmed(fixes: Sequence[Fix], replies: Sequence[SentReply]) -> list[tuple[SentReply, str]]:
    """The replies that `backtest` counts as worse, the worst first, each as the fixes would leave it."""
    fixed = ((reply, reply.fixed(fixes)) for reply in replies)
    worse = [(reply, text) for reply, text in fixed if reply.distance(text) > reply.editing]
    return sorted(worse, key=lambda pair: pair[0].editing - pair[0].distance(pair[1]))
