"""What a person changes in a rule isn't undone by its fixes, or by a rule that was made from it."""

import json

import pytest
from support import cli

from feedback_pipeline.contract.fix import Add, Cut, Replace
from feedback_pipeline.errors import Conflict
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store
from feedback_pipeline.rules.fixes.rewording import UnclearRewording, reworded

DAYS = Replace(old=("30 days",), new="45 days")


@pytest.mark.parametrize(
    ("fix", "before", "after", "wanted"),
    [
        (DAYS, "Say 45 days, not 30.", "Say 60 days, not 31.", Replace(old=("31 days",), new="60 days")),
        (Replace(old=("30天",), new="45天"), "请写45天。", "请写60天。", Replace(old=("30天",), new="60天")),
        (Cut(has=("in 30 days",)), "Drop “in 30 days”.", "Drop “in 45 days”.", Cut(has=("in 45 days",))),
        (Replace(old=("${1}",), new="{1} USD"), "Step 1.", "Step 2.", Replace(old=("${1}",), new="{1} USD")),
        (DAYS, "Say 45 days, order # first.", "Say 45 days, order 5 first.", DAYS),
    ],
)
def test_a_fix_follows_a_number_that_is_plainly_swapped(fix, before, after, wanted):
    assert reworded([fix], before, after) == (wanted,)


@pytest.mark.parametrize(
    ("fix", "before", "after"),
    [
        (DAYS, "Say 45 days.", "Ask them to call 400."),
        (DAYS, "It takes 45 days and costs $45.", "It takes 60 days and costs $20."),
        (DAYS, "It takes 45 days and costs $45.", "It takes 60 days and costs $45."),
        (Add(text="30 " + "x" * 197), "Wait 30 days.", "Wait 365 days."),
    ],
)
def test_any_other_change_of_its_number_is_a_question(fix, before, after):
    with pytest.raises(UnclearRewording):
        reworded([fix], before, after)


def approved(home, text):
    fix = json.dumps({"op": "add", "text": text})
    rule_id = cli("rules", "add", text, "--fix", fix, home=home).split()[0]
    cli("rules", "approve", rule_id, "--skip-replay", home=home)
    return rule_id


def test_a_merge_is_a_draft_again_once_a_fix_is_taken_off_one_of_its_parts(home):
    parts = [approved(home, text) for text in ("Keep the box.", "Send a photo.")]
    cli("rules", "merge", *parts, home=home)
    cli("rules", "approve", "r3", "--skip-replay", home=home)
    cli("rules", "approve", "r1", "--only", "prompt", home=home)
    with pytest.raises(Conflict, match="r3 was made from r1, which has since been changed"):
        cli("rules", "approve", "r3", home=home)
    assert [rule.rule_id for rule in log.read(home.decisions, "default").waiting.release.rules] == ["r2"]


def test_of_two_revisions_of_one_rule_only_one_is_approved(home):
    approved(home, "Keep the box.")
    cli("release", "approve", "--override", "--reason", "To have it live.", home=home)
    for _ in range(2):
        cli("rules", "revise", "r1", home=home)
    cli("rules", "approve", "r2", "--only", "prompt", home=home)
    with pytest.raises(Conflict, match="r3 was made from r1, which has since been replaced"):
        cli("rules", "approve", "r3", home=home)


def test_retiring_a_rule_that_another_merely_replaces_leaves_that_approved(home):
    old, *parts = [approved(home, text) for text in ("Be curt.", "Keep the box.", "Send a photo.")]
    cli("rules", "merge", *parts, home=home)
    cli("rules", "approve", "r4", "--replaces", old, home=home)
    cli("rules", "retire", old, home=home)
    assert store.get(home.decisions, "r4").status == "approved"
    assert "r1 is approved" in cli("rules", "restore", old, home=home)
