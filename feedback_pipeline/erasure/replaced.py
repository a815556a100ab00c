"""Pointing the tables at the dataset versions that stand for those which were destroyed."""

import polars as pl

from feedback_pipeline import schemas
from feedback_pipeline.datasets import versions
from feedback_pipeline.datasets.stages import Versions
from feedback_pipeline.frames import value_counts
from feedback_pipeline.home.folder import Home
from feedback_pipeline.storage import outcomes


def follow_replacements(home: Home) -> dict[str, str]:
    """Returns every replacement so far."""
    replaced = versions.replacements(home.models)
    for week in home.tables.weeks(schemas.SAMPLES):
        samples = home.tables.scan(schemas.SAMPLES, [week])
        if replaced.keys() & value_counts(samples, "dataset_version"):
            home.tables.write(schemas.SAMPLES, samples.with_columns(pl.col("dataset_version").replace(replaced)), week)
        if outcome := outcomes.read(home.tables, "dataset_version", week):
            summary = Versions(versions={a: replaced.get(v, v) for a, v in outcome.summary.get("versions", {}).items()})
            outcome.summary, outcome.lines = summary.model_dump(), summary.text()
            outcomes.write(home.tables, "dataset_version", week, outcome)
    return replaced
