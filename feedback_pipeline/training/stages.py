"""The weekly training stages: each is an MLflow run for each agent, and a registered model."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any

import polars as pl

from feedback_pipeline.contract.release import Release
from feedback_pipeline.datasets.versions import surviving, unless_replaced
from feedback_pipeline.evaluation.comparison import overall
from feedback_pipeline.evaluation.judge import judge_of
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import TRAINED_SAMPLES
from feedback_pipeline.settings import Settings
from feedback_pipeline.storage.tables import Tables
from feedback_pipeline.training import base_model, hardware, recipe, reward_model, worker
from feedback_pipeline.training.card import model_card
from feedback_pipeline.training.code_version import code_version
from feedback_pipeline.training.defaults import FullSettings, with_defaults
from feedback_pipeline.training.evaluation import Background, evaluate
from feedback_pipeline.training.evaluator import ModelRef
from feedback_pipeline.training.job import Job
from feedback_pipeline.training.summaries import SHOWN_MEASURES, Evaluated, Model, Trained
from feedback_pipeline.training.tracking import Tracker, tracking_uri


def train_agent(
    stage: str,
    week: date,
    dataset: pl.DataFrame,
    done: Mapping[str, Trained],
    tracker: Tracker,
    settings: Settings,
) -> Trained | str:
    """`done` has what the earlier stages made of this dataset version. A text says why nothing was trained."""
    regression_file = tracker.models.regression_file(settings)
    plan, inputs = recipe.plan(stage, dataset, settings, regression_file), recipe.inputs(stage, done)
    if isinstance(plan, str):
        return plan
    if isinstance(inputs, str):
        return inputs
    name = tracker.models.model_name(settings.training.base_model)
    pinned = {"base_model": name, "base_revision": base_model.revision_of(name, settings.training.base_revision)}
    try:
        return _train(
            tracker,
            week,
            dataset,
            plan,
            inputs,
            with_defaults(settings.training.model_copy(update=pinned), plan.samples),
        )
    finally:
        tracker.snapshot()


def _train(
    tracker: Tracker,
    week: date,
    dataset: pl.DataFrame,
    plan: recipe.TrainingPlan,
    inputs: dict[str, Trained],
    settings: FullSettings,
) -> Trained:
    models, version = tracker.models, dataset["dataset_version"][0]
    encoder = base_model.load_encoder(settings)
    params = settings.model_dump(exclude={"recipe"}) | {
        "dataset_version": version,
        "token_budget": settings.budget_of(plan.method),
        "processes": hardware.processes(),
        "code_version": code_version(),
        "chat_template_hash": digest(encoder.tokenizer.chat_template),
        **{f"{role}_run_id": run.run_id for role, run in inputs.items()},
    }
    fingerprint = digest(plan.method, params, plan.samples.height)
    run = tracker.find(fingerprint)
    if run is None or run.info.status != "FINISHED" or not models.location(run.info.run_id).exists():
        run_id = tracker.start(fingerprint, plan.method, week, params)
        job = Job(
            method=plan.method,
            settings=settings,
            folder=models.place.local / "cache" / "training" / fingerprint,
            output=models.folder(run_id),
            tracking=(tracking_uri(models), run_id),
            **{role: models.folder(run.run_id) for role, run in inputs.items()},
        )
        try:
            metrics = _run(job, plan.samples, dataset, params | {"run_id": run_id})
            with unless_replaced(models, version):
                used = dataset.filter(pl.col("sample_id").is_in(job.used()))
                _record_samples(models.lineage, run_id, used, [earlier.run_id for earlier in inputs.values()])
                _register(tracker, job, run_id, metrics)
        except BaseException:
            tracker.client.set_terminated(run_id, "FAILED")
            if surviving(models, version) != version:  # it has the text of someone who is erased, or learned from it
                for folder in (job.folder, job.output):
                    shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(job.folder, ignore_errors=True)  # an erasure may have emptied the cache
        run = tracker.client.get_run(run_id)

    by_language = (
        plan.samples.drop_nulls("chosen").group_by("language").agg(pl.col("chosen").head(200)).sort("language")
    )
    warnings = [encoder.fit_warning(*row) for row in by_language.iter_rows()] if plan.method == "sft" else []
    if any(run.data.metrics.get(f"samples_{kind}") for kind in ("refused", "too_long")):
        reasons = encoder.fitting(plan.samples.tail(200).iter_rows(named=True))[1]
        warnings += [f"some samples are {reason}" for reason, _ in reasons.most_common(2)]
    shown = ("samples", "tokens", "steps", "seconds", "diverged", "validation_accuracy", "validation_evasion")
    return Trained(
        **{name: params[name] for name in ("dataset_version", "base_model", "base_revision")},
        method=plan.method,
        run_id=run.info.run_id,
        model_version=run.data.tags["model_version"],
        metrics={name: round(value, 3) for name, value in run.data.metrics.items() if name.startswith(shown)},
        warning="; ".join(filter(None, warnings)) or None,
    )


def _record_samples(lineage: Tables, run_id: str, used: pl.DataFrame, builds_on: list[str]) -> None:
    columns = list(TRAINED_SAMPLES.columns)[1:]
    inherited = lineage.place.scan(TRAINED_SAMPLES, [lineage.file(TRAINED_SAMPLES, earlier) for earlier in builds_on])
    rows = pl.concat([used.lazy().select(columns), inherited.select(columns)]).unique("sample_id")
    lineage.write(TRAINED_SAMPLES, rows.with_columns(run_id=pl.lit(run_id)), run_id)


def _run(job: Job, samples: pl.DataFrame, dataset: pl.DataFrame, params: dict[str, Any]) -> dict[str, float]:
    metrics = worker.run(job, samples)
    if job.method == "reward_model":
        measured = reward_model.accuracies(reward_model.load(job.output), dataset.filter(split="validation").head(1000))
        metrics |= {f"validation_{name}": value for name, value in measured.items()}
    else:
        (job.output / "README.md").write_text(model_card(params | {"method": job.method, "metrics": metrics}), "utf-8")
    return metrics


def _register(tracker: Tracker, job: Job, run_id: str, metrics: Mapping[str, float]) -> None:
    tracker.log_metrics(run_id, metrics)
    tracker.models.store(run_id)
    tracker.register(run_id, job.output, is_adapter=job.method != "reward_model")
    tracker.client.set_terminated(run_id, "FINISHED")
    tracker.snapshot()  # where `forget` finds what learned from a person


def evaluate_agent(
    dataset: pl.DataFrame,
    done: Mapping[str, Trained],
    release: Release | None,
    tracker: Tracker,
    settings: Settings,
) -> Evaluated | str:
    """Each adapter against the live `release`, or else against its base model."""
    folder, runs = tracker.models.folder, {stage: run for stage, run in done.items() if stage != "reward_model"}
    if release and release.model_version in {run.model_version for run in runs.values()}:
        return "this dataset version's adapter is already live"
    candidates = {stage: ModelRef(run.base_model, run.base_revision, folder(run.run_id)) for stage, run in runs.items()}
    live = replace(next(iter(candidates.values())), adapter=None)
    if release and release.adapter and release.base_model:
        live = ModelRef(release.base_model, release.base_revision, tracker.models.adapter_folder(release))
    reward_folder = folder(done["reward_model"].run_id) if "reward_model" in done else None
    background, judge = (
        Background.of(tracker.models.lineage, dataset, release),
        judge_of(settings, tracker.models.place),
    )
    regression_file = tracker.models.regression_file(settings)
    evaluation = evaluate(dataset, background, candidates, live, settings, regression_file, reward_folder, judge)

    with unless_replaced(tracker.models, dataset["dataset_version"][0]):
        for stage, result in evaluation.results.items():
            run, outcome = runs[stage], "passed" if evaluation.passed else "failed"
            conclusion = f"It {outcome} on test." if stage == evaluation.best else "Not chosen on validation."
            card = model_card(run.model_dump(), result, conclusion)
            tracker.models.place.write_text(tracker.models.location(run.run_id) / "README.md", card)
            tracker.describe(run.run_id, run.model_version, card)
            tracker.log_metrics(run.run_id, result.metrics())
            for split, replies in result.replies.items():
                tracker.log_replies(run.run_id, split, replies)
    tracker.snapshot()

    summary = Evaluated(passed=evaluation.passed, reasons=evaluation.reasons, against=release and release.release_id)
    if evaluation.best:
        on_test = overall(evaluation.results[evaluation.best].differences["test"])
        shown = (on_test[measure] for measure in SHOWN_MEASURES if measure in on_test)
        summary.test_figures = {d.measure: {"live": d.live, "candidate": d.candidate} for d in shown}
        summary.best = Model.model_validate(runs[evaluation.best].model_dump(exclude={"warning"}))
    return summary
