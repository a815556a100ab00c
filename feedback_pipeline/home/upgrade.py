"""Bringing a home's files up to date with this release, and with where it now lies. Each step can be repeated."""

import json
import re
import shutil
from collections.abc import Callable
from datetime import date
from pathlib import Path

from upath import UPath

from feedback_pipeline import settings_file
from feedback_pipeline.events.log import EXPIRED, EventLog
from feedback_pipeline.home import old_settings, old_shared_home
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.rules import store
from feedback_pipeline.rules.scope import UNNAMED
from feedback_pipeline.schemas import EVENTS
from feedback_pipeline.sql import migrations
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.mlflow_store import mlflow_engine
from feedback_pipeline.sql.records import StoredRule
from feedback_pipeline.storage import outcomes
from feedback_pipeline.storage.files import portable, rooted
from feedback_pipeline.storage.outcomes import Outcome
from feedback_pipeline.storage.tables import Tables


def _from_receipt(receipt: Path) -> Outcome:
    outcome = Outcome.model_validate_json(receipt.read_bytes())
    agents = outcome.summary.get("agents", {})
    for agent in [agent for agent, summary in agents.items() if "skipped" in summary]:
        outcome.summary.setdefault("skipped_agents", {})[agent] = agents.pop(agent)["skipped"]
    if receipt.parent.name == "offline_evaluation":
        for summary in agents.values():
            summary["best"] = dict(summary) if "run_id" in summary else None
    outcome.lines = [f"{version} ({agent})" for agent, version in outcome.summary.get("versions", {}).items()]
    if receipt.parent.name == "edits":
        outcome.lines.append(f"{outcome.summary.get('rows', 0):,} events")
    return outcome


def create_tables(decisions: Decisions) -> None:
    if decisions.database:
        decisions.database.create_schemas()
    root = decisions.place.local
    migrations.upgrade(decisions, (not decisions.database and migrations.logged_root(root)) or root)


def from_format_1(events: EventLog, tables: Tables) -> None:
    """Such a home is a folder."""
    with tables.lock:
        for receipt in tables.place.local.glob("receipts/*/*.json"):
            outcomes.write(tables, receipt.parent.name, date.fromisoformat(receipt.stem), _from_receipt(receipt))
        for marker in events.glob(f"2*/{EXPIRED}"):
            events.place.write_text(marker, "{}")
        shutil.rmtree(tables.place.local / "receipts", ignore_errors=True)


def _drop_column_lists(tables: Tables) -> None:
    """Release 0.2.0 listed the names of each week's own columns, and a name may be one person's alone."""
    for week in tables.weeks(EVENTS):
        if (outcome := outcomes.read(tables, "masked_events", week)) and outcome.summary.pop("extra_columns", None):
            outcomes.write(tables, "masked_events", week, outcome)


def from_format_2(settings: UPath, decisions: Decisions, models: ModelStore, masker: Callable[[], Masker]) -> None:
    _drop_column_lists(decisions.snapshots)
    text = settings_file.text_of(settings)
    if (upgraded := old_settings.upgraded(text)) != text:
        settings_file.save(decisions.place, settings, upgraded)
    name_replay_outcomes(decisions)
    _mask_rules(decisions, masker)
    move_extended_tests(decisions)
    if models.database:
        old_shared_home.move_versions_out_of_git(models)


def _mask_rules(decisions: Decisions, masker: Callable[[], Masker]) -> None:
    """Release 0.3.0 named a scope by one customer's request and its cosine, and left names in a rule's evidence."""
    with decisions.lock:
        if not (rules := store.read(decisions)):
            return
        mask = masker().mask_one
        for rule in rules:
            scope = re.sub("like “.*?”(?=, from a cosine)", UNNAMED, rule.scope)
            scope = re.sub(r", from a cosine of [-\d.]+ \([^)]*\)", "", scope)
            masked = rule.model_copy(update={"scope": scope, "changes": list(map(mask, rule.changes))})
            if masked != rule:
                store.save(decisions, masked)


def name_replay_outcomes(decisions: Decisions) -> None:
    """Release 0.2.0 stored a rule's replay as `passed`, even where it had nothing to replay."""
    with decisions.lock:
        for row in decisions.read(StoredRule):
            rule = json.loads(row.rule)
            replay = rule.get("replay")
            if not replay or "outcome" in replay:
                continue
            if not replay.pop("passed"):
                replay["outcome"] = "failed"
            elif "Inside its scope: no requests to replay." in replay["findings"]:
                replay["outcome"] = "not tested"
            else:
                replay["outcome"] = "passed"
            row.rule = json.dumps(rule, ensure_ascii=False, separators=(",", ":"))
            decisions.save(row)


def move_extended_tests(decisions: Decisions) -> None:
    """Release 0.3.0 wrote a running test of fixes, a model or a system prompt under `extended_test`."""
    place = decisions.place
    with decisions.lock:
        for file in place.glob(place.root / "releases", "*.json"):
            text = file.read_text(encoding="utf-8")
            if '"extended_test":' in text:
                stored = json.loads(text)
                stored["test"] = stored.pop("extended_test", stored["test"])
                place.write_text(file, json.dumps(stored, ensure_ascii=False, indent=2))


def relocate(models: ModelStore) -> None:
    """MLflow and the assistants that read the release files need full paths."""
    place = models.place
    if engine := mlflow_engine(place, models.database):
        migrations.point_mlflow_at(place.uri, engine)
    for file in place.glob(place.root / "releases", "*.json"):
        text = file.read_text(encoding="utf-8")
        if adapter := re.search(r'"location": ("[^"]*)/models/[^"/]+"', text):
            place.write_text(file, rooted(portable(text, json.loads(f'{adapter[1]}"')), place.address))
