"""Tokens a CPU second, for our SFT and for TRL's `SFTTrainer` at its defaults, on the same samples in one run.

    python benchmarks/training.py SAMPLES [--baseline-tokens 6000]

SAMPLES is a dataset version as Parquet, such as the closed loop leaves in SCRATCH. Ours has its default budget,
since its rate depends on how often a sample comes round again. TRL's doesn't. Loading the model counts for all.
"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl
from loop.plain import plain_sft

from feedback_pipeline.datasets.conversation import prompt_of
from feedback_pipeline.settings import Training
from feedback_pipeline.training import base_model, sft
from feedback_pipeline.training.job import Job

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--baseline-tokens", type=int, default=6000)
    options = parser.parse_args()
    samples = pl.read_parquet(options.samples).filter(pl.col("kind").is_in(["sft", "anchor"]), split="train")
    settings, short = Training(), Training(token_budget=options.baseline_tokens)
    shaped = short.model_copy(update={"lora_layers": base_model.CPU_LAYERS})
    edits = [(prompt_of(sample), sample["chosen"]) for sample in samples.iter_rows(named=True)]
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(method="sft", settings=settings, folder=Path(scratch), output=Path(scratch, "ours"))
        trainers = {
            "TRL's defaults": lambda: plain_sft(edits, short, Path(scratch, "plain")),
            "TRL's defaults, with LoRA on our layers alone": lambda: plain_sft(edits, shaped, Path(scratch, "shaped")),
            "ours": lambda: sft.train(job, samples, base_model.load_encoder(settings), lambda *_: None),
        }
        for name, train in trainers.items():
            started = time.process_time()
            tokens = train()["tokens"]
            print(
                f"{name}: {tokens / (time.process_time() - started):.1f} tokens a second, over {tokens:,}", flush=True
            )
