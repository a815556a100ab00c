"""Before a test starts: the plan that suits the team's traffic, what it can show, and by when."""

import math
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from feedback_pipeline.rollout import clock, outcomes, statistics
from feedback_pipeline.rollout.comparison import Comparison
from feedback_pipeline.rollout.plan import Plan
from feedback_pipeline.rollout.traffic import Traffic
from feedback_pipeline.rollout.verdict import amount, name_of
from feedback_pipeline.settings import Rollout

_REPLAYED, _OVERHANG = timedelta(days=7), timedelta(hours=3)
_TYPICAL_FALL, _NEARLY_ALL = 0.2, 0.9
_CANARY_SHARES, _TRIAL_SHARES, _HALF = (0.05, 0.1, 0.2, 0.3), (0.2, 0.3), 0.5
_MIN_PLANNED = 200
_UNSIZED = {"unit": "session", "canary_share": 0.2, "trial_share": 0.5, "planned_units": 1000}
"""Suits a small desk, and is sound for any team."""


@dataclass(frozen=True)
class Forecast:
    plan: Plan
    lines: list[str]
    """What to tell the team of it."""
    unlogged: list[str]
    """The guardrails that the team has never logged, and hasn't waived."""


@dataclass(frozen=True)
class Growth:
    """How a test's units and the variance of its metric would change over the days, as powers of their number."""

    days: float
    units: int
    units_power: float
    rate: float
    variance: float
    variance_power: float

    def units_after(self, days: float) -> float:
        return float(self.units * (days / self.days) ** self.units_power)

    def has_enough(self, plan: Plan, stage: str, days: float) -> bool:
        """Whether the smaller arm will have `min_units` after so many days, with a probability of 80%."""
        expected = self.units_after(days) * min(plan.shares(stage))
        return expected - statistics.POWER_Z * math.sqrt(expected) >= plan.min_units

    def smallest_fall(self, plan: Plan, days: float) -> float:
        """The minimum detectable effect of a trial this long, as a relative fall, at 80% power."""
        if not self.rate or not self.has_enough(plan, "trial", days):
            return math.inf
        variance = self.variance * (self.days / days) ** self.variance_power
        error = math.sqrt(variance * sum(1 / share for share in plan.shares("trial")))
        units = round(self.units_after(days) * sum(plan.shares("trial")))
        return statistics.detectable(error, units, plan.planned_units, plan.alpha) / self.rate

    def days_for(self, plan: Plan, stage: str) -> float:
        """Until the canary has its units, or the trial shows a typical fall. Infinite if that is past the deadline."""
        least = max(1, math.ceil((plan.canary_hours if stage == "canary" else plan.trial_hours) / 24))
        for days in range(least, math.floor(plan.deadline_days) + 1):
            is_sized = stage == "canary" or not self.rate
            if self.has_enough(plan, stage, days) if is_sized else self.smallest_fall(plan, days) <= _TYPICAL_FALL:
                return days
        return math.inf

    def total_days(self, plan: Plan) -> float:
        return self.days_for(plan, "canary") + self.days_for(plan, "trial")


def _growth(recent: pl.DataFrame, earlier: pl.DataFrame, days: float, unit: str, metric: str) -> Growth:
    def measure(replies: pl.DataFrame) -> tuple[int, float, float]:
        ratio = Comparison(outcomes.per_unit(replies, unit), earlier).control(metric)
        return len(ratio.counts), ratio.value, ratio.variance()

    units, rate, variance = measure(recent)
    # Every other session stands for half of the time, with the same mix of weekdays.
    half = recent.filter(pl.coalesce("session_id", "reply_id").rank("dense") % 2 == 1)
    fewer, _, wider = measure(half) if unit == "user" else (units / 2, rate, 2 * variance)
    powers = [min(math.log2(max(ratio, 1)), 1) for ratio in (units / fewer, wider / variance if variance else 1)]
    return Growth(days, units, powers[0], rate, variance, powers[1])


def _plan(settings: Rollout, **open_choices: object) -> Plan:
    """What the team has set stands, and the open shares give way to it."""
    chosen = open_choices | settings.model_dump(include=set(open_choices), exclude_none=True)
    if settings.trial_share is None:
        widest = 1 - (settings.control_share or 0)
        chosen["trial_share"] = min(widest, max(chosen["trial_share"], settings.canary_share or 0))  # type: ignore[call-overload]
    return Plan.of(settings, **chosen)


def _sized(settings: Rollout, unit: str, growth: Growth) -> Plan:
    """The smallest shares that cost little time: as few people as possible meet an unproven release."""

    def plan(canary: float, trial: float) -> Plan:
        in_test = trial + min(settings.control_share or 1, 1 - trial)
        planned = max(_MIN_PLANNED, round(in_test * growth.units_after(settings.deadline_days / 2)))
        return _plan(settings, unit=unit, canary_share=canary, trial_share=max(canary, trial), planned_units=planned)

    least = max(1, math.ceil(settings.canary_hours / 24)), max(1, math.ceil(settings.trial_hours / 24))
    canary = next((s for s in _CANARY_SHARES if growth.days_for(plan(s, _HALF), "canary") <= 2 * least[0]), _HALF)
    trial = next((s for s in _TRIAL_SHARES if growth.days_for(plan(canary, s), "trial") <= least[1]), _HALF)
    return plan(canary, trial)


def _outline(plan: Plan) -> str:
    return (
        f"The test is on the {name_of(plan.metric)}, by {plan.unit}: a canary for {plan.canary_share:.0%} of "
        f"{plan.unit}s, then a trial for {plan.trial_share:.0%}."
    )


def _expectation(plan: Plan, growth: Growth) -> str:
    """Every figure comes from the one curve."""
    canary, trial, deadline = growth.days_for(plan, "canary"), growth.days_for(plan, "trial"), plan.deadline_days
    if canary == math.inf or not growth.has_enough(plan, "trial", deadline):
        return f"It can't be decided: an arm needs {plan.min_units} {plan.unit}s, and {deadline:g} days bring too few."
    if not growth.rate:
        return f"The {name_of(plan.metric)} is 0, so no fall can be shown."
    smallest = growth.smallest_fall(plan, deadline)
    if smallest >= 1:
        return f"It can't be decided: in {deadline:g} days of trial, no fall is likely to show."
    limit = f"By its deadline, {canary + deadline:g} days from the start, it can show a fall of {smallest:.0%} or more"
    if trial == math.inf:
        return f"{limit}, and is unlikely to show a smaller one."
    fall = " → ".join(amount(plan.metric, rate, 0) for rate in (growth.rate, growth.rate * (1 - _TYPICAL_FALL)))
    return f"A fall of {_TYPICAL_FALL:.0%} ({fall}) should be promoted in about {canary + trial:g} days. {limit}."


def choose(traffic: Traffic, settings: Rollout) -> Forecast:
    """The latest week is replayed as if it had been the test.

    Users are assigned if there are enough to decide in half of the deadline, so that no one meets both releases.
    """
    replies, plan = traffic.replies.with_columns(arm=pl.lit(None, pl.String)), _plan(settings, **_UNSIZED)
    start = max(clock.began(replies) or traffic.now, traffic.now - _REPLAYED)
    recent = replies.filter(pl.col("shown_at").is_between(start, traffic.now))
    needs_ids = "Give the client a `{0}_id` with every call: a reply without one stays outside the test."
    measurable = outcomes.measurable(traffic.kinds, settings.metric)
    unlogged = [name for name in settings.guardrails if not outcomes.is_logged(name, traffic.kinds)]
    unlogged = [name for name in unlogged if name not in settings.waive]
    if recent.height < settings.min_units or settings.metric not in measurable:
        lacks = "There is too little recent traffic"
        if recent.height >= settings.min_units:
            lacks = f"The {name_of(settings.metric)} isn't measured yet (log every reply, and the feedback on it)"
        plan = Plan.of(plan, or_user=settings.unit is None)
        fallback = "A call with no `session_id` is assigned by its user, which a small team has too few of."
        ids = fallback if plan.or_user else needs_ids.format(plan.unit)
        return Forecast(plan, [_outline(plan), f"{lacks}, so it can't be sized.", ids], unlogged)

    days = max(1, math.ceil((traffic.now - start - _OVERHANG) / timedelta(days=1)))  # a working day is a whole one
    earlier = outcomes.per_unit(replies.filter(pl.col("shown_at") < start), "user")
    growths = {unit: _growth(recent, earlier, days, unit, settings.metric) for unit in ("user", "session")}
    plans = {unit: _sized(settings.model_copy(update={"unit": unit}), unit, growth) for unit, growth in growths.items()}
    has_ids = {unit: 2 * recent[f"{unit}_id"].null_count() < recent.height for unit in growths}
    by_user, by_session = (growths[unit].total_days(plans[unit]) for unit in ("user", "session"))
    suits_users = by_user <= settings.deadline_days / 2 or by_user <= by_session < math.inf
    suits_users |= not has_ids["session"] and growths["user"].days_for(plans["user"], "canary") < math.inf
    unit = settings.unit or ("user" if has_ids["user"] and suits_users else "session")

    plan, users = plans[unit], recent["user_id"].drop_nulls().n_unique()
    seen = f"Recent traffic is about {recent.height / days:,.0f} replies a day"
    seen += f", from {users:,} users" if users else ""
    lines = [f"{seen}. {_outline(plan)}", _expectation(plan, growths[unit])]
    if plan.metric == "edit_rate" and growths[unit].rate > _NEARLY_ALL:
        lines[1:] = [
            f"{growths[unit].rate:.0%} of replies are edited. If editors greet or sign them, no release will lower "
            'that: set rollout.metric = "team_edit_rate" before a test starts.'
        ]
    fixed = [f"rollout.{name}" for name in _UNSIZED if getattr(settings, name)]
    if fixed and growths[unit].total_days(plan) == math.inf:
        lines.append(f"Remove {', '.join(fixed)} from the settings, and the plan is chosen to suit the traffic.")
    if not has_ids[unit]:
        lines.append(needs_ids.format(unit))
    return Forecast(plan, lines, unlogged)
