"""Making the release file and MLflow's alias say what the log says.

The log is written first and these follow from it, so a crash between any two heals at the next call.
"""

from feedback_pipeline.contract.release import Adapter, ReleaseFile
from feedback_pipeline.hashing import file_digest
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.progress import say
from feedback_pipeline.rollout import erased, log, rule_sets
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.kinds import Stage
from feedback_pipeline.training.tracking import Tracker, without_retries

WEIGHTS = "adapter_model.safetensors"


def stored_adapter(models: ModelStore, run_id: str) -> Adapter:
    return Adapter(location=str(models.location(run_id)), sha256=file_digest(models.folder(run_id) / WEIGHTS))


def is_intact(models: ModelStore, adapter: Adapter) -> bool:
    weights = models.on_disk(adapter) / WEIGHTS
    return weights.is_file() and file_digest(weights) == adapter.sha256


def _point_alias(deployment: Deployment, agent: str, model_version: str | None) -> None:
    """The release file has changed what is served, so a failure here mustn't pass for a failure of that."""
    try:
        with without_retries():
            Tracker(deployment.models, agent).point_live_alias(model_version)
    except Exception as error:  # its stores raise their own libraries' errors, which may quote a password
        message = f"MLflow's `live` alias for {agent} couldn't be set ({type(error).__name__}). The release file is "
        say(message := message + "up to date, and the alias follows at the next `release check`.")
        deployment.alerts.announce("alias_behind", "", message, agent)


def publish(deployment: Deployment, agent: str) -> None:
    with deployment.decisions.lock:
        state = log.read(deployment.decisions, agent)
        gone = rule_sets.withdrawn(deployment, agent)
        live = rule_sets.served(state.live.release, gone) if state.live else None
        test = state.testing.test if state.testing else None
        test = test and test.model_copy(update={"candidate": rule_sets.served(test.candidate, gone)})
        text = ReleaseFile(agent_id=agent, live=live, test=test).model_dump_json(indent=2)
        place, path = deployment.models.place, deployment.models.release_file(agent)
        # The file goes first: a rollback must reach customers even while MLflow is down.
        if place.read(path) != text.encode():
            place.write_text(path, text)
        rule_sets.follow_log(deployment, agent, state)
        if any(change.stage == Stage.LIVE and change.candidate.release.model_version for change in state.changes):
            _point_alias(deployment, agent, live.model_version if live else None)
        erased.keep_alerts(deployment, agent)
