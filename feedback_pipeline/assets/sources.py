"""What enters the graph from outside: events, and what people decided. Each is observed for a version by week."""

from datetime import date

import dagster as dg
import polars as pl

from feedback_pipeline.audit import reviews
from feedback_pipeline.edits.corrections import AGREES
from feedback_pipeline.events.versions import week_versions
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store

from .automation import DATA_VERSION, Provenance

SOURCES = {
    "event_log": "The week's ingested events, with the earlier ones about the same replies.",
    "exclusions": "Those of the week's events that someone has set aside with `exclude`.",
    "reviews": "The reviewers' corrections of the week's labels.",
    "classifier": "The team's refitted classifier. The shipped one serves while there is none.",
    "rule_reviews": "What people have done with the rules, which makes room for more drafts in the newest week.",
    "regression_set": "The file that evaluation.regression_file names.",
    "release_log": "What became of the releases of this week and before.",
}

Versions = dict[tuple[str, date], str]


def decided_versions(home: Home, weeks: list[date]) -> Versions:
    """All the sources but the events. A version is empty while there is nothing."""
    versions: Versions = {}
    files = {"classifier": home.classifier_file, "regression_set": home.regression_file}
    of_files = {name: file_digest(file) if file and file.is_file() else "" for name, file in files.items()}
    corrections = reviews.read(home.decisions).filter(~AGREES).drop("reviewer", "reviewed_at")
    changes = [change for state in log.states(home.decisions).values() for change in state.changes]
    steps = [
        (rule.rule_id, s.at) for rule in store.read(home.decisions) for s in rule.history if s.actor == rule.reviewer
    ]
    for week in weeks:
        found = {
            "reviews": corrections.filter(pl.col("week") == week).rows(),
            "release_log": [(change.changed_at, change.stage) for change in changes if change.candidate.week <= week],
        } | ({"rule_reviews": steps} if week in weeks[-2:] else {})
        own = of_files | {name: digest(rows) if rows else "" for name, rows in found.items()}
        versions |= {(name, week): version for name, version in own.items()}
    return versions


def event_versions(home: Home, weeks: list[date]) -> Versions:
    found = [pair for pair in week_versions(home.events, max(weeks, default=date.min)).items() if pair[0] in weeks]
    return {(name, week): version for week, pair in found for name, version in zip(SOURCES, pair, strict=False)}


def observe(instance: dg.DagsterInstance, versions: Versions) -> None:
    """Only what has changed is reported, so that looking costs no storage."""
    known = Provenance(instance, sorted({week for _, week in versions}))
    for (name, week), version in versions.items():
        if known.version(dg.AssetKey(name), week) != version:
            observation = dg.AssetObservation(name, partition=str(week), tags={DATA_VERSION: version})
            instance.report_runless_asset_event(observation)
