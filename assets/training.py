"""From a dataset version to an evaluated adapter. The logic is in `feedback_pipeline.training`."""

from datetime import date

import dagster as dg

from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.receipts import Report
from feedback_pipeline.rollout.log import live_release

from .reporting import Results, materialise
from .resources import HomeResource, weekly_partitions

# Each asset's stage of the recipe, what it builds on, and what it is.
_TRAINED = {
    "sft_adapter": ("sft", [], "A LoRA adapter that imitates the users' fixes, with more credit on what they changed."),
    "dpo_adapter": (
        "dpo",
        ["sft_adapter"],
        "The SFT adapter taught to prefer fixes: by DPO, or by KTO on votes alone.",
    ),
    "reward_model": ("reward_model", [], "A model that scores replies as the users would, for PPO."),
    "ppo_adapter": ("ppo", ["dpo_adapter", "reward_model"], "The last adapter, trained by PPO on its own replies."),
}


def _evaluate(home: Home, week: date) -> Report:
    from feedback_pipeline.training import stages  # here, so that loading the definitions doesn't load torch

    return stages.evaluate_week(live_release, home, week)


def _trained_asset(name: str, weeks: dg.WeeklyPartitionsDefinition) -> dg.AssetsDefinition:
    stage, builds_on, description = _TRAINED[name]

    def train(home: Home, week: date) -> Report:
        from feedback_pipeline.training import stages

        return stages.train_week(stage, home, week)

    @dg.asset(
        name=name,
        description=f"{description} One MLflow run for each agent, if `training.recipe` has {stage}.",
        group_name="training",
        partitions_def=weeks,
        kinds={"scikitlearn" if stage == "reward_model" else "pytorch", "mlflow"},
        deps=["dataset_version", *builds_on],
    )
    def trained(context: dg.AssetExecutionContext, home: HomeResource) -> Results:
        yield from materialise(context, home, train)

    return trained


def training_assets(loaded: Home) -> list[dg.AssetsDefinition]:
    weeks = weekly_partitions(loaded)

    @dg.asset(
        group_name="training",
        partitions_def=weeks,
        kinds={"pytorch", "mlflow"},
        deps=["sft_adapter", "dpo_adapter", "ppo_adapter"],
    )
    def offline_evaluation(context: dg.AssetExecutionContext, home: HomeResource) -> Results:
        """Each adapter against the live model. The best on validation is a candidate if it passes on test."""
        yield from materialise(context, home, _evaluate)

    return [*(_trained_asset(name, weeks) for name in _TRAINED), offline_evaluation]
