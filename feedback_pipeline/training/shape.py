"""What a base model's configuration says of it, before any weights are loaded."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from feedback_pipeline.encoders.pinned import REVISIONS
from feedback_pipeline.encoders.running import loading
from feedback_pipeline.training import packing

SETTING = "training.base_model"
_UNSTATED_CONTEXT = 8192


@dataclass(frozen=True)
class Shape:
    parameters: int
    layer_parameters: int
    """Without the embeddings and the output layer, which are never quantised."""
    layers: int
    width: int
    vocabulary: int
    context: int
    is_quantised: bool
    shares_starts: bool
    """What a batch's samples start with is computed once."""


def pinned(name: str, revision: str | None) -> str | None:
    return None if Path(name).is_dir() else revision or REVISIONS.get(name)


def config_of(name: str, revision: str | None) -> Any:
    with loading(name, SETTING):
        return AutoConfig.from_pretrained(name, revision=pinned(name, revision))


def sees_images(config: Any) -> bool:
    return config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES


def loader_of(config: Any) -> Any:
    """Of the class that the model was published as, which is what a server loads.

    Qwen3.5 also loads as a text model, but its layers then have other names, and an adapter for those fits no server.
    """
    return AutoModelForImageTextToText if sees_images(config) else AutoModelForCausalLM


@cache
def shape_of(name: str, revision: str | None) -> Shape:
    config = config_of(name, revision)
    with loading(name, SETTING), torch.device("meta"):
        model = loader_of(config).from_config(config)
    text, ends = config.get_text_config(), (model.get_input_embeddings(), model.get_output_embeddings())
    return Shape(
        parameters=model.num_parameters(),
        layer_parameters=model.num_parameters() - sum(weight.numel() for weight in {end.weight for end in ends}),
        layers=text.num_hidden_layers,
        width=text.hidden_size,
        vocabulary=text.vocab_size,
        context=getattr(text, "max_position_embeddings", None) or _UNSTATED_CONTEXT,
        is_quantised=hasattr(config, "quantization_config"),
        shares_starts=packing.can_pack(config),
    )
