"""A reply cut into the pieces that a page marks: what stayed, and what each change removed and added."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from feedback_pipeline.edits.changes import Change
from feedback_pipeline.edits.diff import diff


@dataclass(frozen=True)
class Piece:
    kept: str
    """The text before the change."""
    removed: str = ""
    added: str = ""
    change: Change | None = None
    is_first: bool = False
    """A change may be made in several places, and is named at the first."""

    def without_added(self) -> "Piece":
        return replace(self, added="")

    def without_removed(self) -> "Piece":
        return replace(self, removed="")


def differences(before: str, after: str) -> Iterator[Piece]:
    position = 0
    for span in diff(before, after).spans:
        yield Piece(before[position : span.original_start], span.removed, span.added)
        position = span.original_end
    yield Piece(before[position:])


def pieces(event: Mapping[str, Any]) -> Iterator[Piece]:
    """By its changes, or by a plain diff until a run has found them."""
    original, changes = event["original"] or "", event.get("changes")
    if not changes:
        yield from differences(original, original if event["edited"] is None else event["edited"])
        return
    places = [(patch, change) for change in changes for patch in change["patches"]]
    position, named = 0, set()
    for patch, change in sorted(places, key=lambda pair: (pair[0]["start"], pair[0]["end"], pair[0]["edited_start"])):
        removed = original[max(position, patch["start"]) : patch["end"]]
        # The line breaks before a signature go before its tag.
        added = patch["text"] if removed else patch["text"].lstrip() or patch["text"]
        kept = original[position : patch["start"]] + patch["text"].removesuffix(added)
        yield Piece(kept, removed, added, change, change["number"] not in named)
        named.add(change["number"])
        position = max(position, patch["end"])
    yield Piece(original[position:])
