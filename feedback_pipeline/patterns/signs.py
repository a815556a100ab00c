"""What a pattern's check looks for in an answer. It has terms alone, and neither an id nor anyone's sentence."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel

from feedback_pipeline.contract.fix import Replace, read_fix
from feedback_pipeline.edits.mining.evidence import Effect
from feedback_pipeline.edits.mining.findings import FindingKind
from feedback_pipeline.edits.mining.terms import WHOLE, denied_words, says_something
from feedback_pipeline.patterns.examples import ChangeExample
from feedback_pipeline.text.words import subjects


class Signs(BaseModel, frozen=True):
    effects: tuple[Effect, ...]
    is_addition: bool = False
    stale: str | None = None
    """The leading term of the statement that a correction replaces."""
    swap: Replace | None = None
    """The words that its editors most often replace. The effects may have those only beside certain others."""
    may_be_denied: bool = False
    """An answer that denies an invented claim doesn't make it."""

    @property
    def brought(self) -> Effect | None:
        """The best attested term that editors bring in."""
        return next((sign for sign in self.effects if not sign.goes), None)

    @classmethod
    def of(cls, pattern: Mapping[str, Any]) -> Self | None:
        """From a row of `patterns`. Remarks have none that an answer could show, and nor has a misread figure."""
        stored, kind = json.loads(pattern["signs"] or "[]"), pattern["kind"]
        effects = tuple(Effect(term, goes, tuple(cues)) for term, goes, cues in stored if not term.startswith(WHOLE))
        if not effects:
            return None
        if kind == FindingKind.WORDING and effects[0].goes:
            # An answer without the unwanted words needs nothing, whatever editors wrote where those had stood.
            effects = tuple(effect for effect in effects if effect.goes)
        is_correction = kind in (FindingKind.OUTDATED, FindingKind.WRONG)
        fixes = map(read_fix, (pattern["proposed_fixes"] or [])[:1] if kind == FindingKind.WORDING else [])
        drafts = (change.old for change in map(ChangeExample.from_stored, pattern["examples"]) if change)
        return cls(
            effects=effects,
            is_addition=kind in (FindingKind.MISSING, FindingKind.JUDGEMENT),
            stale=next(filter(says_something, pattern["goes"]), None) if is_correction else None,
            swap=next((fix for fix in fixes if isinstance(fix, Replace) and subjects(fix.old[0])), None),
            may_be_denied=kind == FindingKind.INVENTED and effects[0].term not in denied_words("\n".join(drafts)),
        )
