"""Reading the replies that went out from the rows of `edits`."""

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.rules.fixes.backtest import SentReply

MAX_REPLIES = 4000
_MAX_REPLY_CHARS, _MAX_CHARS = 6000, 2_000_000
# Rows set aside for one of these still show what an editor sent. They count for and against, and teach nothing.
_REAL = (
    *("duplicate", "near_duplicate", "outvoted", "tied_vote", "unsettled", "introduced_error"),
    *("whitespace_only", "no_change", "lazy_cut", "noise"),
)


def sent_replies(edits: pl.LazyFrame) -> list[SentReply]:
    """The newest of one agent, in time order. One that was shown, and that nobody reacted to, went out as it was."""
    kind, reason = pl.col("feedback_type"), pl.col("drop_reason")
    rows = edits.filter(~reason.is_in(["superseded", "excluded"]).fill_null(False))
    is_outcome = kind.is_in(["accepted", "text_correction"])
    is_unopposed = ((kind == "shown") | (pl.col("reward") > 0)).fill_null(False).all().over("reply_id")
    usable = rows.select("timestamp", "content_hash", "reply_id", "feedback_type", "drop_reason", "reward").filter(
        is_outcome | (is_unopposed & (kind == "shown") & ~is_outcome.any().over("reply_id"))
    )
    last = usable.sort("timestamp", "content_hash").unique("reply_id", keep="last", maintain_order=True)
    newest = last.filter(reason.is_null() | reason.is_in(_REAL)).tail(2 * MAX_REPLIES).collect()["content_hash"]
    size = pl.col("original").str.len_chars()
    found = (
        edits.filter(pl.col("content_hash").is_in(newest.implode()), size.is_between(1, _MAX_REPLY_CHARS))
        .select(
            *("timestamp", "event_id", "content_hash", "context", "original"),
            editor=pl.col("user_id").fill_null(""),
            sent=pl.coalesce("edited", "original"),
            target=pl.coalesce(pl.when(reason.is_null()).then("target"), "original"),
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
