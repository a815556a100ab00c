"""Keeping a judged row as its reviewer saw it.

A row's labels and target follow from the other rows, so later weeks change them, and so does a dataset's leaving out
its held-out rows. Once a reviewer has read what the row teaches, it teaches that.
"""

from typing import Any, Self

from pydantic import BaseModel

from feedback_pipeline.edits.changes import Change, labelled, sum_up
from feedback_pipeline.edits.kinds import ChangeKind, LabelledBy, SourceVerdict
from feedback_pipeline.hashing import digest
from feedback_pipeline.settings import Reward


class Consensus(BaseModel, frozen=True):
    """What other rows can make of a change. Its texts may be another editor's, so `forget` looks here too."""

    kind: ChangeKind | None
    lesson: list[dict[str, int | str]] | None
    source: str | None
    source_says: str | None
    source_should_say: str | None
    claim_key: str | None
    source_verdict: SourceVerdict | None
    is_supported: bool


def _consensus(change: Change) -> Consensus:
    return Consensus.model_validate({**change, "is_supported": not change["new_values"]})


def _places(changes: list[Change]) -> str:
    return digest([change["patches"] for change in changes])


class AsAudited(BaseModel, frozen=True):
    places: str
    """A hash of the edit's changes. Another release, or other masking, may cut it otherwise."""
    changes: dict[int, Consensus]
    """By number."""
    drop_reason: str | None

    @classmethod
    def of(cls, changes: list[Change], drop_reason: str | None) -> Self:
        by_number = {change["number"]: _consensus(change) for change in changes}
        return cls(places=_places(changes), changes=by_number, drop_reason=drop_reason)

    def is_of(self, changes: list[Change]) -> bool:
        return self.places == _places(changes)

    def restored(self, change: Change) -> Change:
        seen = self.changes.get(change["number"])
        if seen is None or seen == _consensus(change) or change["labelled_by"] == LabelledBy.REVIEWER:
            return change
        fields: Any = seen.model_dump(exclude={"kind", "is_supported"})
        kind, why = seen.kind or ChangeKind.SOFTWARE, "As the audit saw it"
        restored = labelled(change, kind, LabelledBy.DESK, change["confidence"], why)
        restored.update(fields)
        restored["new_values"] = [] if seen.is_supported else change["new_values"] or [change["added"]]
        return restored


def as_seen_in_the_audit(settings: Reward, edit: dict[str, Any]) -> None:
    """Sets its `changes` and their sums, and leaves the `seen_reason` that is to stand in place of the cleaning's."""
    seen = AsAudited.model_validate_json(edit["seen"])
    if not seen.is_of(edit["changes"]):
        edit["seen"] = None
        return
    if (changes := list(map(seen.restored, edit["changes"]))) != edit["changes"]:
        edit |= {"changes": changes, "revised": True}
        sum_up(edit, settings)
    edit["seen_reason"] = seen.drop_reason
