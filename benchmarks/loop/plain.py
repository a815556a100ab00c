"""The baseline for training: TRL's `SFTTrainer` as it comes, with LoRA on every linear layer and our precision."""

import random
from itertools import cycle
from pathlib import Path

import torch
from datasets import Dataset, disable_progress_bars
from peft import LoraConfig
from transformers import AutoModelForCausalLM, PrinterCallback
from trl import SFTConfig, SFTTrainer

from feedback_pipeline.contract.chat import Message
from feedback_pipeline.training import base_model, hardware
from feedback_pipeline.training.defaults import FullSettings
from feedback_pipeline.training.job import Metrics

_LEARNING_RATE = 1e-3  # TRL's own, 2e-5, is meant for full fine-tuning


def plain_sft(edits: list[tuple[list[Message], str]], settings: FullSettings, output: Path) -> Metrics:
    """Each context with its reply, in random order and round again, until the token budget is spent on all of it."""
    tokenizer, rows, tokens = base_model.load_encoder(settings).tokenizer, [], 0
    for context, sent in cycle(random.Random(0).sample(edits, len(edits))):
        reply = {"role": "assistant", "content": sent}
        size = len(tokenizer.encode(tokenizer.apply_chat_template([*context, reply], tokenize=False).rstrip()))
        if tokens + size > settings.token_budget:
            break
        tokens += size
        rows.append({"prompt": context, "completion": [reply]})
    disable_progress_bars()
    config = SFTConfig(
        str(output),
        num_train_epochs=1,
        learning_rate=_LEARNING_RATE,
        bf16=settings.precision == "bfloat16",
        use_cpu=not hardware.on_gpu(),
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_pretrained(settings.base_model, dtype=getattr(torch, settings.precision)),
        config,
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
        peft_config=LoraConfig(r=settings.lora_rank, lora_alpha=settings.lora_alpha, target_modules="all-linear"),
    )
    trainer.remove_callback(PrinterCallback)
    return {"tokens": tokens, "loss": trainer.train().training_loss}
