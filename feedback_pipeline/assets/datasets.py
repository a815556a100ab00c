"""From edits to a dataset version. The logic is in `feedback_pipeline.datasets`."""

from functools import partial

import dagster as dg

from feedback_pipeline.assets.building import Events, WeekBuild, building
from feedback_pipeline.assets.edits import labelled
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.io_manager import StoredWithSummary
from feedback_pipeline.assets.specs import Group, check_specs, weekly_out
from feedback_pipeline.datasets import versions
from feedback_pipeline.datasets.stages import SplitCounts, check_splits, split_week, version_week
from feedback_pipeline.home.assembly import CHECKED_DATA
from feedback_pipeline.masking.mask import masker_of
from feedback_pipeline.schemas import EVENTS, SAMPLES, SPLITS
from feedback_pipeline.schemas.checks import CheckName
from feedback_pipeline.stage import ByAgent
from feedback_pipeline.storage import outcomes
from feedback_pipeline.storage.tables import Stored


def require_sound_window(build: WeekBuild) -> None:
    """For what a dataset version leads to, which may be launched alone."""
    outcomes.require_checks_passed(build.tables, CHECKED_DATA, build.window)


def splits_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("datasets", "cleaning", "reward", "masking", "patterns")
    out = weekly_out(
        home,
        "splits",
        Group.DATASETS,
        kinds={"polars"},
        settings=settings,
        tables=[SPLITS],
        derived_from=["context", "original", "edited"],
    )

    @dg.multi_asset(
        name=home.name("splits"),
        outs={"splits": out},
        ins={
            "masked_events": dg.AssetIn(home.key("masked_events"), partition_mapping=home.window),
            "edit_labels": dg.AssetIn(home.key("edit_labels"), partition_mapping=home.window),
        },
        deps=[
            dg.AssetDep(home.key("edits"), partition_mapping=home.window),
            dg.AssetDep(home.key("reviews"), partition_mapping=home.window),
        ],
        partitions_def=home.weeks,
        check_specs=check_specs(home, "splits", *CheckName),
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key, home.decisions.key},
        pool=home.pool,
    )
    def splits(context: dg.AssetExecutionContext, masked_events: Stored, edit_labels: Stored) -> Events:
        """One row is one sample from the rolling window: in train, validation or test, or set aside."""
        with building(context, home, "splits") as build:
            window = labelled(masked_events, edit_labels, home.decisions.get(context), settings)
            masker = masker_of(settings.masking, window)
            result = build.existing(ByAgent[SplitCounts]) or split_week(window, build.week, settings, masker)
            assert isinstance(result.summary, ByAgent)
            yield from build.finish(result, check_splits(result.scan(SPLITS), result.summary, masker))

    return splits


def dataset_version_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("masking", "storage")
    out = weekly_out(
        home,
        "dataset_version",
        Group.DATASETS,
        kinds={"dvc", "duckdb"},
        settings=settings,
        tables=[SAMPLES],
        derived_from=["sample_id"],
    )

    @dg.multi_asset(
        name=home.name("dataset_version"),
        outs={"samples": out},
        ins={"splits": dg.AssetIn(home.key("splits"))},
        partitions_def=home.weeks,
        check_specs=check_specs(home, "dataset_version", CheckName.SCHEMA),
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key, home.models.key},
        pool=home.pool,
    )
    def dataset_version(context: dg.AssetExecutionContext, splits: StoredWithSummary) -> Events:
        """One row is one sample in the week's DVC version. The splits' checks are run again before it is stored."""
        models = home.models.get(context)
        with building(context, home, "dataset_version") as build:
            require_sound_window(build)
            counts = ByAgent[SplitCounts].model_validate(splits.summary)
            masker, publish = masker_of(settings.masking, build.tables.scan(EVENTS)), partial(versions.publish, models)
            result = build.existing() or version_week(splits.tables.scan(SPLITS), counts, publish, masker)
            samples_file = dg.MetadataValue.path(str(build.tables.file(SAMPLES, build.week)))
            yield from build.finish(result, metadata={"samples_file": samples_file})

    return dataset_version
