"""Doing a job: in this process, or in one process for each GPU through accelerate."""

import gc
import json
import subprocess
import sys
from pathlib import Path

import polars as pl

from feedback_pipeline.errors import UserError
from feedback_pipeline.training import base_model, hardware, ppo, preference, reward_model, sft
from feedback_pipeline.training.job import Job, Metrics, is_first_process
from feedback_pipeline.training.tracking import curve_logger

_TRAINERS = {"sft": sft.train, "dpo": preference.train_dpo, "kto": preference.train_kto, "ppo": ppo.train}


def _work(job: Job) -> Metrics:
    samples, settings = pl.read_parquet(job.samples_file, glob=False), job.settings
    if job.method == "reward_model":
        newest = samples.sort("timestamp", "sample_id").tail(reward_model.MAX_SAMPLES)
        reward_model.fit(newest, settings.seed).save(job.output)
        job.record_used(newest["sample_id"])
        used = newest.height
        return {"samples": samples.height, "samples_used": used, "samples_unused": samples.height - used}
    encoder = base_model.load_encoder(settings)
    metrics = _TRAINERS[job.method](job, samples, encoder, curve_logger(job.tracking))
    if is_first_process():  # the one that saved it
        gc.collect()  # a trainer refers to itself, and would keep its model in memory beside the next
        base_model.require_effect(settings, job.output, encoder.prompt_ids([{"role": "user", "content": "Hello"}]))
    return metrics


def run(job: Job, samples: pl.DataFrame, processes: int | None = None) -> Metrics:
    job.folder.mkdir(parents=True, exist_ok=True)
    samples.write_parquet(job.samples_file)
    processes = processes or hardware.processes()
    if processes <= 1 or job.method == "reward_model":
        return _work(job)
    description = job.folder / "job.json"
    description.write_text(job.model_dump_json(), encoding="utf-8")
    # accelerate takes its place in the group from torch's launcher, on GPUs and on CPUs alike.
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    if subprocess.run([sys.executable, *launch, "-m", __name__, str(description)], stdout=sys.__stderr__).returncode:
        raise UserError(f"Training {job.method} in {processes} processes failed. Their output is above.")
    metrics: Metrics = json.loads((job.folder / "metrics.json").read_text())
    return metrics


if __name__ == "__main__":
    launched = Job.model_validate_json(Path(sys.argv[1]).read_text(encoding="utf-8"))
    measured = _work(launched)
    if is_first_process():
        (launched.folder / "metrics.json").write_text(json.dumps(measured))
