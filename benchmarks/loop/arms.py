"""The ways of learning that the closed loop compares. Each takes the events so far, and gives what answers next."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
from loop import week
from loop.plain import plain_sft
from loop.serving import replies_of

from feedback_pipeline.home.folder import open_home
from feedback_pipeline.settings import Settings, Training
from feedback_pipeline.training import base_model, evaluation, preference, recipe, worker
from feedback_pipeline.training.encoding import ChatEncoder, Encoded, Sample
from feedback_pipeline.training.job import Job
from feedback_pipeline.training.substitutions import changed_runs
from feedback_pipeline.training.summaries import ASSETS

BASE = evaluation.ModelRef(Training().base_model, None, None)


class _UpToTheChange(ChatEncoder):
    """Cuts a pair off just after its first change, so that DPO's credit goes to nothing else."""

    def encode(self, sample: Sample) -> Encoded:
        ids = super().encode(sample)
        end = next((run.start for run in changed_runs(ids)), 0) + 3
        return Encoded(ids.prompt, ids.chosen[:end], ids.rejected[:end])


@dataclass(frozen=True)
class Lesson:
    """The events so far, and a folder for what is made of them. What is there already isn't made again."""

    events: list[week.Event]
    folder: Path
    later_stage_share: float

    @property
    def dataset(self) -> pl.DataFrame:
        return week.dataset_of(self.events, self.folder)

    def _once(self, name: str, make: Callable[[Path], object]) -> Path:
        if not any((output := self.folder / name).glob("*.safetensors")):
            print(f"{output}: {make(output)}", flush=True)
        return output

    def _stage(self, stage: str, output: Path, **settings: Any) -> tuple[Job, pl.DataFrame]:
        training = Training(recipe=list(ASSETS), later_stage_share=self.later_stage_share, **settings)
        plan = recipe.plan(stage, self.dataset, Settings(training=training), None)
        inputs = {"start": self.sft()} if stage in ("dpo", "ppo") else {}
        inputs |= {"reward_model": self.trained("reward_model")} if stage == "ppo" else {}
        work = output.with_name(f"{output.name}-work")
        return Job(method=plan.method, settings=training, folder=work, output=output, **inputs), plan.samples

    def trained(self, stage: str, name: str | None = None, **settings: Any) -> Path:
        return self._once(name or stage, lambda output: worker.run(*self._stage(stage, output, **settings)))

    def sft(self) -> Path:
        return self.trained("sft")

    def plain(self) -> Path:
        edits = [(event["context"], event["edited"]) for event in self.events]
        return self._once("plain", lambda output: plain_sft(edits, Training(), output, is_packed=True))

    def dpo_on_changes(self, sft_weight: float = 1.0) -> Path:
        def train(output: Path) -> object:
            job, samples = self._stage("dpo", output)
            encoder = _UpToTheChange(base_model.load_tokenizer(BASE.base_model, None), job.settings.max_length)
            return preference.train_dpo(job, samples, encoder, lambda *_: None, sft_weight)

        return self._once("dpo-on-changes" if sft_weight else "dpo-alone-on-changes", train)

    def passes(self, adapter: Path, live: Path | None) -> bool:
        """Offline evaluation, with the default settings."""
        if not (file := adapter / "verdict.json").exists():
            candidates = {"sft": replace(BASE, adapter=adapter)}
            background = evaluation.Background.of(open_home(self.folder / "home").tables, self.dataset, None)
            found = evaluation.evaluate(self.dataset, background, candidates, replace(BASE, adapter=live), Settings())
            figures = found.results["sft"].metrics() if found.results else {}
            for result in found.results.values():
                result.replies["test"].write_ndjson(adapter / "replies.jsonl")
            file.write_text(json.dumps({"passed": found.passed, "reasons": found.reasons} | figures, indent=1))
        verdict = json.loads(file.read_text())
        print(f"{adapter} {'passed' if verdict['passed'] else 'failed'}: {' '.join(verdict['reasons'])}", flush=True)
        return verdict["passed"]

    def fixed(self, requests: list[str], scratch: Path) -> list[str]:
        """The base model's replies, after every fix that a run drafts."""
        week.dataset_of(self.events, self.folder)
        return week.fixed(requests, replies_of(None, requests, scratch), self.folder)


ADAPTERS: dict[str, Callable[[Lesson], Path]] = {
    "plain SFT": Lesson.plain,
    "our SFT": Lesson.sft,
    "our SFT, unjudged": Lesson.sft,
    "+DPO": lambda lesson: lesson.trained("dpo"),
    "+PPO": lambda lesson: lesson.trained("ppo"),
    "+DPO, 4 times the rate": lambda lesson: lesson.trained("dpo", "dpo-faster", dpo_learning_rate=2e-4),
    "+DPO on the changed tokens": Lesson.dpo_on_changes,
    "+DPO on the changed tokens, with no SFT loss": lambda lesson: lesson.dpo_on_changes(sft_weight=0),
}
ARMS = ("nothing", "fixes", *ADAPTERS)
