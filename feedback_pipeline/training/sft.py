"""Supervised fine-tuning with sample weights, and a loss that knows which tokens the user changed."""

import random
from functools import partial
from typing import Any

import polars as pl
import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from trl import SFTConfig, SFTTrainer

from feedback_pipeline.training import base_model, budget
from feedback_pipeline.training.credit import Target, base_wrote, keeps_text, targets_of
from feedback_pipeline.training.encoding import ChatEncoder
from feedback_pipeline.training.forward import CachedHiddenStates, batch_of, padded, reply_tokens
from feedback_pipeline.training.job import Job, Log, Metrics, run_trainer, trainer_arguments
from feedback_pipeline.training.recombining import with_recombined
from feedback_pipeline.training.substitutions import NO_TOKEN, TokenSubstitutions
from feedback_pipeline.training.teacher import TeacherCache, base_probs_of
from feedback_pipeline.training.team_changes import TeamChanges

# In a budget of 150 steps, AdamW learns the wording but not which topic a statement belongs to.
_MUON = {"momentum": 0.9, "adjust_lr_fn": "match_rms_adamw"}
_PROBED = 16  # the replies from which it is told who wrote them all


def edit_aware_loss(vocabulary: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """Σ credit·KL(target ‖ model) + Σ penalty·(−log(1 − p(avoided))), over the positions of `vocabulary`.

    The tokens that a target doesn't name count as one. Where it names a single token, the first term is cross-entropy.
    The second is after SALT (Yao et al., 2023), and falls where a removed run would begin: the rest never follows.
    """
    columns = torch.cat([targets["tokens"], targets["avoided"][:, None]], dim=1)
    log_probs = vocabulary.gather(1, columns.clamp(min=0)).masked_fill(columns == NO_TOKEN, -1e4)
    named, avoided, probs = log_probs[:, :-1], log_probs[:, -1], targets["probs"]
    rest, left = (1 - named.exp().sum(dim=1)).clamp(min=1e-5), (1 - probs.sum(dim=1)).clamp(min=0)
    divergence = (probs.xlogy(probs) - probs * named).sum(dim=1) + left.xlogy(left) - left * rest.log()
    unlikelihood = -torch.log1p(-avoided.exp().clamp(max=1 - 1e-6))
    return (targets["credit"] * divergence + targets["penalty"] * unlikelihood).sum()


class EditAwareTrainer(SFTTrainer):  # type: ignore[misc]
    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Tensor:
        tokens = reply_tokens(
            model, inputs, CachedHiddenStates(inputs["layer"], inputs["states"]) if "states" in inputs else None
        )
        loss: Tensor = inputs["scale"] * edit_aware_loss(tokens.vocabulary, inputs)
        return loss


def as_tensors(targets: list[Target]) -> dict[str, Tensor]:
    single = ("credit", "avoided", "penalty")
    return {name: torch.tensor([getattr(target, name) for target in targets]) for name in single} | {
        "tokens": padded([list(target.probs) for target in targets], torch.long, NO_TOKEN),
        "probs": padded([list(target.probs.values()) for target in targets], torch.float),
    }


def train(job: Job, samples: pl.DataFrame, encoder: ChatEncoder, log: Log) -> Metrics:
    settings, team = job.settings, TeamChanges(samples)
    selection = budget.select(
        with_recombined(samples, team, settings.seed),
        encoder,
        lambda encoded: len(encoded.prompt) + len(encoded.chosen),
        base_model.token_budget(settings, job.method),
        settings,
        epochs=settings.max_epochs,
        upsampled=team.adding,
    )
    draws = selection.draws
    substitutions = TokenSubstitutions(selection.draws, team, encoder)
    # Dividing by the mean batch's total, not each batch's own, keeps a heavy batch heavier than a light one.
    scale = len(draws) / (sum(draw.weight * len(draw.encoded.chosen) for draw in draws) * settings.batch_size)

    def collate(rows: list[dict[str, int]]) -> dict[str, Any]:
        batch_draws = [draws[row["draw"]] for row in rows]
        outputs = teacher.read(batch_draws)
        batch: dict[str, Any] = batch_of(
            [draw.encoded.prompt for draw in batch_draws], [draw.encoded.chosen for draw in batch_draws]
        )
        if states := [output.states for output in outputs if output.states is not None]:
            batch |= {"layer": teacher.layer, "states": pad_sequence(states, batch_first=True)}
        return batch | as_tensors([target for output in outputs for target in output.targets]) | {"scale": scale}

    model, rate = base_model.load_to_train(settings, job.start), base_model.learning_rate(settings)
    trainer = EditAwareTrainer(
        model,
        SFTConfig(**trainer_arguments(job, rate), dataset_kwargs={"skip_prepare_dataset": True}),
        data_collator=collate,
        train_dataset=Dataset.from_dict({"draw": range(len(draws))}),
        processing_class=encoder.tokenizer,
        optimizer_cls_and_kwargs=(torch.optim.Muon, _MUON | {"lr": rate}),
    )
    trainer.model_accepts_loss_kwargs = False  # the loss is already scaled
    frozen = 0 if job.start else base_model.frozen_layers(settings, model.config)
    # The trainer has put the model on its device by now.
    real = [draw for draw in draws if keeps_text(draw) and not draw.sample["made_from"]]
    probed = random.Random(settings.seed).sample(real, min(len(real), _PROBED))
    by_base = base_wrote(probed, [base_probs_of(model, [draw])[0][0] for draw in probed], substitutions)
    teacher = TeacherCache(
        model,
        frozen,
        draws,
        partial(targets_of, substitutions=substitutions, team=team, settings=settings, by_base=by_base),
    )
    return run_trainer(trainer, job, log) | selection.report(job) | {"base_wrote_replies": int(by_base)}
