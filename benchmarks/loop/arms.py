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

from feedback_pipeline.settings import Settings, Training
from feedback_pipeline.training import base_model, evaluation, ppo, preference, recipe, reward_model, worker
from feedback_pipeline.training.encoding import ChatEncoder, Encoded, Sample
from feedback_pipeline.training.job import Job
from feedback_pipeline.training.substitutions import changed_runs
from feedback_pipeline.training.summaries import ASSETS
from feedback_pipeline.training.team_changes import TeamChanges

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

    def ppo_on_team_changes(self) -> Path:
        """The reward model can't tell which topic a statement belongs to, and the team's changes can."""

        def train(output: Path) -> object:
            job, samples = self._stage("ppo", output)
            team, model = TeamChanges(samples), reward_model.load(job.reward_model)
            sample_of = {sample["prompt"]: sample for sample in samples.iter_rows(named=True)}

            def score(prompts: list[str], replies: list[str]) -> list[float]:
                own = zip(prompts, replies, model.score(prompts, replies), strict=True)
                return [min(base, 0) - team.needed(sample_of[prompt], reply).count for prompt, reply, base in own]

            return ppo.train(job, samples, base_model.load_encoder(job.settings), lambda *_: None, score)

        return self._once("ppo-on-team-changes", train)

    def passes(self, adapter: Path, live: Path | None) -> bool:
        """Offline evaluation, with the default settings."""
        if not (file := adapter / "verdict.json").exists():
            candidates = {"sft": replace(BASE, adapter=adapter)}
            found = evaluation.evaluate(self.dataset, candidates, replace(BASE, adapter=live), Settings())
            figures = found.results["sft"].metrics() if found.results else {}
            for result in found.results.values():
                result.replies["test"].write_csv(adapter / "replies.csv")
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
    "+PPO on the team's changes": Lesson.ppo_on_team_changes,
}
ARMS = ("nothing", "fixes", *ADAPTERS)
