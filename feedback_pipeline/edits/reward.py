"""Two numbers that must stay apart: what an edit teaches, and how good the original reply was.

A corrected fact teaches a lot. If that were the original's reward, a reply with one wrong fact would
outscore an untouched one, and training would reinforce the mistake.
"""

import polars as pl

from feedback_pipeline.settings import EditValues, Reward
from feedback_pipeline.sql.views.outcomes import UNUSED

# The correction part's range for each signal, from severity 0 to severity 1. The gaps between the ranges
# are wider than the other parts can bridge at the default weights, so the order of the signals always holds.
_BANDS = {
    "soft_preference": (0.9, 0.5),
    "noise": (0.9, 0.5),  # the edit found nothing wrong
    "coverage_gap": (0.1, -0.15),
    "hard_error": (-0.55, -1.0),
}
_WRONG = -0.75  # the middle of a wrong fact's range
_ACCEPTANCE = {
    "accepted": 1.0,
    "exemplar": 1.0,
    "follow_up": -0.25,
    "issue_tag": -0.5,
    "prompt_rewrite": -0.5,
    "tool_correction": -0.5,
    "complaint": -1.0,
}
_UNUSED = {"discarded": -0.5, "failed": -1.0}
_EDITED, _FIX_CONFIRMED = -0.5, -1.0  # an edit is a bad vote, and a full one once others accept its fix
_UNSCORED = ("spam", "truncated", "unsubmitted", "missing_original", "bad_edit_ops", "ambiguous_rating", "excluded")
_STYLE_TYPES = ["style", "personal_preference"]
_SURE_MS, _UNSURE_MS = 3_000, 30_000  # an editor who hesitates is less sure


def edit_value(edit_types: list[str], diff_ratio: float, values: EditValues) -> float:
    """The best of the edit's types, less the cost of its size. An introduced error outweighs the rest."""
    worth = max((getattr(values, name) for name in edit_types), default=0.0)
    if "introduced_error" in edit_types:
        worth = values.introduced_error
    if diff_ratio >= 0.98:
        cost = values.small_cost
    elif diff_ratio >= 0.9:
        cost = values.medium_cost
    else:
        cost = values.large_cost
    return round(worth + cost, 4)


def _correction() -> pl.Expr:
    kind = pl.col("feedback_type")
    best, worst = (
        pl.col("signal").replace_strict({signal: band[end] for signal, band in _BANDS.items()}, default=None)
        for end in (0, 1)
    )
    failed_validation = (pl.col("source") == "auto_validator") & kind.is_in(["issue_tag", "complaint"])
    return (
        pl.when(pl.col("outcome").is_in(UNUSED))
        .then(None)  # nothing says how much of it was wrong
        .when(pl.col("screen_reason").is_in(["whitespace_only", "no_change"]) | (kind == "accepted"))
        .then(1.0)
        .when(pl.col("signal").is_not_null())
        .then(best + (worst - best) * pl.col("severity"))
        .when((kind == "tool_correction") | failed_validation)
        .then(_WRONG)
    )


def _acceptance(settings: Reward) -> pl.Expr:
    kind, rating = pl.col("feedback_type"), pl.col("rating")
    unused = _UNUSED | {"regenerated": settings.clicks.regenerated}
    return (
        pl.when(pl.col("outcome").is_in(UNUSED))
        .then(pl.col("outcome").replace_strict(unused, default=None))
        .when(pl.col("screen_reason").is_in(["whitespace_only", "no_change"]))
        .then(0.5)
        .when(pl.col("signal").is_not_null())
        .then(pl.when("confirmed").then(_FIX_CONFIRMED).otherwise(_EDITED))
        .when(kind == "rating")
        .then(pl.when(rating_scale="stars").then((rating - 3) / 2).otherwise(rating))
        .when(kind == "preference")
        .then(pl.col("preferred").replace_strict({"original": 0.5, "tie": 0.0, "alternative": -0.5}, default=None))
        .when((kind == "exemplar") & (pl.col("diff_ratio") < 1))
        .then(None)  # the praise is for the user's text, not the assistant's
        .when((kind == "issue_tag") & pl.col("tags").is_null() & (pl.col("source") == "human"))
        .then(None)  # a comment alone may be praise
        .otherwise(kind.replace_strict(_ACCEPTANCE | settings.clicks.model_dump(), default=None))
    )


def _weight(settings: Reward) -> pl.Expr:
    is_entity_fix = (pl.col("signal") == "hard_error") & (pl.col("entity_changes").list.len() > 0)
    types = pl.col("edit_types")
    is_style = (types.list.len() > 0) & types.list.eval(pl.element().is_in(_STYLE_TYPES)).list.all()
    # From 1 for an edit begun at once to 0.5 for one begun after long reading, on a log scale.
    hesitation = (pl.col("dwell_ms").clip(_SURE_MS, _UNSURE_MS) / _SURE_MS).log(_UNSURE_MS / _SURE_MS)
    of_edit = (
        2 ** (pl.col("edit_value").clip(-30, 30) / 3)
        * pl.when(is_entity_fix).then(settings.entity_weight).otherwise(1.0)
        * pl.when(is_style).then(settings.style_weight).otherwise(1.0)
        * (1 - hesitation.fill_null(0) / 2)
    )
    is_dropped = pl.col("drop_reason").is_not_null() & ~pl.col("drop_reason").is_in(["off_topic", "unsettled"])
    return pl.when(is_dropped | (pl.col("feedback_type") == "shown")).then(0.0).otherwise(of_edit.fill_null(1.0))


def with_rewards(rows: pl.DataFrame, settings: Reward) -> pl.DataFrame:
    """Add the reward, its parts and the weight to rows that the cross-row rules have judged."""
    scored = ~pl.col("screen_reason").is_in(_UNSCORED).fill_null(False)
    rows = rows.with_columns(
        reward_correction=pl.when(scored).then(_correction()).round(4),
        reward_acceptance=pl.when(scored).then(_acceptance(settings)).round(4),
    )
    parts = {"reward_correction": settings.correction_weight, "reward_acceptance": settings.acceptance_weight}
    total = pl.sum_horizontal(pl.col(name) * weight for name, weight in parts.items())
    present = pl.sum_horizontal(pl.col(name).is_not_null() * weight for name, weight in parts.items())
    reward = total / present + settings.phrasing_weight * pl.col("reward_phrasing")
    return rows.with_columns(
        reward=pl.coalesce("review_reward", pl.when(present > 0).then(reward.clip(-1, 1)).round(4)),
        weight=_weight(settings).round(4),
    )
