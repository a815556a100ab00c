"""Carrying an erasure out. Every step can be repeated, and no stage runs until all of them are done."""

import shutil
from collections.abc import Iterable
from datetime import UTC, datetime

import polars as pl
from upath import UPath

from feedback_pipeline.audit import reviews
from feedback_pipeline.datasets import versions
from feedback_pipeline.erasure import quotes
from feedback_pipeline.erasure.declared import tables_erased, undeclared_tables
from feedback_pipeline.erasure.plan import Plan, find, name_of
from feedback_pipeline.erasure.replaced import follow_replacements
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer, forgotten
from feedback_pipeline.events.customers import Mark
from feedback_pipeline.home.assembly import deployment_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout import erased, log
from feedback_pipeline.schemas.erasing import ByEvent, BySample
from feedback_pipeline.sql.records import Review
from feedback_pipeline.sql.vacuum import vacuum
from feedback_pipeline.storage import receipts
from feedback_pipeline.storage.place import PRIVATE
from feedback_pipeline.storage.receipts import Receipt
from feedback_pipeline.training.tracking import Tracker

_FOLDERS_WITH_TEXT = ("raw", "tables", "reports", "datasets", "mlflow")


def _remove_rows(home: Home, files: Iterable[UPath], unwanted: pl.Expr, mode: int | None = None) -> None:
    for file in files:
        rows = home.place.scan_as_written(file)
        if rows.filter(unwanted).select(pl.len()).collect().item():
            home.place.write_parquet(rows.remove(unwanted), file, mode)


def _erase_versions(home: Home, plan: Plan) -> dict[str, str]:
    for version in sorted(versions.known_versions(home.models).keys() & plan.versions):
        versions.replace(home.models, version, lambda samples: samples.filter(~plan.made_from_theirs))
    versions.sweep(home.models)
    for table, _ in tables_erased(BySample):
        _remove_rows(home, home.tables.files(table), plan.made_from_theirs)
    replaced = follow_replacements(home)
    return {version: replaced[version] for version in plan.versions}


def _erase_events(home: Home, plan: Plan) -> None:
    for table, _ in tables_erased(ByEvent):
        _remove_rows(home, home.tables.files(table), plan.is_theirs)
    _remove_rows(home, home.events.glob("imports/*.parquet"), plan.is_theirs, PRIVATE)
    for week in plan.weeks:
        _remove_rows(home, home.events.files(week), plan.is_theirs, PRIVATE)
        for file in home.events.files(week):
            if not home.place.scan_as_written(file).select(pl.len()).collect().item():
                home.place.remove(file)
        if week not in home.events.weeks():  # they were its only user, so nothing will rebuild it
            for file in [
                *home.place.glob(home.root / "tables", f"*/{week}.parquet"),
                *home.place.glob(home.root / "tables", f"outcomes/*/{week}.json"),
            ]:
                home.place.remove(file)
    home.decisions.delete(Review, plan.hashes)
    reviews.snapshot(home.decisions)


def _erase_leftovers(home: Home) -> None:
    for folder in (home.local / "cache", home.events.scratch, home.events.staging):
        if folder.exists():
            shutil.rmtree(folder)
    home.place.remove_half_written()
    buffer.drain(home.events)


def _erase_old_copies(home: Home) -> list[str]:
    """What the databases and a bucket keep of deleted rows and files. Returns what may be left."""
    left = vacuum(home.decisions)
    if not all(home.place.delete_old_versions(home.root / folder) for folder in _FOLDERS_WITH_TEXT):
        left.append(f"Any old versions of the objects in {home.address}: the store wouldn't list them")
    return left


def out_of_reach(home: Home, plan: Plan) -> list[str]:
    settings, is_shared, undeclared = home.settings, home.database, undeclared_tables(home.tables)
    listed = {
        "The files that you ingested or exported, copies of reports, the inbox, and clients' spools": True,
        "Backups, and other checkouts that pulled a dataset version, such as `dvc repro`'s": True,
        f"The adapters that learned from them, until they are retrained: {', '.join(plan.adapters)}": plan.adapters,
        f"What these rules learned from them, such as their scopes' vectors: {', '.join(plan.rules)}": plan.rules,
        "Earlier remotes, a bucket's replicas, and old versions in a remote that isn't S3": (
            home.models.remote_url or is_shared
        ),
        "Other hosts' caches, until each reads the home again or is wiped, and their drafts and checkpoints": is_shared,
        "PostgreSQL's write-ahead log and replicas, and messages that are still in a queue": is_shared,
        "What the LLM endpoints were sent": any(
            use.url for use in (settings.llm, settings.judge, settings.rules.drafter, settings.rules.assistant)
        ),
        "The refitted classifier, until `refit` runs again": home.models.classifier_file.exists(),
        "Weeks whose raw events have expired, where what named them is masked: use --session or --ticket": (
            home.events.expired_weeks() and {"email", "phone", "column"} & set(plan.named_by)
        ),
        f"These folders in tables/, which no table in schemas/ declares: {', '.join(undeclared)}": undeclared,
        "Their id, if cleaning.user_trust lists it": settings.cleaning.user_trust,
    }
    return [text for text, applies in listed.items() if applies]


def _finish(home: Home, plan: Plan, person: str) -> tuple[UPath, Receipt]:
    # Quotes go first: they are recognised by the person's texts, which the last steps delete.
    quoting = quotes.erase_from_rules(home, plan)
    quotes.erase_from_tables(home, plan)
    quotes.erase_from_alerts(home, plan)
    quotes.erase_from_triage(home, plan)
    quotes.erase_borrowed(home, plan)
    home.place.remove(home.root / "reports")  # the next run writes them again
    replaced = _erase_versions(home, plan)
    for run_id, agent in plan.runs.items():
        Tracker(home.models, agent).erase_replies(run_id)
    _erase_events(home, plan)
    _erase_leftovers(home)
    home.publish_views()
    left = _erase_old_copies(home)
    released = [f"The text of {rule}, which quotes them, in the release log. Retire it." for rule in quoting]
    receipt = Receipt(
        **plan.model_dump(include={"pseudonym", "named_by", "weeks", "adapters", "rules"}),
        erased_at=datetime.now(UTC),
        by=person,
        events=len(plan.hashes),
        replaced_versions=replaced,
        out_of_reach=out_of_reach(home, plan) + left + released,
    )
    path = receipts.write(home.place, receipt)
    home.place.remove(home.events.unfinished_erasure)
    for agent in log.states(home.decisions):
        erased.keep_alerts(deployment_of(home), agent)
    return path, receipt


def erase(home: Home, marks: set[Mark], person: str) -> tuple[UPath, Receipt]:
    """Returns the receipt, and where it is. Without marks, this finishes an interrupted erasure."""
    with home.tables.lock, home.decisions.lock, home.models.lock, home.events.lock:
        if home.events.unfinished_erasure.exists():
            plan = Plan.model_validate_json(home.events.unfinished_erasure.read_bytes())
            done = _finish(home, plan, person)
            if not marks or name_of(marks) == plan.pseudonym:
                return done
        if not marks:
            raise UserError("No erasure was interrupted.")
        buffer.drain(home.events)
        plan, marks, replies = find(home, marks)
        forgotten.keep_out(home.events, marks, replies)
        home.place.write_text(home.events.unfinished_erasure, plan.model_dump_json())
        return _finish(home, plan, person)
