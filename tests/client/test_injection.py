import threading

import numpy as np
import pytest

from feedback_pipeline.client import Release, ReleaseFile, Releases, vectors
from feedback_pipeline.contract.release import Encoder, Rule, Scope
from feedback_pipeline.edits.lexicon import ENCODER
from feedback_pipeline.encoders import exports
from feedback_pipeline.encoders.running import embed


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


def test_inject_follows_the_assignment_that_was_just_made(offline, tmp_path, caplog):
    releases = Releases(tmp_path / "a.json")
    assert releases.inject("Hi", "").rule_ids == ()
    assert "for want of an assignment" in caplog.text
    candidate = releases.assign("u")
    assert releases.inject("Hi", "").rule_ids == ("r1",)
    releases.assign(None)
    assert [releases.inject("Hi", "", own).rule_ids for own in (None, candidate)] == [(), ("r1",)]
    releases.assign("u")
    (tmp_path / "a.json").write_text(ReleaseFile(agent_id="a").model_dump_json())  # a rollback
    assert releases.inject("Hi", "").rule_ids == ()


def test_no_request_waits_for_the_encoder_and_none_without_it_counts_for_the_arm(offline, tmp_path, monkeypatch):
    client, spooled, _ = offline
    loads, may_finish, vector = [], threading.Event(), np.array([1, 0], dtype=np.float32)

    class Slow:
        def __init__(self, folder):
            loads.append(folder)
            may_finish.wait(10)

        def encode(self, text):
            return vector

    def publish(*rules):
        file = client.releases.current()
        candidate = Release(release_id="n", rules=rules, encoder=Encoder(name="e", location="e", sha256=""))
        test = file.test.model_copy(update={"candidate": candidate})
        (tmp_path / "a.json").write_text(file.model_copy(update={"test": test}).model_dump_json())

    monkeypatch.setattr(vectors, "load_encoder", Slow)
    answer, everywhere = client.capture(lambda request: client.inject(request, "")), Rule(rule_id="a", text="A.")
    publish(everywhere)
    assert client.releases.ready()
    assert not loads
    publish(everywhere, Rule(rule_id="b", text="B.", scopes=[Scope(threshold=0.5, vectors=vectors.pack(vector[None]))]))
    answer("Hi", user_id="u")
    may_finish.set()
    assert client.releases.ready(10)
    answer("Hi", user_id="u")
    assert [(event["rule_ids"], event.get("arm")) for event in spooled()] == [(["a"], None), (["b", "a"], "candidate")]
    assert len(loads) == 1


@pytest.mark.parametrize("text", ["", "这个水壶还能退款吗？", "naïve ＡＢＣ 🙂 \ud83d", "Can I return it? " * 100])
def test_the_client_gives_a_request_the_vector_that_its_rule_was_calibrated_on(text):
    encoder = vectors.load_encoder(exports.sentence_encoder(ENCODER))
    assert encoder.encode(text) == pytest.approx(embed(ENCODER, [text], vectors.MAX_TOKENS)[0], abs=1e-6)
