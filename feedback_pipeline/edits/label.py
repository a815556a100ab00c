"""Labelling masked events one by one: screen, measure and classify each edit."""

from functools import partial
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from feedback_pipeline.batches import map_batches
from feedback_pipeline.contract.event import PASSIVE, REVIEW_ROLE, Event, FeedbackType
from feedback_pipeline.edits import keys
from feedback_pipeline.edits.classifier import Classifier
from feedback_pipeline.edits.context import read_context
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.edits.language import language
from feedback_pipeline.edits.reader import read_edits
from feedback_pipeline.frames import events_of
from feedback_pipeline.schemas import LABELS
from feedback_pipeline.settings import Settings

Label = dict[str, Any]

_EDIT_ROWS, _PLAIN_ROWS = 500, 20_000
_READ = (
    *("content_hash", "agent_id", "feedback_type", "language", "fault", "submitted", "context", "retrieved"),
    *(
        "original",
        "edited",
        "comment",
        "session_id",
        "rating",
        "rating_scale",
        "preferred",
        "alternative",
        "suggested_prompt",
    ),
    *("original_tool_calls", "corrected_tool_calls", "user_role"),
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
_SILENT = [kind for kind in PASSIVE if kind != FeedbackType.ACCEPTED]


def label_events(events: pl.LazyFrame, classifier: Classifier, settings: Settings) -> pl.DataFrame:
    """One row for each event, in order: `LABELS`, with `change_key` in the place of `near_key`."""
    rows = (
        events.with_columns(language=language(pl.concat_str("original", "edited", separator=" ", ignore_nulls=True)))
        .select(_READ)
        # This is all that a label asks of either.
        .with_columns(pl.col("session_id").is_not_null(), pl.when(user_role=REVIEW_ROLE).then("user_role"))
        .collect()
    )
    is_excluded, is_message = pl.col("fault").eq_missing("excluded"), pl.col("feedback_type") == FeedbackType.SENT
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
        rows.select("content_hash", "language", "fault", "feedback_type")
        .join(labels, on="content_hash", how="left", maintain_order="left")
        .with_columns(
            pl.col("off_topic").fill_null(False),
            screen_reason=pl.when(is_excluded | is_message).then("fault").otherwise("screen_reason"),
        )
        .drop("fault", "feedback_type")
    )


def with_near_keys(events: pl.LazyFrame, labels: pl.LazyFrame) -> pl.LazyFrame:
    """Completes `label_events`' rows with the one label that depends on a user's other edits."""
    near = keys.near_keys(pl.concat([events, labels.select("change_key")], how="horizontal"))
    return labels.join(near.lazy(), on="content_hash", how="left", maintain_order="left").select(*LABELS.columns)


def _label_plain(events: pl.DataFrame) -> pl.DataFrame:
    labels = [_plain_label(event) for event in events_of(events)]
    return pl.from_dicts(labels, schema={name: LABELS.schema[name] for name in _PLAIN})


def _plain_label(event: Event, is_edit: bool = False) -> Label:
    kind, request = event["feedback_type"], keys.request_key(event)
    label: Label = {"content_hash": event["content_hash"], "request_key": request, "screen_reason": event["fault"]}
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
    if not (events := events_of(edits)):
        return pl.DataFrame(schema=schema)
    requests = [read_context(event["context"], event["retrieved"]).request for event in events]
    texts = pl.DataFrame({"request": requests, "draft": edits["original"]})
    asked_in, drafted_in = texts.select(asked=language(pl.col("request")), drafted=language(pl.col("draft")))
    is_translated = [
        bool(request) and asked not in (drafted, "mixed")
        for request, asked, drafted in zip(requests, asked_in, drafted_in, strict=True)
    ]
    with threadpool_limits(1):  # the matrices are tiny, and more threads would only spin
        labels = read_edits(events, is_translated, classifier, settings)
    return pl.from_dicts(
        [
            _plain_label(event, is_edit=True) | _with_event_fault(event, label)
            for event, label in zip(events, labels, strict=True)
        ],
        schema=schema,
    )


def _with_event_fault(event: Event, label: Label) -> Label:
    """What is wrong with the event itself comes before what is wrong with its edit."""
    event_fault = "unsubmitted" if event["submitted"] is False else event["fault"]
    return label | {"screen_reason": event_fault or label["screen_reason"]}
