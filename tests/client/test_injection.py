import pytest

from feedback_pipeline.client import Release, ReleaseFile, Releases
from feedback_pipeline.contract.release import Encoder, Rule, Scope


@pytest.fixture
def publish(tmp_path):
    def write(*rules, **more):
        release = Release(release_id="r", rules=rules, **more)
        (tmp_path / "a.json").write_text(ReleaseFile(agent_id="a", live=release).model_dump_json())
        return Releases(tmp_path / "a.json")

    return write


def test_priority_then_the_count_and_the_token_budget_choose(publish):
    texts = {"low": (1, "Be kind."), "long": (8, "很长" * 50), "high": (9, "Be brief."), "mid": (5, "No emoji.")}
    rules = [Rule(rule_id=name, priority=priority, text=text) for name, (priority, text) in texts.items()]
    assert publish(*rules, max_rules=2, rule_tokens=50).inject("Hi", "").rule_ids == ("high", "mid")


def test_a_new_release_needs_no_restart_and_a_broken_one_leaves_the_last(publish, tmp_path):
    releases = publish(Rule(rule_id="a", text="A."))
    assert releases.inject("Hi", "").rule_ids == ("a",)
    publish(Rule(rule_id="bb", text="B."))
    assert releases.inject("Hi", "").rule_ids == ("bb",)
    (tmp_path / "a.json").write_text("{")
    assert releases.inject("Hi", "").rule_ids == ("bb",)


def test_any_failure_gives_the_base_prompt(publish, tmp_path):
    scoped = Rule(rule_id="a", text="A.", scopes=[Scope(threshold=0, vectors=["AQI="])])
    assert (
        publish(scoped, encoder=Encoder(name="e", location="missing", sha256="")).inject("Hi", "Base.").text == "Base."
    )
    assert Releases(tmp_path / "nothing.json").inject("Hi", "Base.").text == "Base."
    assert publish(Rule(rule_id="a", text="A.")).inject([{"no": "role"}], "Base.").text == "Base."


def test_rules_can_rewrite_the_output_and_a_failed_rewrite_leaves_the_reply(publish):
    releases = publish(Rule(rule_id="a", text="Use capitals."))
    revised = releases.rewrite("Hi", "hello", lambda turns: "HELLO" if "Use capitals." in turns[0]["content"] else "")
    assert (revised.text, revised.rule_ids) == ("HELLO", ("a",))
    assert releases.rewrite("Hi", "hello", lambda _: 1 / 0).text == "hello"
