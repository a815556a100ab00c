"""What a manager reads. The logic is in `feedback_pipeline.gaps` and `.report`."""

import dagster as dg

from feedback_pipeline.assets.building import Events, building
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.specs import Group, check_specs, weekly_out
from feedback_pipeline.events.store import calendar
from feedback_pipeline.gaps.stages import announce_gaps, gaps_week
from feedback_pipeline.patterns.triage import undismissed
from feedback_pipeline.report import savings
from feedback_pipeline.report.stages import report_path, report_week, savings_week, topics_week
from feedback_pipeline.report.tasks import tasks_of
from feedback_pipeline.rollout import log
from feedback_pipeline.schemas import EDITS, EVENTS, PATTERN_MEMBERS, PATTERNS, RELEASES
from feedback_pipeline.schemas.checks import CheckName
from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
from feedback_pipeline.schemas.patterns import TRIAGE
from feedback_pipeline.schemas.report import RELEASE_SAVINGS, REPLY_TOPICS, TOPICS
from feedback_pipeline.sql import queries
from feedback_pipeline.storage.tables import Stored


def knowledge_gaps_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("patterns")
    out = weekly_out(
        home,
        "knowledge_gaps",
        Group.REPORT,
        kinds={"onnx", "polars"},
        settings=settings,
        tables=[KNOWLEDGE_GAPS],
        derived_from=["changes", "context", "retrieved"],
    )

    @dg.multi_asset(
        name=home.name("knowledge_gaps"),
        outs={"gaps": out},
        ins={
            "edits": dg.AssetIn(home.key("edits"), partition_mapping=home.window),
            "patterns": dg.AssetIn(home.key("patterns"), partition_mapping=home.window),
            "earlier": dg.AssetIn(home.key("knowledge_gaps"), partition_mapping=home.recent_weeks),
        },
        partitions_def=home.weeks,
        check_specs=check_specs(home, "knowledge_gaps", CheckName.SCHEMA),
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key, home.alerts.key},
        pool=home.pool,
    )
    def knowledge_gaps(context: dg.AssetExecutionContext, edits: Stored, patterns: Stored, earlier: Stored) -> Events:
        """One row is one thing to fix in a source: a line that editors contradict, or a fact that only they have."""
        with building(context, home, "knowledge_gaps") as build:
            result = build.existing() or gaps_week(
                patterns.scan(PATTERNS),
                patterns.scan(PATTERN_MEMBERS),
                edits.scan(EDITS),
                earlier.scan(KNOWLEDGE_GAPS),
                build.week,
                settings,
            )
            if build.week >= calendar(build.events).current:  # an older week's gap may have closed since
                gaps = undismissed(build.tables, undismissed(build.tables, result.scan(KNOWLEDGE_GAPS)), "gap_id")
                announce_gaps(home.alerts.get(context), gaps.collect())
            yield from build.finish(result)

    return knowledge_gaps


def topics_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("report", "patterns")
    out = weekly_out(
        home,
        "topics",
        Group.REPORT,
        kinds={"onnx", "scikitlearn"},
        settings=settings,
        tables=[REPLY_TOPICS, TOPICS],
        derived_from=["context", "original", "extra"],
    )

    @dg.multi_asset(
        name=home.name("topics"),
        outs={"topics": out},
        ins={
            "masked_events": dg.AssetIn(home.key("masked_events")),
            "earlier": dg.AssetIn(home.key("topics"), partition_mapping=home.recent_weeks),
        },
        partitions_def=home.weeks,
        check_specs=check_specs(home, "topics", CheckName.SCHEMA),
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key},
        pool=home.pool,
    )
    def topics(context: dg.AssetExecutionContext, masked_events: Stored, earlier: Stored) -> Events:
        """One row is one topic in one week: a value of the team's own column, or a cluster of requests."""
        with building(context, home, "topics") as build:
            result = build.existing() or topics_week(
                masked_events.scan(EVENTS), earlier.scan(TOPICS), build.week, settings.report, settings.patterns.encoder
            )
            yield from build.finish(result)

    return topics


def release_savings_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("rollout")
    out = weekly_out(
        home,
        "release_savings",
        Group.REPORT,
        kinds={"duckdb"},
        settings=settings,
        tables=[RELEASE_SAVINGS],
        derived_from=["arm", "signal", "edit_seconds"],
    )

    @dg.multi_asset(
        name=home.name("release_savings"),
        outs={"savings": out},
        ins={
            "edits": dg.AssetIn(home.key("edits"), partition_mapping=home.window),
            "earlier": dg.AssetIn(home.key("release_savings"), partition_mapping=home.recent_weeks),
        },
        deps=[home.key("release_log")],
        partitions_def=home.weeks,
        check_specs=check_specs(home, "release_savings", CheckName.SCHEMA),
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key, home.decisions.key},
        pool=home.pool,
    )
    def release_savings(context: dg.AssetExecutionContext, edits: Stored, earlier: Stored) -> Events:
        """One row is the editing that one release has saved by the end of the week."""
        with building(context, home, "release_savings") as build:
            changes = {agent: state.changes for agent, state in log.states(home.decisions.get(context)).items()}
            replies = queries.released_replies(edits if changes else Stored(), settings.timezone, savings.COLUMNS)
            result = build.existing() or savings_week(
                replies, earlier.scan(RELEASE_SAVINGS), changes, build.week, settings.rollout
            )
            yield from build.finish(result)

    return release_savings


def weekly_report_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("report", "pages", "rollout", "audit")

    @dg.multi_asset(
        name=home.name("weekly_report"),
        outs={"report": weekly_out(home, "weekly_report", Group.REPORT, kinds={"html"}, settings=settings)},
        ins={
            "edits": dg.AssetIn(home.key("edits"), partition_mapping=home.window),
            "topics": dg.AssetIn(home.key("topics"), partition_mapping=home.window),
            "patterns": dg.AssetIn(home.key("patterns")),
            "gaps": dg.AssetIn(home.key("knowledge_gaps")),
            "release_savings": dg.AssetIn(home.key("release_savings")),
        },
        deps=[home.key("release_log"), home.key("rule_drafts"), home.key("rule_reviews")],
        partitions_def=home.weeks,
        required_resource_keys={home.events.key, home.tables.key, home.decisions.key},
        pool=home.pool,
    )
    def weekly_report(
        context: dg.AssetExecutionContext,
        edits: Stored,
        topics: Stored,
        patterns: Stored,
        gaps: Stored,
        release_savings: Stored,
    ) -> Events:
        """One HTML file for the desk's manager: what to do, how much was edited and about what, and what changed."""
        with building(context, home, "weekly_report") as build:
            if not (result := build.existing()):
                decided = build.tables.stored([RELEASES.name, TRIAGE.name])
                stored = Stored(edits | topics | patterns | gaps | release_savings | decided)
                is_latest, decisions = build.week >= calendar(build.events).current, home.decisions.get(context)
                tasks = tasks_of(build.tables, decisions, settings, build.week) if is_latest else None
                result = report_week(stored, build.week, queries.split_columns(build.tables), tasks, settings)
            report_file = dg.MetadataValue.path(f"{home.address}/{report_path(build.week)}")
            yield from build.finish(result, metadata={"report_file": report_file})

    return weekly_report
