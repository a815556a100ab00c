"""Watching fresh events, between weekly runs, for a jump in the edit rate or a burst of one mistake."""

import re
from collections.abc import Callable
from datetime import timedelta

import polars as pl
import scipy

from feedback_pipeline.alerts.incidents import Alerts
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.hashing import digest
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.rollout import outcomes
from feedback_pipeline.rollout.comparison import before_and_after
from feedback_pipeline.rollout.evidence import BASELINE
from feedback_pipeline.rollout.plan import Plan
from feedback_pipeline.rollout.traffic import Traffic
from feedback_pipeline.rollout.verdict import describe
from feedback_pipeline.settings import Settings

# The monitor looks all day, every day, at windows that keep moving, so it asks for far more than the gate does.
_ALPHA = 0.001
_MIN_JUMP = 1.2
_METRIC = "team_edit_rate"
_MOSTLY_SIGNED = 0.6
_BURST_USERS = 5
_BURST_P = 1e-4
_MAX_EDITS = 20_000


def _changes(original: str, edited: str) -> dict[str, list[str]]:
    """Each change's two sides, by a hash. Long numbers are blanked: one wrong template has a different id in each."""
    spans = diff(original, edited).spans[:8]
    pairs = ([re.sub(r"\d{5,}", "#", side.strip()) for side in (span.removed, span.added)] for span in spans)
    return {digest([side.lower() for side in pair]): pair for pair in pairs if any(pair)}


def _mistakes(replies: pl.DataFrame) -> pl.DataFrame:
    """Each distinct change, with an example and its number of users."""
    rows = []
    edits = replies.filter("edited").tail(_MAX_EDITS)
    for user, texts in edits.select(pl.coalesce("user_id", "reply_id"), "texts").iter_rows():
        if outcomes.is_readable(texts):
            pair = texts["original"], texts["edited"]
            rows += [(user, key, *pair) for key in _changes(*pair)]
    frame = pl.DataFrame(rows, dict.fromkeys(("user", "change", "original", "edited"), pl.String), orient="row")
    return frame.group_by("change").agg(pl.first("original", "edited"), users=pl.n_unique("user"))


def _bursts(fresh: pl.DataFrame, before: pl.DataFrame) -> pl.DataFrame:
    common = _mistakes(fresh).filter(pl.col("users") >= _BURST_USERS)
    if common.is_empty():
        return common
    # Traffic is compared as far back as the edits that were read.
    sizes = [rows.height * min(1, _MAX_EDITS / max(rows.filter("edited").height, 1)) for rows in (fresh, before)]
    counts = common.join(_mistakes(before).select("change", usual="users"), on="change", how="left").fill_null(0)
    share = sizes[0] / sum(sizes)
    return counts.filter(
        pl.Series(
            # At least three times the usual rate, so that a busy afternoon isn't an incident.
            scipy.stats.binomtest(now, now + usual, 3 * share / (1 + 2 * share), alternative="greater").pvalue
            < _BURST_P
            for now, usual in counts.select("users", "usual").iter_rows()
        )
    ).sort("users", "change", descending=True)


def _jump(fresh: pl.DataFrame, before: pl.DataFrame, settings: Settings) -> str | None:
    has_many_users = fresh["user_id"].drop_nulls().n_unique() >= settings.rollout.min_units
    plan = Plan.of(settings.rollout, unit=settings.rollout.unit or ("user" if has_many_users else "session"))
    usual, now = (outcomes.per_unit(rows.with_columns(arm=None), plan.unit) for rows in (before, fresh))
    found = before_and_after(usual, now).estimate(_METRIC, plan.planned_units, _ALPHA)
    return describe(_METRIC, found) if found and found.low > 0 and found.candidate > _MIN_JUMP * found.control else None


def watch(traffic_of: Callable[..., Traffic], alerts: Alerts, agent: str, settings: Settings) -> None:
    """`traffic_of` is `recent_traffic`, from its `agent` on."""
    hours, window = settings.monitor.window_hours, timedelta(hours=settings.monitor.window_hours)
    traffic = traffic_of(agent, "edit_rate", BASELINE + window)
    is_fresh = pl.col("shown_at") >= traffic.now - window
    fresh, before = traffic.replies.filter(is_fresh), traffic.replies.filter(~is_fresh)
    if fresh.is_empty() or before.is_empty():
        return
    # Until edits are read, each counts as the team's. They are read if that jumps, or has little room to.
    may_have_jumped = before.select(pl.mean("edited")).item() > _MOSTLY_SIGNED or _jump(fresh, before, settings)
    if may_have_jumped:
        read = traffic_of(agent, _METRIC, BASELINE + window)
        jump = _jump(read.replies.filter(is_fresh), read.replies.filter(~is_fresh), settings)
        if jump and _METRIC in outcomes.measurable(read.kinds, _METRIC):
            message = f"In the last {hours:g} hours more drafts of {agent} were changed or not used: {jump}."
            alerts.announce("edit_rate_jump", "", message, agent, traffic.now)
    bursts = _bursts(fresh, before)
    # One wrong sentence is several changes made together, and one incident.
    for burst in bursts.unique(["original", "edited"], keep="first", maintain_order=True).head(5).iter_rows(named=True):
        # An alert can't be erased, so it quotes only what many users wrote, and placeholders.
        made = _changes(*alerts.masker().mask([burst["original"], burst["edited"]])).items()
        shared = [pair for key, pair in made if key in bursts["change"] or not PLACEHOLDER.sub("", "".join(pair))]
        example = "; ".join(f"“{old[:60]}” → “{new[:60]}”" for old, new in shared[:3]) or "a personal detail"
        message = f"In the last {hours:g} hours {burst['users']} users of {agent} made one fix, as in {example}."
        alerts.announce("mistake_burst", burst["change"], message, agent, traffic.now)
