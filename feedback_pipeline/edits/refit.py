"""Refitting the classifier on changes that a team has reviewed, and measuring what that gains."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from feedback_pipeline.edits import classifier, corrections, cross_row
from feedback_pipeline.edits.boosting import adapt
from feedback_pipeline.edits.changes import Change
from feedback_pipeline.edits.classifier import Classifier
from feedback_pipeline.edits.context import read_context
from feedback_pipeline.edits.interpret import IsolatedChange
from feedback_pipeline.edits.kinds import CLASSES, PHRASES, LabelledBy
from feedback_pipeline.edits.label import label_events
from feedback_pipeline.edits.mining.desks import with_consensus_labels
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import fields
from feedback_pipeline.events.readers import read_rows
from feedback_pipeline.frames import overlaid
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import EVENTS, LABELS, REVIEWS
from feedback_pipeline.settings import Settings

FOLDS = 5
MIN_LABELS = 30  # fewer can't show that a refit does better
_AGREEMENT = 2 / 3  # of reviewers' labels for one change, so that one slip isn't remembered


@dataclass(frozen=True)
class RefitAccuracy:
    """How many changes there are, and how many a run labels as their reviewers did, before and after the refit."""

    changes: int
    before: int
    after: int


@dataclass(frozen=True)
class Refit:
    classifier: Classifier
    held_out: RefitAccuracy
    """Each change is labelled by a refit that saw no edit of its reply."""
    unseen: RefitAccuracy
    """Those of them that the refit hadn't met in another reply either."""


@dataclass(frozen=True)
class _Labelled:
    content_hash: str
    fold: int
    isolated: IsolatedChange
    kind: str


def _from_file(path: Path, edits: pl.LazyFrame) -> dict[str, dict[int, str]]:
    """Kinds by `content_hash` and `number`."""
    given: defaultdict[str, dict[int | None, str]] = defaultdict(dict)
    for at, row in read_rows(path):
        if isinstance(row, fields.BadRow) or row.get("event_id") is None or row.get("kind") not in PHRASES:
            raise UserError(f"Row {at} of {path.name} needs an event_id, and a kind of {', '.join(PHRASES)}.")
        number = str(row.get("number") or "").removesuffix(".0")
        if number and not number.isdecimal():
            raise UserError(f"Row {at} of {path.name} has a number that isn't one of the view `changes`.")
        given[fields.text(row["event_id"])][int(number) if number else None] = row["kind"]
    rows = edits.filter(pl.col("event_id").is_in(list(given))).unique("event_id", keep="last", maintain_order=True)
    found = rows.select("event_id", "content_hash", "changes").collect()
    if unknown := len(given) - found.height:
        raise UserError(f"{unknown} of the {len(given)} event ids in {path.name} aren't edits in this home.")
    labels = {}
    for event_id, content_hash, changes in found.iter_rows():
        single = {number: kind for number, kind in given[event_id].items() if number is not None}
        if max(single, default=0) > len(changes):
            raise UserError(f"{path.name} labels change {max(single)} of {event_id}, which has {len(changes)}.")
        labels[content_hash] = corrections.kinds_of_changes(changes, given[event_id].get(None), None) | single
    return labels


def _from_audits(edits: pl.LazyFrame, reviewed: pl.LazyFrame) -> dict[str, dict[int, str]]:
    """The reviewer's kinds, and those that they saw and agreed with."""
    judged = edits.join(reviewed, on="content_hash")
    rows = judged.select("content_hash", "changes", "shown", "kind", "change_kinds").collect()
    return {
        content_hash: {c["number"]: c["kind"] for c in shown if c["kind"] and not kind}
        | corrections.kinds_of_changes(changes, kind, by_key)
        for content_hash, changes, shown, kind, by_key in rows.iter_rows()
    }


def _keys(change: Change) -> list[str]:
    return [key for key in (change["change_key"], change["claim_key"]) if key]


def _fitted(shipped: Classifier, labels: list[_Labelled]) -> Classifier:
    """The trees learn from what they read. A change that a rule labels, or a claim, can only be remembered."""
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    disputed = set()
    for label in labels:
        for key in _keys(label.isolated.change):
            votes[key][label.kind] += 1
            if label.kind != label.isolated.change["kind"]:
                disputed.add(key)
    known = {}
    for key in sorted(disputed):
        kind, count = votes[key].most_common(1)[0]
        if count >= max(2, _AGREEMENT * votes[key].total()):
            known[key] = kind
    read = [
        (label.isolated.reading, label.kind)
        for label in labels
        if label.isolated.change["labelled_by"] in (LabelledBy.MODEL, LabelledBy.COMMENT) and label.kind in CLASSES
    ]
    return replace(adapt(shipped, read), known=known)


def _kinds(every: pl.LazyFrame, labels: pl.DataFrame, settings: Settings) -> dict[tuple[str, int], str]:
    """What a run would call each change, given these rows' own labels and the rest of the desk. No review counts."""
    relabelled = labels.select(name for name in LABELS.columns if name in labels)
    rows = cross_row.inputs(corrections.corrected(overlaid(every, relabelled), REVIEWS.empty(), settings.reward))
    agreed = with_consensus_labels(cross_row.with_row_drop_reasons(rows), every, settings).join(
        relabelled, "content_hash", "semi"
    )
    return {
        (key, c["number"]): c["kind"]
        for key, changes in agreed.select("content_hash", "changes").rows()
        for c in changes
    }


def refit(every: pl.LazyFrame, reviewed: pl.LazyFrame, path: Path | None, settings: Settings) -> Refit:
    """On a file's labels, or else the audits'. Always from the shipped model, never from an earlier refit.

    `every` has the events beside their labels, and `reviewed` the reviews with the changes that were `shown`.
    """
    shipped, name = classifier.load(), path.name if path else "the audits"
    if every.select((pl.col("signal").is_not_null() & pl.col("changes").is_null()).any()).collect().item():
        raise UserError("An earlier release labelled this home. Run `feedback-pipeline run` first.")
    edits = every.drop_nulls("changes")
    given = _from_file(path, edits) if path else _from_audits(edits, reviewed)
    events = edits.filter(pl.col("content_hash").is_in(list(given))).select(*EVENTS.columns).collect()
    events = events.with_columns(
        fold=pl.Series([int(digest(text), 16) % FOLDS for text in events["original"]], dtype=pl.Int64)
    )

    def labelled_by(model: Classifier, rows: pl.DataFrame) -> pl.DataFrame:
        return label_events(rows.lazy(), model, settings)

    before = labelled_by(shipped, events)
    labels = [
        _Labelled(
            row["content_hash"],
            row["fold"],
            IsolatedChange(c, row["original"], read_context(row["context"], row["retrieved"])),
            kind,
        )
        for row in events.with_columns(before["changes"]).iter_rows(named=True)
        for c in row["changes"]
        if (kind := given[row["content_hash"]].get(c["number"]))
    ]
    if len(labels) < MIN_LABELS:
        raise UserError(f"Refitting needs {MIN_LABELS} labels, and there are {len(labels)} in {name}.")
    if len({label.kind for label in labels}) < 2:
        raise UserError(f"Every label in {name} is the same. Include edits that were labelled correctly too.")

    others = {fold: [label for label in labels if label.fold != fold] for fold in events["fold"].unique()}
    after = pl.concat(labelled_by(_fitted(shipped, rest), events.filter(fold=fold)) for fold, rest in others.items())
    kinds_before, kinds_after = _kinds(every, before, settings), _kinds(every, after, settings)
    met = {fold: {key for label in rest for key in _keys(label.isolated.change)} for fold, rest in others.items()}

    def agreement(counts: Callable[[_Labelled], bool]) -> RefitAccuracy:
        truth = {(label.content_hash, label.isolated.change["number"]): label.kind for label in labels if counts(label)}
        return RefitAccuracy(
            changes=len(truth),
            before=sum(kinds_before[key] == kind for key, kind in truth.items()),
            after=sum(kinds_after[key] == kind for key, kind in truth.items()),
        )

    unseen = agreement(lambda label: met[label.fold].isdisjoint(_keys(label.isolated.change)))
    return Refit(_fitted(shipped, labels), agreement(lambda _: True), unseen)
