"""Gathering an experiment's evidence, from an agent's traffic or from a file."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import polars as pl

from feedback_pipeline.rollout import clock, outcomes, power
from feedback_pipeline.rollout.plan import Plan
from feedback_pipeline.rollout.team_changes import labelled, team_changes
from feedback_pipeline.rollout.traffic import Traffic, traffic_of
from feedback_pipeline.rollout.verdict import Evidence, Verdict, judge
from feedback_pipeline.settings import Cleaning, Settings

BASELINE = timedelta(days=7)
"""What complaints are held to where there is no control arm."""
HISTORY = timedelta(days=14)
"""What a test is planned from, and what tells each user's habit."""
_MIXED = 0.05  # of returning users. Fewer in both arms are a fault in assigning users.


def _canary(replies: pl.DataFrame, experiment: str) -> pl.DataFrame:
    return replies.filter(pl.col("experiment") == experiment.removesuffix("-trial") + "-canary")


def _before(replies: pl.DataFrame, experiment: str, started: datetime) -> pl.DataFrame:
    """The replies that the candidate can't have touched. A trial's users have met it in the canary."""
    until = min(started, clock.began(_canary(replies, experiment)) or started)
    return outcomes.between(replies, started - HISTORY, until).filter(
        pl.col("arm").ne_missing("candidate"), pl.col("experiment").ne_missing(experiment)
    )


def evidence_for(
    traffic: Traffic, experiment: str, stage: str, share: float, plan: Plan, settings: Cleaning
) -> Evidence:
    in_test = (pl.col("experiment") == experiment) & pl.col("arm").is_not_null()
    exposed = traffic.replies.filter(in_test)
    started = clock.began(exposed) or traffic.now
    last_week = outcomes.between(traffic.replies, started - BASELINE, started)
    canary = _canary(traffic.replies, experiment).drop_nulls("arm")
    per_unit = partial(outcomes.per_unit, unit=plan.unit, or_user=plan.or_user)
    return Evidence(
        stage,
        share,
        per_unit(exposed).select("unit", "user", "arm"),
        per_unit(traffic.settled(settings).filter(in_test)),
        max(0, (traffic.now - started) / timedelta(hours=1)),
        outcomes.measurable(traffic.kinds, plan.metric),
        baseline=per_unit(last_week) if share == 1 else None,
        earlier=outcomes.per_unit(_before(traffic.replies, experiment, started), "user"),
        canary=per_unit(canary) if plan.unit == "session" and canary.height else None,
    )


def _unit_of(exposed: pl.DataFrame) -> str:
    """What was assigned. A home knows, and a file shows it: users who return meet both arms only if sessions were."""
    users = exposed.drop_nulls(["user_id", "session_id"]).group_by("user_id").agg(pl.n_unique("session_id", "arm"))
    returning, has_users = users.filter(pl.col("session_id") > 1), 2 * exposed["user_id"].count() >= exposed.height
    is_mixed = returning.filter(pl.col("arm") > 1).height > _MIXED * returning.height
    return "session" if is_mixed or not has_users else "user"


def judge_file(
    raw: pl.DataFrame, stage: str, share: float, settings: Settings, rejected_share: float = 0
) -> Iterator[tuple[str, Verdict]]:
    """A verdict for each experiment, by the plan that a home would choose. Its clock stops at its own last event."""
    label = partial(labelled, settings, b"never shown")
    replies = outcomes.replies_of(
        raw.lazy(),
        settings.rollout.metric,
        partial(team_changes, label=label, settings=settings),
        keep_html=settings.cleaning.keep_html,
    )
    kinds = outcomes.kinds_in(replies)
    for (experiment,), tested in sorted(
        replies.drop_nulls("experiment").partition_by("experiment", as_dict=True).items()
    ):
        rollout = settings.rollout.model_copy(
            update={"unit": settings.rollout.unit or _unit_of(tested.drop_nulls("arm"))}
        )
        traffic = traffic_of(tested, kinds)
        plan = power.choose(traffic, rollout).plan
        of_agent = replies.filter(pl.col("agent_id").is_in(tested["agent_id"].unique().implode()))
        evidence = evidence_for(replace(traffic, replies=of_agent), experiment, stage, share, plan, settings.cleaning)
        yield experiment, judge(replace(evidence, rejected_share=rejected_share), plan)
