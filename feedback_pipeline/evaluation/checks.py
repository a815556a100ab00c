"""Each pattern's check, which says whether an answer would still need its change.

The miner's signs were found in the live model's drafts. Another model words things otherwise, so what kind of pattern
it is says how they carry over.
"""

import json
from collections.abc import Iterable
from typing import Any

import polars as pl

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.contract.fix import Fix, Replace, read_fix
from feedback_pipeline.edits.mining.evidence import Effect
from feedback_pipeline.edits.mining.findings import FindingKind
from feedback_pipeline.edits.mining.habits import Habit
from feedback_pipeline.edits.mining.terms import WHOLE, asked_terms, denied_words, says_something, terms_of
from feedback_pipeline.evaluation.requests import PastRequest
from feedback_pipeline.patterns.examples import ChangeExample
from feedback_pipeline.text.words import subjects

_COLUMNS = ("pattern_id", "name", "kind", "intent", "examples", "should_say", "signs", "goes", "proposed_fixes")


def _signs(pattern: dict[str, Any]) -> list[Effect]:
    """Those that an answer could show. Remarks have none, and nor has a misread figure."""
    signs = json.loads(pattern["signs"] or "[]")
    return [Effect(term, goes, tuple(cues)) for term, goes, cues in signs if not term.startswith(WHOLE)]


def _swap(pattern: dict[str, Any]) -> list[tuple[str, Fix]]:
    """The words that its editors most often replace, as a fix. The signs may have those only beside certain others."""
    fixes = map(read_fix, (pattern["proposed_fixes"] or [])[:1])
    return [(pattern["pattern_id"], fix) for fix in fixes if isinstance(fix, Replace) and subjects(fix.old[0])]


class Check:
    def __init__(self, pattern: dict[str, Any]) -> None:
        """From a row of `patterns`."""
        self.pattern_id: str = pattern["pattern_id"]
        self.name: str = pattern["name"]
        self.instruction: str = pattern["intent"]
        self.examples: list[str] = pattern["examples"]
        self.agreed: str | None = pattern["should_say"]
        """The fact that its editors agree on."""
        self.habit = Habit(_signs(pattern))
        kind, self._brought = pattern["kind"], next((sign for sign in self.habit.signs if not sign.goes), None)
        self._is_addition = kind in (FindingKind.MISSING, FindingKind.JUDGEMENT)
        is_correction = kind in (FindingKind.OUTDATED, FindingKind.WRONG)
        self._stale = next(filter(says_something, pattern["goes"]), None) if is_correction else None
        self._swap = _swap(pattern) if kind == FindingKind.WORDING else []
        drafts = (change.old for change in map(ChangeExample.from_stored, self.examples) if change)
        is_denial = self.habit.signs[0].term in denied_words("\n".join(drafts))
        self._may_be_denied = kind == FindingKind.INVENTED and not is_denial

    def _occasion(self, request: PastRequest) -> frozenset[str]:
        """A ticket that called for an addition still does when the answer avoids the old draft's words."""
        asked = asked_terms(request.given.request, request.source_names)
        return asked.union(terms_of(request.draft)) if self._is_addition else asked

    def is_needed(self, request: PastRequest, answer: str) -> bool:
        terms = terms_of(answer) - denied_words(answer) if self._may_be_denied else terms_of(answer)
        had, occasion = frozenset(terms), self._occasion(request)
        # A lesser word of the correction, beside the stale statement itself, is no correction.
        is_stale = self._stale in had and self._brought is not None and self._brought.is_due(had, occasion)
        if is_stale or self.habit.is_needed(had, occasion):
            return True
        return bool(self._swap and Fixer(self._swap, request.given.request).whole(answer).rule_ids)

    def is_misplaced(self, request: PastRequest, answer: str) -> bool:
        """It makes the addition on a ticket that doesn't call for it, which would otherwise pass every check."""
        if not (self._is_addition and self._brought):
            return False
        term, theirs = self._brought.term, "\n".join([request.sent, request.draft, request.given.request])
        is_due = any(sign.is_due(frozenset(), self._occasion(request)) for sign in self.habit.signs)
        return term in terms_of(answer) and term not in terms_of(theirs) and not is_due


def standing_patterns(patterns: pl.LazyFrame) -> list[dict[str, Any]]:
    """Of one agent's rows of `patterns`, those that the miner found in the newest week."""
    return patterns.filter(pl.col("week") == pl.max("week"), pl.col("edits") > 0).select(_COLUMNS).collect().to_dicts()


def checks_of(patterns: Iterable[dict[str, Any]]) -> list[Check]:
    return [Check(pattern) for pattern in patterns if _signs(pattern)]
