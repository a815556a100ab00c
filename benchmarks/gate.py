"""How often the gate promotes, rolls back or refuses, in simulated trials with a known truth.

    python benchmarks/gate.py [--experiments 500] [--desks 500]

Each experiment is looked at daily for 14 days. A large team's is one trial, and a desk's is a canary and then a
trial, planned from its traffic as `release approve` plans it. The baseline is a one-sided z-test per reply at 5%,
looked at as often, that acts on the edit rate alone.

A large team's arm has 4,000 users with about 5 replies each, lognormal activity, and personal edit rates from a beta
distribution with mean 30%. Unless a row says otherwise, its abandonment is 10% and its complaints 1%.

A desk has 25 editors, who send 500 replies a day in sessions of about 3, and whose own rates run from under 10% to over
90%. Its abandonment is 5% and its complaints 0.5%. The rewriting desk discards 10% of its drafts and rewrites 20%
whatever the release, and its habits touch 30% of the rest. A stray is one account, such as a script, that takes the
wrong side. The simulation draws counts, so it doesn't test how outcomes are read.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from feedback_pipeline.contract.event import CLICKS
from feedback_pipeline.progress import track
from feedback_pipeline.rollout import power
from feedback_pipeline.rollout.outcomes import per_unit
from feedback_pipeline.rollout.plan import Plan
from feedback_pipeline.rollout.traffic import Traffic
from feedback_pipeline.rollout.verdict import Evidence, judge
from feedback_pipeline.settings import Rollout

DAYS = 14
CONCENTRATION = 5
ALWAYS = {"unused_rate", "unknown_rate"}
MEASURED = {"edit_rate", "abandonment", "complaints", *ALWAYS}


@dataclass(frozen=True)
class Arm:
    edit_rate: float = 0.3
    abandonment: float = 0.1
    complaints: float = 0.01
    lost: float = 0
    stray_rate: float | None = None
    """The edit rate of one account, with 1,500 replies."""


def outcomes(rng: np.random.Generator, arm: Arm, replies: np.ndarray, edit_rates: np.ndarray) -> dict[str, np.ndarray]:
    """Each unit's running counts, by day."""
    daily = {
        "replies": replies,
        "edited": rng.binomial(replies, edit_rates),
        "abandoned": rng.binomial(replies, arm.abandonment),
        "complaint": rng.binomial(replies, arm.complaints),
    }
    return {name: counts.cumsum(axis=0) for name, counts in daily.items()}


def users(rng: np.random.Generator, arm: Arm, count: int = 4000) -> dict[str, np.ndarray]:
    """Users with lognormal activity (σ = 1), at least one reply each, and a personal edit rate."""
    count = round(count * (1 - arm.lost))
    totals = np.maximum(1, rng.lognormal(np.log(5) - 0.5, 1, count).round()).astype(int)
    replies = rng.multinomial(totals, np.full(DAYS, 1 / DAYS)).T
    rates = rng.beta(arm.edit_rate * CONCENTRATION, (1 - arm.edit_rate) * CONCENTRATION, count)
    if arm.stray_rate is not None:
        replies[:, 0], rates[0] = 1500 // DAYS, arm.stray_rate
    return outcomes(rng, arm, replies, rates)


def staff_sessions(rng: np.random.Generator, arms: tuple[Arm, Arm]) -> list[dict[str, np.ndarray]]:
    """40 people with about 10 sessions a day each, and about 3 replies a session. A session gets either arm."""
    habits, activity = rng.beta(0.3 * CONCENTRATION, 0.7 * CONCENTRATION, 40), rng.lognormal(0, 1, 40)
    result = []
    for arm, count in zip(arms, rng.multinomial(40 * 10 * DAYS, [0.5, 0.5]), strict=True):
        replies = np.zeros((DAYS, count), dtype=int)
        replies[rng.integers(DAYS, size=count), np.arange(count)] = 1 + rng.poisson(2, count)
        people = rng.choice(40, count, p=activity / activity.sum())
        counts = outcomes(rng, arm, replies, (habits[people] * arm.edit_rate / 0.3).clip(max=1))
        result.append(counts | {"user": np.broadcast_to(people, replies.shape)})
    return result


def looks(arms: list[dict[str, np.ndarray]]) -> Iterator[tuple[int, pl.DataFrame]]:
    names = pl.Series(np.repeat(["control", "candidate"], [arm["replies"].shape[1] for arm in arms]))
    for day in range(DAYS):
        counts = {name: np.concatenate([arm[name][day] for arm in arms]) for name in arms[0]}
        seen = np.flatnonzero(counts["replies"])
        columns = {"unit": seen, "user": seen, "arm": names.gather(seen)}
        units = pl.DataFrame(columns | {name: own[seen] for name, own in counts.items()})
        yield day + 1, units.with_columns(known="replies", unknown=0, unused="abandoned")


def gate(arms: list[dict[str, np.ndarray]], plan: Plan) -> tuple[str, int]:
    for day, units in looks(arms):
        verdict = judge(Evidence("trial", 0.5, units, units, 24 * day, MEASURED), plan).verdict
        if verdict != "hold":
            break
    return verdict, day


def z_test(edited: np.ndarray, shown: np.ndarray) -> str:
    """Of each arm's running counts, by day."""
    pooled = edited.sum(axis=0) / shown.sum(axis=0)
    scores = np.diff(edited / shown, axis=0)[0] / np.sqrt(pooled * (1 - pooled) * (1 / shown).sum(axis=0))
    for day, z in enumerate(scores, start=1):
        if z > 1.645 or (z < -1.645 and day >= 3):
            return "rollback" if z > 0 else "advance"
    return "hold"


def team_experiment(rng: np.random.Generator, name: str, pair: tuple[Arm, Arm]) -> tuple[str, int, str]:
    count = 500 if "500 users" in name else 4000
    arms = staff_sessions(rng, pair) if "session" in name else [users(rng, arm, count) for arm in pair]
    edited, shown = (np.array([arm[own].sum(axis=1) for arm in arms]) for own in ("edited", "replies"))
    plan = Plan(metric="edit_rate", unit="session" if "session" in name else "user", strict="strict" in name)
    return *gate(arms, plan), z_test(edited, shown)


@dataclass(frozen=True)
class Desk:
    """25 editors, who send 500 replies in a nine-hour day. The rates are of team changes, in the drafts they keep."""

    candidate_rate: float
    abandonment: float = 0.05
    complaints: float = 0.005
    more_abandonment: float = 0
    control_rate: float = 0.5
    rewritten: float = 0
    """The share of the drafts that are rewritten, whatever the release."""
    unknown: tuple[float, float] = (0, 0)
    """The share of the outcomes that never arrive, in the control and in the candidate."""
    harms_one: bool = False
    """The editor with the lowest rate among the ten busiest has to change every one of the candidate's drafts."""
    stray_share: float = 0
    """The share of the sessions that are those of one more account, which never edits the candidate."""
    stray_edits_control: bool = False


def desk_sessions(rng: np.random.Generator, desk: Desk) -> list[pl.DataFrame]:
    """A week before the test and its 14 days: each session's counts with the control, and with the candidate.

    A session has about 3 replies, and a difficulty of its own. Editors' rates run from under 10% to over 90%.
    """
    habits, activity = rng.beta(1.5, 1.5, 25), rng.lognormal(0, 0.6, 25)
    count = round((7 + DAYS) * 500 / 3 / (1 - desk.stray_share))
    editors = rng.choice(25, count, p=activity / activity.sum())
    rates = rng.beta(CONCENTRATION * habits[editors], CONCENTRATION * (1 - habits[editors]))
    usual = activity @ habits / activity.sum()

    def moved(rates: np.ndarray, old: float, new: float) -> np.ndarray:
        return rates * new / old if new < old else 1 - (1 - rates) * (1 - new) / (1 - old)

    control, is_stray = moved(rates, usual, desk.control_rate), rng.random(count) < desk.stray_share
    candidate = moved(control, desk.control_rate, desk.candidate_rate) * ~is_stray
    candidate[desk.harms_one & (editors == min(np.argsort(activity)[-10:], key=habits.__getitem__))] = 1
    control[is_stray] = desk.stray_edits_control
    # Some editors rewrite far more than others.
    rewriting = rng.beta(1.5, 1.5 * (1 / desk.rewritten - 1), 25) if desk.rewritten else np.zeros(25)
    rewriting *= desk.rewritten / (1 - desk.abandonment) / max(activity @ rewriting / activity.sum(), 1e-9)
    replies = 1 + rng.poisson(2, count)
    sessions = {
        "unit": np.arange(count),
        "user": pl.Series(np.where(is_stray, 25, editors)).cast(pl.String),
        "day": rng.integers(-6, DAYS + 1, count),
        "replies": replies,
        "complaint": rng.binomial(replies, desk.complaints),
    }
    arms = []
    for rate, more, unknown in zip((control, candidate), (0, desk.more_abandonment), desk.unknown, strict=True):
        known = rng.binomial(replies, 1 - unknown)
        abandoned = rng.binomial(known, desk.abandonment + more)
        lost = abandoned + rng.binomial(known - abandoned, rewriting[editors].clip(max=1))
        counts = {"known": known, "unknown": replies - known, "abandoned": abandoned, "unused": abandoned}
        arms.append(pl.DataFrame(sessions | counts | {"team_edited": lost + rng.binomial(known - lost, rate)}))
    return arms


def week_before(sessions: pl.DataFrame) -> Traffic:
    now, nth = datetime(2026, 9, 7, tzinfo=UTC), pl.col("each")
    replies = sessions.filter(pl.col("day") <= 0).with_columns(each=pl.int_ranges("replies")).explode("each")
    ends = {"discarded": "abandoned", "edited": "team_edited", "accepted": "known"}
    replies = replies.select(
        *(pl.lit(0).alias(name) for name in ("edited", "edit_share", "edit_seconds", "negative", "follow_up")),
        *(pl.lit(0).alias(name) for name in (*CLICKS, "case_edited", "undrafted")),
        outcome=pl.coalesce(pl.when(nth < pl.col(end)).then(pl.lit(name)) for name, end in ends.items()),
        is_step=False,
        complaint=nth < pl.col("complaint"),
        user_id="user",
        session_id=pl.col("unit").cast(pl.String),
        reply_id=pl.format("{}-{}", "unit", "each"),
        shown_at=now + pl.col("day") * timedelta(days=1) - pl.col("unit") % 540 * timedelta(minutes=1),
        arm=pl.lit(None, pl.String),
    )
    return Traffic(replies, {"shown", "text_correction"}, now)


def desk_experiment(rng: np.random.Generator, desk: Desk) -> tuple[str, int, str]:
    control, candidate = desk_sessions(rng, desk)
    traffic = week_before(control)
    plan, earlier = power.choose(traffic, Rollout()).plan, per_unit(traffic.replies, "user")
    measured = {"team_edit_rate", *ALWAYS} | {name for name in ("abandonment", "complaints") if getattr(desk, name)}
    points = rng.random(control.height)

    def served(share: float) -> pl.DataFrame:
        arms = {"control": control.filter(points >= share), "candidate": candidate.filter(points < share)}
        return pl.concat(units.with_columns(arm=pl.lit(arm)) for arm, units in arms.items())

    assert plan.unit == "session"
    stage, first, units, canary = "canary", 1, served(plan.canary_share), None
    for day in range(1, DAYS + 1):
        seen, share = units.filter(pl.col("day").is_between(first, day)), plan.shares(stage)[0]
        evidence = Evidence(stage, share, seen, seen, 24 * (day - first) + 9, measured, earlier=earlier, canary=canary)
        if (verdict := judge(evidence, plan).verdict) == "advance" and stage == "canary":
            stage, first, units, canary, verdict = "trial", day + 1, served(plan.trial_share), seen, "hold"
        elif verdict != "hold":
            break
    daily = served(0.5).filter(pl.col("day") > 0).group_by("arm", "day").agg(pl.sum("team_edited", "known"))
    daily = daily.sort("arm", "day", descending=[True, False])
    edited, shown = (daily[name].to_numpy().reshape(2, DAYS).cumsum(axis=1) for name in ("team_edited", "known"))
    return verdict, day, z_test(edited, shown)


USUAL, RARE, BETTER = Arm(), Arm(complaints=0.001), Arm(edit_rate=0.24)
REWRITING = Desk(0, abandonment=0.1, control_rate=0.3, rewritten=0.2)
ROWS: dict[str, tuple[Arm, Arm] | Desk] = {
    "no effect": (USUAL, USUAL),
    "no effect, complaints at 0.1%": (RARE, RARE),
    "edit rate 30% → 24%": (USUAL, BETTER),
    "30% → 24%, complaints at 0.1%": (RARE, replace(RARE, edit_rate=0.24)),
    "edit rate 30% → 33%": (USUAL, Arm(edit_rate=0.33)),
    "edit rate 30% → 36%": (USUAL, Arm(edit_rate=0.36)),
    "30% → 24%, abandonment 10% → 16%": (USUAL, replace(BETTER, abandonment=0.16)),
    "30% → 24%, abandonment 10% → 12%": (USUAL, replace(BETTER, abandonment=0.12)),
    "30% → 24%, complaints 1% → 3%": (USUAL, replace(BETTER, complaints=0.03)),
    "30% → 24%, complaints 0.1% → 0.3%": (RARE, replace(BETTER, complaints=0.003)),
    "no effect, a tenth of the candidate's users lost": (USUAL, Arm(lost=0.1)),
    "40 users by session, no effect": (USUAL, USUAL),
    "40 users by session, 30% → 24%": (USUAL, BETTER),
    "no effect, `strict`": (USUAL, USUAL),
    "500 users and a stray, 30% → 40%": (USUAL, Arm(edit_rate=0.4, stray_rate=0)),
    "500 users and a stray, 30% → 20%": (USUAL, Arm(edit_rate=0.2, stray_rate=1)),
    "desk, no effect": Desk(0.5),
    "desk, 50% → 40%": Desk(0.4),
    "desk, 50% → 60%": Desk(0.6),
    "desk, 50% → 25%": Desk(0.25),
    "desk, 50% → 40%, abandonment 5% → 8%": Desk(0.4, more_abandonment=0.03),
    "desk that logs no guardrail, 50% → 25%": Desk(0.25, 0, 0),
    "desk and a stray with half of the sessions, 50% → 60%": Desk(0.6, stray_share=0.5),
    "desk and a stray that edits only the control, no effect": Desk(0.5, stray_share=0.2, stray_edits_control=True),
    "desk, 50% → 25%, and one editor's replies all need a change": Desk(0.25, harms_one=True),
    "desk that loses a fifth of its outcomes, 50% → 40%": Desk(0.4, unknown=(0.2, 0.2)),
    "desk that loses a tenth of the candidate's outcomes, no effect": Desk(0.5, unknown=(0, 0.1)),
    "rewriting desk, no effect": replace(REWRITING, candidate_rate=0.3),
    "rewriting desk, habits cured": REWRITING,
    "rewriting desk, half of the habits cured": replace(REWRITING, candidate_rate=0.15),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=500)
    parser.add_argument("--desks", type=int, default=500, help="Experiments in a desk's row, which cost more.")
    parser.add_argument("--only", default="", help="Run the rows whose name contains this.")
    parser.add_argument("--seed", type=int, default=13, help="The gate was tuned on others.")
    options = parser.parse_args()
    print("| truth | promoted | rolled back | invalid | median day | by day 8 | z-test promoted | z-test rolled back |")
    print("|---" * 8 + "|")
    for row, (name, truth) in enumerate(ROWS.items()):
        if options.only not in name:
            continue
        rng = np.random.default_rng([options.seed, row])
        results = [
            desk_experiment(rng, truth) if isinstance(truth, Desk) else team_experiment(rng, name, truth)
            for _ in track(range(options.desks if isinstance(truth, Desk) else options.experiments), name)
        ]
        ours, naive = (Counter(result[column] for result in results) for column in (0, 2))
        days = [day for verdict, day, _ in results if verdict != "hold"]
        cells = [f"{ours[verdict] / len(results):.1%}" for verdict in ("advance", "rollback", "invalid")]
        cells.append(f"{np.median(days):g}" if len(days) > len(results) / 2 else "")
        cells.append(f"{sum(day <= 8 for day in days) / len(results):.1%}")
        cells += [f"{naive[verdict] / len(results):.1%}" for verdict in ("advance", "rollback")]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
