"""From edits to a dataset version. The logic is in `feedback_pipeline.datasets`."""

from functools import partial

import dagster as dg

from feedback_pipeline.datasets import versions
from feedback_pipeline.datasets.stages import SplitCounts, split_week, version_week
from feedback_pipeline.schemas import SAMPLES, SPLITS
from feedback_pipeline.stage import ByAgent, Result
from feedback_pipeline.storage import outcomes
from feedback_pipeline.storage.tables import Stored

from .edits import labelled
from .weekly import Step, WeeklyGraph


def add_dataset_assets(graph: WeeklyGraph) -> None:
    @graph.asset(
        group_name="datasets",
        kinds={"polars"},
        ins={"masked_events": graph.window, "edit_labels": graph.window},
        deps={"edits": graph.window, "reviews": graph.window},
        settings=("datasets", "cleaning", "reward", "masking", "patterns"),
        tables=[SPLITS],
        derived_from=("context", "original", "edited"),
        checks=("schema", "rows_conserved", "no_leakage", "no_personal_details"),
    )
    def splits(step: Step, masked_events: Stored, edit_labels: Stored) -> Result:
        """One row is one sample from the rolling window: in train, validation or test, or set aside."""
        return split_week(labelled(step, masked_events, edit_labels), step.week, step.settings)

    @graph.asset(
        group_name="datasets",
        kinds={"dvc", "duckdb"},
        ins={"splits": None},
        settings=("masking", "storage"),
        tables=[SAMPLES],
        derived_from=("sample_id",),
    )
    def dataset_version(step: Step, splits: Stored) -> Result:
        """One row is one sample in the week's DVC version. The splits' checks are run again before it is stored."""
        home = step.home
        made = outcomes.summary(home.tables, "splits", step.week, ByAgent[SplitCounts]) or ByAgent()
        paths = {"dvc_repository": home.models.repository, "samples_file": home.tables.file(SAMPLES, step.week)}
        step.metadata.update({name: dg.MetadataValue.path(str(path)) for name, path in paths.items()})
        publish = partial(versions.publish, home.models)
        return version_week(splits.scan(SPLITS).collect(), made, publish, home.masker())
