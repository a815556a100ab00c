"""A simulated home of each released format version, as the release of that time wrote it."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory
from support import MONDAY, cli, query, unpacked

from feedback_pipeline.client import Releases
from feedback_pipeline.datasets import versions
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.rollout import log, serving
from feedback_pipeline.rules import store
from feedback_pipeline.sql import migrations
from feedback_pipeline.sql.records import Row
from feedback_pipeline.stage import ByAgent
from feedback_pipeline.storage import outcomes
from feedback_pipeline.training.summaries import Evaluated
from feedback_pipeline.training.tracking import Tracker


def decided(root):
    with closing(sqlite3.connect(root / "state.sqlite")) as db:
        kept = {
            "reviews": "content_hash, keep",
            "rules": "number, json_extract(rule, '$.text', '$.evidence', '$.history[#-1].status')",
            "patterns": "*",
            "release_log": "number",
            "exclusions": "*",
        }
        return {table: sorted(db.execute(f"SELECT {columns} FROM {table}")) for table, columns in kept.items()}


@pytest.mark.parametrize("number", [1, 2])
def test_it_opens_whole_and_goes_on(number, tmp_path):
    home = open_home(unpacked(f"home-{number}", tmp_path))
    assert all(versions.open_version(home.models, name).height for name in versions.known_versions(home.models))
    assert (len(versions.known_versions(home.models)) >= 2, len(versions.replacements(home.models)) >= 1) == (
        True,
        True,
    )
    assert Releases(home.root / "releases" / "desk.json").inject("Hi", "").text.endswith("- Be brief. 请简短。")
    assert not [rule.scope for rule in store.read(home.decisions) if "like “" in rule.scope or "cosine" in rule.scope]
    assert "live rules" in cli("status", home=home)
    before = query(home, "select event_id, user_id from edits order by 1")
    cli("run", "--until", "datasets", home=home)
    assert query(home, "select event_id, user_id from edits where event_id != 'buffered' order by 1") == before
    assert len(query(home, "from edits")) == len(before) + 1
    assert {"reviewer", "excluded"} <= {row["drop_reason"] for row in query(home, "from edits")}


def assert_serves_from_its_own_folder(home, tmp_path):
    live = Releases(home.models.release_file("desk")).current().live
    assert live == log.live_release(home.decisions, "desk")
    assert (live.adapter_folder.parent, serving.is_intact(home.models, live.adapter)) == (home.root / "models", True)
    tracker = Tracker(home.models, "desk")
    version = tracker.client.get_model_version_by_alias(tracker.name, "live")
    assert version.source.startswith(home.root.as_uri())
    assert Path(tracker.client.download_artifacts(version.run_id, "model/adapter_config.json", tmp_path)).is_file()


def test_a_trained_home_of_format_1_is_migrated_whole_though_it_is_killed_at_each_step(tmp_path):
    before = decided(root := unpacked("home-1-trained", tmp_path))
    for point in ("alembic.op.create_index", "shutil.rmtree", "feedback_pipeline.home.upgrade.relocate"):
        module, _, name = point.rpartition(".")
        script = f"""import os, sys, {module}; from feedback_pipeline.home.folder import Path, open_home
{module}.{name} = lambda *_, **__: os.kill(os.getpid(), 9); open_home(Path(sys.argv[1]))"""
        assert subprocess.run([sys.executable, "-c", script, root]).returncode == -9
    home = open_home(root)
    assert (decided(root), all(before[table] for table in ("rules", "patterns", "release_log"))) == (before, True)
    assert_serves_from_its_own_folder(home, tmp_path)
    evaluated = outcomes.summary(home.tables, "offline_evaluation", home.calendar().current, ByAgent[Evaluated]).agents[
        "desk"
    ]
    assert evaluated.best.dataset_version in cli("export", "--output", tmp_path / "out", home=home)
    assert "Rolled back" in cli("release", "rollback", "--reason", "It still can be.", home=home)


def test_a_trained_home_can_be_moved_and_a_copy_never_reads_the_original(own_home, tmp_path):
    cli("release", "approve", "--override", "--reason", "To have it live.", home=own_home)
    shutil.copytree(own_home.root, root := tmp_path / "restored [1]")
    (root / "tables" / "edits" / f"{MONDAY}.parquet").unlink()
    weeks = "select count(distinct week) from edits"
    with duckdb.connect(root / "feedback.duckdb", read_only=True) as analyst:
        assert analyst.sql(weeks).fetchall() == [(1,)]
    with duckdb.connect() as analyst, pytest.raises(duckdb.Error, match="moved or copied"):
        analyst.execute(f"ATTACH '{root}/feedback.duckdb' (READ_ONLY); USE feedback; {weeks}").fetchall()
    shutil.rmtree(own_home.root)
    assert_serves_from_its_own_folder(open_home(root), tmp_path)
    with duckdb.connect() as analyst:
        assert analyst.execute(f"ATTACH '{root}/feedback.duckdb' (READ_ONLY); USE feedback; {weeks}").fetchall() == [
            (1,)
        ]


def test_a_home_gets_the_newest_revision_and_one_from_a_newer_release_is_refused(tmp_path):
    root = open_home(unpacked("home-2", tmp_path)).root
    newest = ScriptDirectory(Path(migrations.__file__).parent).get_heads()
    with closing(sqlite3.connect(root / "state.sqlite")) as db, db:
        assert [name for (name,) in db.execute("SELECT * FROM alembic_version")] == newest
        db.execute("UPDATE alembic_version SET version_num = 'later'")
    marker = json.loads((root / "home.json").read_text())
    (root / "home.json").write_text(json.dumps(marker | {"revision": "later"}))
    with pytest.raises(UserError, match="Upgrade feedback-pipeline"):
        open_home(root)


def test_the_migrations_make_the_columns_that_the_records_declare(home):
    found = sa.inspect(home.decisions.engine)
    for name, table in Row.metadata.tables.items():
        assert {column["name"] for column in found.get_columns(name)} == set(table.columns.keys())
