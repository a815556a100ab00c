"""Tokens a CPU second, for our SFT and for TRL's `SFTTrainer` at its defaults, on the same samples in one run.

    python benchmarks/training.py SAMPLES [--samples-used 48] [--baseline-tokens 3000]

SAMPLES is a dataset version as Parquet, such as the closed loop leaves in SCRATCH. Ours has its three epochs, and
its tokens leave out the shared system prompt, where TRL's count it. Loading the model counts for all.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import polars as pl
from loop.plain import plain_sft

from feedback_pipeline.datasets.conversation import prompt_of
from feedback_pipeline.settings import Training
from feedback_pipeline.training import base_model, packing, sft
from feedback_pipeline.training.defaults import with_defaults
from feedback_pipeline.training.job import Job, Metrics


def ours(samples: pl.DataFrame, folder: Path, cached_bytes: int) -> Metrics:
    job = Job(method="sft", settings=with_defaults(Training()), folder=folder, output=folder / "adapter")
    with patch.object(packing, "CACHED_BYTES", cached_bytes):
        return sft.train(job, samples, base_model.load_encoder(job.settings), lambda *_: None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--samples-used", type=int, default=48)
    parser.add_argument("--baseline-tokens", type=int, default=3000)
    options = parser.parse_args()
    rows = pl.read_parquet(options.samples).filter(pl.col("kind").is_in(["sft", "anchor"]), split="train")
    rows, short = (
        rows.sort("sample_id").head(options.samples_used),
        with_defaults(Training(token_budget=options.baseline_tokens)),
    )
    edits = [(prompt_of(sample), sample["chosen"]) for sample in rows.iter_rows(named=True)]
    with tempfile.TemporaryDirectory() as scratch:
        trainers = {
            "TRL's defaults": lambda: plain_sft(edits, short, Path(scratch, "plain")),
            "ours, without the cached layers": lambda: ours(rows, Path(scratch, "uncached"), 0),
            "ours": lambda: ours(rows, Path(scratch, "ours"), packing.CACHED_BYTES),
        }
        for name, train in trainers.items():
            started = time.process_time()
            tokens = train()["tokens"]
            print(
                f"{name}: {tokens / (time.process_time() - started):.1f} tokens a second, over {tokens:,}", flush=True
            )
