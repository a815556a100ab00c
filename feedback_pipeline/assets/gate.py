"""The A/B gate, promotion and what is live. The logic is in `feedback_pipeline.rollout`."""

import shlex
from typing import Any

import dagster as dg

from feedback_pipeline.assets.building import Events, WeekBuild, building
from feedback_pipeline.assets.datasets import require_sound_window
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.metadata import Metadata, metadata_of, picture, run_links
from feedback_pipeline.assets.specs import Group, weekly_out
from feedback_pipeline.assets.training import EVALUATION
from feedback_pipeline.rollout import log
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.stages import gate_week, look_and_act, promote_week, suggest_week
from feedback_pipeline.rules.evidence import feedback_in
from feedback_pipeline.sql.views import catalog
from feedback_pipeline.stage import ByAgent
from feedback_pipeline.training.summaries import Evaluated
from feedback_pipeline.training.tracking import ui_url


def _plots(deployment: Deployment) -> Metadata:
    """The intervals of each agent's latest test."""
    from feedback_pipeline.rollout.plot import intervals_png

    plots = {}
    for agent, state in log.states(deployment.decisions).items():
        if tests := [decision for decision in state.decisions if decision.experiment]:
            looks = log.looks(deployment.decisions, agent, tests[-1].release_id)
            if image := intervals_png(looks, deployment.settings.rollout.metric):
                plots[f"intervals of the last test of {agent}"] = picture("Intervals over time", image)
    return plots


def _origins(deployment: Deployment, home: HomeInfo) -> Metadata:
    """The way back from what is live. The links name no host, so they hold wherever the UI is served."""
    shown: Metadata = {}
    for live in (state.live for state in log.states(deployment.decisions).values() if state.live):
        name = live.release.release_id
        for asset in ("dataset_version", EVALUATION) if live.run_id else ("rule_drafts",):
            page = f"/assets/{home.key(asset).to_user_string()}?view=partitions&partition={live.week}"
            shown[f"{asset} behind {name}"] = dg.MetadataValue.url(page)
        shown[f"edits behind {name}"] = shlex.join(["feedback-pipeline", "trace", name, "--home", home.address])
    return shown


def ab_gate_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings, trains = home.settings.only("rollout"), bool(home.settings.training.recipe)

    @dg.multi_asset(
        name=home.name("ab_gate"),
        outs={"verdicts": weekly_out(home, "ab_gate", Group.GATE, kinds={"sqlite"}, settings=settings)},
        ins={EVALUATION: dg.AssetIn(home.key(EVALUATION), dagster_type=ByAgent[Evaluated])} if trains else {},
        deps=[home.key("rule_set")] if trains else [home.key("rule_set"), home.key("raw_events")],
        partitions_def=home.weeks,
        required_resource_keys={home.events.key, home.tables.key, home.deployment.key},
        pool=home.pool,
    )
    def ab_gate(context: dg.AssetExecutionContext, **inputs: Any) -> Events:
        """Queues the week's candidate, and records the running test's verdict: advance, hold, rollback or invalid."""
        deployment, evaluated = home.deployment.get(context), inputs.get(EVALUATION, ByAgent())
        with building(context, home, "ab_gate") as build:
            if trains:
                require_sound_window(build)
            result = build.existing() or gate_week(deployment, evaluated.agents, build.week)
            yield from build.finish(result, metadata=_plots(deployment))

    return ab_gate


def prompt_suggestion_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("suggest", "llm", "judge", "rules", "evaluation")

    @dg.multi_asset(
        name=home.name("prompt_suggestion"),
        outs={"outcome": weekly_out(home, "prompt_suggestion", Group.GATE, kinds={"openai"}, settings=settings)},
        deps=[dg.AssetDep(home.key(name), partition_mapping=home.window) for name in ("edits", "patterns")],
        partitions_def=home.weeks,
        required_resource_keys={home.events.key, home.tables.key, home.deployment.key},
        pool=home.pool,
    )
    def prompt_suggestion(context: dg.AssetExecutionContext) -> Events:
        """A system prompt that the team's LLM writes from the patterns. It is tried, and waits if it is better."""
        build = WeekBuild.start(context, home, "prompt_suggestion")  # without the tables' lock: its calls take long
        feedback = feedback_in(build.tables, build.window)
        yield from build.finish(build.existing() or suggest_week(home.deployment.get(context), feedback))

    return prompt_suggestion


def promotion_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("rollout")

    @dg.multi_asset(
        name=home.name("promotion"),
        outs={"changes": weekly_out(home, "promotion", Group.GATE, kinds={"mlflow"}, settings=settings)},
        deps=[home.key("ab_gate"), home.key("release_log")],
        partitions_def=home.weeks,
        required_resource_keys={home.events.key, home.tables.key, home.deployment.key},
        pool=home.pool,
    )
    def promotion(context: dg.AssetExecutionContext) -> Events:
        """Acts on the recorded verdict, moving the release file and MLflow's alias. An old week changes nothing."""
        with building(context, home, "promotion") as build:
            if home.settings.training.recipe:
                require_sound_window(build)
            yield from build.finish(build.existing() or promote_week(home.deployment.get(context), build.week))

    return promotion


def live_release_asset(home: HomeInfo) -> dg.AssetsDefinition:
    @dg.asset(
        key=home.key("live_release"),
        group_name=home.name("live"),
        kinds={"json"},
        deps=[dg.AssetDep(home.key("promotion"), partition_mapping=dg.LastPartitionMapping())],
        io_manager_key=home.io_manager_key,
        required_resource_keys={home.events.key, home.tables.key, home.deployment.key},
    )
    def live_release(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """What is served now. A sensor materialises it as outcomes arrive, which looks again and acts."""
        deployment = home.deployment.get(context)
        serving = metadata_of(look_and_act(deployment))
        catalog.publish(home.tables.get(context), home.settings.timezone)
        links = run_links(serving, ui_url(deployment.models)) | _origins(deployment, home)
        return dg.MaterializeResult(metadata=serving | _plots(deployment) | links)

    return live_release


def alerts_spec(home: HomeInfo) -> dg.AssetSpec:
    return dg.AssetSpec(
        home.key("alerts"),
        group_name=home.name("live"),
        deps=[home.key("live_release"), home.key("knowledge_gaps")],
        description="One observation is one incident: a jump in edits, a burst of a fix, a gap, a failure, a rollback.",
    )
