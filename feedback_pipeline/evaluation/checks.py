"""Each pattern's check, which says whether an answer would still need its change.

The miner's signs were found in the live model's drafts. Another model words things otherwise, so what kind of pattern
it is says how they carry over.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.edits.mining.habits import Habit
from feedback_pipeline.edits.mining.terms import asked_terms, denied_words, terms_of
from feedback_pipeline.evaluation.requests import PastRequest
from feedback_pipeline.patterns.signs import Signs

_COLUMNS = ("pattern_id", "name", "kind", "intent", "examples", "should_say", "signs", "goes", "proposed_fixes")


@dataclass(frozen=True, eq=False)
class Check:
    signs: Signs
    pattern_id: str = ""
    name: str = ""
    instruction: str = ""
    examples: Sequence[str] = ()
    agreed: str | None = None
    """The fact that its editors agree on."""

    @cached_property
    def habit(self) -> Habit:
        return Habit(list(self.signs.effects))

    def _occasion(self, request: PastRequest) -> frozenset[str]:
        """A ticket that called for an addition still does when the answer avoids the old draft's words."""
        asked = asked_terms(request.given.request, request.source_names)
        return asked.union(terms_of(request.draft)) if self.signs.is_addition else asked

    def is_needed(self, request: PastRequest, answer: str) -> bool:
        terms = terms_of(answer) - denied_words(answer) if self.signs.may_be_denied else terms_of(answer)
        had, occasion = frozenset(terms), self._occasion(request)
        # A lesser word of the correction, beside the stale statement itself, is no correction.
        is_stale = (
            self.signs.stale in had and self.signs.brought is not None and self.signs.brought.is_due(had, occasion)
        )
        if is_stale or self.habit.is_needed(had, occasion):
            return True
        return bool(
            self.signs.swap and Fixer([("swap", self.signs.swap)], request.given.request).whole(answer).rule_ids
        )

    def is_misplaced(self, request: PastRequest, answer: str) -> bool:
        """It makes the addition on a ticket that doesn't call for it, which would otherwise pass every check."""
        if not (self.signs.is_addition and self.signs.brought):
            return False
        term, theirs = self.signs.brought.term, "\n".join([request.sent, request.draft, request.given.request])
        is_due = any(sign.is_due(frozenset(), self._occasion(request)) for sign in self.habit.signs)
        return term in terms_of(answer) and term not in terms_of(theirs) and not is_due


def standing_patterns(patterns: pl.LazyFrame) -> list[dict[str, Any]]:
    """Of one agent's rows of `patterns`, those that the miner found in the newest week."""
    return patterns.filter(pl.col("week") == pl.max("week"), pl.col("edits") > 0).select(_COLUMNS).collect().to_dicts()


def checks_of(patterns: Iterable[dict[str, Any]]) -> list[Check]:
    """From rows of `patterns`."""
    return [
        Check(signs, row["pattern_id"], row["name"], row["intent"], row["examples"], row["should_say"])
        for row in patterns
        if (signs := Signs.of(row))
    ]
