"""The gate's verdict: a pure function of an experiment's counts and its plan."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import polars as pl

from feedback_pipeline.rollout import statistics
from feedback_pipeline.rollout.comparison import Account, Comparison, before_and_after
from feedback_pipeline.rollout.kinds import Stage, VerdictKind
from feedback_pipeline.rollout.outcomes import METRICS, WELCOME
from feedback_pipeline.rollout.plan import Plan
from feedback_pipeline.rollout.statistics import Estimate

MIN_SPLIT_P = 0.001
MAX_IN_BOTH_ARMS = 0.01
MAX_REJECTED = 0.02
_GUARDRAIL_ALPHA = 0.2  # as a share of α: each metric that can roll a release back adds its false alarms
_UNKNOWN_ALPHA = 0.002  # for each direction
_ONE_IS_HARMED = (
    "One account's replies are far worse with the candidate. It may be the one editor of a language or a subject. "
    "If it is a script, set it aside with `feedback-pipeline exclude --user`."
)
_HOPED_FOR = 0.1  # the relative fall that "how many more users" assumes while the estimate shows less
_GRACE_GROWTH = 3.5  # standard errors over the deadline, which makes two by day 8 of 14

# A trial that has won waits while a guardrail may be hiding harm, if waiting can tell.
HARM_RATIO = 3
"""Complaints wait for odds of `_MIN_ODDS` to 1 against their having risen by this factor."""
_MIN_ODDS = 10
MIN_EXPECTED_CASES = 40
"""They wait only if the deadline would bring this many cases."""
MAX_WAIT_SHARE = 0.75
"""The share of the deadline after which no guardrail waits."""
_HARM_DEVIATIONS = 0.13
"""Abandonment waits for odds of `_MIN_RISE_ODDS` to 1 against a rise of this many standard deviations: 5% to 8%."""
_MIN_RISE_ODDS = 50


@dataclass(frozen=True)
class Evidence:
    stage: str
    planned_share: float
    """The candidate's share of the units in the two arms."""
    exposed: pl.DataFrame
    """The `unit`, `user` and `arm` of everyone who has met the test."""
    settled: pl.DataFrame
    """Each unit's counts, over the replies whose outcome has had time to arrive."""
    hours: float
    measurable: set[str]
    baseline: pl.DataFrame | None = None
    """Where there is no control arm: the counts of the 7 days before."""
    earlier: pl.DataFrame | None = None
    """Each user's counts in the weeks before the test."""
    canary: pl.DataFrame | None = None
    """For a trial by session: each unit's counts in its canary."""
    rejected_share: float = 0
    """Of the rows of the file that it came from."""


@dataclass(frozen=True)
class Verdict:
    verdict: VerdictKind
    reasons: list[str]
    metrics: dict[str, Any] = field(default_factory=dict)
    unmeasured: list[str] = field(default_factory=list)
    """The guardrails that the team has never logged."""
    expired: bool = False


def judged_in(metrics: dict[str, Any]) -> list[str]:
    """The guardrails of a logged verdict."""
    return list(metrics.get("guardrails", Plan().guardrails))


def name_of(metric: str) -> str:
    return "editing time" if metric == "edit_seconds" else metric.replace("_", " ")


def amount(metric: str, value: float, digits: int = 2) -> str:
    if metric == "edit_seconds":
        return f"{value:.1f} s"
    if value < 0.1:
        digits = max(digits, 1)
    return f"{value:.{digits}%}"


def _estimates(evidence: Evidence, units: pl.DataFrame, plan: Plan) -> tuple[dict[str, Estimate], Account | None]:
    """Each metric that can be compared, and the account that is left out of the main one."""
    found, account, arms = {}, None, Comparison(units, evidence.earlier)
    for name in (name for name in METRICS if name in evidence.measurable):
        comparison = arms
        alpha = plan.alpha * _GUARDRAIL_ALPHA if name in plan.guardrails else plan.alpha
        if name == "complaints" and evidence.baseline is not None:
            comparison = before_and_after(evidence.baseline, units.filter(arm="candidate"))
        elif name == plan.metric and (account := arms.outlier_account(name)):
            comparison = Comparison(units.filter(pl.col("user").cast(pl.String) != account.name), evidence.earlier)
        if estimate := comparison.estimate(
            name, plan.planned_units, _UNKNOWN_ALPHA if name == "unknown_rate" else alpha
        ):
            found[name] = estimate
    return found, account


def _harm(metric: str, found: Estimate) -> Estimate:
    """The estimate, with its sign flipped for a metric whose fall is the harm, so that more is always worse."""
    return (
        replace(found, difference=-found.difference, low=-found.high, high=-found.low) if metric in WELCOME else found
    )


def _allowed_rise(metric: str, found: Estimate, plan: Plan) -> float:
    for name, limit in plan.click_guardrails.items():
        if name == metric:
            return limit
    if metric == "abandonment":
        return plan.max_abandonment_rise
    return found.control * (plan.max_complaint_ratio - 1 if metric == "complaints" else plan.max_metric_rise)


def describe(metric: str, found: Estimate) -> str:
    scale, unit = (1, "seconds a reply") if metric == "edit_seconds" else (100, "points")
    return (
        f"{name_of(metric)} {amount(metric, found.control)} → {amount(metric, found.candidate)} "
        f"(change between {scale * found.low:+.2f} and {scale * found.high:+.2f} {unit})"
    )


def main_figure(metrics: dict[str, Any]) -> str | None:
    """Of a logged verdict, if its main metric was measured. Those of 0.2 don't name theirs."""
    found = metrics.get(metrics.get("metric", ""))
    return describe(metrics["metric"], Estimate(**found)) if isinstance(found, dict) else None


def _arm_sizes(units: pl.DataFrame) -> tuple[int, int]:
    return int((units["arm"] == "control").sum()), int((units["arm"] == "candidate").sum())


def _is_split_off(exposed: pl.DataFrame, share: float) -> bool:
    """Even without the account that has the most sessions."""
    if statistics.split_p_value(*_arm_sizes(exposed), share) >= MIN_SPLIT_P:
        return False
    rest = exposed.filter(pl.col("user") != pl.col("user").mode().min())
    is_alone = rest.is_empty() or rest.height >= exposed.height - 2
    return is_alone or statistics.split_p_value(*_arm_sizes(rest), share) < MIN_SPLIT_P


def _invalid(evidence: Evidence, in_both: int, unknown: Estimate | None, plan: Plan) -> list[str]:
    units, (control, candidate) = evidence.exposed.height - in_both, _arm_sizes(evidence.exposed)
    reasons = []
    if evidence.rejected_share > MAX_REJECTED:
        reasons.append(
            f"{evidence.rejected_share:.0%} of the rows can't be read, and they may be of one arm or one outcome."
        )
    if in_both > MAX_IN_BOTH_ARMS * units:
        hint = " If sessions were assigned, the unit must be session." if plan.unit == "user" else ""
        reasons.append(f"{in_both:,} of {units:,} {plan.unit}s are in both arms. Assignment must be stable.{hint}")
    if units and evidence.planned_share < 1 and _is_split_off(evidence.exposed, evidence.planned_share):
        reasons.append(
            f"The split is off: {candidate:,} of {control + candidate:,} {plan.unit}s are in the candidate arm, "
            f"where {evidence.planned_share:.1%} were planned. Look for exposures that one arm doesn't log."
        )
    if unknown and (unknown.low > 0 or unknown.high < 0):
        reasons.append(
            f"The arms differ in how many outcomes are unknown: {unknown.control:.1%} of the control's drafts and "
            f"{unknown.candidate:.1%} of the candidate's. Look for outcomes or sent messages that one arm doesn't log."
        )
    return reasons


def _may_have_tripled(found: Estimate, hours: float, plan: Plan) -> bool:
    """Whether there are too few cases yet to rule out a rise by `HARM_RATIO`, and waiting would bring enough."""
    affected = found.control_affected + found.candidate_affected
    elapsed = hours / (24 * plan.deadline_days)
    if (
        elapsed >= MAX_WAIT_SHARE
        or affected < MIN_EXPECTED_CASES * elapsed
        or found.candidate_affected <= round(affected * found.share)
    ):
        return False
    return statistics.log_odds_against(found, max(HARM_RATIO, plan.max_complaint_ratio)) < math.log(_MIN_ODDS)


def _may_have_risen(found: Estimate, evidence: Evidence, plan: Plan) -> bool:
    """The same for abandonment, of which a small desk has enough cases and still a coarse measure.

    The canary's sessions count too. Stages split the traffic differently, so each is weighed by its own precision.
    """
    canary = None if evidence.canary is None else Comparison(evidence.canary, evidence.earlier)
    before = canary and canary.estimate("abandonment", plan.planned_units, plan.alpha)
    stages = [stage for stage in (found, before) if stage and stage.error]
    precision, elapsed = sum(stage.error**-2 for stage in stages), evidence.hours / (24 * plan.deadline_days)
    if elapsed >= MAX_WAIT_SHARE or not found.error:
        return False
    rise = sum(stage.difference / stage.error**2 for stage in stages) / precision
    rate = found.control + found.share * (found.candidate - found.control)
    harmful_rise = max(plan.max_abandonment_rise, _HARM_DEVIATIONS * math.sqrt(rate * (1 - rate)))
    can_tell = (harmful_rise / found.error) ** 2 / 2 * MAX_WAIT_SHARE > math.log(_MIN_RISE_ODDS) * elapsed
    return can_tell and rise > 0 and precision * harmful_rise * (harmful_rise / 2 - rise) < math.log(_MIN_RISE_ODDS)


def _explained_away(found: dict[str, Estimate], main: str) -> str | None:
    """Why a fall may be no gain. A draft that is unused, says nothing or is never heard of gets no correction."""
    fall, unknown = -found[main].difference / max(1, found[main].control), found["unknown_rate"]
    if main != "team_edit_rate" and (unused := found.get("unused_rate")) and unused.difference >= fall:
        why = describe("unused_rate", unused)
        return f"It is edited less only because more people give up, or more drafts fail: {why}."
    if (case := found.get("case_edit_rate")) and case.low > 0 and case.high >= fall:
        return f"Editors correct less, but write more themselves: {describe('case_edit_rate', case)}."
    for name in ("session_length", "session_undrafted"):
        if name in found and found[name].low > 0 and (work := found["session_work"]).high >= 0:
            return (
                "Sessions have more drafts, or more replies without one, and aren't shown to need less work: "
                f"{work.control:.2f} → {work.candidate:.2f} replies to change or write in each."
            )
    if abs(unknown.difference) >= fall * (1 - max(unknown.control, unknown.candidate)):
        return f"The drafts whose outcome isn't known could explain the gain: {describe('unknown_rate', unknown)}."
    return None


def _doubts(metric: str, found: Estimate, evidence: Evidence, plan: Plan) -> str | None:
    """Why a guardrail keeps a better release from being promoted, if it does."""
    limit, hours = _allowed_rise(metric, found, plan), evidence.hours
    # A rare guardrail's estimate is past its limit by chance so often that it gets a standard error's grace.
    grace = found.error if found.is_rare or metric == "complaints" else 0
    # A team so small that it tests by session may never measure as finely as the limit. As its deadline nears, only a
    # rise beyond the noise counts.
    noise = 0.0
    if plan.unit == "session":
        noise = found.error * min(2, _GRACE_GROWTH * hours / (24 * plan.deadline_days))
    if _harm(metric, found).difference > max(limit + grace, noise):
        return f"A guardrail is past its limit: {describe(metric, found)}."
    if plan.require_non_inferiority and _harm(metric, found).high > limit:
        return f"A guardrail isn't shown to be within its limit: {describe(metric, found)}."
    if metric == "abandonment" and _may_have_risen(found, evidence, plan):
        return f"It is too early to rule out a rise in a guardrail: {describe(metric, found)}."
    if metric == "complaints" and _may_have_tripled(found, hours, plan):
        cases = f"{found.candidate_affected} with the candidate and {found.control_affected} without"
        return f"There are too few complaints yet to rule out a steep rise: {cases}."
    return None


def _more_needed(found: Estimate, units: int, plan: Plan) -> str:
    effect = max(-found.difference, _HOPED_FOR * found.control)
    if not effect or not found.error:
        return f"It needs more {plan.unit}s: too few replies have been edited to tell how many."
    needed = statistics.units_needed(effect, found.error, units, plan.planned_units, plan.alpha)
    more = float(f"{max(needed - units, units / 10):.2g}")
    return f"About {more:,.0f} more {plan.unit}s would show a fall of {effect / found.control:.0%}."


def _obstacles(evidence: Evidence, found: dict[str, Estimate], sizes: list[int], plan: Plan) -> list[str]:
    """Everything that stands between the stage and `advance`."""
    main, obstacles = plan.metric, []
    hours = plan.canary_hours if evidence.stage == Stage.CANARY else plan.trial_hours
    if evidence.hours < hours:
        obstacles.append(f"It has run for {evidence.hours:.0f} of at least {hours:.0f} hours.")
    shares = (1 - evidence.planned_share, evidence.planned_share)
    more = max((plan.min_units - size) / share for size, share in zip(sizes, shares, strict=True) if share)
    if more > 0:
        obstacles.append(f"Each arm needs {plan.min_units} {plan.unit}s: about {max(more, 1):,.0f} more in all.")
    if main not in evidence.measurable:
        return [*obstacles, f"The {name_of(main)} is not measured. Log every reply, and the feedback on it."]
    guarded = {name: found[name] for name in plan.guardrails if name in found}
    if evidence.stage == Stage.CANARY:
        shown = {
            name: value
            for name, value in (guarded | ({main: found[main]} if main in found else {})).items()
            if _harm(name, value).low > 0
        }
        return obstacles + [f"Harm is shown, though within its limit: {describe(*item)}." for item in shown.items()]
    if main not in found:
        return [*obstacles, "One arm has no settled reply to compare."]
    if found[main].high >= 0:
        obstacles.append(f"No gain is shown yet: {describe(main, found[main])}.")
        obstacles.append(_more_needed(found[main], sum(sizes), plan))
    elif why := _explained_away(found, main):
        obstacles.append(why)
    obstacles += [doubt for item in guarded.items() if (doubt := _doubts(*item, evidence, plan))]
    if obstacles and found[main].high < 0:
        obstacles.append(f"So far there is a gain: {describe(main, found[main])}.")
    return obstacles


def judge(evidence: Evidence, plan: Plan) -> Verdict:
    expired = evidence.hours >= 24 * plan.deadline_days
    if evidence.exposed.is_empty() and evidence.rejected_share <= MAX_REJECTED:
        return Verdict(VerdictKind.HOLD, ["There is no live traffic: no exposure has been logged for this test."])
    in_both = evidence.exposed["unit"].filter(evidence.exposed["unit"].is_duplicated()).unique()
    clean = evidence.settled.filter(~pl.col("unit").is_in(in_both.implode())) if len(in_both) else evidence.settled
    control, candidate = _arm_sizes(clean)
    found, account = _estimates(evidence, clean, plan)

    unmeasured = [name for name in plan.guardrails if name not in evidence.measurable]
    left_out = f"One account is left out of the {name_of(plan.metric)}: its change is far from everyone else's."
    notes = [left_out] if account else []
    notes += [f"The guardrail {name} is not measured: it has never been logged." for name in unmeasured]
    metrics = {
        "metric": plan.metric,
        "guardrails": plan.guardrails,
        "hours": round(evidence.hours, 1),
        "units": {"control": control, "candidate": candidate},
        **{name: asdict(found[name]) if name in found else "not measured" for name in METRICS},
    }
    if reasons := _invalid(evidence, len(in_both), found.get("unknown_rate"), plan):
        return Verdict(VerdictKind.INVALID, reasons, metrics, unmeasured)
    worse = {name: _harm(name, found[name]) for name in (plan.metric, *plan.guardrails) if name in found}
    harms = [
        ("Harm is shown, past" if harm.low > 0 else "The estimate is past")
        + f" its limit: {describe(name, found[name])}."
        for name, harm in worse.items()
        if harm.difference > _allowed_rise(name, harm, plan)
        if harm.low > 0 or (plan.strict and candidate >= plan.min_units)
    ]
    if harms:
        return Verdict(VerdictKind.ROLLBACK, harms + notes, metrics, unmeasured)
    obstacles = _obstacles(evidence, found, [control, candidate], plan)
    if account and account.is_harmed:
        obstacles.insert(0, _ONE_IS_HARMED)
    if obstacles:
        if expired:
            notes.append(f"It is undecided after {plan.deadline_days:g} days, so it ends and the live release stays.")
        return Verdict(VerdictKind.HOLD, obstacles + notes, metrics, unmeasured, expired)
    if plan.metric not in found:
        return Verdict(
            VerdictKind.ADVANCE, ["No harm is shown, and there is no control arm.", *notes], metrics, unmeasured
        )
    gain = "No harm is shown" if evidence.stage == Stage.CANARY else "It is shown to be better"
    return Verdict(
        VerdictKind.ADVANCE, [f"{gain}: {describe(plan.metric, found[plan.metric])}.", *notes], metrics, unmeasured
    )
