"""What earlier releases stored of rules and running tests."""

import json

import pytest
from support import build_rules, cli, edit, make_home, numbered, replay_rules

from feedback_pipeline.client import Releases
from feedback_pipeline.home.assembly import deployment_of
from feedback_pipeline.home.folder import MARKER, open_home
from feedback_pipeline.rollout import gate, log
from feedback_pipeline.rules import store
from feedback_pipeline.sql.records import StoredRule


def upgraded(home):
    """Opened with the marker that release 0.3.0 wrote."""
    marker = {"format_version": 2, "timezone": home.settings.timezone, "root": home.address}
    (home.root / MARKER).write_text(json.dumps(marker))
    return open_home(home.root)


def test_a_test_that_was_stored_as_extended_goes_on(home):
    cli("release", "add", "--model", "m-2", home=home)
    cli("release", "approve", home=home)
    file = home.models.release_file("default")
    running = Releases(file).current().test
    stored = json.loads(file.read_text())
    assert stored["test"]["candidate"]["model"] == "m-2"

    file.write_text(json.dumps(stored | {"test": None, "extended_test": stored["test"]}))
    upgraded(home)
    assert Releases(file).current().test == running
    assert "extended_test" not in file.read_text()


@pytest.mark.parametrize(
    ("passed", "finding", "outcome"),
    [
        (True, "Inside its scope: no requests to replay.", "not tested"),
        (True, "Inside its scope: 9 of 10 follow it.", "passed"),
        (False, "Inside its scope: 1 of 10 follow it.", "failed"),
    ],
)
def test_a_replay_that_was_stored_as_passed_or_not_gets_its_outcome(home, passed, finding, outcome):
    rule = {"agent_id": "default", "text": "Be brief.", "author": "ann", "scope": "everywhere", "encoder": "none"}
    rule["history"] = [{"status": "approved", "actor": "ann"}]
    rule["replay"] = {"model": "m", "passed": passed, "findings": [finding]}
    home.decisions.save(StoredRule(json.dumps(rule)))
    assert store.get(upgraded(home).decisions, "r1").replay.outcome == outcome


def test_a_live_fix_that_was_stored_with_the_last_priority_is_not_offered_again(tmp_path):
    reply = "You can return the {} within {} days."
    items = ["lamp", "kettle", "jacket", "chair", "blender", "tent", "watch", "printer", "sofa"] * 2
    edits = [edit(reply.format(item, 30), reply.format(item, 14), f"Can I return the {item}?") for item in items]
    home = build_rules(make_home(tmp_path / "home", training={"recipe": []}), numbered(edits))
    cli("rules", "approve", "r1", "--only", "fixes", home=home)
    replay_rules(home)
    waiting = log.read(home.decisions, "default").waiting
    stored = waiting.model_dump_json().replace('"priority":0', '"priority":-1000')
    stored = log.Candidate.model_validate_json(stored.replace(waiting.release.rule_set, "rules-stored"))
    ended = log.ReleaseChange(stage="ended", candidate=waiting, reasons=["Another took its place."])
    log.append(home.decisions, "default", ended, log.ReleaseChange(stage="live", candidate=stored, reasons=["It won."]))

    gate.offer_rules(deployment_of(home), "default")
    state = log.read(home.decisions, "default")
    assert (state.live.release.rules[0].priority, state.waiting) == (-1000, None)
