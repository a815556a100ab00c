"""The ways of learning that the closed loop compares. Each makes an adapter of a week's events."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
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

_SWITCHED_OFF = {
    "distillation": patch.object(teacher, "base_wrote", lambda *_: False),
    "patterns": patch.object(sft, "signs_in", lambda _: []),
}


@dataclass(frozen=True)
class Lesson:
    """A week's events, and a folder for what is made of them. What is there already isn't made again."""

    events: list[week.Event]
    folder: Path
    seed: int

    def trained(self, stage: str, name: str = "", as_sent: bool = False) -> Path:
        if not any((output := self.folder / (name or stage)).glob("*.safetensors")):
            training = with_defaults(Training(recipe=list(ASSETS), seed=self.seed))
            plan = recipe.plan(stage, week.dataset_of(self.events, self.folder), Settings(training=training), None)
            inputs = {"start": self.trained("sft")} if stage in ("dpo", "ppo") else {}
            inputs |= {"reward_model": self.trained("reward_model")} if stage == "ppo" else {}
            job = Job(method=plan.method, settings=training, folder=output / "work", output=output, **inputs)
            metrics = worker.run(job, self._as_sent(plan.samples) if as_sent else plan.samples)
            print(f"{output}, by {plan.method}: {metrics}", flush=True)
        return output

    def without(self, *parts: str, as_sent: bool = False) -> Path:
        with ExitStack() as stack:
            for part in parts:
                stack.enter_context(_SWITCHED_OFF[part])
            return self.trained("sft", "as-sent" if as_sent else "-".join(["without", *parts]), as_sent)

    def _as_sent(self, samples: pl.DataFrame) -> pl.DataFrame:
        """Every reply of the week, with no draft beside it."""
        blank = samples.row(0, named=True) | {"kind": "sft", "rejected": None, "weight": 1.0, "entity_fix": False}
        rows = []
        for event in self.events:
            prompt = chat.to_json(prompt_of(chat.request_of(event["context"])))
            rows.append(blank | {"sample_id": event["event_id"], "prompt": prompt, "chosen": event["edited"]})
        return pl.from_dicts(rows, samples.schema)


ADAPTERS: dict[str, Callable[[Lesson], Path]] = {
    "as sent": lambda lesson: lesson.without("distillation", "patterns", as_sent=True),
    "cleaned": lambda lesson: lesson.without("distillation", "patterns"),
    "distillation": lambda lesson: lesson.without("patterns"),
    "patterns": lambda lesson: lesson.without("distillation"),
    "SFT": lambda lesson: lesson.trained("sft"),
    "DPO": lambda lesson: lesson.trained("dpo"),
    "PPO": lambda lesson: lesson.trained("ppo"),
}
ARMS = ("nothing", "fixes", *ADAPTERS)
