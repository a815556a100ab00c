"""Recurring mistakes. The logic is in `feedback_pipeline.patterns`."""

import dagster as dg

from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.schemas import EDITS, PATTERNS
from feedback_pipeline.patterns import stages

from .reporting import Results, blocking_checks, columns_of, materialise
from .resources import HomeResource, weekly_partitions


def pattern_assets(loaded: Home) -> list[dg.AssetsDefinition]:
    @dg.asset(
        group_name="patterns",
        partitions_def=weekly_partitions(loaded),
        kinds={"huggingface", "scikitlearn"},
        deps=["edits"],
        metadata=columns_of(PATTERNS, {"edits": EDITS}, ("spans",)),
        check_specs=blocking_checks("patterns", "schema"),
    )
    def patterns(context: dg.AssetExecutionContext, home: HomeResource) -> Results:
        """One row is one recurring mistake in one week: a cluster of like changes by several users."""
        yield from materialise(context, home, stages.cluster_week)

    return [patterns]
