"""Intervals for the difference of two per-user ratios that stay valid however often someone looks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import betaln, chdtrc, expit, log_expit

Values = NDArray[np.float64]

MIN_EXPECTED = 20
"""The normal approximation needs this many affected units to be expected in the smaller arm."""
_PRIOR_COUNT = 4
_MAX_SLOPE = 1.5
_OUTLIER_Z = 4
POWER_Z = 0.8416  # 80% power


@dataclass(frozen=True)
class Ratio:
    """A numerator and a denominator for each unit of an arm, such as a user's edited and shown replies."""

    counts: Values
    totals: Values

    @property
    def value(self) -> float:
        return float(self.counts.sum() / self.totals.sum())

    def variance(self) -> float:
        """By the delta method. Σ(Y − R·D)² / (n − 1) is var(Y) − 2R·cov(Y, D) + R²·var(D)."""
        units = len(self.counts)
        spread = np.square(self.counts - self.value * self.totals).sum() / max(units - 1, 1)
        return float(spread / (units * self.totals.mean() ** 2))


@dataclass(frozen=True)
class Estimate:
    control: float
    candidate: float
    control_error: float
    candidate_error: float
    low: float
    high: float
    """Bounds on candidate − control. Each holds at every look at once, with probability 1 − α."""
    is_rare: bool
    difference: float
    """Candidate − control, less what the users' own habits account for."""
    control_affected: int
    candidate_affected: int
    """The units with any count."""
    share: float
    """The candidate's share of the denominator."""

    @property
    def error(self) -> float:
        return math.hypot(self.control_error, self.candidate_error)


def multiplier(units: int, planned_units: int, alpha: float, one_sided: bool = True) -> float:
    """Standard errors to the edge of an asymptotic confidence sequence (Waudby-Smith et al., 2021)."""
    tuned = 2 * alpha if one_sided else alpha
    x = units * (-2 * math.log(tuned) + math.log(1 - 2 * math.log(tuned))) / planned_units
    odds = 1 + math.sqrt(x + 1) / (2 * alpha) if one_sided else math.sqrt(x + 1) / alpha
    return math.sqrt(2 * (x + 1) / x * math.log(odds))


def _share_bounds(hits: int, events: int, share: float, alpha: float) -> tuple[float, float]:
    """An exact confidence sequence for the share of events that fall in the candidate arm.

    It keeps each share that a beta-binomial mixture doesn't outdo by 1/α (Robbins, 1970).
    """
    a, b = _PRIOR_COUNT * share, _PRIOR_COUNT * (1 - share)
    mixture = betaln(a + hits, b + events - hits) - betaln(a, b)

    def excess(logit: float) -> float:
        return float(mixture - hits * log_expit(logit) - (events - hits) * log_expit(-logit) + math.log(alpha))

    edge = 40.0
    if hits == 0:
        centre = -edge
    elif hits == events:
        centre = edge
    else:
        centre = math.log(hits / (events - hits))
    low, high = (brentq(excess, end, centre) if excess(end) > 0 else end for end in (-edge, edge))
    return float(expit(low)), float(expit(high))


def activity_cap(totals: Values) -> float:
    """The largest total once the top 1% are set aside: at least two, but no more than a fifth."""
    rank = len(totals) - 1 - min(max(2, len(totals) // 100), len(totals) // 5)
    return float(np.partition(totals, rank)[rank])


def outlier(effects: Values, variances: Values) -> int | None:
    """The effect that is furthest from the others' mean, if neither noise nor their own spread explains that."""
    weights = 1 / variances
    others = weights.sum() - weights
    distances = effects - (weights @ effects - weights * effects) / others
    odd = int(np.argmax(np.square(distances) / (variances + 1 / others)))
    rest, rest_weights = np.delete(effects, odd), np.delete(weights, odd)
    # The variance of the others' true effects, by DerSimonian and Laird's moments.
    excess = rest_weights @ np.square(rest - np.average(rest, weights=rest_weights)) - (len(rest) - 1)
    spread = max(0, excess / (rest_weights.sum() - rest_weights @ rest_weights / rest_weights.sum()))
    return odd if distances[odd] ** 2 > _OUTLIER_Z**2 * (variances[odd] + 1 / others[odd] + spread) else None


def adjusted(arms: Sequence[Ratio], covariates: Sequence[Values]) -> list[Ratio]:
    """Y − θ·(x − x̄)·D, with the slope θ fitted within the arms and x̄ taken over both (CUPED; Deng et al., 2013)."""
    pairs = list(zip(arms, covariates, strict=True))
    spreads = [(x - np.average(x, weights=arm.totals)) * arm.totals for arm, x in pairs]
    moved = sum(z @ (arm.counts - arm.value * arm.totals) for z, arm in zip(spreads, arms, strict=True))
    spread = sum(z @ z for z in spreads)
    slope = float(np.clip(moved / spread, 0, _MAX_SLOPE)) if spread > 1e-12 else 0
    mean = sum(x @ arm.totals for arm, x in pairs) / sum(arm.totals.sum() for arm in arms)
    return [Ratio(arm.counts - slope * (x - mean) * arm.totals, arm.totals) for arm, x in pairs]


def _pooled(arms: Sequence[Ratio]) -> Ratio:
    return Ratio(np.concatenate([arm.counts for arm in arms]), np.concatenate([arm.totals for arm in arms]))


def compare(
    control: Ratio, candidate: Ratio, planned_units: int, alpha: float, covariates: Sequence[Values] = ()
) -> Estimate:
    """`covariates`, for each arm, predict a unit's ratio from what its arm can't have changed."""
    arms = [control, candidate]
    sizes, hits = [len(arm.counts) for arm in arms], [int((arm.counts > 0).sum()) for arm in arms]
    is_rare = sum(hits) * min(sizes) / sum(sizes) < MIN_EXPECTED
    arms = adjusted(arms, covariates) if covariates and not is_rare else arms
    both, difference = _pooled(arms), arms[1].value - arms[0].value
    errors = math.sqrt(arms[0].variance()), math.sqrt(arms[1].variance())
    share = float(candidate.totals.sum() / both.totals.sum())
    if is_rare:
        # A unit counts once, however often it complains, so that the events are independent.
        bounds = _share_bounds(hits[1], sum(hits), share, alpha)
        rate = max(both.value, 1 / float(both.totals.sum()))
        low, high = (rate * (bound - share) / (share * (1 - share)) for bound in bounds)
        low, high = min(low, difference), max(high, difference)
    else:
        # A small arm that happens to see few events also sees little variance. The pooled one doesn't.
        pooled = both.variance() * sum(sizes) * (1 / sizes[0] + 1 / sizes[1])
        width = multiplier(sum(sizes), planned_units, alpha) * max(math.hypot(*errors), math.sqrt(pooled))
        low, high = difference - width, difference + width
    return Estimate(control.value, candidate.value, *errors, low, high, is_rare, difference, hits[0], hits[1], share)


def log_odds_against(found: Estimate, factor: float) -> float:
    """The log of the likelihood ratio of no change to a rise by `factor`, given where the affected units fell.

    If it did rise by that much, the ratio ever reaches K with a chance of at most 1/K (Ville's inequality).
    """
    affected = found.control_affected + found.candidate_affected
    return affected * math.log1p(found.share * (factor - 1)) - found.candidate_affected * math.log(factor)


def split_p_value(control_units: int, candidate_units: int, share: float) -> float:
    """Pearson's χ², with one degree of freedom."""
    total = control_units + candidate_units
    return float(chdtrc(1, (candidate_units - total * share) ** 2 / (total * share * (1 - share))))


def detectable(error: float, units: int, planned_units: int, alpha: float) -> float:
    """The minimum detectable effect at this standard error, at 80% power."""
    return (multiplier(units, planned_units, alpha) + POWER_Z) * error


def units_needed(effect: float, error: float, units: int, planned_units: int, alpha: float) -> int:
    """About how many units in all would show `effect`, given the standard error at `units`."""
    needed = units
    for _ in range(8):
        needed = max(units, math.ceil(units * (detectable(error, needed, planned_units, alpha) / effect) ** 2))
    return needed
