"""The baseline for training: TRL's `SFTTrainer` as it comes, with LoRA on every linear layer and our precision."""

import random
import sys
from itertools import cycle
from pathlib import Path
from typing import Any

from datasets import Dataset, disable_progress_bars
from transformers import PrinterCallback
from trl import SFTConfig, SFTTrainer

from feedback_pipeline.contract.chat import Message
from feedback_pipeline.settings import Training
from feedback_pipeline.training import base_model
from feedback_pipeline.training.forward import reply_tokens
from feedback_pipeline.training.job import Metrics

_LEARNING_RATE = 1e-3  # TRL's own, 2e-5, is meant for full fine-tuning


class PackedSFTTrainer(SFTTrainer):
    """The same loss, without the work on padding and on each row's copy of the system prompt."""

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
        batch = {"input_ids": inputs["input_ids"], "reply_mask": inputs["labels"] != -100}
        return -reply_tokens(model, batch).log_probs.mean()


def plain_sft(
    edits: list[tuple[list[Message], str]],
    settings: Training,
    output: Path,
    is_packed: bool = False,
    start: Path | None = None,
) -> Metrics:
    """Each context with the text that was sent, in random order and round again, until the token budget is spent."""
    tokenizer, rows, tokens = base_model.load_tokenizer(settings.base_model, None), [], 0
    for context, sent in cycle(random.Random(0).sample(edits, len(edits))):
        reply = {"role": "assistant", "content": sent}
        size = len(tokenizer.encode(tokenizer.apply_chat_template([*context, reply], tokenize=False).rstrip()))
        if tokens + size > base_model.token_budget(settings, "sft"):
            break
        tokens += size
        rows.append({"prompt": context, "completion": [reply]})
    disable_progress_bars()
    config = SFTConfig(
        str(output),
        num_train_epochs=1,
        learning_rate=_LEARNING_RATE,
        bf16=str(base_model.dtype()) == "torch.bfloat16",
        use_cpu=not base_model.on_gpu(),
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **({"activation_checkpointing": False} if is_packed else {}),
    )
    layers = settings.lora_layers or sys.maxsize
    model = base_model.load_to_train(settings.model_copy(update={"lora_layers": layers}), start)
    kind = PackedSFTTrainer if is_packed else SFTTrainer
    trainer = kind(model, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
    trainer.remove_callback(PrinterCallback)
    loss = trainer.train().training_loss
    trainer.model.save_pretrained(str(output))
    return {"tokens": tokens, "loss": loss}
