"""Keeping reviewers' judgements of single rows. `edits.corrections` lays them over the labels on every run."""

import json
from dataclasses import asdict
from datetime import date

import polars as pl

from feedback_pipeline.schemas import REVIEWS
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import Review


def read(decisions: Decisions) -> pl.DataFrame:
    """With `seen`, which the view leaves out."""
    stored = REVIEWS.schema | {"week": pl.String(), "reviewed_at": pl.String(), "keep": pl.Int64(), "seen": pl.String()}
    return pl.from_dicts(list(map(asdict, decisions.read(Review))), schema=stored).with_columns(
        pl.col("week").str.to_date("%F"),
        pl.col("reviewed_at").str.to_datetime("%+", time_unit="us"),
        pl.col("keep").cast(pl.Boolean),
    )


def agrees(review: Review) -> bool:
    return (review.keep, review.kind, review.reward, review.change_kinds) == (None, None, None, None)


def find(decisions: Decisions, content_hash: str) -> Review | None:
    return next(iter(decisions.read(Review, content_hash=content_hash)), None)


def snapshot(decisions: Decisions) -> None:
    with decisions.lock:
        decisions.snapshots.write(REVIEWS, read(decisions))


def record(
    decisions: Decisions,
    week: date,
    content_hash: str,
    reviewer: str,
    keep: bool | None = None,
    kind: str | None = None,
    reward: float | None = None,
    changes: dict[str, str] | None = None,
) -> None:
    """Each part is None where the reviewer agrees. It replaces any review of the row: `judging` asks first.

    `kind` is for the whole edit, and `changes` gives single changes a kind, by their `change_key`.
    """
    kinds = json.dumps(changes, sort_keys=True) if changes else None
    with decisions.lock:
        decisions.save(Review(content_hash, str(week), reviewer, keep, kind, reward, kinds))
        snapshot(decisions)
