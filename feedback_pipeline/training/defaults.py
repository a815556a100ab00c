"""What the absent training settings stand for. The base model decides how it learns, and the device only how much."""

import polars as pl

from feedback_pipeline.settings import Precision, Training
from feedback_pipeline.training import hardware
from feedback_pipeline.training.shape import shape_of

_PROMPT_CHARS = 5000  # that double what a token costs a small model
_SMALL_MODEL = 400_000_000  # parameters
# Chosen on the closed loop. Such a model trains on a CPU, in about 150 steps, which have to be long ones.
_FOR_SMALL = {
    "lora_layers": 10,
    "batch_size": 4,
    "learning_rate": 2e-3,
    "dpo_learning_rate": 5e-5,
    "ppo_learning_rate": 5e-5,
}
# From TRL's recipes for LoRA: every layer, and ten times the rates of full fine-tuning.
_FOR_LARGE = {"batch_size": 16, "learning_rate": 2e-4, "dpo_learning_rate": 5e-6, "ppo_learning_rate": 1e-5}


class FullSettings(Training):
    """With a dataset version and the code, they determine the adapter."""

    token_budget: int
    max_length: int
    batch_size: int
    learning_rate: float
    dpo_learning_rate: float
    ppo_learning_rate: float
    lora_layers: int
    precision: Precision

    def budget_of(self, method: str) -> int:
        return self.token_budget if method == "sft" else round(self.token_budget * self.later_stage_share)


def _token_budget(samples: pl.DataFrame | None) -> int:
    """A CPU's stands for some minutes' work, and each token has to attend to all of its prompt."""
    prompt_chars = (
        0 if samples is None or hardware.on_gpu() else samples["prompt"].str.len_chars().sort()[len(samples) // 2]
    )
    return int(hardware.token_budget() // (1 + prompt_chars // _PROMPT_CHARS))


def with_defaults(settings: Training, samples: pl.DataFrame | None = None) -> FullSettings:
    shape = shape_of(settings.base_model, settings.base_revision)
    by_model = {"max_length": shape.context, "lora_layers": shape.layers}
    by_size = _FOR_SMALL if shape.parameters < _SMALL_MODEL else _FOR_LARGE
    by_device = {"token_budget": _token_budget(samples), "precision": hardware.precision()}
    return FullSettings.model_validate(by_model | by_size | by_device | settings.model_dump(exclude_none=True))
