"""The A/B gate, promotion and what is live. The logic is in `feedback_pipeline.rollout`."""

import shlex
from typing import Any

import dagster as dg

from feedback_pipeline.home.assembly import deployment_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout import log, stages
from feedback_pipeline.stage import ByAgent, Result
from feedback_pipeline.storage import outcomes
from feedback_pipeline.training.summaries import Evaluated
from feedback_pipeline.training.tracking import ui_url

from .metadata import metadata_of, picture
from .resources import HomeResource
from .weekly import Step, WeeklyGraph


def _plots(home: Home) -> dict[str, Any]:
    """The intervals of each agent's latest test."""
    from feedback_pipeline.rollout.plot import intervals_png

    plots = {}
    for agent, state in log.states(home.decisions).items():
        for last in [decision for decision in state.decisions if decision.experiment][-1:]:
            if image := intervals_png(log.looks(home.decisions, agent, last.release_id), home.settings.rollout.metric):
                plots[f"intervals of the last test of {agent}"] = picture("Intervals over time", image)
    return plots


def _origins(home: Home) -> dict[str, Any]:
    """The way back from what is live. The links name no host, so they hold wherever the UI is served."""
    shown: dict[str, Any] = {}
    for live in (state.live for state in log.states(home.decisions).values() if state.live):
        name = live.release.release_id
        for asset in ("dataset_version", "offline_evaluation") if live.run_id else ("rule_drafts",):
            shown[f"{asset} behind {name}"] = dg.MetadataValue.url(
                f"/assets/{asset}?view=partitions&partition={live.week}"
            )
        if live.run_id:
            shown[f"run behind {name}"] = dg.MetadataValue.url(f"{ui_url(home.models)}/#/runs/{live.run_id}")
        shown[f"edits behind {name}"] = shlex.join(["feedback-pipeline", "trace", name, "--home", home.address])
    return shown


@dg.asset(
    group_name="live", kinds={"json"}, deps=[dg.AssetDep("promotion", partition_mapping=dg.LastPartitionMapping())]
)
def live_release(home: HomeResource) -> dg.MaterializeResult[None]:
    """What is served now. A sensor materialises it as outcomes arrive, which looks again and acts."""
    with home.opened() as folder:
        serving = stages.look_and_act(deployment_of(folder))
        folder.publish_views()
        return dg.MaterializeResult(metadata=metadata_of(serving) | _plots(folder) | _origins(folder))


alerts = dg.AssetSpec(
    "alerts",
    group_name="live",
    deps=["live_release", "knowledge_gaps"],
    description="One observation is one incident: a jump in edits, a burst of a fix, a gap, a failure, a rollback.",
)


def add_gate_assets(graph: WeeklyGraph) -> None:
    @graph.asset(
        group_name="gate", kinds={"sqlite"}, deps={"offline_evaluation": None, "rule_set": None}, settings=("rollout",)
    )
    def ab_gate(step: Step) -> Result:
        """Queues the week's candidate, and records the running test's verdict: advance, hold, rollback or invalid."""
        evaluated = outcomes.summary(step.home.tables, "offline_evaluation", step.week, ByAgent[Evaluated]) or ByAgent()
        result = stages.gate_week(deployment_of(step.home), evaluated.agents, step.week)
        step.metadata.update(_plots(step.home))
        return result

    @graph.asset(
        group_name="gate", kinds={"mlflow"}, deps={"ab_gate": None, "release_log": None}, settings=("rollout",)
    )
    def promotion(step: Step) -> Result:
        """Acts on the recorded verdict, moving the release file and MLflow's alias. An old week changes nothing."""
        result = stages.promote_week(deployment_of(step.home), step.week)
        step.metadata.update(_origins(step.home))
        return result

    graph.definitions += [live_release, alerts]
