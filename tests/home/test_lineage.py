import json

import pytest
from support import cli, query

from feedback_pipeline.errors import UserError


def trace(home, name):
    return json.loads(cli("trace", name, "--json", "--limit", 5000, home=home))


def test_the_live_model_and_an_edit_lead_to_each_other_and_a_held_out_edit_leads_to_no_model(own_home):
    cli("release", "approve", "--override", "--reason", "To have it live.", home=own_home)
    text = "select any_value(event_id) as id from current_samples where kind = 'sft' and split = '{}'"
    held_out = query(own_home, text.format("test"))[0]["id"]
    trained = query(own_home, "from trained_samples join releases using (run_id) limit 1")[0]["event_id"]
    live = trace(own_home, "live")
    assert list(live["came_from"]) == ["model", "run", "dataset version", "sample", "event"]
    assert (trained in live["came_from"]["event"]["ids"], held_out in live["came_from"]["event"]["ids"]) == (
        True,
        False,
    )
    assert live["id"] in trace(own_home, trained)["led_to"]["release"]["ids"]
    assert query(own_home, f"from edits where event_id = '{held_out}'")[0]["edited"] in cli(
        "trace", held_out, home=own_home
    )
    assert "model" not in trace(own_home, held_out)["led_to"]


def test_a_rule_leads_back_to_its_evidence(trained_home):
    [rule] = query(trained_home, "from rules where rule_id = 'r1'")
    assert set(rule["evidence"]) <= set(trace(trained_home, "r1")["came_from"]["event"]["ids"])
    assert "r1" in trace(trained_home, rule["evidence"][0])["led_to"]["rule"]["ids"]


def test_an_id_is_only_text(trained_home):
    with pytest.raises(UserError, match="has that id"):
        cli("trace", "x' or true --", home=trained_home)
