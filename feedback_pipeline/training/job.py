"""One piece of training, described completely, so that another process can do it."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from transformers import PrinterCallback, TrainerCallback

from feedback_pipeline.progress import say, track
from feedback_pipeline.storage.files import write_text
from feedback_pipeline.training import hardware
from feedback_pipeline.training.defaults import FullSettings
from feedback_pipeline.training.forecast import Forecast

Method = Literal["sft", "dpo", "kto", "reward_model", "ppo"]
Log = Callable[[int, dict[str, float]], None]
Metrics = dict[str, float]


class Job(BaseModel, frozen=True):
    method: Method
    settings: FullSettings
    folder: Path
    """Holds the training samples and the checkpoints. What is trained goes to `output`."""
    output: Path
    start: Path | None = None
    """The adapter to go on from."""
    reward_model: Path | None = None
    tracking: tuple[str, str] | None = None
    """MLflow's address, and the run that gets the curves."""

    @property
    def samples_file(self) -> Path:
        return self.folder / "samples.parquet"

    def record_used(self, sample_ids: Iterable[str]) -> None:
        write_text(self.folder / "used.txt", "\n".join(sorted(set(sample_ids))))

    def used(self) -> list[str]:
        return (self.folder / "used.txt").read_text().split()


def announce(job: Job, forecast: Forecast) -> None:
    if is_first_process():
        say(f"Training {job.method} on the {hardware.device().upper()} should take {forecast}.")


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def mixed_precision(settings: FullSettings) -> Literal["bf16", "fp16", "no"]:
    """In float16, small gradients round to nothing unless the loss is scaled up. Only GPUs have a scaler."""
    if settings.precision == "float16" and hardware.on_gpu():
        return "fp16"
    return "bf16" if settings.precision == "bfloat16" else "no"


def trainer_arguments(job: Job, learning_rate: float, forecast: Forecast) -> dict[str, Any]:
    """What every TRL trainer here is configured with. The samples arrive chosen, encoded and in order."""
    return {
        "output_dir": str(job.folder / "checkpoints"),
        "per_device_train_batch_size": forecast.at_once,
        "gradient_accumulation_steps": max(job.settings.batch_size // forecast.at_once, 1),
        "num_train_epochs": 1,
        "train_sampling_strategy": "sequential",
        "learning_rate": learning_rate,
        "seed": job.settings.seed,
        "max_length": None,
        "pad_to_multiple_of": None,
        "remove_unused_columns": False,
        "use_cpu": not hardware.on_gpu(),
        "bf16": mixed_precision(job.settings) == "bf16",
        "fp16": mixed_precision(job.settings) == "fp16",
        "activation_checkpointing": hardware.recomputes_activations(),
        "ddp_find_unused_parameters": False,
        "dataloader_pin_memory": hardware.device() == "cuda",
        "save_steps": job.settings.checkpoint_steps or 0.1,  # a share of the steps
        "save_total_limit": 2,
        "logging_steps": 1,
        "report_to": "none",
        "disable_tqdm": True,
    }


class _Reporter(TrainerCallback):  # type: ignore[misc]
    def __init__(self, method: str, log: Log) -> None:
        self._method, self._log = method, log

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar = track(range(state.global_step, state.max_steps), f"Training {self._method}")
        next(self._bar, None)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        next(self._bar, None)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if state.is_world_process_zero and "loss" in logs:
            self._log(state.global_step, {name: float(value) for name, value in logs.items()})


def run_trainer(trainer: Any, job: Job, log: Log) -> Metrics:
    """Train, from the last whole checkpoint if there is one, and save the adapter."""
    # A twentieth of the steps, rounded down: the first of a warm-up learns nothing, and may be the only one.
    trainer.args.warmup_steps = len(trainer.train_dataset) // (20 * job.settings.batch_size * trainer.args.world_size)
    for weights in filter(lambda weights: weights.requires_grad, trainer.model.parameters()):
        weights.data = weights.data.float()  # TRL gives a 4-bit model's bfloat16, in which a small step rounds away
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_Reporter(job.method, log))
    # The trainer writes this file last, so a checkpoint that was cut short lacks it.
    saved = [file.parent for file in Path(trainer.args.output_dir).glob("*/trainer_state.json") if file.stat().st_size]
    checkpoint = max(saved, key=lambda folder: int(folder.name.rpartition("-")[2]), default=None)
    result = trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    if trainer.is_world_process_zero():
        trainer.model.save_pretrained(str(job.output), selected_adapters=["default"])
    return {"steps": result.global_step, "seconds": result.metrics["train_runtime"]}
