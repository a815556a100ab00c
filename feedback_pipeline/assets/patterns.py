"""Recurring mistakes and their rules. The logic is in `feedback_pipeline.patterns` and `.rules`."""

import dagster as dg
import polars as pl

from feedback_pipeline.assets.building import Events, building
from feedback_pipeline.assets.edits import labelled
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.metadata import Metadata, metadata_of, picture
from feedback_pipeline.assets.specs import Group, check_specs, weekly_out
from feedback_pipeline.events.store import calendar
from feedback_pipeline.llm.model import cache_folder
from feedback_pipeline.masking.mask import masker_of
from feedback_pipeline.patterns.ids import PatternIds
from feedback_pipeline.patterns.stages import Window, patterns_week
from feedback_pipeline.patterns.trend import trends_png
from feedback_pipeline.patterns.triage import undismissed
from feedback_pipeline.rollout.stages import replay_and_queue
from feedback_pipeline.rules import store
from feedback_pipeline.rules.drafting import Drafter
from feedback_pipeline.rules.evidence import Feedback, feedback_in
from feedback_pipeline.rules.stages import draft_week
from feedback_pipeline.schemas import AMENDMENTS, EDITS, EVENTS, PATTERN_MEMBERS, PATTERNS
from feedback_pipeline.schemas.checks import CheckName
from feedback_pipeline.sql.records import PatternId
from feedback_pipeline.sql.views import catalog
from feedback_pipeline.storage.tables import Stored


def patterns_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("patterns", "reward")
    out = weekly_out(
        home,
        "patterns",
        Group.PATTERNS,
        kinds={"numpy", "polars"},
        settings=settings,
        tables=[PATTERN_MEMBERS, PATTERNS],
        derived_from=["changes", "comment"],
    )

    @dg.multi_asset(
        name=home.name("patterns"),
        outs={"patterns": out},
        ins={
            "masked_events": dg.AssetIn(home.key("masked_events"), partition_mapping=home.window),
            "edit_labels": dg.AssetIn(home.key("edit_labels"), partition_mapping=home.window),
            "edits": dg.AssetIn(home.key("edits"), partition_mapping=home.window),
            "earlier": dg.AssetIn(home.key("patterns"), partition_mapping=home.earlier_weeks),
        },
        deps=[dg.AssetDep(home.key("reviews"), partition_mapping=home.window)],
        partitions_def=home.weeks,
        check_specs=check_specs(home, "patterns", CheckName.SCHEMA),
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key, home.decisions.key},
        pool=home.pool,
    )
    def patterns(
        context: dg.AssetExecutionContext, masked_events: Stored, edit_labels: Stored, edits: Stored, earlier: Stored
    ) -> Events:
        """One row is one thing that the team keeps changing, in one week."""
        decisions = home.decisions.get(context)
        with building(context, home, "patterns") as build:
            window = Window(
                week=build.week,
                labelled=labelled(masked_events, edit_labels, decisions, settings),
                edits=edits.scan(EDITS),
                amendments=edits.scan(AMENDMENTS),
                patterns=earlier.scan(PATTERNS),
                members=earlier.scan(PATTERN_MEMBERS),
            )
            ids = PatternIds(decisions.read(PatternId))
            was_built = build.tables.is_whole(build.tables.file(PATTERN_MEMBERS, build.week))
            last_build = build.tables.scan(PATTERN_MEMBERS, [build.week] if was_built else [])
            result = build.existing() or patterns_week(window, last_build, ids, settings)
            decisions.save(*ids.changed)
            plots, by_week = {}, pl.concat([window.patterns, result.scan(PATTERNS)], how="diagonal_relaxed").collect()
            if by_week.height and build.week >= calendar(build.events).current:
                plots["trends"] = picture("Patterns by week", trends_png(by_week))
            yield from build.finish(result, metadata=plots)

    return patterns


def rule_drafts_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("rules", "llm", "patterns", "masking")

    @dg.multi_asset(
        name=home.name("rule_drafts"),
        outs={"counts": weekly_out(home, "rule_drafts", Group.PATTERNS, kinds={"sqlite"}, settings=settings)},
        ins={
            "edits": dg.AssetIn(home.key("edits"), partition_mapping=home.window),
            "patterns": dg.AssetIn(home.key("patterns"), partition_mapping=home.window),
        },
        deps=[home.key("rule_reviews")],
        partitions_def=home.weeks,
        required_resource_keys={home.events.key, home.tables.key, home.decisions.key},
        pool=home.pool,
    )
    def rule_drafts(context: dg.AssetExecutionContext, edits: Stored, patterns: Stored) -> Events:
        """One row is one instruction that would prevent a pattern. It goes nowhere until a person approves it."""
        decisions = home.decisions.get(context)
        with building(context, home, "rule_drafts") as build:
            if not (result := build.existing()):
                standing = undismissed(build.tables, patterns.scan(PATTERNS))
                feedback = Feedback(edits.scan(EDITS), patterns.scan(PATTERN_MEMBERS), standing, build.window)
                masker = masker_of(settings.masking, build.tables.scan(EVENTS))
                drafter = Drafter(settings, cache_folder(build.tables.place), masker)
                known, is_latest = store.read(decisions), build.week >= calendar(build.events).current
                rules, result = draft_week(known, feedback, drafter, is_latest, settings)
                store.save_unless_changed(decisions, known, rules)
            yield from build.finish(result)

    return rule_drafts


def rule_set_asset(home: HomeInfo) -> dg.AssetsDefinition:
    @dg.asset(
        key=home.key("rule_set"),
        group_name=home.name("rules"),
        kinds={"onnx"},
        deps=[dg.AssetDep(home.key("rule_drafts"), partition_mapping=dg.LastPartitionMapping())],
        io_manager_key=home.io_manager_key,
        required_resource_keys={home.events.key, home.tables.key, home.deployment.key},
    )
    def rule_set(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Replays each newly approved rule with and without it, and queues those that pass for the A/B gate."""
        deployment, tables = home.deployment.get(context), home.tables.get(context)
        waiting = store.awaiting_replay(deployment.decisions)
        serving = replay_and_queue(deployment, waiting, feedback_in(tables, deployment.calendar().begun))
        catalog.publish(tables, home.settings.timezone)
        replayed: Metadata = {"replayed": len(waiting), "rules": [rule.rule_id for rule in waiting]}
        return dg.MaterializeResult(metadata=metadata_of(serving) | replayed)

    return rule_set
