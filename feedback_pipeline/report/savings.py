"""What each release saved: the fall that its test measured, times the replies that it has served."""

from datetime import date
from typing import Any

import polars as pl

from feedback_pipeline.rollout.log import ReleaseChange
from feedback_pipeline.rollout.plan import Plan
from feedback_pipeline.rollout.statistics import Ratio, compare
from feedback_pipeline.schemas.report import RELEASE_SAVINGS
from feedback_pipeline.settings import Rollout

_ARMS = ("control", "candidate")
_SAVED = ("edits_saved", "edits_saved_low", "edits_saved_high", "seconds_saved")
COLUMNS = (
    *("week", "agent_id", "reply_id", "user_id", "session_id", "model_version", "experiment", "arm", "team_edited"),
    "edit_seconds",
)


def _ratio(replies: pl.DataFrame, unit: str) -> Ratio:
    units = replies.group_by(pl.coalesce(f"{unit}_id", "reply_id")).agg(pl.sum("team_edited"), pl.len())
    return Ratio(*(units[name].cast(pl.Float64).to_numpy() for name in ("team_edited", "len")))


def _seconds_a_reply(replies: pl.DataFrame) -> float | None:
    """Where only edits are timed, a reply without a time took none. So the timed edits stand for all the edits."""
    sides = replies.group_by("team_edited").agg(pl.len(), pl.mean("edit_seconds"))
    if sides.filter("team_edited")["edit_seconds"].has_nulls() or replies["edit_seconds"].is_null().all():
        return None
    return float((sides["len"] * sides["edit_seconds"]).sum()) / replies.height


def _measured(tested: pl.DataFrame, served: int, plan: Plan) -> dict[str, Any]:
    """By the stage whose smaller arm is the largest. Stages split the traffic differently, so they aren't pooled."""
    sizes = tested.group_by("experiment").agg(size=pl.min_horizontal((pl.col("arm") == arm).sum() for arm in _ARMS))
    for experiment in sizes.filter(pl.col("size") > 0).top_k(1, by=["size", "experiment"])["experiment"]:
        arms = [tested.filter(experiment=experiment, arm=arm) for arm in _ARMS]
        control, candidate = (_ratio(arm, plan.unit) for arm in arms)
        found = compare(control, candidate, plan.planned_units, plan.alpha)
        before, after = map(_seconds_a_reply, arms)
        return {
            "experiment": experiment,
            "control_rate": found.control,
            "candidate_rate": found.candidate,
            "edits_saved": -found.difference * served,
            "edits_saved_low": -min(found.high, 1 - found.control) * served,
            "edits_saved_high": -max(found.low, -found.control) * served,
            "seconds_saved": None if before is None or after is None else (before - after) * served,
        }
    return {}


def release_savings(
    replies: pl.DataFrame, last: pl.DataFrame, changes: list[ReleaseChange], settings: Rollout
) -> pl.DataFrame:
    """For one agent's recent replies, its savings as they last stood, and its release log.

    Each release is compared with the one before it. What its test measured stands once the test is over.
    """
    rows, before = [], {row["release_id"]: row for row in last.to_dicts()}
    for release_id, release in {c.candidate.release.release_id: c.candidate.release for c in changes}.items():
        tests = [c for c in changes if c.test and c.test.candidate.release_id == release_id]
        experiments = [c.test.experiment for c in tests if c.test]
        in_test = pl.col("experiment").is_in(experiments)
        tested = replies.filter(in_test)
        is_served = (in_test & (pl.col("arm") == "candidate")) | (pl.col("model_version") == release.label)
        was = before.get(release_id, {"week": date.min, "replies": 0})
        served = was["replies"] + replies.filter(is_served, pl.col("week") > was["week"]).height
        if was["replies"] and tested.filter(pl.col("week") >= was["week"]).is_empty():
            rows.append(was | {name: was[name] and was[name] * served / was["replies"] for name in _SAVED})
        elif served:
            plan = tests[-1].plan_or(settings) if tests else Plan.of(settings)
            rows.append(_measured(tested.drop_nulls("team_edited"), served, plan))
        else:
            continue
        rows[-1] |= {"release_id": release_id, "replies": served}
    return pl.from_dicts(rows, schema=RELEASE_SAVINGS.schema)
