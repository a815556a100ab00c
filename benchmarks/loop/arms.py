"""The ways of learning that the closed loop compares. Each makes an adapter of a week's events."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl
from loop import week
from loop.serving import prompt_of

from feedback_pipeline.contract import chat
from feedback_pipeline.settings import Settings, Training
from feedback_pipeline.training import recipe, sft, teacher, worker
from feedback_pipeline.training.defaults import with_defaults
from feedback_pipeline.training.job import Job
from feedback_pipeline.training.summaries import ASSETS

PARTS = ("distillation", "patterns", "recombining")


@dataclass(frozen=True)
class Lesson:
    """A week's events, and a folder for what is made of them. What is there already isn't made again."""

    events: list[week.Event]
    folder: Path
    seed: int

    def trained(
        self,
        stage: str,
        name: str,
        change: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone,
        **settings: Any,
    ) -> Path:
        if not any((output := self.folder / name).glob("*.safetensors")):
            training = with_defaults(Training(recipe=list(ASSETS), seed=self.seed, **settings))
            plan = recipe.plan(stage, week.dataset_of(self.events, self.folder), Settings(training=training), None)
            inputs = {"start": self.sft()} if stage in ("dpo", "ppo") else {}
            inputs |= {"reward_model": self.trained("reward_model", "reward_model")} if stage == "ppo" else {}
            job = Job(method=plan.method, settings=training, folder=output / "work", output=output, **inputs)
            print(f"{output}, by {plan.method}: {worker.run(job, change(plan.samples))}", flush=True)
        return output

    def sft(self) -> Path:
        return self.trained("sft", "sft")

    def with_parts(
        self, count: int, change: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone, name: str = ""
    ) -> Path:
        """SFT with only the first of `PARTS`."""
        without = {
            "distillation": patch.object(teacher, "base_wrote", lambda *_: False),
            "patterns": patch.object(sft, "signs_in", lambda _: []),
            "recombining": patch.object(sft, "with_recombined", lambda samples, *_: samples),
        }
        with ExitStack() as stack:
            for part in PARTS[count:]:
                stack.enter_context(without[part])
            return self.trained("sft", name or f"parts-{count}", change)

    def undistilled(self) -> Path:
        with patch.object(teacher, "base_wrote", lambda *_: False):
            return self.with_parts(2, name="undistilled")

    def as_sent(self) -> Path:
        """With none of the parts, on every reply of the week as it was sent, and with no draft beside it."""

        def uncleaned(samples: pl.DataFrame) -> pl.DataFrame:
            blank = samples.row(0, named=True) | {"kind": "sft", "rejected": None, "weight": 1.0, "entity_fix": False}
            rows = [
                blank
                | {"sample_id": event["event_id"], "chosen": event["edited"]}
                | {"prompt": chat.to_json(prompt_of(chat.request_of(event["context"])))}
                for event in self.events
            ]
            return pl.from_dicts(rows, samples.schema)

        return self.with_parts(0, uncleaned, "as-sent")


ADAPTERS: dict[str, Callable[[Lesson], Path]] = {
    "as sent": Lesson.as_sent,
    "cleaned": lambda lesson: lesson.with_parts(0),
    "+distillation": lambda lesson: lesson.with_parts(1),
    "+patterns": lambda lesson: lesson.with_parts(2),
    "undistilled": Lesson.undistilled,
    "SFT": Lesson.sft,
    "+Muon": lambda lesson: lesson.trained("sft", "muon", optimizer="muon", learning_rate=5e-3),
    "DPO": lambda lesson: lesson.trained("dpo", "dpo"),
    "PPO": lambda lesson: lesson.trained("ppo", "ppo"),
}
ARMS = ("nothing", "fixes", *ADAPTERS)
