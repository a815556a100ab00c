"""Laying reviewers' judgements over the labels."""

import json
from functools import partial
from typing import Any

import polars as pl

from feedback_pipeline.edits.changes import (
    NOISE_REASONS,
    SUMMED,
    Change,
    as_reviewed,
    severity_rank,
    sum_up,
    with_targets,
)
from feedback_pipeline.edits.cross_row import FINAL
from feedback_pipeline.edits.kinds import SIGNALS, TYPES, ChangeKind, Owner, Shape, Signal
from feedback_pipeline.edits.reward import edit_value
from feedback_pipeline.frames import overlaid, update_rows
from feedback_pipeline.settings import Reward

AGREES = pl.all_horizontal(pl.col("keep", "kind", "reward", "change_kinds").is_null())


def _types(kind: str) -> list[str]:
    return [] if kind == ChangeKind.NOISE else [TYPES.get(kind, "style")]


def kinds_of_changes(changes: list[Change], kind: str | None, by_key: str | None) -> dict[int, str]:
    """What a review makes of each change, by number.

    A kind for the whole edit is that of its most severe change, and no other change can then be more severe.
    """
    kinds, named = {}, json.loads(by_key or "{}")
    team = sorted((change for change in changes if change["owner"] == Owner.TEAM), key=severity_rank, reverse=True)
    if kind in (ChangeKind.PERSONAL, ChangeKind.CASE, ChangeKind.NOISE, ChangeKind.INTRODUCED_ERROR):
        kinds = {change["number"]: kind for change in team}
    elif kind:
        team = [change for change in changes if change["owner"] == Owner.CASE] + team
        unnamed = [change for change in changes if change["shape"] in (Shape.GREETING, Shape.COURTESY, Shape.FOOTER)]
        candidates = unnamed if not team and kind in (ChangeKind.FACTUAL, ChangeKind.COVERAGE) else team
        level = severity_rank(as_reviewed(changes[0], ChangeKind(kind)))[0]
        more_severe = [change for change in team if severity_rank(change)[0] > level or change["owner"] == Owner.CASE]
        kinds = {change["number"]: kind for change in candidates[:1] + more_severe}
    return kinds | {
        change["number"]: named[change["change_key"]] for change in changes if change["change_key"] in named
    }


def _relabel(settings: Reward, edit: dict[str, Any]) -> None:
    kind, kinds = edit["kind"], kinds_of_changes(edit["changes"], edit["kind"], edit["change_kinds"])
    edit["changes"] = [
        as_reviewed(c, ChangeKind(kinds[c["number"]])) if c["number"] in kinds else c for c in edit["changes"]
    ]
    was_screened = edit["screen_reason"]
    sum_up(edit, settings)
    if was_screened in NOISE_REASONS or was_screened is None:
        edit["screen_reason"] = "reviewer" if edit["signal"] == Signal.NOISE and edit["keep"] is None else None
    if kind in SIGNALS and kind != ChangeKind.PERSONAL and not edit["change_kinds"]:  # it is so, whatever its changes
        value = edit_value(_types(kind), edit["target_ratio"], settings.values_for(edit["agent_id"]))
        edit |= {"signal": SIGNALS[kind], "edit_types": _types(kind), "edit_value": value, "confidence": 1.0}
        edit["reason"] = "Labelled by a reviewer."
        if SIGNALS[kind] == "noise" and edit["keep"] is None and was_screened != "excluded":
            edit["screen_reason"] = "reviewer"
    edit["off_topic"], edit["is_reviewed"] = False, kind is not None


def corrected(labelled: pl.LazyFrame, reviews: pl.DataFrame, settings: Reward) -> pl.LazyFrame:
    """With the corrected labels, and with `review_keep` and `review_reward` for the cross-row rules to apply.

    A row carries what it was `before_audit`, since its review may be undone before it is built again.
    """
    seen = dict(reviews.select("content_hash", "seen").drop_nulls().rows()) if reviews.height else {}
    labelled = labelled.with_columns(
        is_reviewed=False,
        before_audit=pl.lit(None, pl.String),
        seen=pl.col("content_hash").replace_strict(seen, default=None, return_dtype=pl.String)
        if seen
        else pl.lit(None, pl.String),
    )
    if (reviews := reviews.filter(~AGREES)).is_empty():
        return labelled.with_columns(review_keep=pl.lit(None, pl.Boolean), review_reward=pl.lit(None, pl.Float64))

    def reviewed(values: pl.Series) -> pl.Expr:
        return pl.col("content_hash").replace_strict(
            dict(zip(reviews["content_hash"], values.to_list(), strict=True)), default=None, return_dtype=values.dtype
        )

    relabelled = reviews.filter(pl.coalesce("kind", "change_kinds").is_not_null()).select(
        "content_hash", "keep", "kind", "change_kinds"
    )
    changed = ["content_hash", *SUMMED, "screen_reason", "off_topic", "is_reviewed"]
    rows = labelled.filter(pl.col("content_hash").is_in(relabelled["content_hash"].implode()))
    known = rows.select(*changed, "agent_id", "target_ratio", "original").drop_nulls("changes").collect()
    known = known.join(relabelled, on="content_hash")
    known = with_targets(update_rows(known, pl.lit(True), known.columns, partial(_relabel, settings)))
    keep, screened = reviewed(reviews["keep"]), pl.col("screen_reason")
    return overlaid(labelled, known.select(*changed, "target")).with_columns(
        before_audit=reviewed(reviews["proposed"]),
        review_keep=keep,
        review_reward=reviewed(reviews["reward"]),
        screen_reason=pl.when(screened.eq_missing("excluded"))
        .then(screened)
        .when(~keep)
        .then(pl.lit("reviewer"))
        .when(keep & ~screened.is_in(FINAL))
        .then(None)
        .otherwise(screened),
    )
