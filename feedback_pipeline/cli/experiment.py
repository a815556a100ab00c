"""The stages of `dvc.yaml`: the same training and evaluation as the assets, without Dagster or a registry.

python -m feedback_pipeline.cli.experiment fetch|train|evaluate
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from feedback_pipeline import settings_file
from feedback_pipeline.datasets.stages import current_versions
from feedback_pipeline.datasets.versions import verified
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.progress import say
from feedback_pipeline.schemas import SAMPLES as SAMPLES_TABLE
from feedback_pipeline.settings import Settings
from feedback_pipeline.training.summaries import ASSETS, SHOWN_MEASURES

FOLDER = Path("experiment")
SAMPLES = FOLDER / "samples.parquet"
BACKGROUND = FOLDER / "background.json"
SETTINGS = FOLDER / "settings.json"
MODELS = FOLDER / "models"


def _settings(params: dict[str, Any]) -> Settings:
    """The home's, as they were fetched, with those that `params.yaml` gives a value."""
    sections = json.loads(SETTINGS.read_bytes())
    for section in ("training", "evaluation"):
        sections[section] |= {name: value for name, value in (params.get(section) or {}).items() if value is not None}
    return settings_file.validate(sections, "params.yaml")


def _regression_file(settings: Settings) -> Path | None:
    return Path(settings.evaluation.regression_file) if settings.evaluation.regression_file else None


def fetch(params: dict[str, Any]) -> None:
    from feedback_pipeline.training.evaluation import Background

    wanted = params["dataset"]
    root = Path(wanted["home"]).expanduser().resolve()
    if not root.exists():
        raise UserError(f"There is no home at {root}. Run `make demo`, or set dataset.home in params.yaml.")
    home = open_home(root)
    version = wanted["version"]
    if version == "newest":
        versions = current_versions(home.tables.scan(SAMPLES_TABLE), home.calendar().current)
        version = versions.get(wanted["agent"]) if wanted["agent"] or len(versions) != 1 else versions.popitem()[1]
        if version is None:
            raise UserError(f"Set dataset.agent in params.yaml to an agent with a dataset: {sorted(versions)}.")
    FOLDER.mkdir(exist_ok=True)
    dataset = verified(home.models, version, home.masker())
    dataset.write_parquet(SAMPLES)
    BACKGROUND.write_text(Background.of(home.tables, dataset, None).model_dump_json(), encoding="utf-8")
    read = {"training", "evaluation", "datasets", "patterns"}
    sections, regression_file = (
        home.settings.model_dump(mode="json", include=read),
        home.models.regression_file(home.settings),
    )
    sections["training"]["base_model"] = home.models.model_name(home.settings.training.base_model)
    sections["evaluation"]["regression_file"] = regression_file and str(regression_file)
    SETTINGS.write_text(json.dumps(sections, indent=2), encoding="utf-8")
    say(f"Fetched {version}.")


def train(params: dict[str, Any]) -> None:
    from feedback_pipeline.training import recipe, worker
    from feedback_pipeline.training.defaults import with_defaults
    from feedback_pipeline.training.job import Job

    settings, dataset = _settings(params), pl.read_parquet(SAMPLES)
    done: dict[str, Path] = {}
    metrics = {}
    for stage in (stage for stage in ASSETS if stage in settings.training.recipe):
        plan, inputs = recipe.plan(stage, dataset, settings, _regression_file(settings)), recipe.inputs(stage, done)
        if isinstance(plan, str) or isinstance(inputs, str):
            raise UserError(f"Can't train {stage}: {plan if isinstance(plan, str) else inputs}.")
        with tempfile.TemporaryDirectory() as scratch:
            job = Job(
                method=plan.method,
                settings=with_defaults(settings.training, plan.samples),
                folder=Path(scratch),
                output=MODELS / stage,
                **inputs,
            )
            metrics[stage] = worker.run(job, plan.samples)
        done[stage] = job.output
    (FOLDER / "training.json").write_text(json.dumps(metrics, indent=2))


def evaluate(params: dict[str, Any]) -> None:
    from feedback_pipeline.training import evaluation
    from feedback_pipeline.training.evaluator import ModelRef

    settings = _settings(params)
    base = ModelRef(settings.training.base_model, settings.training.base_revision, None)
    trained: dict[str, Path] = {stage: MODELS / stage for stage in settings.training.recipe}
    reward_folder = trained.pop("reward_model", None)
    if not trained:
        raise UserError("training.recipe in params.yaml makes no adapter. Add sft to it.")
    candidates = {stage: replace(base, adapter=folder) for stage, folder in trained.items()}
    background = evaluation.Background.model_validate_json(BACKGROUND.read_bytes())
    outcome = evaluation.evaluate(
        pl.read_parquet(SAMPLES), background, candidates, base, settings, _regression_file(settings), reward_folder
    )
    figures = outcome.results[outcome.best].metrics() if outcome.best else {}
    names = [f"test_{name}{side}" for name in SHOWN_MEASURES for side in ("", "_live")] + ["forgetting"]
    shown = {name.replace("_live", "_base"): figures[name] for name in names if name in figures}
    (FOLDER / "evaluation.json").write_text(
        json.dumps({"best": outcome.best, "passed": outcome.passed} | shown, indent=2)
    )
    say("\n".join(outcome.reasons))


if __name__ == "__main__":
    try:
        {"fetch": fetch, "train": train, "evaluate": evaluate}[sys.argv[1]](
            yaml.safe_load(Path("params.yaml").read_bytes())
        )
    except UserError as error:
        sys.exit(f"Error: {error}")
