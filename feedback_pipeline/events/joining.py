"""Joining each raw event to its reply, so that it needn't repeat what another event of that reply says."""

from datetime import timedelta

import polars as pl

from feedback_pipeline.contract.event import DEFAULT_AGENT, FeedbackType
from feedback_pipeline.events import ids, pairing
from feedback_pipeline.events.pairing import REPLY
from feedback_pipeline.events.usage import with_usage
from feedback_pipeline.frames import overlaid

ORDER = ["timestamp", "content_hash"]

SAYING = ("edited", "edit_ops", "rating", "tags", "comment", "preferred", "corrected_tool_calls", "suggested_prompt")
"""An event with none of these, and no stated kind, is `shown`."""
BY_SESSION = pl.col("message_id").is_null() | pl.col("feedback_type").eq_missing(FeedbackType.SENT)
"""The events whose reply is looked for in their session."""

_INHERITED = (
    *("session_id", "user_id", "context", "retrieved", "original", "tools", "original_tool_calls"),
    *("experiment", "arm", "model_version", "model", "rule_ids"),
)
_RELATED = list(
    dict.fromkeys(("agent_id", "extra", "private", "source", "submitted", *ids.COMPARED, *_INHERITED, *SAYING))
)
_MESSAGE = ["agent_id", "message_id"]
_IS_SHOWN = pl.coalesce(pl.col("feedback_type") == FeedbackType.SHOWN, pl.all_horizontal(pl.col(*SAYING).is_null()))
_LONGEST_WAIT = timedelta(weeks=26)  # for an edit. A longer one is a wrong clock, which would spoil the mean delay.


def joined(raw: pl.DataFrame, others: pl.LazyFrame) -> pl.DataFrame:
    """The events in time order. The `others` are searched for what these don't repeat."""
    events = ids.with_plain_ids(with_usage(raw)).sort(ORDER)
    named = events.lazy().filter(pl.col("event_id") != pl.col("content_hash"))
    resent = ids.with_plain_ids(ids.sharing(others, "event_id", named).select(ids.COMPARED))
    suffixes = ids.event_suffixes(pl.concat([resent, events.lazy().select(ids.COMPARED)]))
    events = events.with_columns(pl.col("event_id") + ids.suffix(suffixes))
    return _with_rating_scales(_with_replies(events, others), others)


def _related(events: pl.DataFrame, others: pl.LazyFrame) -> pl.DataFrame:
    """The events, and those of the `others` that may be about the same replies."""
    in_session = ids.sharing(others, "session_id", events.lazy().filter(BY_SESSION)).select(_RELATED).collect()
    known = pl.concat([in_session, events.select(_RELATED)])
    by_message = ids.sharing(others, "message_id", known.lazy()).select(_RELATED).collect()
    return ids.with_plain_ids(pl.concat([by_message, known])).unique("content_hash").sort(ORDER)


def _named(related: pl.DataFrame) -> pl.DataFrame:
    """With `REPLY` by their ids. Without a `message_id`, one draft for one request in one session is one reply."""
    has_id = pl.col("message_id").is_not_null()
    of_message = pl.when(has_id).then(pl.col("agent_id").drop_nulls().first().over("message_id"))
    related = related.with_columns(
        stated_agent="agent_id", agent_id=pl.coalesce("agent_id", of_message, pl.lit(DEFAULT_AGENT))
    )
    compared = related.lazy().select("agent_id", *ids.COMPARED)
    suffixes = ids.reply_suffixes(compared, _MESSAGE) | ids.draft_suffixes(compared, _MESSAGE)
    draft = ("session_id", "context", "original")
    first = pl.first("event_id").over("agent_id", has_id, *(pl.col(name).hash() for name in draft))
    is_known = pl.all_horizontal(pl.col(*draft).is_not_null())
    return related.with_columns(
        reply_suffix=ids.suffix(suffixes),
        stand_in=pl.when(has_id).then(None).when(is_known).then(first).otherwise("event_id"),
        fault=pl.lit(None, pl.String),
        sent_messages=pl.lit(None, pl.Int64),
    )


def _with_replies(events: pl.DataFrame, others: pl.LazyFrame) -> pl.DataFrame:
    related = _named(_related(events, others))
    busiest = events.filter(pl.col("original").is_not_null())["agent_id"].fill_null(DEFAULT_AGENT).mode().min()
    placed = pairing.placed(related, _IS_SHOWN, str(busiest or DEFAULT_AGENT))
    related = overlaid(related.lazy(), placed).collect()
    # A reply that is one event inherits nothing, and neither do two that only share an `event_id`.
    is_joined = pl.col("message_id").is_not_null() | pl.col("session_id").is_not_null()
    key = [*REPLY, pl.when(~is_joined).then("content_hash").alias("alone")]

    def inherited(name: str) -> pl.Expr:
        first = pl.col(name).drop_nulls().first()
        of_first_draft = pl.when(pl.col("reply_suffix").str.starts_with(ids.REDRAFT)).then(first.over(_MESSAGE))
        return pl.coalesce(first.over(key), of_first_draft) if name != "original_tool_calls" else first.over(key)

    replies = related.select(
        *pairing.PLACED,
        *(inherited(name).alias(f"reply_{name}") for name in ("extra", *_INHERITED)),
        replied_at=pl.min("timestamp").over(key),
    )
    return (
        events.drop("agent_id", "message_id", "feedback_type", "edited")
        .join(replies, on="content_hash", how="left", maintain_order="left")
        .with_columns(
            *(pl.coalesce(name, f"reply_{name}") for name in _INHERITED),
            replied_at=pl.when(pl.col("timestamp") - pl.col("replied_at") < _LONGEST_WAIT)
            .then("replied_at")
            .otherwise("timestamp"),
        )
        .drop(f"reply_{name}" for name in _INHERITED)
    )


def reply_id() -> pl.Expr:
    return pl.coalesce(pl.col("message_id") + pl.col("reply_suffix"), pl.lit("event:") + pl.col("stand_in"))


def _with_rating_scales(events: pl.DataFrame, others: pl.LazyFrame) -> pl.DataFrame:
    """A bare 1 takes the scale of the agent's other ratings. It stays without one if the agent uses both."""
    bare = pl.col("rating").is_not_null() & pl.col("rating_scale").is_null()
    stated = pl.col("rating_scale").replace("ambiguous", None)
    if not events.select(bare.any()).item():
        return events.with_columns(stated)
    columns = [pl.col("agent_id").fill_null(DEFAULT_AGENT), "rating_scale"]
    used = pl.concat([others.select(columns), events.lazy().select(columns)]).drop_nulls().unique().collect()

    def uses(scale: str) -> pl.Expr:
        return pl.col("agent_id").is_in(used.filter(rating_scale=scale)["agent_id"].implode())

    scale = pl.when(~uses("stars")).then(pl.lit("vote")).when(~uses("vote")).then(pl.lit("stars"))
    return events.with_columns(rating_scale=pl.when(bare).then(scale).otherwise(stated))
