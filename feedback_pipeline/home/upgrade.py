"""Bringing a home's files up to date with this release, and with where it now lies. Each step can be repeated."""

import json
import re
import shutil
from datetime import date
from pathlib import Path

import tomlkit

from feedback_pipeline.events.log import EXPIRED, EventLog
from feedback_pipeline.sql import migrations
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.mlflow_store import mlflow_engine
from feedback_pipeline.sql.postgres import database_of
from feedback_pipeline.sql.records import StoredRule
from feedback_pipeline.storage import outcomes
from feedback_pipeline.storage.files import portable, rooted, write_text
from feedback_pipeline.storage.outcomes import Outcome
from feedback_pipeline.storage.sharing import address_of, refreshed
from feedback_pipeline.storage.tables import Tables


def _from_receipt(receipt: Path) -> Outcome:
    outcome = Outcome.model_validate_json(receipt.read_bytes())
    agents = outcome.summary.get("agents", {})
    for agent in [agent for agent, own in agents.items() if "skipped" in own]:
        outcome.summary.setdefault("skipped_agents", {})[agent] = agents.pop(agent)["skipped"]
    for own in agents.values() if receipt.parent.name == "offline_evaluation" else ():
        own["best"] = dict(own) if "run_id" in own else None
    outcome.lines = [f"{version} ({agent})" for agent, version in outcome.summary.get("versions", {}).items()]
    outcome.lines += [f"{outcome.summary.get('rows', 0):,} events"] * (receipt.parent.name == "edits")
    return outcome


def create_tables(decisions: Decisions) -> None:
    if database := database_of(decisions.root):
        database.create_schemas()
    migrations.upgrade(decisions, (not database and migrations.logged_root(decisions.root)) or decisions.root)


def from_format_1(decisions: Decisions, events: EventLog, tables: Tables) -> None:
    """It also sets a new home up, which is one of format 1 with nothing in it."""
    create_tables(decisions)
    with tables.lock:
        for receipt in tables.root.glob("receipts/*/*.json"):
            outcomes.write(tables, receipt.parent.name, date.fromisoformat(receipt.stem), _from_receipt(receipt))
        for marker in events.root.glob(f"2*/{EXPIRED}"):
            write_text(marker, "{}")
        shutil.rmtree(tables.root / "receipts", ignore_errors=True)


def keep_metric(settings: Path) -> None:
    """A home of format 1 whose file names no metric has been gating on that format's default."""
    document = tomlkit.parse(settings.read_text(encoding="utf-8-sig"))
    if "metric" not in document.setdefault("rollout", tomlkit.table()):
        document["rollout"]["metric"] = "edit_rate"
        write_text(settings, tomlkit.dumps(document))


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
    with decisions.lock:
        for file in refreshed(decisions.root / "releases").glob("*.json"):
            text = file.read_text(encoding="utf-8")
            if '"extended_test":' in text:
                stored = json.loads(text)
                stored["test"] = stored.pop("extended_test", stored["test"])
                write_text(file, json.dumps(stored, ensure_ascii=False, indent=2))


def relocate(root: Path) -> None:
    """MLflow and the assistants that read the release files need full paths."""
    address = address_of(root)
    if engine := mlflow_engine(root):
        migrations.point_mlflow_at(address if database_of(root) else root.as_uri(), engine)
    for file in refreshed(root / "releases").glob("*.json"):
        text = file.read_text(encoding="utf-8")
        if adapter := re.search(r'"location": ("[^"]*)/models/[^"/]+"', text):
            write_text(file, rooted(portable(text, json.loads(f'{adapter[1]}"')), address))
