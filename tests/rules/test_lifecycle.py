"""A team on a hosted model, with training off, takes a rule from its draft to its retirement."""

import json
import subprocess
import sys

import pytest
from support import (
    add,
    arm_events,
    at,
    build_rules,
    cli,
    edit,
    make_home,
    materialise,
    numbered,
    query,
    replay_rules,
    with_settings,
)

from feedback_pipeline.client import Releases
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import deployment_of, feedback_of
from feedback_pipeline.rollout import stages
from feedback_pipeline.rules import review, store

OLD, NEW = "You can return it within 30 days.", "You can return it within 14 days."
ITEMS = ["lamp", "kettle", "jacket", "chair", "blender", "tent", "watch", "printer", "sofa", "phone", "desk", "fan"]
RETURNS = [
    ask.format(i) for i in ITEMS for ask in ("How long do I have to return the {}?", "Can I get a refund for my {}?")
]
OTHERS = [ask.format(i) for i in ITEMS for ask in ("How do I clean the {}?", "Is the {} in stock?")]


@pytest.fixture
def hosted(tmp_path, endpoint):
    endpoint.answer = lambda turns: NEW if "14" in turns[0]["content"] else "Usually it is thirty days, or so."
    settings = {"training": {"recipe": []}, "rules": {"assistant": endpoint.settings}}
    home = make_home(tmp_path / "home", **settings, rollout={"canary_share": 0.5, "trial_share": 0.5})
    fine = [{"feedback_type": "shown", "context": ask, "original": "Yes."} for ask in OTHERS]
    return build_rules(home, numbered([edit(OLD, NEW, ask) for ask in RETURNS] + fine))


def status(home, rule_id="r1"):
    return store.get(home.decisions, rule_id).status


def serve_test(home, releases, start, edited):
    name = releases.current().test.experiment
    add(home, arm_events(name, "control", start=start) + arm_events(name, "candidate", edited=edited, start=start))
    stages.look_and_act(deployment_of(home))


def test_a_rule_is_approved_replayed_tested_served_and_retired(hosted):
    releases = Releases(hosted.models.release_file("default"))
    replay_rules(hosted)
    assert not hosted.models.release_file("default").exists()  # a draft goes nowhere

    cli("rules", "approve", "r1", "--text", "Returns take\n14 days.", "--by", "ana", home=hosted)
    assert query(hosted, "select count(*) as n from edits where resolved") == [{"n": len(RETURNS)}]
    materialise(hosted, "release_rules")
    rule = store.get(hosted.decisions, "r1")
    assert "On 6 past requests it is better" in rule.replay.findings[0]
    assert {row["event_id"] for row in query(hosted, "from tried_answers")} == set(rule.held_out)

    cli("release", "approve", home=hosted)
    assert (status(hosted), releases.inject(RETURNS[0], "Base.").text) == ("in_test", "Base.")
    for start in (200, 300):
        serve_test(hosted, releases, start, edited=0.1)
    assert status(hosted) == "active"
    injected = releases.inject("这个水壶还能退款吗？", "Base.")
    assert (injected.text, injected.rule_ids) == ("Base.\n\nFollow these rules:\n- Returns take 14 days.", ("r1",))
    assert releases.inject("How should I wash the rug?", "Base.").rule_ids == ()
    code = "import sys; from feedback_pipeline.client import Releases; r = Releases(sys.argv[1])"
    code += f"; print(r.inject({RETURNS[0]!r}, '').rule_ids, {{'torch', 'polars', 'dagster'}} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", code, hosted.models.release_file("default")], text=True)
        == "('r1',) set()\n"
    )

    build_rules(hosted, [{"timestamp": at(700 + n / 10), "feedback_type": "shown"} for n in range(100)])
    assert "Its pattern faded" in cli("rules", "show", "r1", home=hosted)
    assert "> Returns take 14 days." in cli("rules", "export", home=hosted)
    cli("rules", "retire", "r1", home=hosted)
    assert (status(hosted), releases.inject(RETURNS[0], "Base.").text) == ("retired", "Base.")


def test_a_rule_that_loses_its_test_is_a_draft_again(hosted):
    cli("rules", "approve", "r1", home=hosted)
    replay_rules(hosted)
    cli("release", "approve", home=hosted)
    serve_test(hosted, releases := Releases(hosted.models.release_file("default")), 200, edited=0.6)
    assert (status(hosted), releases.current().live, releases.current().test) == ("draft", None, None)


def test_a_rules_history_names_who_overrode_the_gate_and_who_rolled_back(hosted):
    cli("rules", "approve", "r1", "--by", "ana", home=hosted)
    replay_rules(hosted)
    cli("release", "approve", "--override", "--reason", "Legal asks for it.", "--by", "bo", home=hosted)
    cli("release", "rollback", "--reason", "Not yet.", "--by", "cy", home=hosted)
    shown = cli("rules", "show", "r1", home=hosted)
    assert "active by bo. By override: Legal asks for it." in shown
    assert "draft by cy. Its release was rolled back: Not yet." in shown


@pytest.mark.parametrize("requests", [12, 2])
def test_a_rule_that_makes_replies_worse_fails_its_replay(hosted, endpoint, requests):
    hosted = with_settings(hosted, rules={"replay_requests": requests})
    endpoint.answer = lambda turns: "No comment." if "rules" in turns[0]["content"] else NEW
    cli("rules", "approve", "r1", home=hosted)
    replay_rules(hosted)
    assert (status(hosted), query(hosted, "from releases")) == ("draft", [])


def test_a_rejection_outlives_reruns(hosted):
    cli("rules", "reject", "r1", home=hosted)
    build_rules(hosted, [edit(OLD, NEW, ask, timestamp=at(200 + n), user_id=n) for n, ask in enumerate(OTHERS)])
    assert query(hosted, "select rule_id, status from rules") == [{"rule_id": "r1", "status": "rejected"}]
    with pytest.raises(UserError, match="r1 is rejected"):
        cli("rules", "retire", "r1", home=hosted)


def test_clashes_are_flagged_and_a_merge_is_offered(home):
    cli("rules", "add", "Say that returns take 14 days.", home=home)
    assert "r2 contradicts r1" in cli("rules", "add", "Say that returns take 30 days.", home=home)
    assert "rules merge r3 r1" in cli("rules", "add", "Always say that returns take 14 days.", home=home)
    assert "r1" not in cli("rules", "add", "Don't use emoji.", home=home)
    assert "overlaps" not in cli("rules", "merge", "r3", "r1", "--text", "Say returns take 14 days.", home=home)
    assert store.get(home.decisions, "r5").replaces == ["r3", "r1"]


def test_exported_rules_hold_no_markup(home):
    cli("rules", "add", "See ![x](y) <b>", home=home)
    assert r"> See \!\[x\](y) \<b\>" in cli("rules", "export", "--all", home=home)


@pytest.fixture
def bare(tmp_path, endpoint):
    """A hosted assistant, and no events."""
    endpoint.answer = lambda _: "Fine."
    return make_home(tmp_path / "home", training={"recipe": []}, rules={"assistant": endpoint.settings})


def approved(home, *texts):
    for text in texts:
        review.approve(
            home.decisions,
            feedback_of(home),
            home.settings.rules,
            review.add(home.decisions, feedback_of(home), home.settings, "default", text, "ana", []).rule_id,
            "ana",
        )
    replay_rules(home)


def test_a_replay_with_no_request_in_scope_is_not_tested_and_the_gate_says_so(bare):
    approved(bare, "Be brief.")
    said = cli("rules", "show", "r1", home=bare) + str(query(bare, "from decisions"))
    assert ("was not tested" in said, "Not tested offline: r1" in said, "passed" in said) == (True, True, False)
    assert "release approve" in cli("rules", "list", home=bare)


def test_cut_off_answers_pass_no_replay_and_the_rule_says_why_it_waits(hosted, endpoint):
    endpoint.finish = lambda _: "length"
    cli("rules", "approve", "r1", home=hosted)
    replay_rules(hosted)
    assert (status(hosted), query(hosted, "from releases")) == ("approved", [])
    for command in (["rules", "list"], ["rules", "show", "r1"], ["status"]):
        assert "cut off" in cli(*command, home=hosted)
    endpoint.finish, endpoint.answer = lambda _: "stop", lambda turns: "" if "rules" in turns[0]["content"] else OLD
    replay_rules(hosted)
    assert (status(hosted), store.get(hosted.decisions, "r1").replay.outcome) == ("draft", "failed")


def test_a_rule_with_nothing_to_replay_it_on_says_so(home):
    approved(home := with_settings(home, training={"recipe": []}), "Be brief.")
    assert "Under [llm]" in cli("rules", "list", home=home)


def test_retiring_one_rule_of_a_test_leaves_the_others_approved_and_waiting(bare):
    approved(bare, "Be brief.", "Use no emoji.")
    cli("release", "approve", home=bare)
    approved(bare, "Name the product.")
    assert "one test runs at a time" in cli("rules", "show", "r3", home=bare)
    assert "Still approved: r2" in cli("rules", "retire", "r1", home=bare)
    cli("release", "approve", home=bare)
    assert [status(bare, rule_id) for rule_id in ("r1", "r2", "r3")] == ["retired", "in_test", "in_test"]


def test_a_merge_keeps_approved_wording_closes_its_drafts_and_can_be_undone(bare):
    cli("rules", "add", "Say that returns take 14 days. Name the shop.", home=bare)
    approved(bare, "Always say that returns take 14 days.")
    cli("rules", "merge", "r1", "r2", home=bare)
    assert store.get(bare.decisions, "r3").text == "Always say that returns take 14 days. Name the shop."
    assert [rule.status for rule in store.read(bare.decisions)] == ["retired", "approved", "draft"]
    cli("rules", "reject", "r3", home=bare)
    assert [rule.status for rule in store.read(bare.decisions)] == ["draft", "approved", "rejected"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Say that returns take 14 days.", "Say that refunds take 5 days."),
        ("Standard shipping takes 5 days.", "Express shipping takes 2 days."),
        ("The correct answer is: “We do offer exchanges.”", "The correct answer is: “We do not offer repairs.”"),
        ("告诉用户退货期限是14天。", "告诉用户保修期限是90天。"),
        ("Write “.”, not “!”.", "Write “，”, not “,”."),
    ],
)
def test_rules_about_different_things_do_not_clash(home, one, other):
    cli("rules", "add", one, home=home)
    assert "r1" not in cli("rules", "add", other, home=home)


def test_one_old_value_may_become_two_new_ones_for_two_subjects(home):
    def added(new, about):
        fix = {"op": "replace", "old": ["30 days"], "new": new, "about": [about]}
        return cli("rules", "add", f"It is {new}.", "--fix", json.dumps(fix), home=home)

    added("14 days", "return")
    assert ("r1" in added("90 days", "warranty"), "contradicts r1" in added("21 days", "return")) == (False, True)


def test_history_keeps_each_wording(home):
    cli("rules", "add", "First.", home=home)
    for text in ("Second.", "Third."):
        cli("rules", "approve", "r1", "--text", text, home=home)
    assert [step.text for step in store.get(home.decisions, "r1").history] == ["First.", "Second.", "Third."]
    assert "      First." in cli("rules", "show", "r1", home=home)


def test_reach_counts_the_requests_that_other_rules_leave_no_room_for(hosted):
    review.approve(
        hosted.decisions,
        feedback_of(hosted),
        hosted.settings.rules,
        review.add(
            hosted.decisions, feedback_of(hosted), hosted.settings, "default", "Be brief.", "ana", [], priority=99
        ).rule_id,
        "ana",
    )
    shown = cli("rules", "show", "r1", home=build_rules(with_settings(hosted, rules={"max_injected": 1})))
    assert f"0 of the {len(RETURNS)} recent requests that it is for. {len(RETURNS)} have no room" in shown
