"""Supervised fine-tuning with sample weights, and a loss that knows which tokens the user changed."""

from typing import Any

import polars as pl
import torch
from datasets import Dataset
from rapidfuzz.distance import Indel
from torch import Tensor
from trl import SFTConfig, SFTTrainer

from feedback_pipeline.training import base_model, budget
from feedback_pipeline.training.encoding import ChatEncoder, Encoded
from feedback_pipeline.training.forward import batch_of, reply_tokens
from feedback_pipeline.training.job import Job, Log, Metrics, run_trainer, trainer_arguments

NOTHING_REMOVED = -1


def token_credit(encoded: Encoded, added_weight: float) -> tuple[list[float], list[int]]:
    """For each token of the fix: its credit, and the token that the original had there instead, if any.

    A removed run is penalised where it would begin. If its first token isn't chosen the rest never follows,
    and the penalty needs no second pass over the original.
    """
    credit, removed = [1.0] * len(encoded.chosen), [NOTHING_REMOVED] * len(encoded.chosen)
    if not encoded.rejected:
        return credit, removed
    old = new = 0
    for i, j, size in Indel.opcodes(encoded.rejected, encoded.chosen).as_matching_blocks():
        if (i, j) != (old, new) and new < len(credit):
            # After a pure deletion, the next kept token is the one that the model has to choose instead.
            end = max(j, new + 1)
            credit[new:end] = [added_weight] * (end - new)
            if i > old and encoded.rejected[old] != encoded.chosen[new]:
                removed[new] = encoded.rejected[old]
        old, new = i + size, j + size
    return credit, removed


def edit_aware_loss(log_probs: Tensor, vocabulary: Tensor, credit: Tensor, removed: Tensor, penalty: Tensor) -> Tensor:
    """Σ credit·(−log p(token)) + Σ penalty·(−log(1 − p(removed token))), after SALT (Yao et al., 2023)."""
    removed_probs = vocabulary.gather(1, removed.clamp(min=0)[:, None])[:, 0].exp()
    unlikelihood = -torch.log1p(-removed_probs.clamp(max=1 - 1e-6)) * (removed != NOTHING_REMOVED)
    return (-credit * log_probs).sum() + (penalty * unlikelihood).sum()


class EditAwareTrainer(SFTTrainer):  # type: ignore[misc]
    def compute_loss(self, model: Any, inputs: dict[str, Tensor], *_: Any, **__: Any) -> Tensor:
        tokens = reply_tokens(model, inputs)
        return edit_aware_loss(
            tokens.log_probs, tokens.vocabulary, inputs["credit"], inputs["removed"], inputs["penalty"]
        )


def _collate(rows: list[dict[str, Any]]) -> dict[str, Tensor]:
    flat = {
        name: torch.tensor([value for row in rows for value in row[name]]) for name in ("credit", "removed", "penalty")
    }
    return batch_of([row["prompt"] for row in rows], [row["reply"] for row in rows]) | flat


def train(job: Job, samples: pl.DataFrame, encoder: ChatEncoder, log: Log) -> Metrics:
    settings = job.settings
    selection = budget.select(
        samples,
        encoder,
        lambda encoded: len(encoded.prompt) + len(encoded.chosen),
        base_model.token_budget(settings, job.method),
        settings,
        epochs=settings.max_epochs,
    )
    credits = [token_credit(draw.encoded, settings.added_weight) for draw in selection.draws]
    # Dividing by the mean batch's total, not each batch's own, keeps a heavy batch heavier than a light one.
    total = sum(draw.weight * sum(credit) for draw, (credit, _) in zip(selection.draws, credits, strict=True))
    scale = len(credits) / (total * settings.batch_size)
    rows = [
        {
            "prompt": draw.encoded.prompt,
            "reply": draw.encoded.chosen,
            "credit": [scale * draw.weight * value for value in credit],
            "penalty": [scale * draw.weight * settings.removed_weight] * len(credit),
            "removed": removed,
        }
        for draw, (credit, removed) in zip(selection.draws, credits, strict=True)
    ]
    trainer = EditAwareTrainer(
        base_model.load_to_train(settings, job.start),
        SFTConfig(**trainer_arguments(job, settings.learning_rate), dataset_kwargs={"skip_prepare_dataset": True}),
        data_collator=_collate,
        train_dataset=Dataset.from_list(rows),
        processing_class=encoder.tokenizer,
    )
    trainer.model_accepts_loss_kwargs = False  # the loss is already scaled
    return run_trainer(trainer, job, log) | selection.report(job)
