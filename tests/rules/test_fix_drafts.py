"""Fixes on their way from edits to the client, for a team with no model to replay on."""

import json

import polars as pl
import pytest
from support import at, build_rules, cli, edit, make_home, numbered, query, replay_rules, write_events

from feedback_pipeline.client import Releases
from feedback_pipeline.errors import UserError
from feedback_pipeline.rules import review, store

ITEMS = ["lamp", "kettle", "jacket", "chair", "blender", "tent", "watch", "printer", "sofa"]


def period(days, start=0):
    events = [
        edit(f"You can return the {item} within 30 days.", f"You can return the {item} within {days} days.", ask)
        for item in ITEMS
        for ask in (f"Can I return the {item}?", f"How long do I have to return my {item}?")
    ]
    return [event | {"event_id": f"{start}-{n}", "timestamp": at(start + n / 100)} for n, event in enumerate(events)]


@pytest.fixture
def desk(tmp_path):
    return build_rules(make_home(tmp_path / "home", training={"recipe": []}), numbered(period(14)))


def test_a_draft_shows_its_figure_and_its_fix_is_gated_served_and_retired(desk):
    [row] = query(desk, "select pattern_id, fixes, saved_share, worse_share, reached, reachable from rules")
    fixes = ["About “return”: write “14 days”, not “30 days”."]
    assert (row.pop("reached") >= 16, list(row.values())) == (True, ["p1", fixes, 1, 0, 18])
    assert "saves 100.0% of the editing" in cli("rules", "show", "r1", home=desk)

    releases, reply = Releases(desk.models.release_file("default")), "Returns close after 30 days."
    cli("rules", "approve", "r1", "--only", "fixes", home=desk)
    replay_rules(desk)
    assert (store.get(desk.decisions, "r1").replay.outcome, releases.fix("Hi", reply)) == ("passed", reply)
    cli("release", "approve", "--override", "--reason", "A test.", home=desk)
    done = releases.fix("Hi", reply)
    assert (done, done.rule_ids) == ("Returns close after 14 days.", ("r1",))
    assert releases.inject("Can I return the lamp?", "").rule_ids == ()
    cli("rules", "retire", "r1", home=desk)
    assert releases.fix("Hi", reply) == reply
    build_rules(desk, numbered(period(14, start=10)))
    assert query(desk, "select status from rules") == [{"status": "retired"}]


def test_backtest_writes_a_row_for_each_event_and_names_the_replies_made_worse(desk, tmp_path):
    kept = "Sale goods can be returned within 30 days."
    events = [period(14)[0], edit(kept, kept), edit("The warranty is 30 days.", None), {"rating": 1}]
    file, output = write_events(tmp_path / "new.jsonl", numbered(events)), tmp_path / "out.parquet"
    assert "--drafts" in cli("rules", "backtest", file, "--output", output, home=desk)
    assert pl.read_parquet(output)["rule_ids"].to_list() == [[]] * 4
    printed = cli("rules", "backtest", file, "--drafts", "--output", output, home=desk)
    assert pl.read_parquet(output).rows() == [
        ("0-0", events[0]["edited"], ["r1"]),
        ("e1", kept.replace("30", "14"), ["r1"]),
        ("e2", "The warranty is 30 days.", []),
        ("e3", None, []),
    ]
    assert ("1 get better and 1 worse" in printed, "'e1' by r1" in printed) == (True, True)
    with pytest.raises(UserError, match="not the one that is read"):
        cli("rules", "backtest", file, "--output", file, home=desk)


def test_backtest_of_one_agent_scores_no_reply_of_another(desk, tmp_path):
    right = "You can return the lamp within 30 days."
    named, unnamed = period(14)[0] | {"agent_id": "default"}, period(14)[1]
    other = edit(right, right, agent_id="outlet")
    file, output = write_events(tmp_path / "new.jsonl", numbered([named, unnamed, other])), tmp_path / "out.parquet"
    printed = cli("rules", "backtest", file, "--drafts", "--agent", "default", "--output", output, home=desk)
    assert "change 2 of 2 events" in printed
    assert "of 2 replies, 2 get better and 0 worse" in printed
    assert pl.read_parquet(output).drop("event_id").rows() == [
        (named["edited"], ["r1"]),
        (unnamed["edited"], ["r1"]),
        (right, []),
    ]

    arguments = ("rules", "backtest", write_events(file, numbered([other])), "--drafts", "--agent", "default")
    with pytest.raises(UserError, match="is default's"):
        cli(*arguments, home=desk)
    assert "change 1 of 1 events" in cli(*arguments, "--map", "agent_id=extra", home=desk)


def test_a_draft_follows_newer_edits_and_a_person_who_read_the_old_one_is_told(desk):
    seen = store.get(desk.decisions, "r1").revision
    build_rules(desk, numbered([*period(21, start=10), *period(21, start=20), *period(21, start=30)]))
    assert [fix.new for rule in store.read(desk.decisions) if rule.status == "draft" for fix in rule.fixes] == [
        "21 days"
    ]
    with pytest.raises(UserError, match="A run has redrafted r1"):
        review.require_seen(store.get(desk.decisions, "r1"), seen)


def test_a_rewording_to_another_value_asks_about_the_fix_and_one_that_is_taken_off_stays_off(desk):
    with pytest.raises(UserError, match="Should this fix still write it"):
        cli("rules", "approve", "r1", "--text", "Returns take 21 days.", home=desk)
    cli("rules", "approve", "r1", "--text", "Returns take 21 days.", "--only", "prompt", home=desk)
    build_rules(desk, numbered(period(14, start=10)))
    assert [rule.fixes for rule in store.read(desk.decisions)] == [()]


def test_a_persons_own_fix_that_adds_to_the_editing_fails(desk):
    fix = json.dumps({"op": "replace", "old": ["return"], "new": "send back"})
    cli("rules", "add", "Say “send back”.", "--fix", fix, home=desk)
    cli("rules", "approve", "r2", home=desk)
    replay_rules(desk)
    assert query(desk, "select status, replay_outcome from rules where rule_id = 'r2'") == [
        {"status": "draft", "replay_outcome": "failed"}
    ]
    with pytest.raises(UserError, match=r"no fix \(regex"):
        cli("rules", "add", "Anything.", "--fix", '{"op": "format", "style": "no_bold", "regex": "a+"}', home=desk)
