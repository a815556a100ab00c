"""Reading edits: each is cut into changes, each change is labelled, and the team's are screened and summed up."""

from dataclasses import dataclass
from typing import Any

from feedback_pipeline.contract.event import REVIEW_ROLE, Event
from feedback_pipeline.edits import foreign, keys, screen
from feedback_pipeline.edits.changes import (
    Change,
    applied,
    as_reviewed,
    as_seen,
    kind_if_taught,
    labelled,
    sum_up,
    target_of,
)
from feedback_pipeline.edits.classifier import Classifier
from feedback_pipeline.edits.context import Context, SourceKind, read_context
from feedback_pipeline.edits.cutting.sending import is_truncated
from feedback_pipeline.edits.cutting.split import changes_of
from feedback_pipeline.edits.diff import Diff, diff
from feedback_pipeline.edits.features import EditFeatures, read_edit
from feedback_pipeline.edits.interpret import IsolatedChange, classified, with_new_values, with_source
from feedback_pipeline.edits.kinds import ChangeKind, LabelledBy, Owner, Shape, Signal
from feedback_pipeline.edits.support import as_the_cases, has_customer, with_case_owners
from feedback_pipeline.settings import Cleaning, Settings

Label = dict[str, Any]

_SCREENED = {
    "truncated": "The logged draft was cut short, so what the editor changed isn't known",
    "spam": "Adds repetition, links or text that has nothing to do with the conversation",
    "lazy_cut": "Cuts most of the reply, and what is left doesn't answer",
}


@dataclass
class _Edit:
    event: Event
    translated: bool
    """The reply is in another language than its request."""
    context: Context
    raw: Diff
    changes: list[Change]
    screened: Label
    team_changes: list[IsolatedChange]
    whole: EditFeatures | None
    """Features of all team changes applied together."""
    severity: float = 0.0


def _before_and_after(original: str, changes: list[Change]) -> tuple[str, str]:
    """The reply as its editor saw it, and with the team's changes."""
    counted = [change for change in changes if change["owner"] == Owner.TEAM or change["shape"] == Shape.REASONING]
    return as_seen(original, changes), applied(original, counted)


def _screened(event: Event, changes: list[Change], context: Context, translated: bool, settings: Cleaning) -> Label:
    """The rules that judge the team's changes together."""
    label: Label = {"screen_reason": None, "off_topic": False, "is_cut": False}
    if event["user_role"] == REVIEW_ROLE:
        return label
    if is_truncated(event["original"], event["edited"]):
        return label | {"screen_reason": "truncated"}
    if all(change["owner"] != Owner.TEAM for change in changes):
        return label
    made = diff(*_before_and_after(event["original"], changes))
    relevance = (
        screen.relevance_of(made, context) if screen.needs_relevance(made, context, translated, settings) else None
    )
    dropped = screen.screen(made, context, relevance, settings)
    # A translation that strays from its source is a wrong translation, not the answer to another question.
    off_topic = not dropped and not translated and screen.is_off_topic(relevance)
    is_cut = not dropped and not off_topic and screen.is_cut(made, settings)
    return {"screen_reason": dropped, "off_topic": off_topic, "is_cut": is_cut}


def _cut(event: Event, translated: bool, classifier: Classifier, settings: Settings) -> _Edit:
    original, context = event["original"], read_context(event["context"], event["retrieved"])
    raw = diff(original, event["edited"])
    changes = changes_of(original, event["edited"], raw.spans, context, classifier.roles)
    screened = _screened(event, changes, context, translated, settings.cleaning)
    is_post_edit = translated and all(source.kind == SourceKind.SYSTEM_PROMPT for source in context.sources)
    if screened["screen_reason"] in (None, "lazy_cut") and not (screened["off_topic"] or is_post_edit):
        is_for_someone = has_customer(event["session_id"], original + event["edited"], context)
        changes = with_case_owners(changes, original, context) if is_for_someone else changes
    if any(change["owner"] == Owner.CASE for change in changes):  # the cut was no lazy one
        screened |= {"screen_reason": None, "is_cut": False}
    team_changes = [IsolatedChange(change, original, context) for change in changes if change["owner"] == Owner.TEAM]
    whole = read_edit(*_before_and_after(original, changes), context) if team_changes else None
    for isolated in team_changes:
        if not isolated.change["labelled_by"]:
            _ = isolated.reading  # computed now, while the whole edit's features are still cached
    return _Edit(event, translated, context, raw, changes, screened, team_changes, whole)


def _classify(edits: list[_Edit], classifier: Classifier) -> None:
    waiting = [
        (edit, isolated) for edit in edits for isolated in edit.team_changes if not isolated.change["labelled_by"]
    ]
    if not waiting:
        return
    comments = [edit.event["comment"] for edit, _ in waiting]
    # Post-editors change nearly every sentence of a translation, which is too much for the encoders to read.
    post_edits = {n: edit.severity for n, (edit, _) in enumerate(waiting) if edit.translated}
    probabilities, used_comment = classifier.probabilities(
        [isolated.reading for _, isolated in waiting], comments, post_edits
    )
    for (edit, isolated), row, by_comment in zip(waiting, probabilities, used_comment, strict=True):
        change = classified(
            isolated, row, LabelledBy.COMMENT if by_comment else LabelledBy.MODEL, len(edit.team_changes) == 1
        )
        is_foreign = foreign.may_be_foreign(edit.event["original"], edit.event["language"])
        if (
            is_foreign
            and change["signal"] != Signal.NOISE
            and (kind := foreign.kind_of(change, isolated.said, isolated.written))
        ):
            change = labelled(change, kind, LabelledBy.RULE, change["confidence"])
        edit.changes[change["number"] - 1] = change


def _relabel(edit: _Edit, kind: ChangeKind, why: str, keep: tuple[Shape, ...] = ()) -> None:
    for number, change in enumerate(edit.changes):
        if change["owner"] == Owner.TEAM and change["shape"] not in keep:
            edit.changes[number] = labelled(change, kind, LabelledBy.RULE, why=why)


def _check(edit: _Edit, whole: EditFeatures) -> None:
    """Relabels the team's changes by how the edit was screened, and checks each against the sources."""
    dropped, off_topic, is_cut = (edit.screened[name] for name in ("screen_reason", "off_topic", "is_cut"))
    if dropped:
        _relabel(edit, ChangeKind.NOISE, _SCREENED[dropped])
    elif off_topic:
        _relabel(edit, ChangeKind.FACTUAL, "The reply answered another question")
    elif is_cut and whole.features["swapped_numbers"] and all(c["shape"] != Shape.VALUE for c in edit.changes):
        _relabel(
            edit, ChangeKind.FACTUAL, "Cuts most of the reply, and corrects a figure in what is left", (Shape.SENTENCE,)
        )
    elif is_cut and not whole.gained and not screen.is_rewrite(whole.diff):
        _relabel(edit, ChangeKind.WORDING, "Cuts most of the reply, and it still answers", (Shape.VALUE,))
    has_case = any(change["owner"] == Owner.CASE for change in edit.changes)
    for isolated in [] if dropped else edit.team_changes:
        change = edit.changes[isolated.change["number"] - 1]
        if not off_topic and change["shape"] not in (Shape.FORMAT, Shape.MOVE, Shape.NOTATION):
            change = with_source(change, isolated)
        change = with_new_values(change, isolated, edit.translated)
        is_unsupported = (change["new_values"] or change["signal"] == Signal.HARD_ERROR) and change[
            "shape"
        ] != Shape.VALUE
        edit.changes[change["number"] - 1] = as_the_cases(change) if has_case and is_unsupported else change


def _as_known(change: Change, known: dict[str, str]) -> Change:
    kind = known.get(change["claim_key"] or "") or known.get(change["change_key"])
    return (
        as_reviewed(change, ChangeKind(kind), LabelledBy.REFIT, "Labelled as reviewers have labelled it before")
        if kind
        else change
    )


def _as_a_reviewers(change: Change) -> Change:
    """A reviewer's text is taught as they wrote it, so each change that leads to it is the team's."""
    if change["shape"] == Shape.REASONING:
        return change
    return as_reviewed(change, kind_if_taught(change), why="A reviewer's correction")


def _kept_share(original: str, changes: list[Change]) -> float:
    counted = [
        change
        for change in changes
        if change["owner"] in (Owner.TEAM, Owner.CASE) or change["shape"] == Shape.REASONING
    ]
    made = diff(as_seen(original, changes), applied(original, counted))
    return round(1 - len(made.removed) / max(made.original_length, 1), 4)


def _measures(edit: _Edit) -> Label:
    raw, whole = edit.raw, edit.whole
    return {
        "spans": [span._asdict() for span in raw.spans],
        "insertions": raw.insertions,
        "deletions": raw.deletions,
        "replacements": raw.replacements,
        "edit_share": round(raw.edit_share, 4),
        "kept_share": _kept_share(raw.original, edit.changes),
        "reordering": round(raw.reordering, 4),
        "diff_ratio": round(raw.ratio, 4),
        "target_ratio": round(whole.diff.ratio, 4) if whole else 1.0,
        "similarity": round(whole.features["similarity"], 3) if whole and whole.diff.changes else 1.0,
        "entity_changes": sorted({entity.kind for entity in whole.lost + whole.gained}) if whole else [],
    }


def _label(edit: _Edit, known: dict[str, str], settings: Settings) -> Label:
    original = edit.event["original"]
    label: Label = edit.screened | {"agent_id": edit.event["agent_id"]}
    if edit.whole:
        _check(edit, edit.whole)
    if edit.event["user_role"] == REVIEW_ROLE:
        edit.changes = list(map(_as_a_reviewers, edit.changes))
    elif not label["screen_reason"]:
        edit.changes = [_as_known(change, known) for change in edit.changes]
    label |= _measures(edit) | {"changes": edit.changes, "severity": round(edit.severity, 4)}
    sum_up(label, settings.reward)
    if all(change["shape"] == Shape.FORM and change["owner"] != Owner.TEAM for change in edit.changes):
        label |= {
            "signal": Signal.NOISE,
            "screen_reason": "whitespace_only",
            "reason": "Changes only whitespace or form.",
        }
    elif label["off_topic"]:
        label["edit_types"] = []
    elif label["is_cut"] and label["signal"] != Signal.NOISE and "conciseness" not in label["edit_types"]:
        label["edit_types"].append("conciseness")
    if edit.whole:
        label |= keys.edit_keys(edit.whole, original, edit.changes, keys.request_key(edit.event))
    return label | {"target": target_of(original, edit.changes)}


def read_edits(events: list[Event], translated: list[bool], classifier: Classifier, settings: Settings) -> list[Label]:
    edits = [_cut(event, flag, classifier, settings) for event, flag in zip(events, translated, strict=True)]
    if measured := [(edit, edit.whole) for edit in edits if edit.whole]:
        for (edit, _), severity in zip(measured, classifier.severities([whole for _, whole in measured]), strict=True):
            edit.severity = float(severity)
    _classify(edits, classifier)
    return [_label(edit, classifier.known, settings) for edit in edits]
