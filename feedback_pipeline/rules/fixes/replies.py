"""Reading the replies that went out from the rows of `edits`."""

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.went_out import went_out
from feedback_pipeline.rules.fixes.backtest import SentReply

MAX_REPLIES = 4000
_MAX_REPLY_CHARS, _MAX_CHARS = 6000, 2_000_000


def sent_replies(edits: pl.LazyFrame) -> list[SentReply]:
    """The newest of one agent, in time order."""
    reason, newest = pl.col("drop_reason"), went_out(edits).tail(2 * MAX_REPLIES).collect()["content_hash"]
    size = pl.col("original").str.len_chars()
    found = (
        edits.filter(pl.col("content_hash").is_in(newest.implode()), size.is_between(1, _MAX_REPLY_CHARS))
        .select(
            *("timestamp", "event_id", "content_hash", "context", "original"),
            editor=pl.col("user_id").fill_null(""),
            sent=pl.coalesce("edited", "original"),
            target=pl.coalesce(pl.when(reason.fill_null("overruled") == "overruled").then("target"), "original"),
        )
        .filter(pl.col("sent").str.len_chars() <= 2 * _MAX_REPLY_CHARS)
        .sort("timestamp", "content_hash")
        .tail(MAX_REPLIES)
        .filter(size.cum_sum(reverse=True) <= _MAX_CHARS)
        .drop("timestamp")
    )
    return [
        SentReply(request=chat.request_of(chat.messages_of(row.pop("context"))), **row)
        for row in found.collect().iter_rows(named=True)
    ]
