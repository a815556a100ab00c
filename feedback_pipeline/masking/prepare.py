"""From raw events to masked ones: the last step that sees unmasked text."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import ftfy
import polars as pl

from feedback_pipeline.batches import map_batches
from feedback_pipeline.contract import chat
from feedback_pipeline.contract.event import FeedbackType, feedback_type_of
from feedback_pipeline.events import conversations, editor, fields, ids
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.joining import ORDER, joined, reply_id
from feedback_pipeline.events.store import week_column
from feedback_pipeline.frames import update_rows
from feedback_pipeline.hashing import digest, pseudonym
from feedback_pipeline.masking.conversations import masked_together
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.masking.people import with_customer_keys
from feedback_pipeline.schemas import EVENTS, RAW
from feedback_pipeline.settings import Settings

NAME_COLUMNS = ("agent_id", "session_id", "message_id", "user_role", "experiment", "model_version", "model")

_BATCH_ROWS = 20_000
_EARLIER_EVENTS = 50  # of one conversation, so that an id which never changes doesn't have all weeks read again
_HASH = r"^[0-9a-f]{32}$"
GENERATED_ID = r"^[uh][0-9a-f]{16}$"


def prepare(raw: pl.DataFrame, others: pl.LazyFrame, settings: Settings, key: bytes) -> pl.DataFrame:
    """One masked row for each of `raw`. The `others` are searched for what these events don't repeat."""
    read = partial(_understood, keep_html=settings.cleaning.keep_html)
    events = map_batches(read, joined(raw, others), _BATCH_ROWS, settings.engine, "Reading")
    same_sessions = ids.with_plain_ids(ids.sharing(others, "session_id", events.lazy()))
    is_recent = pl.col("timestamp").rank("ordinal", descending=True).over("session_id") <= _EARLIER_EVENTS
    return masked(events, settings, key, same_sessions.sort(ORDER).filter(is_recent).collect())


def masked(events: pl.DataFrame, settings: Settings, key: bytes, others: pl.DataFrame | None = None) -> pl.DataFrame:
    """From rows of `understand`. `others` are raw events of the same conversations."""
    events = with_customer_keys(_with_tidy_labels(events), key).with_columns(reply_id=reply_id())
    events = masked_together(events, RAW.empty() if others is None else others, settings)
    return _without_identities(events, settings, key).select(*EVENTS.columns)


def _with_tidy_labels(events: pl.DataFrame) -> pl.DataFrame:
    """A stray space, or an accent as macOS writes it, makes no second value of a team's own column."""

    def strip(row: dict[str, Any]) -> None:
        cells = json.loads(row["extra"]).items()
        row["extra"] = chat.to_json({name: v.strip() if isinstance(v, str) else v for name, v in cells})

    events = events.with_columns(pl.col("extra").str.normalize("NFC"))
    return update_rows(events, pl.col("extra").str.contains(r'": "\s|\s"[,}]'), ["extra"], strip)


def understand(raw: pl.DataFrame, others: pl.LazyFrame, keep_html: bool = False) -> pl.DataFrame:
    """Events in time order, each with its reply, its edit as plain text and its kind. Not masked."""
    events = joined(raw, others).with_columns(reply_id=reply_id())
    return pl.concat(_understood(batch, keep_html) for batch in list(events.iter_slices(_BATCH_ROWS)) or [events])


def _understood(events: pl.DataFrame, keep_html: bool) -> pl.DataFrame:
    events = events.with_columns(pl.col("source").fill_null("human"))
    columns = ["feedback_type", "source", "context", "original", "edited", "edit_ops", "edit_ops_unit", "fault"]
    columns += [
        "corrected_tool_calls",
        "suggested_prompt",
        "preferred",
        "rating",
        "tags",
        "comment",
        "original_tool_calls",
    ]
    needs_work = (
        pl.col("feedback_type").is_null()
        | pl.col("edited").is_not_null()
        | pl.col("edit_ops").is_not_null()
        | pl.col("context").str.contains('"assistant"', literal=True)
        | pl.col("context").str.contains(conversations.MAY_NEED_READING)
        | pl.col("original").str.contains(r"^\s*[\[{]")
    )
    events = update_rows(events, needs_work, columns, partial(_understand, keep_html=keep_html)).with_columns(
        pl.when(pl.col(name).str.contains(r"\S")).then(name).when(pl.col(name).is_not_null()).then(pl.lit(""))
        for name in ("original", "edited")
    )
    is_empty = (
        (pl.col("feedback_type") == "shown") & (pl.col("original") == "") & pl.col("original_tool_calls").is_null()
    )
    return events.with_columns(feedback_type=pl.when(is_empty).then(pl.lit("failed")).otherwise("feedback_type"))


def _open_responses(event: dict[str, Any]) -> None:
    """A reply that was logged as the provider's whole response becomes its text and its calls."""
    with suppress(BadRow):
        if conversations.goes_on(fields.decoded(event["original"])) and '"assistant"' not in (event["context"] or ""):
            event["context"] = None  # it has the last turn alone
    for column in ("original", "edited"):
        with suppress(BadRow):
            if event[column] and not event["edit_ops"] and (reply := conversations.reply_in(event[column])):
                event[column] = chat.storable(reply.text)
                if reply.calls and column == "original" and event["original_tool_calls"] is None:
                    event["original_tool_calls"] = chat.to_json([call.as_openai() for call in reply.calls])


def _understand(event: dict[str, Any], keep_html: bool) -> None:
    _open_responses(event)
    original, logged = event["original"], chat.messages_of(event["context"])
    messages = conversations.plain_messages(logged)
    if event["edited"] is None and event["edit_ops"] is not None and original is not None:
        try:
            event["edited"] = editor.apply_ops(original, json.loads(event["edit_ops"]), event["edit_ops_unit"])
        except editor.BadOps:
            event["fault"] = "bad_edit_ops"
    if original is not None and event["edited"] is not None:
        draft, sent = map(ftfy.fix_encoding, (original, event["edited"]))
        if not keep_html:
            draft, sent = editor.without_editor_html(draft, sent)
        event["original"], event["edited"] = draft, editor.without_tracking(draft, sent)
    if (before := chat.up_to_reply(messages, original)) != logged:
        event["context"] = chat.to_json(before)
    event["feedback_type"] = str(feedback_type_of(event))
    event["edit_ops"] = None
    if event["feedback_type"] == FeedbackType.TEXT_CORRECTION and original is None:
        event["fault"] = "missing_original"


def _without_identities(events: pl.DataFrame, settings: Settings, key: bytes) -> pl.DataFrame:
    """Replace user ids, and any other id that is someone's detail, keeping equal ids equal."""
    masker = Masker(settings.masking)

    def hidden(column: str, replace: Callable[[str], str]) -> pl.Expr:
        given = events.select(pl.col(column).filter(~pl.col(column).str.contains(_HASH)).unique())
        found = {name: replace(name) for name in given.to_series() if masker.mask_one(name) != name}
        return pl.col(column).replace(found)

    users = {user: pseudonym(key, user) for user in events["user_id"].drop_nulls().unique()}
    trust = pl.coalesce(
        pl.col("user_id").replace_strict(settings.cleaning.user_trust, default=None, return_dtype=pl.Float64),
        pl.col("user_role").replace_strict(settings.cleaning.role_trust, default=None, return_dtype=pl.Float64),
        1.0,
    )
    return events.with_columns(
        week_column(settings.timezone),
        pl.col("user_id").replace(users),
        *(hidden(name, lambda value: pseudonym(key, value)) for name in ("session_id", "message_id")),
        # These enter dataset versions, which can't depend on a home's key.
        *(
            hidden(name, lambda value: f"h{digest(value)}")
            for name in ("event_id", "stand_in", "agent_id", "user_role", "experiment", "model_version", "model")
        ),
        trust=trust,
    ).with_columns(reply_id=reply_id())
