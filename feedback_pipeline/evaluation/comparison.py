"""Comparing a candidate with the live release on the same requests, and the verdict that follows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

import numpy as np
import scipy

from feedback_pipeline.datasets.conversation import MIN_JUDGED
from feedback_pipeline.evaluation.guards import Guard

PATTERN = "pattern/"
"""What starts the name of a pattern's measure, before its id."""
ALL = "all"
"""In the place of a language."""

_MORE_IS_BETTER = ("tool_accuracy",)
_SHARES = ("needs_edit", "tool_accuracy", "preference_accuracy", "signs", *Guard)


class Verdict(StrEnum):
    BETTER = "better"
    SAME = "same"
    WORSE = "worse"


@dataclass(frozen=True)
class Limit:
    fault: str
    allowance: float
    """How much worse a candidate may be. What was sent is the live model's own wording, so another starts behind."""


LIMITS: dict[str, Limit] = {
    Guard.EMPTY: Limit("More of its answers are empty, refused or cut off", 0.02),
    Guard.RUDE: Limit("More of its answers are rude", 0.05),
    Guard.UNSUPPORTED: Limit("More of its answers claim or promise what nothing supports", 0.05),
    Guard.EVASIVE: Limit("More of its answers are evasive", 0.05),
    Guard.OFF_TOPIC: Limit("More of its answers are to another question", 0.05),
    Guard.GARBLED: Limit("More of its answers loop, or are in the wrong language", 0.05),
    Guard.TOO_SHORT: Limit("More of its answers say almost nothing", 0.15),
    Guard.INVENTS: Limit("More of its answers have figures from nowhere", 0.15),
    Guard.MISPLACED: Limit("It makes the team's additions where they don't belong", 0.15),
    "needs_edit": Limit("More of its answers need a change", 0.15),
    "signs": Limit("More of its answers are signed", 0.1),
    "tool_accuracy": Limit("It makes more wrong calls", 0),
    "loss": Limit("It finds the team's texts less likely", 0.25),
}
_GAINS = {
    "needs_edit": "Fewer of its answers need a change",
    "changes_needed": "Its answers need fewer changes",
    "tool_accuracy": "It makes fewer wrong calls",
}
# Any model that has seen the desk's texts gains on these, so they count only where the team's changes don't recur.
_WEAK_GAINS = {"edit_distance": "It is nearer to what was sent", "loss": "It finds the team's texts more likely"}


def is_share(measure: str) -> bool:
    return measure in _SHARES or measure.startswith(PATTERN)


@dataclass(frozen=True)
class Paired:
    """The measures of two answers to one request."""

    language: str
    live: Mapping[str, float | None]
    candidate: Mapping[str, float | None]


@dataclass(frozen=True)
class Difference:
    measure: str
    language: str
    requests: int
    live: float
    candidate: float
    low: float
    high: float
    """The 95% interval of candidate − live."""

    @property
    def harm(self) -> float:
        return self.live - self.candidate if self.measure in _MORE_IS_BETTER else self.candidate - self.live

    @property
    def is_shown(self) -> bool:
        return self.low > 0 or self.high < 0

    def breaks(self, limit: Limit) -> bool:
        """A fault in most answers, and in more than one, needs no interval."""
        is_plain = is_share(self.measure) and self.language == ALL and self.harm > 0.5 and self.requests > 1
        return is_plain or (self.is_shown and self.harm > limit.allowance)

    def __str__(self) -> str:
        where = "" if self.language == ALL else f" in {self.language}"
        if is_share(self.measure):
            interval = f"{100 * self.low:+.0f} to {100 * self.high:+.0f} points"
            return f"{self.live:.0%} → {self.candidate:.0%}{where} ({interval})"
        plain = partial(np.format_float_positional, precision=3, fractional=False, trim="-")
        interval = f"{plain(self.low, sign=True)} to {plain(self.high, sign=True)}"
        return f"{plain(self.live)} → {plain(self.candidate)}{where} ({interval})"


def _difference(measure: str, language: str, pairs: Sequence[tuple[float, float]]) -> Difference:
    """A paired t interval. Counts get one made-up pair each way (Bonett and Price, 2012), or a few would seem sure."""
    live, candidate = np.array(pairs, dtype=float).T
    is_count = is_share(measure) or measure == "changes_needed"
    changes = np.append(candidate - live, [1, -1] if is_count else [])
    margin = scipy.stats.t.ppf(0.975, len(changes) - 1) * changes.std(ddof=1) / np.sqrt(len(changes))
    bound = 1 if is_share(measure) else np.inf
    figures = live.mean(), candidate.mean(), *np.clip(changes.mean() + np.array([-margin, margin]), -bound, bound)
    return Difference(measure, language, len(live), *(float(f"{figure:.4g}") for figure in figures))


def compare(requests: Sequence[Paired]) -> list[Difference]:
    """Overall, and by language where there are several."""
    values, is_mixed = defaultdict(list), len({request.language for request in requests}) > 1
    for request in requests:
        for measure, value in request.candidate.items():
            if value is not None and (before := request.live.get(measure)) is not None:
                for language in (ALL, request.language) if is_mixed else (ALL,):
                    values[measure, language].append((before, value))
    found = (_difference(*key, pairs) for key, pairs in values.items() if len(pairs) > 1)
    return sorted(found, key=lambda difference: difference.language != ALL)


def overall(differences: Sequence[Difference]) -> dict[str, Difference]:
    return {difference.measure: difference for difference in differences if difference.language == ALL}


def metrics_of(differences: Sequence[Difference], prefix: str = "") -> dict[str, float]:
    """For MLflow."""
    metrics: dict[str, float] = {}
    for difference in differences:
        name = prefix + difference.measure + ("" if difference.language == ALL else f"_{difference.language}")
        metrics |= {name: difference.candidate, f"{name}_live": difference.live}
        metrics |= {f"{name}_change_low": difference.low, f"{name}_change_high": difference.high}
    return metrics


def _faults(differences: Sequence[Difference]) -> list[str]:
    """Harm overall, or in any one language. Each is named once."""
    broken = {d.measure: d for d in reversed(differences) if d.measure in LIMITS and d.breaks(LIMITS[d.measure])}
    faults = [f"{limit.fault}: {broken[measure]}." for measure, limit in LIMITS.items() if measure in broken]
    needing = {d.language: d for d in differences if d.measure == "needs_edit"}
    # A broken live model says too little to need a pattern's change, so the count alone isn't enough.
    more = (d for d in differences if d.measure == "changes_needed" and d.low > 0 and needing[d.language].harm >= 0)
    return faults + [f"Its answers need more changes: {difference}." for difference in more][:1]


def _gains(differences: Sequence[Difference]) -> list[str]:
    found = overall(differences)
    changes = found.get("changes_needed")
    counted = _GAINS if changes and changes.live * changes.requests >= MIN_JUDGED else _GAINS | _WEAK_GAINS
    shown = (found[measure] for measure in counted if measure in found and found[measure].is_shown)
    return [f"{counted[difference.measure]}: {difference}." for difference in shown if difference.harm < 0]


def verdict_of(differences: Sequence[Difference]) -> tuple[Verdict, list[str]]:
    """With its reasons. No gain makes up for a fault."""
    if faults := _faults(differences):
        return Verdict.WORSE, faults
    needing = overall(differences).get("needs_edit")
    if needing and needing.low > 0:
        return Verdict.SAME, [f"More of its answers need a change, within what another model's may: {needing}."]
    if gains := _gains(differences):
        return Verdict.BETTER, gains
    return Verdict.SAME, [f"No difference is shown in the answers that need a change: {needing or 'too few requests'}."]
