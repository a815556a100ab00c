"""DPO on pairs and KTO on votes, by TRL's trainers. Each keeps close to the adapter that it starts from."""

from typing import Any

import polars as pl
from datasets import Dataset
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer

from feedback_pipeline.training import base_model, budget
from feedback_pipeline.training.encoding import ChatEncoder, Encoded
from feedback_pipeline.training.forecast import Forecast, Passes, forecast
from feedback_pipeline.training.job import Job, Log, Metrics, announce, run_trainer, trainer_arguments


class _AlreadyEncoded:
    """TRL would tokenize again, and cut long rows at their end, where the edit may be."""

    def _prepare_dataset(self, dataset: Any, *_: Any, **__: Any) -> Any:
        return dataset


class _DPO(_AlreadyEncoded, DPOTrainer):  # type: ignore[misc]
    pass


class _KTO(_AlreadyEncoded, KTOTrainer):  # type: ignore[misc]
    pass


def _select(job: Job, samples: pl.DataFrame, encoder: ChatEncoder, least: int = 1) -> tuple[budget.Selection, Forecast]:
    def cost(own: int, ids: Encoded) -> int:
        return own + len(ids.chosen) + len(ids.rejected)

    selection = budget.select(samples, encoder, cost, job.settings.budget_of(job.method), job.settings, by_weight=True)
    # The reference reads each sample, and KTO has both models read another sample's reply too.
    passes = Passes(reading=3 if job.method == "kto" else 1)
    expected = forecast([draw.encoded for draw in selection.draws], job.settings, passes, least)
    announce(job, expected)
    return selection, expected


def train_dpo(job: Job, samples: pl.DataFrame, encoder: ChatEncoder, log: Log) -> Metrics:
    selection, expected = _select(job, samples, encoder)
    rows = [
        {"prompt_ids": ids.prompt, "chosen_ids": ids.chosen, "rejected_ids": ids.rejected}
        for ids in (draw.encoded for draw in selection.draws)
    ]
    config = DPOConfig(**trainer_arguments(job, job.settings.dpo_learning_rate, expected), beta=job.settings.dpo_beta)
    model = base_model.load_to_train(job.settings, job.start)
    trainer = _DPO(model, args=config, train_dataset=Dataset.from_list(rows), processing_class=encoder.tokenizer)
    return run_trainer(trainer, job, log) | selection.report(job)


def train_kto(job: Job, samples: pl.DataFrame, encoder: ChatEncoder, log: Log) -> Metrics:
    selection, expected = _select(job, samples, encoder, least=2)
    encoded = [draw.encoded for draw in selection.draws]
    replies = [ids.chosen or ids.rejected for ids in encoded]
    # KTO estimates its reference point from prompts that are given another prompt's reply.
    rows = [
        {"prompt_ids": ids.prompt, "completion_ids": reply, "KL_completion_ids": other, "label": bool(ids.chosen)}
        for ids, reply, other in zip(encoded, replies, replies[-1:] + replies[:-1], strict=True)
    ]
    good = sum(bool(ids.chosen) for ids in encoded)
    config = KTOConfig(
        **trainer_arguments(job, job.settings.dpo_learning_rate, expected),
        beta=job.settings.dpo_beta,
        desirable_weight=len(rows) / (2 * max(good, 1)),
        undesirable_weight=len(rows) / (2 * max(len(rows) - good, 1)),
    )
    model = base_model.load_to_train(job.settings, job.start)
    trainer = _KTO(model, args=config, train_dataset=Dataset.from_list(rows), processing_class=encoder.tokenizer)
    return run_trainer(trainer, job, log) | selection.report(job)
