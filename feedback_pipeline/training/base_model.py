"""Loading the base model and its adapters, on the device and at the precision that suit the machine."""

import re
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, load_peft_weights
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
from transformers.utils import logging

from feedback_pipeline.encoders.pinned import REVISIONS
from feedback_pipeline.encoders.running import loading
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.settings import Training
from feedback_pipeline.training.encoding import ChatEncoder

CPU_LAYERS = 10
_SETTING = "training.base_model"


def device() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


def on_gpu() -> bool:
    return device() != "cpu"


def recomputes_activations() -> bool:
    """It trades a third of the speed for memory, which is only scarce on a GPU."""
    return on_gpu()


def dtype() -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device() == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = not on_gpu() and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def token_budget(settings: Training, method: str) -> int:
    of_sft = settings.token_budget or (20_000_000 if on_gpu() else 60_000)
    return of_sft if method == "sft" else round(of_sft * settings.later_stage_share)


def learning_rate(settings: Training) -> float:
    """A CPU's budget allows about 150 steps, which have to be long ones."""
    return settings.learning_rate or (5e-4 if on_gpu() else 5e-3)


def frozen_layers(settings: Training, config: Any) -> int:
    """How many of the first layers get no LoRA weights. No gradient goes through them, which a CPU can ill afford."""
    total = config.get_text_config().num_hidden_layers
    return max(total - (settings.lora_layers or (total if on_gpu() else CPU_LAYERS)), 0)


def revision_of(name: str, revision: str | None) -> str:
    """The Hub commit that a name stands for, or a hash of a folder's weights."""
    if Path(name).is_dir():
        return "local-" + digest([file_digest(file) for file in sorted(Path(name).glob("*.safetensors"))])
    with loading(name, _SETTING):
        return Path(hf_hub_download(name, "config.json", revision=_pinned(name, revision))).parent.name


def _pinned(name: str, revision: str | None) -> str | None:
    return None if Path(name).is_dir() else revision or REVISIONS.get(name)


def load_tokenizer(name: str, revision: str | None) -> Any:
    with loading(name, _SETTING):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=_pinned(name, revision))
    if not tokenizer.chat_template:
        raise UserError(f"{name} has no chat template. Set {_SETTING} to a chat or instruct model.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def load_encoder(settings: Training) -> ChatEncoder:
    tokenizer = load_tokenizer(settings.base_model, settings.base_revision)
    return ChatEncoder(tokenizer, settings.max_length, settings.chat_template_kwargs)


def _sees_images(config: Any) -> bool:
    return config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES


def _load_base(name: str, revision: str | None) -> Any:
    """As the class that it was published as, which is what a server loads.

    Qwen3.5 also loads as a text model, but its layers then have other names, and an adapter for those fits no server.
    """
    logging.disable_progress_bar()
    # cuDNN's attention keeps a graph in host memory for every shape of input, and our batches all differ in shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    with loading(name, _SETTING):
        config = AutoConfig.from_pretrained(name, revision=_pinned(name, revision))
        loader = AutoModelForImageTextToText if _sees_images(config) else AutoModelForCausalLM
        return loader.from_pretrained(name, revision=_pinned(name, revision), dtype=dtype())


def _language_layers(model: Any) -> str:
    """A pattern for the language model's linear layers. Text never reaches a vision tower, so it gets no gradient."""
    decoder = model.get_decoder()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    linear = {
        name.rpartition(".")[2] for name, module in decoder.named_modules() if isinstance(module, torch.nn.Linear)
    }
    return rf"{re.escape(prefix)}\.(.*\.)?({'|'.join(sorted(linear))})"


def load_to_train(settings: Training, adapter: Path | None) -> Any:
    """The base model with a new LoRA adapter, or with a trainable copy of an existing one."""
    model = _load_base(settings.base_model, settings.base_revision)
    if adapter:
        return PeftModel.from_pretrained(model, str(adapter), is_trainable=True)
    torch.manual_seed(settings.seed)
    sees_images = _sees_images(model.config)
    frozen = "|".join(map(str, range(frozen_layers(settings, model.config))))
    lora = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        target_modules=_language_layers(model) if sees_images else "all-linear",
        exclude_modules=rf".*?\.(layers|h)\.({frozen})\..*" if frozen else None,
        # Without a task, peft records the model's class, and its Auto classes load that one.
        task_type=None if sees_images else "CAUSAL_LM",
        revision=_pinned(settings.base_model, settings.base_revision),
    )
    return get_peft_model(model, lora)


@torch.no_grad()
def require_effect(settings: Training, adapter: Path, ids: list[int]) -> None:
    """Load a saved adapter as a server would. One that doesn't fit loads without an error, and does nothing."""
    model = PeftModel.from_pretrained(_load_base(settings.base_model, settings.base_revision), str(adapter))
    if unplaced := set(load_peft_weights(str(adapter), "cpu")) - set(get_peft_model_state_dict(model)):
        raise UserError(f"The adapter doesn't fit {settings.base_model} as it is served: it has no {min(unplaced)}.")
    model, inputs = model.to(device()).eval(), torch.tensor([ids], device=device())
    adapted = model(input_ids=inputs).logits
    with model.disable_adapter():
        if torch.equal(adapted, model(input_ids=inputs).logits):
            raise UserError(f"The adapter changes nothing in the output of {settings.base_model}.")
    if not adapted.isfinite().all():
        raise UserError("Training diverged: the adapter's output isn't finite. Lower the learning rate.")


def load_to_reply(name: str, revision: str | None, adapter: Path | None) -> Any:
    model = _load_base(name, revision)
    if adapter:
        model = PeftModel.from_pretrained(model, str(adapter))
        if dtype() == torch.float32:  # in bfloat16, merging would round much of the adapter away
            model = model.merge_and_unload()
    return model.to(device()).eval()
