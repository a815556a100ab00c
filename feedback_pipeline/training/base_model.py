"""Loading the base model and its adapters."""

import re
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, load_peft_weights
from transformers import AutoTokenizer, BitsAndBytesConfig
from transformers.utils import is_bitsandbytes_available, logging
from trl.trainer.utils import add_fused_lm_head

from feedback_pipeline.encoders.running import loading
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.settings import Training
from feedback_pipeline.training import hardware, packing
from feedback_pipeline.training.defaults import FullSettings
from feedback_pipeline.training.encoding import ChatEncoder
from feedback_pipeline.training.shape import SETTING, config_of, loader_of, pinned, sees_images, shape_of


def frozen_layers(settings: FullSettings) -> int:
    """How many of the first layers get no LoRA weights. No gradient goes through them."""
    return max(shape_of(settings.base_model, settings.base_revision).layers - settings.lora_layers, 0)


def revision_of(name: str, revision: str | None) -> str:
    """The Hub commit that a name stands for, or a hash of a folder's weights."""
    if Path(name).is_dir():
        return "local-" + digest([file_digest(file) for file in sorted(Path(name).glob("*.safetensors"))])
    with loading(name, SETTING):
        return Path(hf_hub_download(name, "config.json", revision=pinned(name, revision))).parent.name


def load_encoder(settings: Training) -> ChatEncoder:
    name, revision = settings.base_model, settings.base_revision
    with loading(name, SETTING):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=pinned(name, revision))
    if not tokenizer.chat_template:
        raise UserError(f"{name} has no chat template. Set {SETTING} to a chat or instruct model.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return ChatEncoder(
        tokenizer, settings.max_length or shape_of(name, revision).context, settings.chat_template_kwargs
    )


def _in_4_bits(dtype: torch.dtype) -> BitsAndBytesConfig:
    """As in the QLoRA paper (Dettmers et al., 2023)."""
    if not is_bitsandbytes_available():
        raise UserError("training.load_in_4bit needs bitsandbytes. Install feedback-pipeline with its `qlora` extra.")
    return BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )


def load_base(settings: Training) -> Any:
    """Straight onto this process's device. One that was published quantised stays as it is."""
    name, revision = settings.base_model, settings.base_revision
    logging.disable_progress_bar()
    # cuDNN's attention keeps a graph in host memory for every shape of input, and our batches all differ in shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    config, dtype = config_of(name, revision), getattr(torch, settings.precision or hardware.precision())
    options = {"dtype": dtype, "device_map": {"": hardware.own_device()}}
    if settings.load_in_4bit and not shape_of(name, revision).is_quantised:
        options["quantization_config"] = _in_4_bits(dtype)
    with loading(name, SETTING):
        model = loader_of(config).from_pretrained(name, revision=pinned(name, revision), **options)
    add_fused_lm_head(model)
    if packing.can_pack(config):
        packing.pack_batches(model)
    return model


def _language_layers(model: Any) -> str:
    """A pattern for the language model's linear layers. Text never reaches a vision tower, so it gets no gradient."""
    decoder = model.get_decoder()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    linear = {
        name.rpartition(".")[2] for name, module in decoder.named_modules() if isinstance(module, torch.nn.Linear)
    }
    return rf"{re.escape(prefix)}\.(.*\.)?({'|'.join(sorted(linear))})"


def load_to_train(settings: FullSettings, adapter: Path | None) -> Any:
    """The base model with a new LoRA adapter, or with a trainable copy of an existing one."""
    model = load_base(settings)
    if adapter:
        return PeftModel.from_pretrained(model, str(adapter), is_trainable=True)
    torch.manual_seed(settings.seed)
    has_vision = sees_images(model.config)
    frozen = "|".join(map(str, range(frozen_layers(settings))))
    lora = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        target_modules=_language_layers(model) if has_vision else "all-linear",
        exclude_modules=rf".*?\.(layers|h)\.({frozen})\..*" if frozen else None,
        # Without a task, peft records the model's class, and its Auto classes load that one.
        task_type=None if has_vision else "CAUSAL_LM",
        revision=pinned(settings.base_model, settings.base_revision),
    )
    return get_peft_model(model, lora)


def with_adapter(model: Any, adapter: Path | None) -> Any:
    """The same weights, with this adapter in the place of any other, ready to reply."""
    base = model.unload() if isinstance(model, PeftModel) else model
    return (PeftModel.from_pretrained(base, str(adapter)) if adapter else base).eval()


def load_to_reply(settings: Training, adapter: Path | None) -> Any:
    return with_adapter(load_base(settings), adapter)


@torch.no_grad()
def require_effect(settings: Training, adapter: Path, ids: list[int]) -> None:
    """Load a saved adapter as a server would. One that doesn't fit loads without an error, and does nothing."""
    model = load_to_reply(settings, adapter)
    if unplaced := set(load_peft_weights(str(adapter), "cpu")) - set(get_peft_model_state_dict(model)):
        raise UserError(f"The adapter doesn't fit {settings.base_model} as it is served: it has no {min(unplaced)}.")
    inputs = torch.tensor([ids], device=model.device)
    adapted = model(input_ids=inputs).logits
    with model.disable_adapter():
        if torch.equal(adapted, model(input_ids=inputs).logits):
            raise UserError(f"The adapter changes nothing in the output of {settings.base_model}.")
    if not adapted.isfinite().all():
        raise UserError("Training diverged: the adapter's output isn't finite. Lower the learning rate.")
