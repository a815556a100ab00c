"""What enters the graph from outside: events, and what people decided. Each is observed for a version by week."""

from datetime import date

import dagster as dg
import polars as pl

from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.provenance import DATA_VERSION, Provenance
from feedback_pipeline.audit import reviews
from feedback_pipeline.edits.corrections import AGREES
from feedback_pipeline.events.versions import week_versions
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.home.folder import Home
from feedback_pipeline.patterns import triage
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store

_DESCRIPTIONS = {
    "event_log": "The week's ingested events, with the earlier ones about the same replies.",
    "exclusions": "Those of the week's events that someone has set aside with `exclude`.",
    "reviews": "The audit's judgements of the week's rows.",
    "classifier": "The team's refitted classifier. The shipped one serves while there is none.",
    "rule_reviews": "What people have done with the rules, patterns and gaps. The newest drafts and report follow it.",
    "regression_set": "The file that evaluation.regression_file names.",
    "release_log": "What became of the releases of this week and before, and in the current week, of them all.",
}

Versions = dict[tuple[str, date], str]
"""By a source's name and a week. A version is empty while there is nothing."""


def source_specs(home: HomeInfo) -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(
            home.key(name),
            description=description,
            group_name=home.name("sources"),
            partitions_def=home.weeks,
            deps=home.ingested if name == "event_log" else [],
        )
        for name, description in _DESCRIPTIONS.items()
        if name != "regression_set" or home.settings.training.recipe
    ]


def _version(rows: list[tuple[object, ...]]) -> str:
    return digest(rows) if rows else ""


def decided_versions(home: Home, weeks: list[date]) -> Versions:
    """Of all the sources but the events."""
    files = {"classifier": home.models.classifier_file}
    if home.settings.training.recipe and (regression_file := home.models.regression_file(home.settings)):
        files["regression_set"] = regression_file
    of_files = {name: file_digest(file) for name, file in files.items() if file.is_file()}
    corrections = (
        reviews.read(home.decisions).filter(~AGREES | pl.col("seen").is_not_null()).drop("reviewer", "reviewed_at")
    )
    changes = [change for state in log.states(home.decisions).values() for change in state.changes]
    rule_reviews: list[tuple[object, ...]] = [
        (rule.rule_id, step.at)
        for rule in store.read(home.decisions)
        for step in rule.history
        if step.actor == rule.reviewer
    ]
    rule_reviews += [(entry.subject, entry.number) for entry in triage.standing(home.decisions).values()]
    current, versions = home.calendar().current, {}
    for week in weeks:
        released = [change for change in changes if change.candidate.week <= week or week >= current]
        versions["reviews", week] = _version(corrections.filter(pl.col("week") == week).rows())
        versions["release_log", week] = _version([(change.changed_at, change.stage) for change in released])
        versions["classifier", week] = of_files.get("classifier", "")
        versions["regression_set", week] = of_files.get("regression_set", "")
        if week in weeks[-2:]:
            versions["rule_reviews", week] = _version(rule_reviews)
    return versions


def event_versions(home: Home, weeks: list[date]) -> Versions:
    versions = {}
    for week, (of_events, of_exclusions) in week_versions(home.events, max(weeks, default=date.min)).items():
        if week in weeks:
            versions["event_log", week], versions["exclusions", week] = of_events, of_exclusions
    return versions


def observe(instance: dg.DagsterInstance, home: HomeInfo, versions: Versions) -> None:
    """Only what has changed is reported, so that looking costs no storage."""
    known = Provenance(instance, sorted({week for _, week in versions}))
    for (name, week), version in versions.items():
        if known.version(home.key(name), week) != version:
            observation = dg.AssetObservation(home.key(name), partition=str(week), tags={DATA_VERSION: version})
            instance.report_runless_asset_event(observation)
