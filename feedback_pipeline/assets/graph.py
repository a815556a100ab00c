"""All the assets of a home."""

from functools import partial

import dagster as dg

from feedback_pipeline.assets import datasets, edits, gate, patterns, report, training
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.specs import with_column_lineage


def weekly_assets(home: HomeInfo) -> list[dg.AssetsDefinition]:
    """Each comes after those that it reads."""
    assets = [
        edits.raw_events_asset(home),
        edits.masked_events_asset(home),
        edits.edit_labels_asset(home),
        edits.edits_asset(home),
        patterns.patterns_asset(home),
        patterns.rule_drafts_asset(home),
        report.knowledge_gaps_asset(home),
        report.topics_asset(home),
        report.release_savings_asset(home),
        report.weekly_report_asset(home),
        datasets.splits_asset(home),
        datasets.dataset_version_asset(home),
        *([training.training_assets(home)] if home.settings.training.recipe else []),
        *([gate.prompt_suggestion_asset(home)] if home.settings.suggest.weekly else []),
        gate.ab_gate_asset(home),
        gate.promotion_asset(home),
    ]
    return [asset.map_asset_specs(partial(with_column_lineage, specs=specs_of(assets))) for asset in assets]


def specs_of(assets: list[dg.AssetsDefinition]) -> list[dg.AssetSpec]:
    return [spec for asset in assets for spec in asset.specs]
