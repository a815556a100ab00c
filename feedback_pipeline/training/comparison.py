"""Comparing two models on the same held-out replies, with paired bootstrap intervals."""

from typing import NamedTuple

import numpy as np
import polars as pl

_RESAMPLES = 2000
MIN_REPLIES = 8
"""With fewer, a bootstrap interval is too narrow to be believed."""

# +1 where more is better. The measures that can fail a model are named in `faults`.
DIRECTION = {
    **dict.fromkeys(("loss", "edit_distance", "mistakes_recurring"), -1),
    **dict.fromkeys(("preference_accuracy", "entity_accuracy", "tool_accuracy", "reward"), 1),
    **dict.fromkeys(("too_short", "refuses", "hedges", "repeats"), -1),
}
_MUST_NOT_WORSEN = ("loss", "edit_distance", "entity_accuracy", "tool_accuracy")
_GAMING = {"too_short": "are too short", "refuses": "refuse", "hedges": "hedge", "repeats": "repeat themselves"}


class Difference(NamedTuple):
    measure: str
    language: str
    replies: int
    baseline: float
    candidate: float
    low: float
    high: float
    """The 95% interval of candidate − baseline."""

    def shows(self, direction: int) -> bool:
        """Whether the candidate is shown to be better (+1) or worse (−1)."""
        is_up = direction * DIRECTION[self.measure] > 0
        return self.replies >= MIN_REPLIES and (self.low > 0 if is_up else self.high < 0)

    def __str__(self) -> str:
        where = "" if self.language == "all" else f" in {self.language}"
        return f"{self.measure}{where} {self.baseline:.3f} → {self.candidate:.3f} ({self.low:+.3f} to {self.high:+.3f})"


def compare(baseline: pl.DataFrame, candidate: pl.DataFrame) -> list[Difference]:
    """Both frames have a row for each sample, with its `language`, its `tokens` and its measures."""
    both = candidate.join(baseline, on="sample_id", suffix="_baseline", maintain_order="left")
    differences = []
    for language in ["all", *both["language"].unique().sort()]:
        rows = both if language == "all" else both.filter(language=language)
        for measure in DIRECTION:
            # Losses are totals over a reply. One model's token count serves both, so two tokenizers compare.
            size = pl.col("tokens") if measure == "loss" else pl.lit(1)
            values = rows.select(f"{measure}_baseline", measure, size=size).drop_nulls().to_numpy().astype(float)
            if len(values):
                picks = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
                changes = (values[:, 1] - values[:, 0])[picks].sum(axis=1) / values[:, 2][picks].sum(axis=1)
                means = values[:, :2].sum(axis=0) / values[:, 2].sum()
                figures = (round(float(x), 4) for x in (*means, *np.quantile(changes, [0.025, 0.975])))
                differences.append(Difference(measure, language, len(values), *figures))
    return differences


def faults(differences: list[Difference]) -> list[str]:
    """Harm or gaming that is shown, overall or in any one language."""
    found = []
    for difference in differences:
        if difference.shows(-1) and difference.measure in _MUST_NOT_WORSEN:
            found.append(f"It is worse: {difference}.")
        elif difference.shows(-1) and difference.measure in _GAMING:
            found.append(f"More of its replies {_GAMING[difference.measure]}: {difference}.")
    return found


def gains(differences: list[Difference]) -> list[Difference]:
    return [d for d in differences if d.language == "all" and d.measure in _MUST_NOT_WORSEN and d.shows(+1)]


def overall(differences: list[Difference], measure: str) -> Difference | None:
    return next((d for d in differences if (d.measure, d.language) == (measure, "all")), None)
