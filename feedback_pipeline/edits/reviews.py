"""Reviewers' judgements of single rows. They are kept in SQLite, and laid over the labels on every run."""

from datetime import UTC, date, datetime

import polars as pl

from feedback_pipeline.edits.kinds import SIGNALS, TYPES
from feedback_pipeline.edits.reward import edit_value
from feedback_pipeline.edits.settle import FINAL
from feedback_pipeline.home import state, tables
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.schemas import REVIEWS, TEXTS
from feedback_pipeline.home.settings import Reward

AGREES = pl.all_horizontal(pl.col("keep", "kind", "reward").is_null())


def read(home: Home) -> pl.DataFrame:
    with state.transaction(home) as db:
        rows = db.execute(f"SELECT {', '.join(REVIEWS.columns)} FROM reviews").fetchall()
    typed = [
        (date.fromisoformat(week), key, who, datetime.fromisoformat(at), None if keep is None else bool(keep), *rest)
        for week, key, who, at, keep, *rest in rows
    ]
    return pl.DataFrame(typed, schema=REVIEWS.schema, orient="row")


def snapshot(home: Home) -> None:
    with home.lock("reviews"):
        tables.write_snapshot(home, REVIEWS, read(home))


def record(
    home: Home,
    week: date,
    content_hash: str,
    reviewer: str,
    keep: bool | None = None,
    kind: str | None = None,
    reward: float | None = None,
) -> None:
    """Each of the three is None where the reviewer agrees. A later judgement of a row replaces the earlier."""
    with state.transaction(home) as db:
        values = content_hash, str(week), reviewer, datetime.now(UTC).isoformat(), keep, kind, reward
        db.execute("INSERT OR REPLACE INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    snapshot(home)


def _types(kind: str) -> list[str]:
    return [] if kind == "noise" else [TYPES.get(kind, "style")]


def corrected(labelled: pl.LazyFrame, reviews: pl.DataFrame, settings: Reward) -> pl.LazyFrame:
    """With the corrected labels, and with `review_keep` and `review_reward` for `settle` to apply."""
    if (reviews := reviews.filter(~AGREES)).is_empty():
        return labelled.with_columns(review_keep=pl.lit(None, pl.Boolean), review_reward=pl.lit(None, pl.Float64))

    def reviewed(values: pl.Series) -> pl.Expr:
        return pl.col("content_hash").replace_strict(
            dict(zip(reviews["content_hash"], values.to_list(), strict=True)), default=None, return_dtype=values.dtype
        )

    relabelled = reviews.drop_nulls("kind")
    rows = labelled.filter(pl.col("content_hash").is_in(relabelled["content_hash"].implode()))
    known = rows.select("content_hash", "agent_id", "diff_ratio").collect().join(relabelled, on="content_hash")
    values = {
        row["content_hash"]: edit_value(
            _types(row["kind"]), row["diff_ratio"] or 0, settings.values_for(row["agent_id"])
        )
        for row in known.iter_rows(named=True)
    }
    kind, keep = pl.when(pl.col("signal").is_not_null()).then(reviewed(reviews["kind"])), reviewed(reviews["keep"])
    signal, screened = kind.replace_strict(SIGNALS, default=None), pl.col("screen_reason")
    overruled = (keep & ~screened.is_in(FINAL)) | (kind.is_not_null() & screened.is_in(["noise", "introduced_error"]))
    return labelled.with_columns(
        review_keep=keep,
        review_reward=reviewed(reviews["reward"]),
        signal=pl.coalesce(signal, "signal"),
        edit_types=pl.when(kind.is_null())
        .then("edit_types")
        .otherwise(reviewed(pl.Series([_types(name or "noise") for name in reviews["kind"]], dtype=TEXTS))),
        edit_value=pl.coalesce(
            pl.col("content_hash").replace_strict(values, default=None, return_dtype=pl.Float64), "edit_value"
        ),
        confidence=pl.when(kind.is_null()).then("confidence").otherwise(1.0),
        reason=pl.when(kind.is_null()).then("reason").otherwise(pl.lit("Labelled by a reviewer.")),
        off_topic=pl.col("off_topic") & kind.is_null(),
        screen_reason=pl.when(screened.eq_missing("excluded"))
        .then(screened)
        .when(~keep | ((signal == "noise") & keep.is_null()))
        .then(pl.lit("reviewer"))
        .when(overruled)
        .then(None)
        .otherwise(screened),
    )
