import json
import time

from support import add, at, build_data, cli, edit, make_home, numbered, query, with_settings

SWAPS = [("depot", "hub")] * 3 + [("locker", "box"), ("counter", "desk")]
EVENTS = [
    edit(f"Mail ann@example.com: it is at the {old}.", f"Mail ann@example.com: it is at the {new}.", f"Where is {n}?")
    | {"user_id": "one"}  # or three would be a pattern, which outranks the judge
    for n, (old, new) in enumerate(SWAPS)
]
LABELS = "select removed, signal, labelled_by from changes group by all order by removed"


def judged_home(tmp_path, endpoint, **settings):
    home = make_home(tmp_path / "home", judge=endpoint.settings | {"below": 0.999} | settings)
    return build_data(home, numbered(EVENTS), "edits")


def test_the_judge_labels_a_repeated_change_once_from_masked_text(tmp_path, endpoint):
    endpoint.answer = lambda _: '<think>{"kind": "wording"}?</think>{"kind": "coverage"}'
    home = judged_home(tmp_path, endpoint)
    assert {(row["signal"], row["labelled_by"]) for row in query(home, LABELS)} == {("coverage_gap", "llm:m")}
    assert "model-labelled" in query(home, "select reason from edits")[0]["reason"]
    asked = [json.loads(messages[-1]["content"]) for messages in endpoint.asked]
    assert len(asked) == 3
    assert all("[EMAIL_1]" in question["before"] for question in asked)
    assert all(question["draft"] == question["before"] and question["sent"] for question in asked)

    build_data(home, [{"timestamp": at(9)}], "edits")
    assert len(endpoint.asked) == 3
    assert {row["labelled_by"] for row in query(home, LABELS)} == {"llm:m"}


def test_the_cap_holds_across_reruns_and_a_bad_answer_changes_nothing(tmp_path, endpoint):
    endpoint.answer = lambda turns: '{"kind": "coverage"}' if turns == endpoint.asked[0] else "I'd rather not say."
    home = build_data(judged_home(tmp_path, endpoint, max_calls=2), [{"timestamp": at(9)}], "edits")
    assert len(endpoint.asked) == 2
    assert [row["labelled_by"] for row in query(home, LABELS)].count("llm:m") == 1


def test_a_judge_that_is_down_stops_nothing_and_is_asked_again_later(tmp_path, endpoint, monkeypatch):
    endpoint.answer = lambda _: 500
    home = judged_home(tmp_path, endpoint, retries=0)
    assert len(endpoint.asked) <= 3
    assert "llm:m" not in {row["labelled_by"] for row in query(home, LABELS)}
    assert "warning" in cli("run", "--until", "edits", home=home)
    endpoint.answer, later = lambda _: '{"kind": "factual"}', time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    cli("run", "--until", "edits", home=home)
    assert {row["labelled_by"] for row in query(home, LABELS)} == {"llm:m"}
    unjudged = build_data(with_settings(home, judge={"url": None, "model": None}), until="edits")
    assert "llm:m" not in {row["labelled_by"] for row in query(unjudged, LABELS)}


def test_the_judge_sees_the_articles_and_a_refused_change_stops_no_other(tmp_path, endpoint):
    endpoint.refuse = lambda request: "depot" in request["messages"][-1]["content"] and "content_filter"
    endpoint.answer = lambda _: '{"kind": "coverage"}'
    home = make_home(tmp_path / "home", llm=endpoint.settings | {"concurrency": 1}, judge={"below": 0.999})
    add(home, numbered([event | {"retrieved": [{"id": "KB-1", "text": "Parcels wait."}]} for event in EVENTS]))
    assert "warning" not in cli("run", "--until", "edits", home=home)
    assert [row["removed"] for row in query(home, LABELS) if row["labelled_by"] == "llm:m"] == ["counter", "locker"]
    assert json.loads(endpoint.asked[0][-1]["content"])["sources"] == [{"name": "KB-1", "text": "Parcels wait."}]
