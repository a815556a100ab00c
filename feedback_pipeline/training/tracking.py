"""MLflow: runs, the model registry, and the snapshot behind the `runs` view."""

import json
import logging
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from feedback_pipeline.model_store import ModelStore, slug
from feedback_pipeline.schemas import RUNS
from feedback_pipeline.sql.mlflow_store import artifacts_uri, mlflow_uri

LIVE_ALIAS = "live"
PORT_NOTE = "mlflow/port.txt"
"""Where `ui` last served MLflow."""
URL_VARIABLE = "FEEDBACK_MLFLOW_URL"
"""Where people reach MLflow, if not on loopback."""
_PREFIX = "feedback-pipeline-"


def tracking_uri(models: ModelStore) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or mlflow_uri(models.place, models.database)


def ui_url(models: ModelStore) -> str:
    if named := os.environ.get(URL_VARIABLE):
        return named.rstrip("/")
    uri, noted = tracking_uri(models), models.place.local / PORT_NOTE
    local = f"http://127.0.0.1:{noted.read_text() if noted.exists() else 5000}"
    return re.sub(r"//[^/@]*@", "//", uri).rstrip("/") if uri.startswith("http") else local


def client_at(uri: str) -> Any:
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)


@contextmanager
def without_retries() -> Iterator[None]:
    """Left alone, MLflow goes on calling a server that is down for minutes."""
    quick = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
    added = {name: value for name, value in quick.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _log_metrics(client: Any, run_id: str, metrics: Mapping[str, float], step: int = 0) -> None:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    finite = {re.sub(r"[^\w./ -]", "_", name): value for name, value in metrics.items() if math.isfinite(value)}
    client.log_batch(run_id, metrics=[Metric(name, value, now, step) for name, value in finite.items()])


def curve_logger(tracking: tuple[str, str] | None) -> Callable[[int, dict[str, float]], None]:
    if tracking is None:
        return lambda step, metrics: None
    client, run_id = client_at(tracking[0]), tracking[1]
    return lambda step, metrics: _log_metrics(client, run_id, metrics, step)


class Tracker:
    """One agent's experiment and registered model."""

    def __init__(self, models: ModelStore, agent: str) -> None:
        (models.place.local / "mlflow").mkdir(parents=True, exist_ok=True)
        self.models, self.agent, self.name = models, agent, _PREFIX + slug(agent)
        with models.lock:  # the first client makes the tables
            self.client = client_at(tracking_uri(models))
            if experiment := self.client.get_experiment_by_name(self.name):
                self.experiment_id = experiment.experiment_id
            else:
                location = None if os.environ.get("MLFLOW_TRACKING_URI") else artifacts_uri(models.place)
                self.experiment_id = self.client.create_experiment(self.name, location)

    def find(self, fingerprint: str) -> Any:
        runs = self.client.search_runs([self.experiment_id], f"tags.fingerprint = '{fingerprint}'", max_results=1)
        return runs[0] if runs else None

    def start(self, fingerprint: str, method: str, week: date, params: dict[str, Any]) -> str:
        """A new run, or the unfinished one that was doing the same work."""
        from mlflow.entities import Param

        if (run := self.find(fingerprint)) is None:
            tags = {"fingerprint": fingerprint, "method": method, "week": str(week), "agent_id": self.agent}
            tags["dataset_version"] = params["dataset_version"]
            run = self.client.create_run(self.experiment_id, tags=tags, run_name=f"{method} {week}")
            self.client.log_batch(run.info.run_id, params=[Param(name, str(value)) for name, value in params.items()])
        self.client.update_run(run.info.run_id, status="RUNNING")
        return str(run.info.run_id)

    def log_metrics(self, run_id: str, metrics: Mapping[str, float]) -> None:
        _log_metrics(self.client, run_id, metrics)

    def register(self, run_id: str, folder: Path, is_adapter: bool) -> str:
        """Store the folder with the run, and register it. Returns name/version."""
        from mlflow.exceptions import MlflowException

        name = self.name if is_adapter else f"{self.name}.reward"
        self.client.log_artifacts(run_id, str(folder), "model")
        with suppress(MlflowException):  # it exists already; any other fault fails the next call too
            self.client.create_registered_model(name)
        source = f"{self.client.get_run(run_id).info.artifact_uri}/model"
        model_version = f"{name}/{self.client.create_model_version(name, source, run_id).version}"
        self.client.set_tag(run_id, "model_version", model_version)
        return model_version

    def describe(self, run_id: str, model_version: str, card: str) -> None:
        self.client.log_text(run_id, card, "model/README.md")
        self.client.update_model_version(*model_version.split("/"), description=card.rpartition("\n---\n")[2][:5000])

    def log_replies(self, run_id: str, split: str, replies: pl.DataFrame) -> None:
        self.client.log_dict(run_id, {"columns": replies.columns, "data": replies.rows()}, f"replies/{split}.json")

    def log_try(self, tags: dict[str, str], metrics: Mapping[str, float], replies: pl.DataFrame) -> str:
        """A finished run, or the one that has this `try_id` already. It isn't among those of the `runs` view."""
        known = self.client.search_runs([self.experiment_id], f"tags.try_id = '{tags['try_id']}'", max_results=1)
        name = f"try {tags['release_id']}"
        run_id = (known[0] if known else self.client.create_run(self.experiment_id, None, tags, name)).info.run_id
        self.log_metrics(run_id, metrics)
        self.log_replies(run_id, "tried", replies)
        self.client.set_terminated(run_id)
        return str(run_id)

    def erase_replies(self, run_id: str) -> None:
        """They are overwritten, which every artifact store allows."""
        for file in self.client.list_artifacts(run_id, "replies"):
            self.log_replies(run_id, Path(file.path).stem, pl.DataFrame())

    def point_live_alias(self, model_version: str | None) -> None:
        if model_version:
            self.client.set_registered_model_alias(self.name, LIVE_ALIAS, model_version.split("/")[1])
        elif self.client.search_registered_models(f"name = '{self.name}'"):
            self.client.delete_registered_model_alias(self.name, LIVE_ALIAS)

    def snapshot(self) -> None:
        """Bring this agent's rows of the `runs` view up to date."""
        runs, token = [], None
        while True:
            runs += (page := self.client.search_runs([self.experiment_id], page_token=token))
            if not (token := page.token):
                break
        rows = [
            {name: run.data.tags.get(name) for name in ("agent_id", "dataset_version", "method", "model_version")}
            | {
                "week": date.fromisoformat(run.data.tags["week"]),
                "run_id": run.info.run_id,
                "status": run.info.status,
                "started_at": datetime.fromtimestamp(run.info.start_time / 1000, UTC),
                "base_model": run.data.params.get("base_model"),
                "metrics": json.dumps(run.data.metrics),
            }
            for run in runs
            if "fingerprint" in run.data.tags
        ]
        self.models.lineage.write(RUNS, pl.DataFrame(rows, schema=RUNS.schema), slug(self.agent))
