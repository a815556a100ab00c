"""A damaged file is named, with a cure that works."""

import re
import shutil

import pytest
from support import MONDAY, add, build_data, cli, copy_home, edit, made_once, make_home, numbered, query, write_events

from feedback_pipeline.audit import reviews
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.rules import store

EVENTS = numbered([edit(f"We recieved {n}.", f"We received {n}.", f"Did {n} come?") for n in range(4)])
RULE = {"agent_id": "default", "text": "Be brief.", "author": "ann", "scope": "everywhere", "encoder": "none"}
RULE |= {"history": [{"status": "draft", "actor": "ann"}]}


def cut_short(data):
    return data[: len(data) // 2 + 7]


def overwritten(data):
    return b"\xfe" * len(data)


def emptied(data):
    return b""


def with_the_footer_alone(data):
    body = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    return data[:4] + b"\xfe" * (body - 4) + data[body:]


@pytest.fixture
def built(tmp_path_factory, tmp_path):
    folder = made_once(tmp_path_factory, "sound", lambda folder: build_data(make_home(folder / "home"), EVENTS))
    return copy_home(open_home(folder / "home"), tmp_path / "home")


def spoil(home, pattern, how):
    [file] = home.root.glob(pattern)
    file.write_bytes(how(file.read_bytes()))
    return file


def assert_named(home, file, cure, *commands):
    for command in commands:
        with pytest.raises(UserError, match=f"{re.escape(str(file))} is damaged.*{cure}"):
            cli(*command, home=home)


@pytest.mark.parametrize("how", [cut_short, overwritten, emptied])
@pytest.mark.parametrize("pattern", ["home.json", "state.sqlite", "raw/2*/*.parquet"])
def test_each_command_names_the_file_and_works_once_it_is_restored(built, tmp_path, pattern, how):
    shutil.copy(next(built.root.glob(pattern)), tmp_path / "backup")
    file, events = spoil(built, pattern, how), write_events(tmp_path / "more.jsonl", EVENTS)
    commands = [("status",), ("run", "--until", "edits"), ("sql", "select 1"), ("ingest", events), ("versions", "list")]
    assert_named(built, file, "Restore it from a backup", *commands, ("forget", "u0", "--yes"))
    shutil.copy(tmp_path / "backup", file)
    assert query(built, "select count(*) n from edits") == [{"n": len(EVENTS)}]


@pytest.mark.parametrize("how", [cut_short, emptied, with_the_footer_alone])
def test_a_reader_of_a_damaged_table_says_to_run(built, how):
    file = spoil(built, f"tables/events/{MONDAY}.parquet", how)
    commands = [("sql", "from events"), ("export", "--output", built.local.parent / "out"), ("forget", "u0", "--yes")]
    assert_named(built, file, "`feedback-pipeline run` builds it again", *commands)


def test_run_writes_damaged_snapshots_again(home):
    cli("release", "add", "--model", "m-2", home=home)
    store.save(home.decisions, store.RuleRecord.model_validate(RULE))
    reviews.record(home.decisions, MONDAY, "hash", "ana", keep=False)
    home.publish_views()
    views = ("rules", "reviews", "releases", "decisions")
    before = [query(home, f"from {view}") for view in views]
    for table in (*views, "current_week"):
        spoil(home, f"tables/{table}/all.parquet", cut_short)
    with pytest.raises(UserError, match=r"all\.parquet is damaged.*`feedback-pipeline run`"):
        query(home, "from rules")
    cli("run", "--until", "edits", home=home)
    assert ([query(home, f"from {view}") for view in views], all(before[:3])) == (before, True)


def test_raw_events_whose_footer_is_whole_are_named_and_can_be_ingested_again(built):
    file = spoil(built, "raw/2*/*.parquet", with_the_footer_alone)
    assert_named(built, file, "delete it, and ingest", ("status",))
    file.unlink()
    assert add(built, EVENTS).accepted == len(EVENTS)


@pytest.mark.parametrize("text", ["[]", "{}", '{"format_version": "2"}', '{"format_version": 2}'])
def test_the_marker_that_the_error_gives_opens_the_home(built, text):
    (built.root / "home.json").write_text(text)
    with pytest.raises(UserError, match=r"home\.json is damaged") as raised:
        open_home(built.root)
    (built.root / "home.json").write_text(re.search(r"\{.*\}", str(raised.value))[0])
    assert query(built, "select count(*) n from edits") == [{"n": len(EVENTS)}]


def test_a_damaged_outcome_is_named(built):
    assert_named(built, spoil(built, "tables/outcomes/masked_events/*.json", cut_short), "Delete", ("sql", "select 1"))


def test_a_mistake_in_a_query_blames_no_file(built):
    with pytest.raises(UserError, match="Oops"):
        cli("sql", "select error('Oops')", home=built)
