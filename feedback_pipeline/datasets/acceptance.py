"""What users' reactions to one and the same reply add to a dataset.

Edits show only what went wrong. A model that is trained on them alone unlearns what it did well, and on a subject
that it answers correctly, its only lessons are users' slips and one user's lies.
"""

from datetime import date

import polars as pl

from feedback_pipeline.edits.cross_row import IS_REVIEW, KEPT, VOTER

_REPEATS = 3
_OUTNUMBERED = 5
_ACCEPTED = pl.col("feedback_type") == "accepted"
IS_ACCEPTED = _ACCEPTED & KEPT


def text_keys(labelled: pl.LazyFrame) -> pl.DataFrame:
    """For each acceptance and edit, numbers that are equal for equal texts."""
    rows = labelled.filter(_ACCEPTED | pl.col("changes").is_not_null()).drop_nulls(["context", "original"])
    return rows.select(
        "content_hash", "session_id", said=pl.col("original").hash(), fix=pl.col("target").hash()
    ).collect()


def _outcomes(settled: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    kept = settled.filter(KEPT).select("content_hash", "week", "feedback_type", "signal", "source", voter=VOTER)
    return kept.join(keys, on="content_hash", maintain_order="left")


def _voters(where: pl.Expr) -> pl.Expr:
    return pl.col("voter").filter(where).n_unique()


def _lone_claims(settled: pl.DataFrame, keys: pl.DataFrame, enough: int) -> pl.Series:
    """The hashes of factual edits that a user or two keep making to a reply that far more users accept.

    The claim stays doubtful where they write it over another reply, which may well be a wrong one.
    """
    outcomes = _outcomes(settled, keys)
    accepting = outcomes.filter(_ACCEPTED).group_by("said").agg(accepting=pl.n_unique("voter"))
    claims = outcomes.filter(pl.col("signal").is_in(["hard_error", "coverage_gap"]), source="human")
    claims = claims.join(settled.filter(IS_REVIEW | pl.col("review_keep")), on="content_hash", how="anti")
    claiming = pl.n_unique("voter").over("said", "fix")
    lone = claims.join(accepting, on="said").filter(
        claiming < enough,
        pl.len().over("said", "voter") >= _REPEATS,
        pl.col("accepting") >= _OUTNUMBERED * claiming,
    )
    return claims.join(lone, on=["voter", "fix"], how="semi")["content_hash"]


def objections(settled: pl.DataFrame, keys: pl.DataFrame, enough: int) -> pl.DataFrame:
    """The `content_hash` and `objection` of each edit that other users' reactions speak against."""
    return _lone_claims(settled, keys, enough).to_frame().with_columns(objection=pl.lit("lone_claim"))


def anchors(settled: pl.DataFrame, keys: pl.DataFrame, week: date, others: pl.DataFrame, count: int) -> pl.DataFrame:
    """The newest accepted replies. Only the week's own count, since what users wanted before may have changed."""
    outcomes = _outcomes(settled.filter(week=week), keys)
    standing = outcomes.group_by("said").agg(stands=_voters(_ACCEPTED) > _voters(~_ACCEPTED)).filter("stands")
    # A session on both sides of a boundary would cost the `others`, of the other splits, their samples.
    taken = keys.join(others, on="content_hash", how="semi").select("session_id")
    chosen = outcomes.filter(_ACCEPTED).join(standing, on="said", how="semi").join(taken, on="session_id", how="anti")
    blamed = settled.filter(KEPT, pl.col("reward") < 0, pl.col("feedback_type").is_in(["rating", "issue_tag"]))
    rows = settled.filter(pl.col("content_hash").is_in(chosen["content_hash"].implode()))
    return rows.join(blamed, on="reply_id", how="anti", maintain_order="left").tail(count)
