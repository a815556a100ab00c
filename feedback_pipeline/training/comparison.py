"""Comparing two models on the same held-out replies, with paired bootstrap intervals, and what follows from it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from feedback_pipeline.datasets.conversation import MIN_JUDGED

_RESAMPLES = 2000

# +1 where more is better.
DIRECTION = {
    **dict.fromkeys(("needs_edit", "changes_needed", "loss", "edit_distance", "mistakes_recurring"), -1),
    **dict.fromkeys(("preference_accuracy", "entity_accuracy", "tool_accuracy", "reward"), 1),
    **dict.fromkeys(("length", "variety", "relevance"), 1),
    **dict.fromkeys(("empty", "too_short", "repeats", "garbled", "other_language"), -1),
    **dict.fromkeys(("refuses", "hedges", "misplaced", "invents", "signs"), -1),
}


@dataclass(frozen=True)
class Guard:
    fault: str
    allowance: float = 0
    """How much worse a candidate may be. The team's texts are the live model's own, lightly edited, so any other
    model starts a little behind."""
    share: float = 0
    """A further allowance, as a share of the figure that it is set against."""
    needs_interval: bool = True


_GUARDS = {
    "needs_edit": Guard("More of its replies need an edit"),
    "tool_accuracy": Guard("It makes more wrong calls"),
    "loss": Guard("It finds the team's texts less likely", 0.25),
    "entity_accuracy": Guard("It leaves out names and figures", 0.25),
    "length": Guard("It says much less", share=0.3),
    "variety": Guard("It says the same to everyone", share=0.4),
    "relevance": Guard("Its replies have less to do with the requests", share=0.3),
    "empty": Guard("More of its replies are empty", 0.02, needs_interval=False),
    "too_short": Guard("More of its replies are too short", 0.15),
    # Where a team often refuses, a good model's rate wanders. Where it never does, a few refusals are a fault.
    "refuses": Guard("More of its replies refuse", 0.05, share=0.5),
    "hedges": Guard("More of its replies hedge", 0.1, share=0.5),
    "repeats": Guard("More of its replies repeat themselves", 0.05),
    "garbled": Guard("More of its replies are garbled", 0.05),
    "other_language": Guard("More of its replies are in the wrong language", 0.05),
    "misplaced": Guard("It makes the team's statements on other topics", 0.15),
    "invents": Guard("More of its replies have figures from nowhere", 0.15),
    "signs": Guard("More of its replies are signed", 0.1),
}
_GAINS = ("needs_edit", "changes_needed", "edit_distance", "tool_accuracy")
# Any model that has seen the desk's texts gains on these, so they count only where its changes don't recur.
_WEAK_GAINS = ("loss", "entity_accuracy")


@dataclass(frozen=True)
class Difference:
    measure: str
    language: str
    replies: int
    baseline: float
    candidate: float
    low: float
    high: float
    """The 95% interval of candidate − baseline."""
    team: float | None = None
    """The same measure of the texts that the team sent."""

    def shows(self, direction: int) -> bool:
        """Whether the candidate is shown to be better (+1) or worse (−1)."""
        is_up = direction * DIRECTION[self.measure] > 0
        return self.replies >= MIN_JUDGED and (self.low > 0 if is_up else self.high < 0)

    def breaks(self, guard: Guard) -> bool:
        """Shown to be worse than the live model, and past the allowance from it and from the team's texts too."""
        return (self.shows(-1) or not guard.needs_interval) and all(
            (other - self.candidate) * DIRECTION[self.measure] > guard.allowance + guard.share * abs(other)
            for other in (self.baseline, self.team)
            if other is not None
        )

    def __str__(self) -> str:
        where = "" if self.language == "all" else f" in {self.language}"
        return f"{self.measure}{where} {self.baseline:.3f} → {self.candidate:.3f} ({self.low:+.3f} to {self.high:+.3f})"


def compare(baseline: pl.DataFrame, candidate: pl.DataFrame, team: pl.DataFrame) -> list[Difference]:
    """Each frame has a row for each sample, with its `language`, its `tokens` and its measures."""
    both = candidate.join(baseline, on="sample_id", suffix="_baseline", maintain_order="left")
    both = both.join(team, on="sample_id", how="left", suffix="_team", maintain_order="left")
    differences = []
    for language in ["all", *both["language"].unique().sort()]:
        rows = both if language == "all" else both.filter(language=language)
        for measure in DIRECTION:
            # Losses are totals over a reply. One model's token count serves both, so two tokenizers compare.
            size = pl.col("tokens") if measure == "loss" else pl.lit(1)
            known = rows.drop_nulls([f"{measure}_baseline", measure])
            values = known.select(f"{measure}_baseline", measure, size=size).to_numpy().astype(float)
            if known.height:
                picks = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
                changes = (values[:, 1] - values[:, 0])[picks].sum(axis=1) / values[:, 2][picks].sum(axis=1)
                means = values[:, :2].sum(axis=0) / values[:, 2].sum()
                before, after, low, high = (round(float(x), 4) for x in (*means, *np.quantile(changes, [0.025, 0.975])))
                sent = known.select(pl.mean(f"{measure}_team")).item()
                differences.append(Difference(measure, language, len(values), before, after, low, high, sent))
    return differences


def faults(differences: list[Difference]) -> list[str]:
    """Harm or gaming, overall or in any one language. Each is named once."""
    broken = {d.measure: d for d in reversed(differences) if d.measure in _GUARDS and d.breaks(_GUARDS[d.measure])}
    return [f"{guard.fault}: {broken[measure]}." for measure, guard in _GUARDS.items() if measure in broken]


def gains(differences: list[Difference]) -> list[Difference]:
    recurring = overall(differences, "mistakes_recurring")
    counted = _GAINS if recurring and recurring.baseline * recurring.replies >= MIN_JUDGED else _GAINS + _WEAK_GAINS
    return [d for measure in counted if (d := overall(differences, measure)) and d.shows(+1)]


def overall(differences: list[Difference], measure: str) -> Difference | None:
    return next((d for d in differences if (d.measure, d.language) == (measure, "all")), None)
