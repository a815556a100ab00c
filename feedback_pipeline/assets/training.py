"""From a dataset version to an evaluated adapter. The logic is in `feedback_pipeline.training`."""

from functools import partial
from typing import Any

import dagster as dg

from feedback_pipeline.datasets.stages import current_versions
from feedback_pipeline.datasets.versions import verified
from feedback_pipeline.home.assembly import audit_of
from feedback_pipeline.rollout.log import live_release
from feedback_pipeline.schemas import SAMPLES
from feedback_pipeline.stage import ByAgent, Result, by_agent
from feedback_pipeline.storage import outcomes
from feedback_pipeline.storage.tables import Stored
from feedback_pipeline.training.summaries import ASSETS, Evaluated, Trained
from feedback_pipeline.training.tracking import Tracker

from .resources import HomeResource
from .weekly import POOL, Events, Step, WeeklyGraph, materialise

_EVALUATION = "offline_evaluation"
_NOTHING = "no feedback to learn from"
# What each builds on, and what it is.
_ABOUT = {
    "sft_adapter": ([], "A LoRA adapter that imitates the users' fixes, with more credit on what they changed."),
    "dpo_adapter": (["sft_adapter"], "The SFT adapter taught to prefer fixes: by DPO, or by KTO on votes alone."),
    "reward_model": ([], "A model that scores replies as the users would, for PPO."),
    "ppo_adapter": (
        ["sft_adapter", "dpo_adapter", "reward_model"],
        "The last adapter, trained by PPO on its own replies.",
    ),
    _EVALUATION: (list(ASSETS.values()), "Each adapter against the live model. The best is a candidate if it passes."),
}


def _done(step: Step, agent: str, version: str) -> dict[str, Trained]:
    """What each stage of the recipe has made of this dataset version so far."""
    found: dict[str, ByAgent[Trained] | None] = {
        stage: outcomes.summary(step.home.tables, ASSETS[stage], step.week, ByAgent[Trained])
        for stage in step.settings.training.recipe
    }
    runs = {
        stage: summary.agents[agent] for stage in ASSETS if (summary := found.get(stage)) and agent in summary.agents
    }
    return {stage: run for stage, run in runs.items() if run.dataset_version == version}


def _train(stage: str, versions: dict[str, str], step: Step) -> Result:
    if stage not in step.settings.training.recipe:
        return Result(skipped="not in training.recipe")
    from feedback_pipeline.training.stages import train_agent  # here, so that the definitions load without torch

    home, made = step.home, {}
    for agent, version in versions.items():
        audit_of(home).require_passed(home.window(step.week))
        dataset, done = verified(home.models, version, home.masker()), _done(step, agent, version)
        made[agent] = run = train_agent(
            stage, step.week, dataset, done, Tracker(home.models, agent), step.settings, home.regression_file
        )
        if (
            stage == "sft"
            and isinstance(run, Trained)
            and (audit := audit_of(home).standing(step.week)).judged < audit.size
        ):
            unfinished = f"the week's audit isn't done: {audit.judged} of {audit.size} rows judged"
            run.warning = "; ".join(filter(None, (run.warning, unfinished)))
    return by_agent(made, _NOTHING)


def _evaluate(versions: dict[str, str], step: Step) -> Result:
    home = step.home
    made: dict[str, Evaluated | str] = dict.fromkeys(versions, "no adapter was trained")
    for agent, version in versions.items():
        if (done := _done(step, agent, version)).keys() - {"reward_model"}:
            from feedback_pipeline.training.stages import evaluate_agent

            dataset, live = verified(home.models, version, home.masker()), live_release(home.decisions, agent)
            made[agent] = evaluate_agent(
                dataset, done, live, Tracker(home.models, agent), step.settings, home.regression_file
            )
    return by_agent(made, _NOTHING)


def add_training_assets(graph: WeeklyGraph) -> None:
    def spec(name: str) -> dg.AssetSpec:
        deps = ["dataset_version", "regression_set", *_ABOUT[name][0]]
        settings = ["training", "datasets", "masking", *["evaluation"] * (name == _EVALUATION)]
        about: dict[str, Any] = {
            "group_name": "training",
            "kinds": {"pytorch", "mlflow"},
            "description": _ABOUT[name][1],
        }
        return dg.AssetSpec(name, deps=deps, skippable=True, **graph.options(name, deps, settings) | about)

    # One step for them all, since Dagster would skip whatever follows a step that the recipe leaves out.
    @dg.multi_asset(specs=list(map(spec, _ABOUT)), ins={"dataset_version": dg.AssetIn()}, can_subset=True, pool=POOL)
    def training(context: dg.AssetExecutionContext, home: HomeResource, dataset_version: Stored) -> Events:
        with home.opened() as folder:
            versions = current_versions(dataset_version.scan(SAMPLES), folder.calendar().current)
            works = {asset: partial(_train, stage, versions) for stage, asset in ASSETS.items()}
            for name, work in (works | {_EVALUATION: partial(_evaluate, versions)}).items():
                if dg.AssetKey(name) in context.selected_asset_keys:
                    yield from materialise(context, folder, dg.AssetKey(name), work)

    graph.definitions.append(training)
