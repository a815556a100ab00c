"""Labelling masked events one by one: screen, measure and classify each edit."""

from functools import partial
from typing import Any

import polars as pl

from feedback_pipeline.contract.event import FeedbackType
from feedback_pipeline.edits import keys, screen
from feedback_pipeline.edits.classifier import Classifier
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.edits.features import Context, Reading, read_context, read_edit
from feedback_pipeline.edits.interpret import Meaning, interpret
from feedback_pipeline.edits.keys import Event
from feedback_pipeline.edits.reward import edit_value
from feedback_pipeline.edits.text import language
from feedback_pipeline.home.engine import map_batches
from feedback_pipeline.home.schemas import LABELS
from feedback_pipeline.home.settings import Settings

Label = dict[str, Any]

_EDIT_ROWS, _PLAIN_ROWS = 500, 20_000
_READ = (
    *("content_hash", "agent_id", "feedback_type", "language", "fault", "submitted", "context", "retrieved"),
    *("original", "edited", "comment", "rating", "rating_scale", "preferred", "alternative", "suggested_prompt"),
    *("original_tool_calls", "corrected_tool_calls"),
)
_IS_EDIT = (
    ~pl.col("feedback_type").is_in([FeedbackType.ACCEPTED, FeedbackType.EXEMPLAR, FeedbackType.TOOL_CORRECTION])
    & (pl.col("original") != pl.col("edited"))
).fill_null(False)
_PLAIN = (
    "content_hash",
    "request_key",
    "screen_reason",
    "sentence_keys",
    "question_key",
    "answer_key",
    "diff_ratio",
    "exact_key",
)
_NOISE_REASONS = {
    "whitespace_only": "Changes only whitespace.",
    "spam": "Adds repetition, links or text that has nothing to do with the conversation.",
    "lazy_cut": "Cuts most of the reply, and what is left doesn't answer.",
}
_SILENT = (FeedbackType.SHOWN, FeedbackType.ABANDONED, FeedbackType.FOLLOW_UP)


def label_events(events: pl.LazyFrame, classifier: Classifier, settings: Settings) -> pl.DataFrame:
    """One row for each event, in order: `LABELS`, with `change_key` in the place of `near_key`."""
    rows = (
        events.with_columns(language=language(pl.concat_str("original", "edited", separator=" ", ignore_nulls=True)))
        .select(_READ)
        .collect()
    )
    is_excluded = pl.col("fault").eq_missing("excluded")
    spoken = rows.filter(~pl.col("feedback_type").is_in(_SILENT), ~is_excluded)
    # An edit that many users made is labelled once.
    edits = spoken.filter(_IS_EDIT).with_columns(like=pl.first("content_hash").over(_READ[1:]))
    distinct = edits.filter(pl.col("like") == pl.col("content_hash")).select(_READ)
    labelled = map_batches(
        partial(_label_edits, classifier, settings), distinct, _EDIT_ROWS, settings.engine, "Labelling"
    )
    of_edits = edits.select("content_hash", "like").join(labelled, left_on="like", right_on="content_hash")
    of_rest = map_batches(_label_plain, spoken.filter(~_IS_EDIT), _PLAIN_ROWS, settings.engine, "Reading outcomes")
    labels = pl.concat([of_edits.drop("like", "language", "near_key"), of_rest], how="diagonal")
    return (
        rows.select("content_hash", "language", "fault")
        .join(labels, on="content_hash", how="left", maintain_order="left")
        .with_columns(
            pl.col("off_topic").fill_null(False),
            screen_reason=pl.when(is_excluded).then("fault").otherwise("screen_reason"),
        )
        .drop("fault")
    )


def with_near_keys(events: pl.LazyFrame, labels: pl.LazyFrame) -> pl.LazyFrame:
    """Completes `label_events`' rows with the one label that depends on a user's other edits."""
    near = keys.near_keys(pl.concat([events, labels.select("change_key")], how="horizontal"))
    return labels.join(near.lazy(), on="content_hash", how="left", maintain_order="left").select(*LABELS.columns)


def _label_plain(events: pl.DataFrame) -> pl.DataFrame:
    labels = [_plain_label(event) for event in events.iter_rows(named=True)]
    return pl.from_dicts(labels, schema={name: LABELS.schema[name] for name in _PLAIN})


def _plain_label(event: Event, is_edit: bool = False) -> Label:
    kind, request = event["feedback_type"], keys.request_key(event)
    label = {"content_hash": event["content_hash"], "request_key": request, "screen_reason": event["fault"]}
    if kind == FeedbackType.ACCEPTED:
        return label | {"sentence_keys": keys.sentence_keys(event["original"] or "")}
    if kind == FeedbackType.RATING:
        if event["rating_scale"] is None:
            return label | {"screen_reason": "ambiguous_rating"}
        label |= keys.vote_keys(event, request)
    if kind == FeedbackType.EXEMPLAR and event["edited"] is not None:
        label["diff_ratio"] = diff(event["original"] or "", event["edited"]).ratio
    if event["submitted"] is False:
        label["screen_reason"] = "unsubmitted"
    elif kind == FeedbackType.TEXT_CORRECTION and not event["fault"] and not is_edit:
        label["screen_reason"] = "no_change"
    return label | {"exact_key": keys.exact_key(event)}


def _label_edits(classifier: Classifier, settings: Settings, edits: pl.DataFrame) -> pl.DataFrame:
    schema = LABELS.schema | {"change_key": pl.String()}
    if not (events := edits.to_dicts()):
        return pl.DataFrame(schema=schema)
    contexts = [read_context(event["context"], event["retrieved"]) for event in events]
    readings = [read_edit(e["original"], e["edited"], context) for e, context in zip(events, contexts, strict=True)]
    probabilities = classifier.probabilities([reading.features for reading in readings], edits["comment"].to_list())
    severities = classifier.severities(readings)
    asked_in = pl.select(language(pl.lit(pl.Series([context.request for context in contexts])))).to_series()
    is_translated = [
        bool(context.request) and asked not in (event["language"], "mixed")
        for event, context, asked in zip(events, contexts, asked_in, strict=True)
    ]
    drastic = [n for n, one in enumerate(readings) if screen.needs_relevance(one, is_translated[n], settings.cleaning)]
    relevance = dict(zip(drastic, screen.relevances([(readings[n], contexts[n]) for n in drastic]), strict=True))

    labels = [_plain_label(event, is_edit=True) for event in events]
    for row, (event, label, reading, context) in enumerate(zip(events, labels, readings, contexts, strict=True)):
        dropped, translated = screen.screen(reading, context, relevance.get(row), settings.cleaning), is_translated[row]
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
            "change_key": keys.change_key(reading),
        }
    return pl.from_dicts(labels, schema=schema)


def _measures(reading: Reading) -> Label:
    change = reading.diff
    return {
        "spans": [span._asdict() for span in change.spans],
        "insertions": change.insertions,
        "deletions": change.deletions,
        "replacements": change.replacements,
        "edit_share": round(change.edit_share, 4),
        "reordering": round(change.reordering, 4),
        "diff_ratio": round(change.ratio, 4),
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
