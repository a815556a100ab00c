"""Labelling masked events one by one: screen, measure and classify each edit."""

from typing import Any

import polars as pl
from rapidfuzz.distance import Indel

from feedback_pipeline.contract.event import FeedbackType
from feedback_pipeline.edits import keys, screen
from feedback_pipeline.edits.classifier import Classifier
from feedback_pipeline.edits.features import Context, Reading, read_context, read_edit
from feedback_pipeline.edits.interpret import Meaning, interpret
from feedback_pipeline.edits.keys import Event
from feedback_pipeline.edits.reward import edit_value
from feedback_pipeline.edits.text import language
from feedback_pipeline.home.schemas import LABELS
from feedback_pipeline.home.settings import Settings
from feedback_pipeline.progress import track

Label = dict[str, Any]

_BATCH_ROWS = 2000
_NOISE_REASONS = {
    "whitespace_only": "Changes only whitespace.",
    "spam": "Adds repetition, links or text that has nothing to do with the conversation.",
    "lazy_cut": "Cuts most of the reply, and what is left doesn't answer.",
}
_SILENT = (FeedbackType.SHOWN, FeedbackType.ABANDONED, FeedbackType.FOLLOW_UP)


def label_events(events: pl.DataFrame, classifier: Classifier, settings: Settings) -> pl.DataFrame:
    """One row of `LABELS` for each event, in order."""
    events = events.with_columns(
        language=language(pl.concat_str("original", "edited", separator=" ", ignore_nulls=True))
    )
    is_excluded = pl.col("fault").eq_missing("excluded")
    spoken = events.filter(~pl.col("feedback_type").is_in(_SILENT), ~is_excluded)
    near_copies = keys.NearCopies()
    frames = [LABELS.empty()]
    for batch in track(list(spoken.iter_slices(_BATCH_ROWS)), "Labelling"):
        rows = batch.to_dicts()
        labels = [_plain_label(event) for event in rows]
        edits = [(event, label) for event, label in zip(rows, labels, strict=True) if _is_edit(event)]
        _label_edits(edits, classifier, settings, near_copies)
        frames.append(pl.from_dicts(labels, schema=LABELS.schema))
    return (
        events.select("content_hash", "language", "fault")
        .join(pl.concat(frames).drop("language"), on="content_hash", how="left", maintain_order="left")
        .with_columns(
            pl.col("off_topic").fill_null(False),
            screen_reason=pl.when(is_excluded).then("fault").otherwise("screen_reason"),
        )
        .select(*LABELS.columns)
    )


def _is_edit(event: Event) -> bool:
    return (
        event["feedback_type"] not in (FeedbackType.ACCEPTED, FeedbackType.EXEMPLAR, FeedbackType.TOOL_CORRECTION)
        and None not in (event["original"], event["edited"])
        and event["original"] != event["edited"]
    )


def _plain_label(event: Event) -> Label:
    kind, request = event["feedback_type"], keys.request_key(event)
    label = {"content_hash": event["content_hash"], "request_key": request, "screen_reason": event["fault"]}
    if kind == FeedbackType.ACCEPTED:
        return label | {"sentence_keys": keys.sentence_keys(event["original"] or "")}
    if kind == FeedbackType.RATING:
        if event["rating_scale"] is None:
            return label | {"screen_reason": "ambiguous_rating"}
        label |= keys.vote_keys(event, request)
    if kind == FeedbackType.EXEMPLAR and event["edited"] is not None:
        label["diff_ratio"] = Indel.normalized_similarity(event["original"] or "", event["edited"])
    if event["submitted"] is False:
        label["screen_reason"] = "unsubmitted"
    elif kind == FeedbackType.TEXT_CORRECTION and not event["fault"] and not _is_edit(event):
        label["screen_reason"] = "no_change"
    return label | {"exact_key": keys.exact_key(event)}


def _label_edits(
    edits: list[tuple[Event, Label]], classifier: Classifier, settings: Settings, near_copies: keys.NearCopies
) -> None:
    if not edits:
        return
    read: list[tuple[Reading, Context]] = []
    for event, _ in edits:
        context = read_context(event["context"], event["retrieved"])
        read.append((read_edit(event["original"], event["edited"], context), context))
    features = [reading.features for reading, _ in read]
    probabilities = classifier.probabilities(features, [event["comment"] for event, _ in edits])
    severities = classifier.severities([reading for reading, _ in read])
    drastic = [row for row, (reading, _) in enumerate(read) if screen.needs_relevance(reading, settings.cleaning)]
    relevance = dict(zip(drastic, screen.relevances([read[row] for row in drastic]), strict=True))

    asked_in = pl.select(language(pl.lit(pl.Series([context.request for _, context in read])))).to_series()

    for row, ((event, label), (reading, context)) in enumerate(zip(edits, read, strict=True)):
        dropped = screen.screen(reading, context, relevance.get(row), settings.cleaning)
        translated = bool(context.request) and asked_in[row] not in (event["language"], "mixed")
        # A translation that strays from its source is a wrong translation, not the answer to another question.
        off_topic = not dropped and not translated and screen.is_off_topic(relevance.get(row))
        if dropped:
            meaning = Meaning("noise", [], 1.0, _NOISE_REASONS[dropped])
        elif off_topic:
            meaning = Meaning("hard_error", [], 1.0, "The reply answered another question.")
        else:
            meaning = interpret(reading, context, probabilities[row], screen.is_cut(reading, settings.cleaning))
            if meaning.signal == "noise":
                dropped = "introduced_error" if meaning.edit_types else "noise"
        label |= _measures(reading) | meaning._asdict()
        label |= keys.edit_keys(reading, label["request_key"], meaning.signal == "hard_error")
        values = settings.reward.values_for(event["agent_id"])
        label |= {
            "off_topic": off_topic,
            "screen_reason": label["screen_reason"] or dropped,
            "severity": round(float(severities[row]), 4),
            "edit_value": edit_value(meaning.edit_types, label["diff_ratio"], values),
            "new_values": _new_values(reading, context, translated) if meaning.signal != "noise" else [],
            "near_key": near_copies.key(event, reading, context),
        }


def _measures(reading: Reading) -> Label:
    change = reading.diff
    return {
        "spans": [span._asdict() for span in change.spans],
        "insertions": change.insertions,
        "deletions": change.deletions,
        "replacements": change.replacements,
        "edit_share": round(change.edit_share, 4),
        "reordering": round(change.reordering, 4),
        "diff_ratio": round(Indel.normalized_similarity(change.original, change.edited), 4),
        "similarity": round(reading.features["similarity"], 3) if change.changes else 1.0,
        "entity_changes": sorted({entity.kind for entity in reading.lost + reading.gained}),
    }


def _new_values(reading: Reading, context: Context, translated: bool) -> list[str]:
    """Values that the fix brings in from nowhere.

    A translation spells its source's names and small numbers differently, so there only long numbers count.
    """
    reply = Context("", reading.diff.original, "")
    gained = [
        entity
        for entity in reading.gained[:64]
        if entity.kind != "negation" and entity.value[0].isalnum()
        if not context.supports(entity) and not reply.supports(entity)
    ]
    if translated:
        gained = [entity for entity in gained if entity.value[:3].isdigit() and len(entity.value) >= 3]
    return sorted({entity.value for entity in gained})
