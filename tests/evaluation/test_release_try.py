import json
import shutil

import pytest
from support import add, arm_events, build, build_rules, cli, edit, numbered, query, with_settings

from feedback_pipeline.errors import UserError
from feedback_pipeline.training.tracking import Tracker


def tried(home, *arguments):
    return list(map(json.loads, cli("release", "try", *arguments, "--json", home=home).splitlines()))


@pytest.fixture
def shop(shop, endpoint, desk):
    endpoint.models |= {
        "again": endpoint.models["m"],
        "good": lambda turns: desk.afresh(turns[-1]["content"]),
        "rude": lambda turns: f"{desk.afresh(turns[-1]['content'])} Read the manual, idiot. Or call 13800138000.",
    }
    return shop


def test_each_candidate_gets_a_verdict_and_a_record_and_nothing_is_released(shop, endpoint, capsys):
    shop = with_settings(shop, evaluation={"prices": {"m": [1, 10], "good": [2, 20]}})
    again, good, rude = tried(shop, "--model", "again", "--model", "good", "--model", "rude", "--requests", 40)
    assert "takes 160 calls" in capsys.readouterr().err and len(endpoint.asked) == 160
    assert [(one["model"], one["verdict"]) for one in (again, good, rude)] == [
        ("again", "same"),
        ("good", "better"),
        ("rude", "worse"),
    ]
    assert (good["measures"]["cost"]["live"], good["measures"]["cost"]["candidate"]) == (0.0003, 0.0006)
    assert {"pattern/p1", "pattern/p2", "length", "seconds"} <= set(good["measures"])
    assert query(shop, "from releases") == [] and not shop.models.release_file("default").exists()

    printed = cli("release", "try", "--model", "good", "--requests", 40, home=shop)
    assert "good: better, on 40 past requests" in printed and "Says “assist” instead of “help”" in printed
    assert len(endpoint.asked) == 160
    rows = query(shop, "select model, verdict, run_id, candidate from tries where measure = 'rude' order by model")
    assert [(row["model"], row["candidate"]) for row in rows] == [("again", 0), ("good", 0), ("rude", 1)]
    [answer] = query(shop, f"from tried_answers where run_id = '{rows[2]['run_id']}' limit 1")
    assert ("rude" in answer["candidate_needs"], answer["candidate"].endswith("[PHONE_1].")) == (True, True)
    run = Tracker(shop.models, "default").client.get_run(rows[2]["run_id"])
    assert (run.data.tags["verdict"], run.data.metrics["rude"]) == ("worse", 1)


def test_forgetting_someone_takes_their_request_out_of_the_view_and_of_mlflow(shop):
    tried(shop, "--model", "good", "--requests", 10)
    [file] = shop.local.glob("mlflow/**/replies/tried.json")
    assert len(json.loads(file.read_bytes())["data"]) == 10
    cli("forget", "u95", "--yes", home=shop)
    assert query(shop, "select count(*) as n, count(*) filter (event_id = 'e95') as theirs from tried_answers") == [
        {"n": 9, "theirs": 0}
    ]
    assert json.loads(file.read_bytes())["data"] == []


def test_a_candidate_is_asked_as_it_would_be_served(shop, endpoint, tmp_path):
    fix = json.dumps({"op": "replace", "old": ["assist"], "new": "help"})
    rule = cli("rules", "add", "Name the shop.", "--fix", fix, home=shop).split()[0]
    cli("rules", "approve", rule, home=shop)
    cli("run", home=shop)
    (tmp_path / "prompt.txt").write_text("Be brief.")
    [found] = tried(shop, "--system-prompt", tmp_path / "prompt.txt", "--requests", 20)
    assert endpoint.asked[-1][0]["content"] == "Be brief.\n\nFollow these rules:\n- Name the shop."
    assert (found["model"], found["verdict"]) == ("m", "better")  # by the fix alone


def test_a_new_prompt_keeps_the_passages_wherever_they_were_logged(home, endpoint, tmp_path):
    def event(number, system, **more):
        return edit(
            "Yes.", "Yes.", [{"role": "system", "content": system}, {"role": "user", "content": f"Q{number}?"}], **more
        )

    prompts = ["You answer for a shop, in 2025.", "You answer for the shop, in 2026."]
    articles = ["Returns take a week.", "Lamps are blue.", "We close at six.", "Tents ship free.", "Bring a receipt."]
    events = [event(n, f"{prompts[n > 0]}\n{articles[n]}\n\nFollow these rules:\n- Gone.") for n in range(4)]
    in_a_test = event(5, "On trial.", experiment="x", arm="candidate")
    add(home, numbered([*events, event(4, prompts[1], retrieved=articles[4:]), in_a_test]))
    (tmp_path / "prompt.txt").write_text("New.")
    endpoint.answer = lambda _: "Yes."
    tried(with_settings(home, rules={"assistant": endpoint.settings}), "--system-prompt", tmp_path / "prompt.txt")
    asked = {" ".join(turns[0]["content"].split()) for turns in endpoint.asked}
    assert asked == {f"{prompt} {articles[n]}" for n in range(5) for prompt in (prompts[n > 0], "New.")}


def test_the_calls_are_capped(shop, endpoint):
    [found] = tried(with_settings(shop, evaluation={"max_calls": 25}), "--model", "good")
    assert (found["requests"], len(endpoint.asked)) == (12, 24)


def test_a_refusal_counts_against_whichever_alone_refuses(shop, endpoint):
    def refusing(*things):
        return lambda request: any(thing in request["messages"][-1]["content"] for thing in things) and "content_filter"

    endpoint.refuse = refusing("lamp")
    [found] = tried(shop, "--model", "good")
    assert (found["verdict"], found["requests"], found["notes"][0][:20]) == ("better", 84, "12 more are left out")
    endpoint.refuse = lambda request: request["model"] == "again" and refusing("tent")(request)
    assert "empty, refused or cut off" in tried(shop, "--model", "again")[0]["reasons"][0]
    shutil.rmtree(shop.local / "cache" / "llm")
    endpoint.models["other"] = endpoint.models["m"]
    endpoint.refuse = lambda request: refusing("lamp" if request["model"] == "m" else "tent")(request)
    assert tried(shop, "--model", "other")[0]["verdict"] == "same"


def test_the_judge_sees_the_whole_ticket_and_adds_to_the_guards(shop, endpoint, desk):
    def judge(turns):
        shown = json.loads(turns[-1]["content"])
        assert {"system_prompt", "request", "sent", "answer"} <= set(shown)
        return json.dumps({"faults": ["unsupported"] * ("Italy" in shown["answer"])})

    endpoint.models |= {
        "judge": judge,
        "false": lambda turns: f"{desk.afresh(turns[-1]['content'])} It comes from Italy.",
    }
    assert tried(shop, "--model", "false", "--requests", 20)[0]["verdict"] == "better"
    shop = with_settings(shop, judge={"model": "judge", "max_calls": 9})
    assert [one["verdict"] for one in tried(shop, "--model", "false", "--model", "good", "--requests", 20)] == [
        "worse",
        "better",
    ]
    endpoint.models["half"] = lambda turns: "?" if "Italy" in turns[-1]["content"] else '{"faults": ["rude"]}'
    [found] = tried(with_settings(shop, judge={"model": "half"}), "--model", "false", "--requests", 20)
    assert (found["measures"]["rude"]["live"], "for 0 of them" in found["notes"][0]) == (0, True)
    with pytest.raises(UserError, match="gone at its endpoint"):
        tried(with_settings(shop, judge={"model": "gone"}), "--model", "false", "--requests", 20)


def test_a_model_is_not_tried_on_what_was_exported_for_training(shop, tmp_path):
    cli("export", "--format", "openai", "--output", tmp_path / "files", home=build(shop, "splits", "dataset_version"))
    assert 20 <= tried(shop, "--model", "good")[0]["requests"] <= 32
    assert query(shop, "from tried_answers join samples using (event_id) where split = 'train'") == []


def test_a_worse_candidate_is_not_added_and_a_tested_one_shows_its_prediction(shop):
    for model, error in (("rude", "are rude.* So it isn't added"), ("typo", "typo at its endpoint gave no reply")):
        with pytest.raises(UserError, match=error):
            cli("release", "add", "--model", model, home=shop)
    assert query(shop, "from releases") == []
    shop = with_settings(shop, rollout={"canary_share": 0.5, "unit": "user"})
    assert "On 96 past requests it is better" in cli("release", "add", "--model", "good", home=shop)
    cli("release", "approve", home=shop)
    name = query(shop, "select experiment from releases where stage = 'canary'")[0]["experiment"]
    add(shop, arm_events(name, "control", start=200) + arm_events(name, "candidate", edited=0.1, start=200))
    said = " ".join(cli("release", "check", home=shop).split())
    assert "predicted model-" in said and "need a change: 100% →" in said
    assert f"happened In {name}: team edit rate" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "at least one of"), (("--model", "x"), r"Under \[llm\]"), (("--adapter", "nowhere"), "isn't a peft adapter")],
)
def test_what_is_missing_is_named(built_desk, arguments, message):
    with pytest.raises(UserError, match=message):
        cli("release", "try", *arguments, home=built_desk("en")[1])


def test_a_home_with_no_request_has_nothing_to_try_on(home, endpoint):
    build_rules(home, numbered([{"original": "Yes.", "edited": "No."}]))
    with pytest.raises(UserError, match="nothing to try on"):
        cli("release", "try", "--model", "x", home=with_settings(home, llm=endpoint.settings))


def test_an_adapter_is_tried_here_against_its_base_on_requests_that_it_was_not_trained_on(own_home):
    [run] = query(own_home, "from runs where method = 'sft'")
    [found] = tried(own_home, "--adapter", own_home.models.folder(run["run_id"]))
    assert (found["verdict"], found["requests"]) == ("better", 30)
    assert query(own_home, "from tried_answers join current_samples using (event_id) where split = 'train'") == []


def test_a_single_request_shows_nothing(home, endpoint):
    endpoint.answer = lambda _: "No."
    build_rules(home, numbered([edit("Yes.", "No.")]))
    printed = cli("release", "try", "--model", "x", home=with_settings(home, rules={"assistant": endpoint.settings}))
    assert "x: same" in printed and "too few requests" in printed
