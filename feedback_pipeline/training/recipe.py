"""Which samples each stage of the recipe learns from, and which method it uses on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.datasets.conversation import IMITATED
from feedback_pipeline.settings import Settings
from feedback_pipeline.text.scripts import words_only
from feedback_pipeline.training.job import Method
from feedback_pipeline.training.regression import regression_cases

T = TypeVar("T")


@dataclass(frozen=True)
class TrainingPlan:
    method: Method
    samples: pl.DataFrame


def _request(prompt: str) -> str:
    return words_only(chat.request_of(chat.messages_of(prompt)))


def plan(stage: str, dataset: pl.DataFrame, settings: Settings, regression_file: Path | None) -> TrainingPlan | str:
    """What a stage trains on, or why it is skipped."""
    if stage not in settings.training.recipe:
        return "not in training.recipe"
    reserved = {_request(case["prompt"]) for case in regression_cases(regression_file)}
    train = dataset.filter(split="train")
    train = train.filter(pl.Series([_request(prompt) not in reserved for prompt in train["prompt"]], dtype=pl.Boolean))
    imitated = train.filter(pl.col("kind").is_in(IMITATED))
    pairs, votes = train.filter(kind="preference"), train.filter(kind="unpaired")
    needed = settings.datasets.min_train_samples
    if imitated.filter(pl.col("kind") != "anchor").height < needed:
        # A team without edits still has the replies that its users chose or praised.
        imitated = train.filter(
            ~pl.col("kind").is_in(["prompt_rewrite", "anchor"]),
            pl.coalesce("chosen", "chosen_tool_calls").is_not_null(),
        )
        # An edit is both an SFT sample and a pair, and counts once.
        imitated = imitated.sort(pl.col("kind") != "sft", maintain_order=True)
        imitated = imitated.unique("event_id", keep="first", maintain_order=True)
    has_both_votes = 0 < votes["chosen"].null_count() < votes.height
    # Pairs that were put together from votes are still only votes.
    stated_pairs = pairs.filter(pl.col("event_ids").list.len() == 1)
    uses_kto = stated_pairs.height < needed <= votes.height and has_both_votes
    chosen = {
        "sft": TrainingPlan("sft", imitated),
        "dpo": TrainingPlan("kto", votes) if uses_kto else TrainingPlan("dpo", pairs),
        "reward_model": TrainingPlan("reward_model", pl.concat([pairs, votes])),
        "ppo": TrainingPlan("ppo", imitated.filter(pl.col("kind") != "critique")),
    }[stage]
    if chosen.samples.height < needed:
        return f"too few samples to train on: {chosen.samples.height}, of {needed} needed"
    return chosen


def inputs(stage: str, done: Mapping[str, T]) -> dict[str, T] | str:
    """What a stage builds on among the stages that are done, keyed as `Job` names them; or why it can't run."""
    needs = {"dpo": ["sft"], "ppo": ["sft", "reward_model"]}.get(stage, [])
    if missing := [name for name in needs if name not in done]:
        return f"{missing[0]} wasn't trained"
    if stage == "ppo":
        return {"start": done.get("dpo") or done["sft"], "reward_model": done["reward_model"]}
    return {"start": done["sft"]} if needs else {}
