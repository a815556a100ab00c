"""Which rows of `edits` stand for the replies that went out."""

import polars as pl

from feedback_pipeline.edits.cross_row import IS_REVIEW

# Rows set aside for one of these still show what an editor sent. They count for and against, and teach nothing.
_REAL = (
    *("duplicate", "near_duplicate", "outvoted", "tied_vote", "unsettled", "introduced_error"),
    *("whitespace_only", "no_change", "lazy_cut", "noise", "overruled"),
)


def went_out(edits: pl.LazyFrame) -> pl.LazyFrame:
    """A `content_hash` for each, in time order. One that was shown, and that nobody reacted to, went out as it was."""
    kind, reason = pl.col("feedback_type"), pl.col("drop_reason")
    rows = edits.filter(~reason.is_in(["superseded", "excluded"]).fill_null(False), ~IS_REVIEW)
    is_outcome = kind.is_in(["accepted", "text_correction"])
    is_unopposed = ((kind == "shown") | (pl.col("reward") > 0)).fill_null(False).all().over("reply_id")
    usable = rows.select("timestamp", "content_hash", "reply_id", "feedback_type", "drop_reason", "reward").filter(
        is_outcome | (is_unopposed & (kind == "shown") & ~is_outcome.any().over("reply_id"))
    )
    last = usable.sort("timestamp", "content_hash").unique("reply_id", keep="last", maintain_order=True)
    return last.filter(reason.is_null() | reason.is_in(_REAL)).select("content_hash")
