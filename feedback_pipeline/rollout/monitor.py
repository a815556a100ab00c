"""Watching fresh events, between weekly runs, for a jump in the edit rate or a burst of one mistake."""

import re
from datetime import timedelta

import polars as pl
from scipy.stats import binomtest

from feedback_pipeline.edits.diff import diff
from feedback_pipeline.edits.prepare import masker_for
from feedback_pipeline.events.store import agents
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout import alerts, outcomes
from feedback_pipeline.rollout.evidence import BASELINE, recent_traffic
from feedback_pipeline.rollout.verdict import describe, estimate

# The monitor looks all day, every day, at windows that keep moving, so it asks for far more than the gate does.
_ALPHA = 0.001
_MIN_JUMP = 1.2
_BURST_USERS = 5
_BURST_P = 1e-4
_MAX_EDITS = 20_000


def _mistakes(replies: pl.DataFrame) -> pl.DataFrame:
    """Each user's distinct changes. Long numbers are blanked: one wrong template has a different id in each."""
    rows = []
    edits = replies.filter("edited").tail(_MAX_EDITS)
    for user, texts in edits.select(pl.coalesce("user_id", "reply_id"), "texts").iter_rows():
        if texts and None not in texts.values():
            spans = diff(texts["original"], texts["edited"]).spans
            changes = (re.sub(r"\d{5,}", "#", f"{s.removed.strip()}\0{s.added.strip()}".lower()) for s in spans[:8])
            rows += [(user, digest(change), texts["original"], texts["edited"]) for change in changes if change != "\0"]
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
            binomtest(now, now + usual, 3 * share / (1 + 2 * share), alternative="greater").pvalue < _BURST_P
            for now, usual in counts.select("users", "usual").iter_rows()
        )
    ).sort("users", "change", descending=True)


def watch(home: Home, agent: str) -> None:
    hours, unit = home.settings.monitor.window_hours, home.settings.rollout.unit
    window = timedelta(hours=hours)
    traffic = recent_traffic(home, agent, BASELINE + window)
    fresh = traffic.replies.filter(pl.col("shown_at") >= traffic.now - window)
    before = traffic.replies.filter(pl.col("shown_at") < traffic.now - window)
    if fresh.is_empty() or before.is_empty():
        return
    if "edit_rate" in outcomes.measurable(traffic.kinds):
        usual, now = (outcomes.per_unit(rows.with_columns(arm=None), unit) for rows in (before, fresh))
        found = estimate(usual, now, "edit_rate", home.settings.rollout.model_copy(update={"alpha": _ALPHA}))
        if found and found.low > 0 and found.candidate > _MIN_JUMP * found.control:
            message = f"In the last {hours:g} hours {agent} is edited more: {describe('edit_rate', found)}."
            alerts.raise_alert(home, "edit_rate_jump", "", message, agent, traffic.now)
    bursts = _bursts(fresh, before)
    # One wrong sentence is several changes made together, and one incident.
    for burst in bursts.unique(["original", "edited"], keep="first", maintain_order=True).head(5).iter_rows(named=True):
        spans = diff(*masker_for(home.settings).mask([burst["original"], burst["edited"]])).spans
        example = "; ".join(f"“{span.removed.strip()[:60]}” → “{span.added.strip()[:60]}”" for span in spans[:3])
        message = f"In the last {hours:g} hours {burst['users']} users of {agent} made one fix, as in {example}."
        alerts.raise_alert(home, "mistake_burst", burst["change"], message, agent, traffic.now)


def watch_all(home: Home) -> None:
    for agent in agents(home, home.weeks()[-2:]):
        watch(home, agent)
