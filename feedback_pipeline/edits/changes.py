"""The change, which is the unit of everything that is learned, and what an edit's changes add up to."""

from collections.abc import Iterable
from typing import Any, TypedDict

import polars as pl

from feedback_pipeline.edits.kinds import (
    PHRASES,
    SIGNALS,
    TYPES,
    ChangeKind,
    LabelledBy,
    Owner,
    Shape,
    Signal,
    SourceVerdict,
)
from feedback_pipeline.edits.reward import edit_value
from feedback_pipeline.settings import Reward


class Patch(TypedDict):
    start: int
    end: int
    text: str
    edited_start: int


class Change(TypedDict):
    """`schemas.CHANGE` says what each field is."""

    number: int
    owner: Owner
    kind: ChangeKind | None
    signal: Signal | None
    edit_type: str | None
    confidence: float
    reason: str
    labelled_by: str
    shape: Shape
    removed: str
    added: str
    original_start: int
    original_end: int
    edited_start: int
    edited_end: int
    sentence_start: int
    sentence_end: int
    patches: list[Patch]
    lesson: list[Patch] | None
    change_key: str
    new_values: list[str]
    source: str | None
    source_says: str | None
    source_should_say: str | None
    claim_key: str | None
    source_verdict: SourceVerdict | None


SUMMED = ("changes", "team_changes", "signal", "edit_types", "confidence", "reason", "new_values", "edit_value")
"""The columns of an edit that follow from its changes, along with `screen_reason` and `target`."""

NOISE_REASONS = ("noise", "introduced_error")
_OWNERS = (Owner.SOFTWARE, Owner.PERSONAL, Owner.CASE, Owner.TEAM)
_BY_SEVERITY = (Signal.NOISE, Signal.SOFT_PREFERENCE, Signal.COVERAGE_GAP, SourceVerdict.UPHELD, Signal.HARD_ERROR)
_OWNER_OF_KIND = {ChangeKind.SOFTWARE: Owner.SOFTWARE, ChangeKind.PERSONAL: Owner.PERSONAL, ChangeKind.CASE: Owner.CASE}
_VERDICT_OF_KIND = {ChangeKind.FACTUAL: SourceVerdict.OUTDATED, ChangeKind.INTRODUCED_ERROR: SourceVerdict.UPHELD}


def _short(text: str) -> str:
    text = " ".join(text.split())
    return f"“{text}”" if len(text) <= 40 else f"“{text[:40].rpartition(' ')[0] or text[:40]}…”"


def quoted(change: Change) -> str:
    removed, added = change["removed"].strip(), change["added"].strip()
    if removed and added:
        return f"{_short(removed)} → {_short(added)}"
    if added:
        return f"added {_short(added)}"
    return f"removed {_short(removed)}" if removed else "spacing"


def _wording_type(change: Change) -> str:
    old, new = len(change["removed"].encode()), len(change["added"].encode())
    if change["shape"] in (Shape.FORMAT, Shape.MOVE):
        return "style"
    is_trimmed = old - new >= 4 and change["removed"].lower().endswith(change["added"].lower())
    if not new or is_trimmed or old - new >= max(12, 0.1 * (change["sentence_end"] - change["sentence_start"])):
        return "conciseness"
    return "elaboration" if new - old >= 16 else "style"


def labelled(change: Change, kind: ChangeKind, by: str, confidence: float = 1.0, why: str | None = None) -> Change:
    """The change as one of `kinds.PHRASES`, or as `software`. The kind decides the owner."""
    owner = _OWNER_OF_KIND.get(kind, Owner.TEAM)
    result = change.copy()
    result["owner"] = owner
    result["kind"] = None if kind == ChangeKind.SOFTWARE else kind
    result["signal"] = SIGNALS[kind] if owner == Owner.TEAM else None
    result["edit_type"] = _wording_type(change) if kind == ChangeKind.WORDING else TYPES.get(kind)
    result["labelled_by"], result["confidence"] = by, round(confidence, 3)
    result["reason"] = f"{why or PHRASES[kind]}: {quoted(change)}."
    return result


def as_reviewed(
    change: Change, kind: ChangeKind, by: str = LabelledBy.REVIEWER, why: str = "Labelled by a reviewer"
) -> Change:
    """A person's word also settles whether a source that the change goes against is wrong.

    A reviewer who has read this very change vouches for all of it, and for the values that it brings in.
    """
    verdict = _VERDICT_OF_KIND.get(kind) if change["claim_key"] else None
    new_values = [] if by == LabelledBy.REVIEWER else change["new_values"]
    return labelled(change, kind, by, why=why) | {"source_verdict": verdict, "lesson": None, "new_values": new_values}


def is_taught(change: Change) -> bool:
    return change["owner"] == Owner.TEAM and change["signal"] != Signal.NOISE


def kind_if_taught(change: Change) -> ChangeKind:
    """What a change is once a person says that it belongs in the reply, whatever it was taken for."""
    if change["kind"] and is_taught(change):
        return change["kind"]
    if change["source_verdict"]:
        return ChangeKind.FACTUAL
    if change["owner"] == Owner.CASE and change["added"]:
        return ChangeKind.FACTUAL if change["removed"] else ChangeKind.COVERAGE
    return ChangeKind.WORDING


def _patched(original: str, patches: Iterable[Patch]) -> str:
    pieces, position = [], 0
    for start, end, _, text in sorted((p["start"], p["end"], p["edited_start"], p["text"]) for p in patches):
        if start >= position or end > position or start == end:  # or else it lies in what a lesson took out
            pieces += [original[position:start], text]
            position = max(position, end)
    return "".join(pieces) + original[position:]


def applied(original: str, changes: Iterable[Change]) -> str:
    return _patched(original, (patch for change in changes for patch in change["patches"]))


def as_seen(original: str, changes: Iterable[Change] | None) -> str:
    """The reply without a reasoning block that its editor never saw."""
    return applied(original, (change for change in changes or () if change["shape"] == Shape.REASONING))


def target_of(original: str, changes: Iterable[Change]) -> str:
    """The reply with its team changes alone, other than those that made it worse."""
    taught = (change for change in changes if is_taught(change) or change["shape"] == Shape.REASONING)
    return _patched(original, (patch for change in taught for patch in change["lesson"] or change["patches"]))


def with_targets(edits: pl.DataFrame) -> pl.DataFrame:
    """With `target` made afresh from `original` and `changes`."""
    targets = [
        None if changes is None else target_of(original, changes)
        for batch in edits.select("original", "changes").iter_slices()
        for original, changes in batch.iter_rows()
    ]
    return edits.with_columns(target=pl.Series(targets, dtype=pl.String))


def severity_rank(change: Change) -> tuple[int, float, int]:
    """A sort key, least severe first. Contradicting an upheld source spoils the whole edit, so it outranks a slip."""
    rank = (
        SourceVerdict.UPHELD
        if change["source_verdict"] == SourceVerdict.UPHELD and change["signal"] == Signal.NOISE
        else change["signal"]
    )
    return _BY_SEVERITY.index(rank) if rank else -1, change["confidence"], len(change["removed"] + change["added"])


def sum_up(edit: dict[str, Any], settings: Reward) -> None:
    """Set `SUMMED` and `screen_reason` from an edit's `changes`, `agent_id` and `target_ratio`."""
    changes: list[Change] = edit["changes"]
    ranked = sorted(changes, key=lambda c: (_OWNERS.index(c["owner"]), severity_rank(c)), reverse=True)
    first, counted = ranked[0], [change for change in ranked if change["owner"] != Owner.SOFTWARE]
    taught = [change for change in ranked if is_taught(change)]
    valued = counted[:1] if first["signal"] == Signal.NOISE else taught
    reason = first["reason"]
    if len(counted) == 2:
        reason += " It has 1 more change."
    elif len(counted) > 2:
        reason += f" It has {len(counted) - 1} more changes."
    edit |= {
        "team_changes": sum(change["owner"] == Owner.TEAM for change in changes),
        "signal": first["signal"],
        "edit_types": list(dict.fromkeys(change["edit_type"] for change in counted if change["edit_type"])),
        "confidence": first["confidence"],
        "reason": reason,
        "new_values": sorted({value for change in taught for value in change["new_values"]}),
        "edit_value": None,
    }
    if valued:
        types = [change["edit_type"] for change in valued if change["edit_type"]]
        edit["edit_value"] = edit_value(types, edit["target_ratio"] or 1.0, settings.values_for(edit["agent_id"]))
    if edit["screen_reason"] in (None, *NOISE_REASONS):
        edit["screen_reason"] = first["kind"] if first["signal"] == Signal.NOISE else None
