"""`status` and an alert say when a live adapter or rule learned from someone who is erased, for as long as it is so."""

import pytest
from support import build_rules, cli, edit, make_home, numbered, query, replay_rules, with_settings

from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.rollout import erased, log

WARNING = "learned from someone who has been erased"
ITEMS = ["lamp", "kettle", "jacket", "chair", "blender", "tent", "watch", "printer"]
FIXES = [
    edit("You can return it within 30 days.", "You can return it within 14 days.", f"Can I return the {item}?")
    for item in ITEMS
]
BYSTANDER = {"feedback_type": "shown", "context": "Is it in stock?", "original": "Yes.", "user_id": "bystander"}


def promote(home):
    cli("release", "approve", "--override", "--reason", "To have it live.", home=home)


def release_rule(home, rule_id, *options):
    cli("rules", "approve", rule_id, *options, home=home)
    replay_rules(home)
    promote(home)


def alerted(home):
    return [alert.kind for alert in alerts_of(home).after(0) if alert.kind in (erased.ALERT, "resolved")]


@pytest.fixture
def ruled(tmp_path, endpoint):
    """With r1 live, which u0 to u7 taught."""
    endpoint.answer = lambda turns: FIXES[0]["edited" if "14" in turns[0]["content"] else "original"]
    home = make_home(tmp_path / "home", training={"recipe": []}, rules={"assistant": endpoint.settings})
    release_rule(build_rules(home, numbered([*FIXES, BYSTANDER])), "r1", "--text", "Returns take 14 days.")
    return home


def test_a_live_rule_is_named_until_it_is_retired(ruled):
    assert WARNING not in cli("forget", "bystander", "--yes", home=ruled) + cli("status", home=ruled)
    assert f"The live rule r1 of default {WARNING}" in cli("forget", "u0", "--yes", home=ruled)
    assert not alerts_of(ruled).undelivered()
    cli("release", "check", home=ruled)
    assert (cli("status", home=ruled).count(WARNING), alerted(ruled)) == (2, [erased.ALERT])  # a line, and the alert

    cli("rules", "retire", "r1", home=ruled)
    cli("release", "check", home=ruled)
    assert (WARNING in cli("status", home=ruled), alerted(ruled)) == (False, [erased.ALERT, "resolved"])


def test_a_rule_that_replaces_it_ends_the_alert_and_a_rollback_raises_it_again(ruled):
    cli("forget", "u0", "--yes", home=ruled)
    cli("rules", "add", "Say that the return period is 14 days.", home=ruled)
    [new] = query(ruled, "select rule_id from rules where text like 'Say that the return%'")
    release_rule(ruled, new["rule_id"], "--replaces", "r1")
    assert WARNING not in cli("status", home=ruled)
    cli("release", "rollback", "--reason", "Back.", home=ruled)
    assert f"The live rule r1 of default {WARNING}" in cli("status", home=ruled)
    assert alerted(ruled) == [erased.ALERT, "resolved", erased.ALERT]


def test_a_merge_has_learned_what_its_rules_had(ruled):
    cli("forget", "u0", "--yes", home=ruled)
    cli("rules", "add", "Be brief.", home=ruled)
    [brief] = query(ruled, "select rule_id from rules where text = 'Be brief.'")
    cli("rules", "merge", "r1", brief["rule_id"], home=ruled)
    [merged] = query(ruled, "select rule_id from rules where text like '%14 days%Be brief%'")
    release_rule(ruled, merged["rule_id"])
    said = cli("status", home=ruled)
    assert (f"live rule {merged['rule_id']} of" in said, "live rule r1 of" in said) == (True, False)


def test_a_damaged_receipt_is_named_and_holds_up_no_rollback(ruled):
    (ruled.root / "erasures").mkdir()
    (ruled.root / "erasures" / "cut.json").write_text("{")
    with pytest.raises(UserError, match=r"cut\.json isn't a receipt"):
        cli("status", home=ruled)
    cli("release", "rollback", "--reason", "Back.", home=ruled)
    assert '"live": null' in ruled.models.release_file("default").read_text()


def test_a_live_adapter_is_named_until_one_without_them_is_live(own_home):
    promote(own_home)
    first = log.read(own_home.decisions, "desk").live
    taught = f"from trained_samples join edits using (event_id) where run_id = '{first.run_id}'"
    [teacher] = query(own_home, f"select min(user_id) as user_id {taught}")
    cli("forget", teacher["user_id"], "--yes", home=own_home)
    assert f"The live adapter {first.release.model_version} of desk {WARNING}" in cli("status", home=own_home)

    cli("release", "rollback", "--reason", "It learned from them.", home=own_home)
    assert WARNING not in cli("status", home=own_home)
    cli("release", "add", "--adapter", first.release.adapter_folder, "--skip-replay", home=own_home)
    promote(own_home)
    assert WARNING in cli("status", home=own_home)  # the same weights, under another name

    cli("release", "rollback", "--reason", "So did this.", home=own_home)
    cli("run", home=(home := with_settings(own_home, training={"recipe": ["sft"]})))
    promote(home)
    assert log.read(home.decisions, "desk").live.release.adapter.sha256 != first.release.adapter.sha256
    assert (WARNING in cli("status", home=home), alerted(home)) == (False, [erased.ALERT, "resolved"] * 2)
