"""From raw events to the `edits` table. The logic is in `feedback_pipeline.masking` and `.edits`."""

import dagster as dg
import polars as pl

from feedback_pipeline.assets.building import Events, building
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.specs import Group, check_specs, weekly_out
from feedback_pipeline.audit import reviews
from feedback_pipeline.edits import classifier
from feedback_pipeline.edits.corrections import corrected
from feedback_pipeline.edits.stages import beside_labels, label_week, settle_week
from feedback_pipeline.events import exclusions
from feedback_pipeline.events.store import scan_raw
from feedback_pipeline.events.versions import week_versions
from feedback_pipeline.masking.stages import check_masked, mask_week
from feedback_pipeline.schemas import AMENDMENTS, EDITS, EVENTS, LABELS
from feedback_pipeline.schemas.checks import CheckName, check_events_conserved
from feedback_pipeline.settings import Settings
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import JudgeAnswer
from feedback_pipeline.stage import Result, Summary
from feedback_pipeline.storage.tables import Stored, spilling


class Received(Summary):
    events: int
    versions: tuple[str, str]


def labelled(masked_events: Stored, edit_labels: Stored, decisions: Decisions, settings: Settings) -> pl.LazyFrame:
    """The events beside their labels, as reviewers corrected them."""
    rows = beside_labels(masked_events.scan(EVENTS), edit_labels.scan(LABELS))
    return corrected(rows, reviews.read(decisions), settings.reward)


def raw_events_asset(home: HomeInfo) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=home.name("raw_events"),
        outs={"counts": weekly_out(home, "raw_events", Group.EDITS, kinds={"parquet"}, settings=home.settings.only())},
        deps=[home.key("event_log"), home.key("exclusions"), *home.ingested],
        partitions_def=home.weeks,
        required_resource_keys={home.events.key, home.tables.key},
        pool=home.pool,
    )
    def raw_events(context: dg.AssetExecutionContext) -> Events:
        """One row is one event as it was ingested. It isn't masked, so only its counts are shown."""
        with building(context, home, "raw_events") as build:
            log, week = build.events, build.week
            count = scan_raw(log, [week]).select(pl.len()).collect().item()
            result = build.existing() or Result(Received(events=count, versions=week_versions(log, week)[week]))
            yield from build.finish(result)

    return raw_events


def masked_events_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("masking", "cleaning")
    out = weekly_out(home, "masked_events", Group.EDITS, kinds={"polars"}, settings=settings, tables=[EVENTS])

    @dg.multi_asset(
        name=home.name("masked_events"),
        outs={"events": out},
        deps=[home.key("raw_events")],
        partitions_def=home.weeks,
        check_specs=check_specs(
            home, "masked_events", CheckName.SCHEMA, CheckName.ROWS_CONSERVED, CheckName.NO_PERSONAL_DETAILS
        ),
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key},
        pool=home.pool,
    )
    def masked_events(context: dg.AssetExecutionContext) -> Events:
        """One row is one event, joined to its reply, with personal details and the user's id replaced."""
        log = home.events.get(context)
        with building(context, home, "masked_events") as build, spilling(log.scratch) as spill:
            raw, is_excluded = log.scan_stored([build.week]), exclusions.condition(log)
            earlier = scan_raw(log, [week for week in log.weeks() if week < build.week])
            result = build.existing() or mask_week(
                raw.filter(~is_excluded), raw.filter(is_excluded), earlier, log.pseudonym_key(), settings, spill
            )
            yield from build.finish(result, check_masked(result.scan(EVENTS), raw, settings.masking))

    return masked_events


def edit_labels_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("cleaning", "reward", "llm", "judge")
    out = weekly_out(
        home,
        "edit_labels",
        Group.EDITS,
        kinds={"lightgbm"},
        settings=settings,
        tables=[LABELS],
        derived_from=["context", "original", "edited", "comment"],
    )

    @dg.multi_asset(
        name=home.name("edit_labels"),
        outs={"labels": out},
        ins={"masked_events": dg.AssetIn(home.key("masked_events"))},
        deps=[home.key("classifier")],
        partitions_def=home.weeks,
        check_specs=check_specs(home, "edit_labels", CheckName.SCHEMA, CheckName.ROWS_CONSERVED),
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key, home.decisions.key, home.models.key},
        pool=home.pool,
    )
    def edit_labels(context: dg.AssetExecutionContext, masked_events: Stored) -> Events:
        """One row is one event's diff and classification, from that event alone."""
        decisions = home.decisions.get(context)
        with building(context, home, "edit_labels") as build, spilling(build.events.scratch) as spill:
            events = masked_events.scan(EVENTS)
            known = {answer.question: answer.kind for answer in decisions.read(JudgeAnswer)}
            model, answers = classifier.own_or_shipped(home.models.get(context).classifier_file), dict(known)
            try:
                result = build.existing() or label_week(events, model, answers, settings, spill)
            finally:
                decisions.save(*(JudgeAnswer(*pair) for pair in answers.items() - known.items()))
            yield from build.finish(result, check_events_conserved(events, result.scan(LABELS)))

    return edit_labels


def edits_asset(home: HomeInfo) -> dg.AssetsDefinition:
    settings = home.settings.only("cleaning", "reward", "patterns")
    out = weekly_out(
        home,
        "edits",
        Group.EDITS,
        kinds={"polars", "duckdb"},
        settings=settings,
        tables=[AMENDMENTS, EDITS],
        derived_from=["feedback_type", "signal", "severity"],
    )

    @dg.multi_asset(
        name=home.name("edits"),
        outs={"edits": out},
        ins={
            "masked_events": dg.AssetIn(home.key("masked_events"), partition_mapping=home.window),
            "edit_labels": dg.AssetIn(home.key("edit_labels"), partition_mapping=home.window),
        },
        deps=[dg.AssetDep(home.key("reviews"), partition_mapping=home.window)],
        partitions_def=home.weeks,
        check_specs=check_specs(home, "edits", CheckName.SCHEMA, CheckName.ROWS_CONSERVED),
        can_subset=True,
        required_resource_keys={home.events.key, home.tables.key, home.decisions.key},
        pool=home.pool,
    )
    def edits(context: dg.AssetExecutionContext, masked_events: Stored, edit_labels: Stored) -> Events:
        """One row is one event with its labels and reward, kept or set aside with a `drop_reason`."""
        decisions = home.decisions.get(context)
        with building(context, home, "edits") as build:
            window = labelled(masked_events, edit_labels, decisions, settings)
            events = labelled(masked_events.of(build.week), edit_labels.of(build.week), decisions, settings)
            result = build.existing() or settle_week(window, events, build.week, settings)
            yield from build.finish(result, check_events_conserved(events, result.scan(EDITS)))

    return edits
