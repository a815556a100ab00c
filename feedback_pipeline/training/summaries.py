"""What the training stages say of each agent. The gate reads these, so this module loads no torch."""

from collections.abc import Iterator

from feedback_pipeline.stage import Summary

ASSETS = {"sft": "sft_adapter", "dpo": "dpo_adapter", "reward_model": "reward_model", "ppo": "ppo_adapter"}
"""The stages of a recipe in the order that they run, each with its asset."""
SHOWN_MEASURES = ("needs_edit", "loss", "edit_distance")


class Model(Summary):
    method: str
    dataset_version: str
    base_model: str
    base_revision: str | None
    run_id: str
    model_version: str


class Trained(Model):
    metrics: dict[str, float]

    def lines(self) -> Iterator[str]:
        counts = self.metrics
        used = f"{counts['samples_used']:,.0f} samples used, {counts['samples_unused']:,.0f} unused"
        for name, words in (("samples_too_long", "too long"), ("samples_refused", "refused by the chat template")):
            used += f", {counts[name]:,.0f} {words}" if counts.get(name) else ""
        yield f"{self.method} registered as {self.model_version}; {used}"
        if counts.get("diverged"):
            yield "it stopped early, on divergence"


class Evaluated(Summary):
    passed: bool
    reasons: list[str]
    against: str | None
    best: Model | None = None
    test_figures: dict[str, dict[str, float]] = {}
    """Some measures on test, each for `live` and `candidate`."""

    def lines(self) -> Iterator[str]:
        yield f"{self.best.method if self.best else 'the adapter'} {'passed' if self.passed else 'did not pass'}"
        other = self.against or "the base model"
        if share := self.test_figures.get("needs_edit"):
            yield f"{share['candidate']:.0%} of its replies need an edit, against {share['live']:.0%} for {other}"
        if loss := self.test_figures.get("loss"):
            yield f"test loss {loss['candidate']:.3f}, against {loss['live']:.3f} for {other}"
        yield from self.reasons[:3]
