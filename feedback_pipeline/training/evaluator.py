"""Having one model after another answer held-out samples, and what their weights show of them."""

import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from feedback_pipeline.progress import track
from feedback_pipeline.settings import Settings
from feedback_pipeline.training import base_model, packing, reward_model
from feedback_pipeline.training.calls import makes_calls
from feedback_pipeline.training.encoding import Encoded, Sample
from feedback_pipeline.training.forward import in_batches, log_likelihoods
from feedback_pipeline.training.generation import generate_batch

Answer = tuple[str, dict[str, float]]
"""A reply, and its measures."""


@dataclass(frozen=True)
class ModelRef:
    """A base model, with or without an adapter."""

    base_model: str
    revision: str | None
    adapter: Path | None


class ModelEvaluator:
    """It holds one base model at a time, and switches adapters on it."""

    def __init__(self, model_ref: ModelRef, settings: Settings, reward_folder: Path | None = None) -> None:
        self._settings = settings
        self._reward_model = reward_model.load(reward_folder) if reward_folder else None
        self._base: ModelRef | None = None
        self._model: Any = None
        self.switch_to(model_ref)

    def switch_to(self, model_ref: ModelRef) -> None:
        if (base := replace(model_ref, adapter=None)) != self._base:
            self._base, self._model = base, None
            gc.collect()  # a model refers to itself, and would stay in memory beside the next
            named = {"base_model": base.base_model, "base_revision": base.revision}
            training = self._settings.training.model_copy(update=named)
            self.encoder, self._model = base_model.load_encoder(training), base_model.load_base(training)
        self._model = base_model.with_adapter(self._model, model_ref.adapter)

    def loss(self, samples: Sequence[Sample]) -> float:
        cases = [ids for _, ids in self.encoder.fitting(samples)[0]]
        longest, total = max((len(ids.chosen) for ids in cases), default=1), 0.0
        for batch in in_batches(self._model, [ids.prompt for ids in cases], longest):
            prompts, replies = [cases[at].prompt for at in batch], [cases[at].chosen for at in batch]
            total += sum(log_likelihoods(self._model, prompts, replies))
        return -total / max(sum(len(ids.chosen) for ids in cases), 1)

    def answers(self, samples: Sequence[Sample]) -> dict[str, Answer]:
        """By `sample_id`, for each that fits."""
        cases, answers = self.encoder.fitting(samples)[0], dict[str, Answer]()
        longest = max((len(ids.chosen) for _, ids in cases), default=1)
        limit = self._settings.evaluation.max_new_tokens or 2 * longest
        for batch in track(
            in_batches(self._model, [ids.prompt for _, ids in cases], max(limit, 2 * longest)), "Answering"
        ):
            answers.update(self._answered([cases[at] for at in batch], limit))
        return {sample["sample_id"]: answers[sample["sample_id"]] for sample, _ in cases}

    def _answered(self, cases: list[tuple[Sample, Encoded]], limit: int) -> Iterator[tuple[str, Answer]]:
        """The prompts are run once, for the likelihoods and for the replies."""
        row = packing.KeptRow()
        sides = [(ids.prompt, side) for _, ids in cases for side in (ids.chosen, ids.rejected) if side]
        likelihoods = iter(log_likelihoods(self._model, [prompt for prompt, _ in sides], [s for _, s in sides], row))
        prompts = [ids.prompt + self.encoder.empty_thought for _, ids in cases]
        replies = generate_batch(self._model, self.encoder, prompts, limit, row=row)
        for (sample, ids), reply_ids in zip(cases, replies, strict=True):
            reply, likelihood = self.encoder.decode(reply_ids), next(likelihoods)
            measures = {"loss": -likelihood / len(ids.chosen)}
            if ids.rejected:  # by the mean over tokens, or the shorter side would always win
                is_preferred = likelihood / len(ids.chosen) > next(likelihoods) / len(ids.rejected)
                measures["preference_accuracy"] = float(is_preferred)
            if sample["chosen_tool_calls"]:
                measures["tool_accuracy"] = float(makes_calls(self.encoder, sample, reply_ids))
            if self._reward_model:
                measures["reward"] = self._reward_model.score([sample["prompt"]], [reply])[0]
            yield sample["sample_id"], (reply, measures)
