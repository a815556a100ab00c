import io
import json
import subprocess

import polars as pl
import pytest
from support import (
    DESK_WEEKS,
    MONDAY,
    add,
    at,
    build_data,
    build_rules,
    cli,
    edit,
    make_home,
    numbered,
    query,
    stored,
    unbuilt,
    with_settings,
)

from feedback_pipeline.audit import reviews
from feedback_pipeline.datasets import versions
from feedback_pipeline.erasure import erase
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer
from feedback_pipeline.events.normalise import normalise

SECRET = "zanzibarquux"
OLD, NEW = "You can return it within 30 days.", "You can return it within 14 days."


def holding(*folders):
    """The files that hold the secret. Parquet is decoded, and SQLite is searched as bytes, free pages and all."""
    found = []
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        content = file.read_bytes()
        text = pl.read_parquet(content).write_json().encode() if content.startswith(b"PAR1") else content
        found += [file] * (SECRET.lower().encode() in text.lower())
    return found


def theirs(number, hours, **more):
    fix = edit(OLD, NEW, f"{SECRET} here, may I return parcel {'abcdefgh'[number] * 9}?", comment=f"{SECRET} says so")
    return (
        fix | {"event_id": f"t{number}", "message_id": f"t{number}", "user_id": "gone", "timestamp": at(hours)} | more
    )


def test_a_planted_string_is_nowhere_afterwards(own_home, tmp_path):
    remote = tmp_path / "remote"
    home = with_settings(
        own_home,
        storage={"remote": str(remote)},
        training={"recipe": ["sft"], "token_budget": 100_000, "max_epochs": 1},
        evaluation={"max_samples": 500},
    )
    events = [theirs(n, hours, agent_id="desk") for n, hours in enumerate((5, 200, 335))]
    events[2] |= {"context": f"{SECRET} wants a long and quite different thing from the others"}
    events += [{"timestamp": at(201), "message_id": "t1", "rating": "down", "comment": SECRET}]
    add(home, events)
    cli("run", home=home)
    [row] = query(home, "select content_hash from edits where event_id = 't0'")
    reviews.record(home.decisions, MONDAY, row["content_hash"], "reviewer", keep=True)
    waiting = normalise(theirs(3, 300), None)
    buffer.put(connection := home.events.buffer.connect(), [buffer.Entry(waiting)])
    connection.close()
    places = {file.relative_to(tmp_path).parts[:2][-1] for file in holding(home.root, remote)}
    assert places == {"raw", "tables", "datasets", "mlflow", "files"}  # no report quotes one customer
    others, [adapter] = (
        query(home, "select count(*) n from edits")[0]["n"] - 4,
        query(home, "select model_version from runs order by started_at desc limit 1"),
    )

    printed = cli("forget", "gone", "--yes", home=home)
    assert holding(home.root, remote) == []
    objects = subprocess.run(
        ["git", "cat-file", "--batch-all-objects", "--batch"],
        cwd=home.root / "datasets",
        capture_output=True,
        check=True,
    )
    assert SECRET.encode() not in objects.stdout
    assert (query(home, "select count(*) n from edits"), query(home, "from reviews")) == ([{"n": others}], [])
    [receipt] = [json.loads(file.read_text()) for file in (home.root / "erasures").iterdir()]
    assert (receipt["events"], receipt["adapters"], len(receipt["replaced_versions"])) == (
        5,
        [adapter["model_version"]],
        2,
    )
    assert (receipt["rules"] != [], "gone" in json.dumps(receipt), "exported" in printed) == (True, False, True)
    for old, new in receipt["replaced_versions"].items():
        assert versions.open_version(home.models, new).height == len(
            query(home, f"from samples where dataset_version = '{new}'")
        )
        with pytest.raises(UserError, match=f"replacement is {new}"):
            versions.open_version(home.models, old)

    assert add(home, [*events, theirs(4, 310)]).withheld == 5
    cli("run", "--until", "datasets", home=home)
    assert holding(home.root, remote) == []


def test_their_words_leave_patterns_and_rules_and_what_others_wrote_stays(home):
    fixes = [
        edit("It ships today.", f"It ships today. Track it in your account{end}.", f"Is the {item} sent?")
        for end, item in zip(
            [f", says {SECRET}", " page", " now", " online", " later", " today"],
            [SECRET, "lamp", "tent", "fan", "sofa", "desk"],
            strict=True,
        )
    ]
    build_rules(
        home,
        numbered(
            [fixes[0] | {"user_id": user, "event_id": user, "context": f"{SECRET} {user}"} for user in ("a", "b")]
            + fixes[1:]
        ),
    )
    assert SECRET in json.dumps(query(home, "from rules"))
    cli("forget", "a", "--yes", home=home)
    assert SECRET in json.dumps(query(home, "from patterns"))  # b wrote it too
    cli("forget", "b", "--yes", home=home)
    assert holding(home.root) == []
    assert "Track it in your account" in query(home, "from patterns")[0]["examples"][0]


def test_a_reply_that_they_only_reviewed_stays_with_its_user(home):
    shown = {"message_id": "m", "user_id": "customer", "context": "Hi", "original": OLD}
    elsewhere = {"message_id": "own", "agent_id": "other", "context": "Hi", "original": OLD}
    add(
        home,
        numbered(
            [
                shown,
                shown | {"user_id": "gone", "edited": NEW},
                shown | {"message_id": "own", "user_id": "gone", "agent_id": "desk"},
                elsewhere,
            ]
        ),
    )
    cli("forget", "gone", "--yes", home=home)
    assert sorted(stored(home)["event_id"]) == ["e0", "e3"]
    assert add(home, [{"timestamp": at(3), "message_id": "m", "rating": "up"}]).accepted == 1


@pytest.mark.parametrize(("answer", "left"), [("", 1), ("n\n", 1), ("y\n", 0)])
def test_it_shows_its_plan_and_asks(home, monkeypatch, answer, left):
    build_data(home, [theirs(0, 1)])
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    if left:
        with pytest.raises(UserError, match="Nothing was erased"):
            cli("forget", "gone", home=home)
    else:
        assert "1 events in 1 weeks" in cli("forget", "gone", home=home)
    assert (stored(home).height, len(query(home, "from edits")), bool(holding(home.root))) == (left, left, left)


def test_an_interrupted_erasure_blocks_runs_until_it_is_finished(home, monkeypatch):
    build_data(home, [theirs(0, 1), *numbered([edit(OLD, NEW)])])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(erase, "_erase_leftovers", lambda _: 1 / 0)
        cli("forget", "gone", "--yes", home=home)
    with pytest.raises(UserError, match="forget --resume"):
        cli("run", home=home)
    assert "Erased 1 events" in cli("forget", "--resume", home=home)
    assert [row["event_id"] for row in query(build_data(home), "from edits")] == ["e0"]


def test_an_expired_weeks_tables_stay_and_can_still_be_erased_from(tmp_path):
    home = make_home(tmp_path / "home", storage={"raw_retention_weeks": 2})
    add(home, [theirs(0, 1), *numbered([edit(OLD, NEW)])])
    assert "deleted" not in cli("run", "--until", "edits", home=home)  # it isn't built, so its events would be lost
    assert (f"{MONDAY}  raw events deleted" in cli("run", "--until", "datasets", home=home), stored(home).height) == (
        True,
        0,
    )
    before = query(home, "from edits")
    assert add(home, [theirs(1, 2), theirs(2, 200)]).withheld == 1
    home = with_settings(home, cleaning={"flood_floor": 9})
    assert unbuilt(home) == DESK_WEEKS[1:]
    assert query(build_data(home), f"from edits where week = '{MONDAY}'") == before
    cli("forget", "gone", "--yes", home=home)
    assert (holding(home.root), len(query(home, "from edits"))) == ([], 1)


def test_a_fix_that_quotes_them_leaves_its_rule_and_its_history(home):
    events = [edit("It is sent.", f"It is sent by {SECRET}.", user_id="a"), edit("It is here.", "It is there.")]
    build_rules(home, numbered(events))
    fix = json.dumps({"op": "add", "text": f"By {SECRET}."})
    cli("rules", "add", "Name the sender.", "--fix", fix, home=home)
    cli("forget", "a", "--yes", home=home)
    assert (holding(home.root), query(home, "select fixes from rules")) == ([], [{"fixes": []}])
