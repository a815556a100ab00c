"""From a dataset version to an evaluated adapter. The logic is in `feedback_pipeline.training`."""

from collections.abc import Mapping
from functools import partial

import dagster as dg

from feedback_pipeline.assets.building import Events, WeekBuild
from feedback_pipeline.assets.datasets import require_sound_window
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.metadata import metadata_of, run_links
from feedback_pipeline.assets.specs import Group, weekly_out
from feedback_pipeline.audit.standing import Audit
from feedback_pipeline.datasets.stages import current_versions
from feedback_pipeline.datasets.versions import verified
from feedback_pipeline.events.store import calendar
from feedback_pipeline.masking.mask import masker_of
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.rollout.log import live_release
from feedback_pipeline.schemas import EVENTS, SAMPLES
from feedback_pipeline.settings import Settings
from feedback_pipeline.stage import ByAgent, Result, by_agent
from feedback_pipeline.storage.tables import Stored
from feedback_pipeline.training.code_version import code_version
from feedback_pipeline.training.summaries import ASSETS, Evaluated, Trained
from feedback_pipeline.training.tracking import Tracker, ui_url

EVALUATION = "offline_evaluation"
_NOTHING = "no feedback to learn from"
_DESCRIPTIONS = {
    "sft_adapter": "A LoRA adapter that imitates the users' fixes, with more credit on what they changed.",
    "dpo_adapter": "The SFT adapter taught to prefer fixes: by DPO, or by KTO on votes alone.",
    "reward_model": "A model that scores replies as the users would, for PPO.",
    "ppo_adapter": "The last adapter, trained by PPO on its own replies.",
    EVALUATION: "Each adapter against the live model. The best is a candidate if it passes.",
}
_BUILDS_ON = {
    "dpo_adapter": ["sft_adapter"],
    "ppo_adapter": ["sft_adapter", "dpo_adapter", "reward_model"],
    EVALUATION: list(ASSETS.values()),
}

Runs = Mapping[str, ByAgent[Trained]]
"""By the stage of the recipe."""


def _runs_on(runs: Runs, agent: str, version: str) -> dict[str, Trained]:
    found = {stage: made.agents[agent] for stage, made in runs.items() if agent in made.agents}
    return {stage: run for stage, run in found.items() if run.dataset_version == version}


def _train(
    stage: str, versions: dict[str, str], runs: Runs, build: WeekBuild, models: ModelStore, settings: Settings
) -> Result:
    from feedback_pipeline.training.stages import train_agent  # here, so that the definitions load without torch

    audit, trained = Audit(build.tables, models.decisions, settings.audit), {}
    for agent, version in versions.items():
        audit.require_passed(build.window)
        dataset = verified(models, version, masker_of(settings.masking, build.tables.scan(EVENTS)))
        trained[agent] = run = train_agent(
            stage, build.week, dataset, _runs_on(runs, agent, version), Tracker(models, agent), settings
        )
        standing = audit.standing(build.week) if stage == "sft" else None
        if standing and standing.judged < standing.size and isinstance(run, Trained):
            unfinished = f"the week's audit isn't done: {standing.judged} of {standing.size} rows judged"
            run.warning = "; ".join(filter(None, (run.warning, unfinished)))
    return by_agent(trained, _NOTHING)


def _evaluate(versions: dict[str, str], runs: Runs, build: WeekBuild, models: ModelStore, settings: Settings) -> Result:
    evaluated: dict[str, Evaluated | str] = dict.fromkeys(versions, "no adapter was trained")
    for agent, version in versions.items():
        if (done := _runs_on(runs, agent, version)).keys() - {"reward_model"}:
            from feedback_pipeline.training.stages import evaluate_agent

            dataset = verified(models, version, masker_of(settings.masking, build.tables.scan(EVENTS)))
            live = live_release(models.decisions, agent)
            evaluated[agent] = evaluate_agent(dataset, done, live, Tracker(models, agent), settings)
    return by_agent(evaluated, _NOTHING)


def training_assets(home: HomeInfo) -> dg.AssetsDefinition:
    """The stages of the recipe and their evaluation. They are one step, or Dagster would skip all after a skip."""
    stages = {asset: stage for stage, asset in ASSETS.items() if stage in home.settings.training.recipe}
    outs, upstream = {}, {}
    for name in (*stages, EVALUATION):
        sections = ["training", "datasets", "masking", *(["evaluation", "llm", "judge"] if name == EVALUATION else [])]
        outs[name] = weekly_out(
            home,
            name,
            Group.TRAINING,
            kinds={"pytorch", "mlflow"},
            settings=home.settings.only(*sections),
            description=_DESCRIPTIONS[name],
            code=code_version(),
        )
        builds_on = [asset for asset in _BUILDS_ON.get(name, ()) if asset in stages]
        upstream[name] = set(map(home.key, ["dataset_version", "regression_set", *builds_on]))
    upstream[EVALUATION].add(home.key("patterns"))

    @dg.multi_asset(
        name=home.name("training"),
        outs=outs,
        ins={"dataset_version": dg.AssetIn(home.key("dataset_version"))},
        deps=[home.key("regression_set"), home.key("patterns")],
        internal_asset_deps=upstream,
        partitions_def=home.weeks,
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key, home.models.key},
        pool=home.pool,
    )
    def training(context: dg.AssetExecutionContext, dataset_version: Stored) -> Events:
        models, runs = home.models.get(context), dict[str, ByAgent[Trained]]()
        versions = current_versions(dataset_version.scan(SAMPLES), calendar(home.events.get(context)).current)
        with models.training_lock:
            for name in outs:
                if home.key(name) in context.selected_asset_keys:
                    build = WeekBuild.start(context, home, name)
                    require_sound_window(build)
                    work = _evaluate if name == EVALUATION else partial(_train, stages[name])
                    result = build.existing() or work(versions, runs, build, models, home.settings)
                    summary = result.summary
                    yield from build.finish(result, metadata=run_links(metadata_of(summary), ui_url(models)))
                    if name in stages and isinstance(summary, ByAgent):
                        runs[stages[name]] = summary
                elif name in stages:
                    runs[stages[name]] = context.load_asset_value(
                        home.key(name), python_type=ByAgent[Trained], partition_key=context.partition_key
                    )

    return training
