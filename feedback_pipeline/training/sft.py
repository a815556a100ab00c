"""Supervised fine-tuning with sample weights, and a loss that knows which tokens the user changed."""

from dataclasses import replace
from typing import Any

import polars as pl
import torch
from datasets import Dataset
from torch import Tensor
from trl import SFTConfig, SFTTrainer

from feedback_pipeline.datasets.sample_patterns import signs_in
from feedback_pipeline.training import base_model, budget, packing, teacher
from feedback_pipeline.training.credit import Credit, Target
from feedback_pipeline.training.encoding import ChatEncoder
from feedback_pipeline.training.forecast import Passes, forecast
from feedback_pipeline.training.forward import batch_of, padded, reply_tokens
from feedback_pipeline.training.job import Job, Log, Metrics, announce, run_trainer, trainer_arguments
from feedback_pipeline.training.statements import statements_of
from feedback_pipeline.training.unwanted import UnwantedPhrases

NO_TOKEN = -1
_READ_REPLIES = 3000  # for the statements' wordings


def edit_aware_loss(log_probs: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """Σ credit·KL(target ‖ model) + Σ penalty·(−log(1 − p(avoided))), given the log-probabilities of `tokens`.

    The tokens that a target doesn't name count as one. Where it names a single token, the first term is cross-entropy.
    The second is after SALT (Yao et al., 2023), and falls where a removed run would begin: the rest never follows.
    """
    log_probs = log_probs.masked_fill(targets["tokens"] == NO_TOKEN, -1e4)
    probs = targets["probs"]
    named, avoided = log_probs[:, : probs.shape[1]], log_probs[:, probs.shape[1] :]
    rest, left = (1 - named.exp().sum(dim=1)).clamp(min=1e-5), (1 - probs.sum(dim=1)).clamp(min=0)
    divergence = (probs.xlogy(probs) - probs * named).sum(dim=1) + left.xlogy(left) - left * rest.log()
    unlikelihood = -torch.log1p(-avoided.exp().sum(dim=1).clamp(max=1 - 1e-6))
    return (targets["credit"] * divergence + targets["penalty"] * unlikelihood).sum()


class EditAwareTrainer(SFTTrainer):  # type: ignore[misc]
    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Tensor:
        tokens = reply_tokens(model, inputs, inputs["tokens"], **inputs["packed"])
        assert tokens.others is not None
        loss: Tensor = inputs["scale"] * edit_aware_loss(tokens.others, inputs)
        return loss


def as_tensors(targets: list[Target]) -> dict[str, Tensor]:
    named = padded([list(target.probs) for target in targets], torch.long, NO_TOKEN)
    avoided = padded([sorted(target.avoided) for target in targets], torch.long, NO_TOKEN)
    return {name: torch.tensor([getattr(target, name) for target in targets]) for name in ("credit", "penalty")} | {
        "tokens": torch.cat([named, avoided], dim=1),
        "probs": padded([list(target.probs.values()) for target in targets], torch.float),
    }


def _newest_replies(samples: pl.DataFrame) -> list[dict[str, Any]]:
    rows = samples.filter(pl.col("kind").is_in(["sft", "anchor"])).drop_nulls("chosen")
    return rows.sort("timestamp", "sample_id").tail(_READ_REPLIES).to_dicts()


class _Batches:
    """The trainer's collator. A batch's targets, and its frozen layers, are worked out the first time that it comes."""

    def __init__(self, model: Any, draws: list[budget.Draw], credit: Credit, job: Job, at_once: int) -> None:
        self._model, self._draws, self._credit = model, draws, credit
        self.base_wrote = teacher.base_wrote(model, draws, job.settings.seed)
        frozen = 0 if job.start or not packing.can_pack(model.config) else base_model.frozen_layers(job.settings)
        self._comes_again = len(set(map(id, draws))) < len(draws)
        self._packed = {"frozen": packing.FrozenLayers(frozen)} if frozen and self._comes_again else {}
        self._targets: dict[tuple[int, ...], dict[str, Tensor]] = {}
        # Dividing by the mean batch's total, not each batch's own, keeps a heavy batch heavier than a light one.
        self._scale = len(draws) / (sum(draw.weight * len(draw.encoded.chosen) for draw in draws) * at_once)

    def _targets_of(self, draws: list[budget.Draw]) -> dict[str, Tensor]:
        base_probs = teacher.base_probs_of(self._model, draws, **self._packed) if self.base_wrote else [[]] * len(draws)
        return as_tensors(
            [target for pair in zip(draws, base_probs, strict=True) for target in self._credit.targets(*pair)]
        )

    def __call__(self, rows: list[dict[str, int]]) -> dict[str, Any]:
        draws = [self._draws[row["draw"]] for row in rows]
        targets = self._targets.get(key := tuple(map(id, draws))) or self._targets_of(draws)
        if self._comes_again:
            self._targets[key] = targets
        batch = batch_of([draw.encoded.prompt for draw in draws], [draw.encoded.chosen for draw in draws])
        return batch | targets | {"scale": self._scale, "packed": self._packed}


def train(job: Job, samples: pl.DataFrame, encoder: ChatEncoder, log: Log) -> Metrics:
    settings, patterns = job.settings, signs_in(samples)
    selection = budget.select(
        samples,
        encoder,
        lambda own, ids: own + len(ids.chosen),
        settings.token_budget,
        settings,
        epochs=settings.max_epochs,
    )
    draws = selection.draws
    expected = forecast([replace(draw.encoded, rejected=[]) for draw in draws], settings, Passes())
    announce(job, expected)
    model = base_model.load_to_train(settings, job.start)
    statements = list(statements_of(patterns, _newest_replies(samples)))
    credit = Credit(settings, encoder, statements, UnwantedPhrases(patterns, draws, encoder))
    batches = _Batches(model, draws, credit, job, expected.at_once)
    arguments = trainer_arguments(job, settings.learning_rate, expected)
    trainer = EditAwareTrainer(
        model,
        SFTConfig(**arguments, dataset_kwargs={"skip_prepare_dataset": True}),
        data_collator=batches,
        train_dataset=Dataset.from_dict({"draw": range(len(draws))}),
        processing_class=encoder.tokenizer,
    )
    trainer.model_accepts_loss_kwargs = False  # so the trainer averages the loss over a step's turns
    return run_trainer(trainer, job, log) | selection.report(job) | {"base_wrote_replies": int(batches.base_wrote)}
