"""From each unit's counts to an estimate, with the busiest units capped and each user's own rate as a covariate."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from feedback_pipeline.rollout import statistics
from feedback_pipeline.rollout.outcomes import METRICS, NOT_SHARES
from feedback_pipeline.rollout.statistics import Estimate, Ratio, Values

_PRIOR_REPLIES = 3  # a user's rate is shrunk to everyone's, as if they also had this many ordinary replies
_ACCOUNT_ROOM = 2  # editors' workloads differ for good reasons, so an account may be twice the next busiest
_HARMED_Z = 2
_MIN_ACCOUNTS, _MIN_OWN_UNITS = 5, 2  # to tell an account from the rest: this many, with this many units in each arm


def _ratio(units: pl.DataFrame, metric: str) -> Ratio:
    counts, totals = units[METRICS[metric].numerator], units[METRICS[metric].denominator]
    return Ratio(counts.to_numpy().astype(np.float64), totals.to_numpy().astype(np.float64))


def _excess(ratio: Ratio) -> Values:
    return ratio.counts - ratio.value * ratio.totals if ratio.totals.any() else ratio.totals


@dataclass(frozen=True)
class Account:
    name: str
    is_harmed: bool
    """Its own replies are worse with the candidate, beyond chance."""


class Comparison:
    """The units of both arms, and `earlier`, each user's counts before the test.

    Neither a unit's weight nor its user's habit looks at an arm, so neither can favour one.
    """

    def __init__(self, units: pl.DataFrame, earlier: pl.DataFrame | None = None) -> None:
        self._units, self._earlier = units, units.clear() if earlier is None else earlier
        users = pl.concat([units["user"], self._earlier["user"]]).rank("dense").to_numpy().astype(np.intp)
        self._users, self._earlier_users = users[: units.height], users[units.height :]
        self._is_candidate = units["arm"].eq_missing("candidate").to_numpy()
        self._weights = self._weigh(units["replies"].to_numpy()) if units.height else np.zeros(0)

    def _weigh(self, replies: Values) -> Values:
        """1, but for the few busiest units and accounts."""
        weights = np.minimum(1, statistics.activity_cap(replies) / replies)
        loads = np.bincount(self._users, weights * replies).astype(np.float64)
        cap = _ACCOUNT_ROOM * statistics.activity_cap(loads[loads > 0])
        return np.asarray(weights * np.minimum(1, cap / loads[self._users]))

    def _habits(self, metric: str) -> Values:
        """CUPED's covariate: how far each unit's user is above the mean, in other sessions and before the test."""
        now, before = _ratio(self._units, metric), _ratio(self._earlier, metric)
        users = np.concatenate([self._users, self._earlier_users])

        def elsewhere(in_test: Values, earlier: Values) -> Values:
            return np.asarray(np.bincount(users, np.concatenate([in_test, earlier]))[self._users] - in_test)

        return elsewhere(_excess(now), _excess(before)) / (elsewhere(now.totals, before.totals) + _PRIOR_REPLIES)

    def _arms(self, metric: str) -> list[tuple[Ratio, Values]]:
        ratio, habits = _ratio(self._units, metric), self._habits(metric)
        counts, totals = ratio.counts, ratio.totals
        arms = ((totals > 0) & arm for arm in (~self._is_candidate, self._is_candidate))
        return [(Ratio((counts * self._weights)[arm], (totals * self._weights)[arm]), habits[arm]) for arm in arms]

    def estimate(self, metric: str, planned_units: int, alpha: float) -> Estimate | None:
        """None while an arm has nothing to count."""
        ratios, habits = zip(*self._arms(metric), strict=True)
        if not all(len(ratio.counts) for ratio in ratios):
            return None
        found = statistics.compare(ratios[0], ratios[1], planned_units, alpha, habits)
        if metric in NOT_SHARES:
            return found
        low, difference, high = np.clip([found.low, found.difference, found.high], -1, 1).tolist()
        return replace(found, low=low, difference=difference, high=high)

    def outlier_account(self, metric: str) -> Account | None:
        """The account whose own difference between the arms is furthest from everyone else's, if it is beyond chance.

        An editor knows which replies they dislike, and a script has habits of its own. Either could outweigh a desk.
        """
        ratio = _ratio(self._units, metric)
        counts, totals = ratio.counts, ratio.totals
        size = self._users.max(initial=0) + 1
        cells = 2 * self._users + self._is_candidate

        def by_cell(values: Values) -> Values:
            return np.bincount(cells, values, 2 * size).astype(np.float64).reshape(size, 2)

        compared = np.flatnonzero(by_cell(np.sign(totals)).min(axis=1) >= _MIN_OWN_UNITS)
        if len(compared) < _MIN_ACCOUNTS:
            return None
        sums = np.maximum(by_cell(totals), 1)
        rates = by_cell(counts) / sums
        # A unit's spread is taken from everyone, since one who never edits would seem to be measured exactly.
        spread = np.square(counts - rates.ravel()[cells] * totals).sum() / np.square(totals).sum()
        variances = (spread * by_cell(np.square(totals)) / np.square(sums)).sum(axis=1)[compared]
        effects = np.diff(rates[compared])[:, 0]
        if not spread or (odd := statistics.outlier(effects, variances)) is None:
            return None
        name = self._units["user"][int(np.argmax(self._users == compared[odd]))]
        return Account(str(name), bool(effects[odd] > _HARMED_Z * np.sqrt(variances[odd])))

    def control(self, metric: str) -> Ratio:
        """The units that aren't the candidate's, with their habits taken out."""
        ratio, habits = self._arms(metric)[0]
        return statistics.adjusted([ratio], [habits])[0]


def before_and_after(before: pl.DataFrame, after: pl.DataFrame) -> Comparison:
    """Two stretches of time in the place of arms. They aren't randomised, so a user's habits are left in."""
    units = pl.concat([before.with_columns(arm=pl.lit("control")), after.with_columns(arm=pl.lit("candidate"))])
    return Comparison(units.with_columns(user=pl.concat_str("arm", "unit")))
