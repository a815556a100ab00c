"""A simulated desk of 25 who greet and sign every reply, with the default settings."""

import json
import random
from datetime import timedelta

import numpy as np
import providers
import pytest
from safetensors.numpy import save_file
from support import add, at, cli, query, raw_frame, settings_of, with_settings, write_events

from feedback_pipeline import monitor
from feedback_pipeline.client import Releases
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import alerts_of, deployment_of, traffic_in
from feedback_pipeline.rollout import outcomes, power, promotion, team_changes
from feedback_pipeline.rollout.traffic import Traffic

QUESTIONS = [
    ("How long do I have to return it?", "You can return it within 30 days.", "You can return it within 14 days."),
    ("Can I pay by card?", "We take bank transfers.", "We take bank transfers. Cards work too, at the checkout."),
    ("多久能发货？", "订单会在5天内发出。", "订单会在2天内发出。"),
]
NAMES = ["Anna", "Ben", "Carla", "Dev", "Elena"]
SURNAMES = "王李张刘陈"


def signed(text, editor):
    if text.isascii():
        return f"Hi there,\n\n{text}\n\nBest regards,\n{NAMES[editor % 5]}"
    return f"您好！{text}\n客服小{SURNAMES[editor % 5]}"


def day_of_work(day, releases=None, replies=500):
    """Editors' own rates run from 10% to 90%. The model `better` halves them."""
    rng, events = random.Random(day), []
    for n in range(replies):
        if n % 2 == 0:
            editor, session = rng.randrange(25), f"{day}-{n}"
        asked, reply, right = rng.choice(QUESTIONS)
        assignment = releases and releases.assign(f"editor{editor}", session)
        is_better = assignment and assignment.release and assignment.release.model == "better"
        is_edited = rng.random() < (0.1 + editor / 30) / (2 if is_better else 1)
        hour, ids = 24 * day + 9 + 9 * n / replies, {"message_id": f"{day}-{n}"}
        shown = {"timestamp": at(hour), "user_id": f"editor{editor}", "session_id": session, "context": asked}
        shown |= {"retrieved": ["Cards work at the checkout too."]} if "card" in asked else {}
        events.append(shown | ids | {"original": reply} | (assignment.exposure if assignment else {}))
        events.append(ids | {"timestamp": at(hour + 0.03), "edited": signed(right if is_edited else reply, editor)})
    return events


def served(home):
    return Releases(home.models.release_file("default")).current()


def test_a_release_that_halves_real_edits_is_live_within_8_days(home, tmp_path, monkeypatch):
    monkeypatch.setattr(promotion.secrets, "token_hex", lambda _: "salt")
    add(home, [event for day in range(-3, 0) for event in day_of_work(day)])
    assert "It wasn't tried: no endpoint is set" in cli("release", "add", "--model", "better", home=home)
    said = cli("release", "status", home=with_settings(home, rollout={"metric": "edit_rate"}))
    assert ("100% of replies are edited" in said, "should be promoted" in said) == (True, False)
    home = with_settings(home, rollout={"metric": "team_edit_rate"})
    said = cli("release", "approve", home=home)
    assert "team edit rate, by session" in said
    assert "Never logged: abandonment and complaints" in said
    # Nothing that is set from now on moves this test.
    home = with_settings(home, rollout={"metric": "edit_rate", "unit": "user", "trial_hours": 999, "min_units": 9999})
    releases = Releases(home.models.release_file("default"))
    for day in range(8):
        cli("ingest", write_events(tmp_path / "day.jsonl", day_of_work(day, releases)), home=home)
        if "model-" in (said := cli("release", "check", home=home)) and releases.current().live:
            break
    assert (releases.current().live.model, releases.current().test) == ("better", None)
    assert "It is shown to be better: team edit rate" in said
    [won] = query(home, "select metrics from decisions where stage = 'trial' and verdict = 'advance'")
    rates = [
        [json.loads(won["metrics"])[name][arm] for arm in ("control", "candidate")]
        for name in outcomes.METRICS
        if name in ("team_edit_rate", "edit_rate")
    ]
    assert rates == [pytest.approx([0.5, 0.25], abs=0.05), [1, 1]]


def test_a_desk_that_logs_only_what_it_sent_is_watched_for_a_jump_in_real_edits_and_for_complaints(home):
    def sent(hours, wrong, **more):
        return [
            {"timestamp": at(hour), "user_id": n % 25, "message_id": f"{hour}", "original": reply, **more}
            | {"edited": signed(right if n % 10 < 10 * wrong else reply, 0)}
            for n, hour in enumerate(np.linspace(*hours, 400).tolist())
        ]

    _, reply, right = QUESTIONS[0]
    cli("release", "add", "--model", "worse", home=home)
    cli("release", "approve", "--override", "--reason", "Now.", home=home)
    since = sent((100, 105), 0.7, model_version=served(home).live.label)
    complaints = [{"timestamp": at(105), "message_id": e["message_id"], "feedback_type": "complaint"} for e in since]
    add(home, sent((0, 98), 0.2) + since + complaints[::8])
    monitor.watch(traffic_in(home), alerts_of(home), "default", home.settings)
    assert "team edit rate 20.00% → 70.00%" in alerts_of(home).after(0)[0].message
    assert "complaints 0.00% → 12.50%" in cli("release", "check", home=home)
    assert served(home).live is None


def test_what_counts_as_a_team_change_and_that_an_edit_is_read_once(home, monkeypatch):
    reply, step = "You can return it within 30 days.", " Please keep the receipt and the original box."
    tag_line = " Our spring catalogue is out now, with new lamps."
    cases = [
        ({"edited": signed(reply, 0)}, False),
        ({"edited": reply.replace(" ", "  ") + "\r\n"}, False),
        ({"edited": signed(reply.replace("30", "14"), 0)}, True),
        ({"edited": signed(reply + step, 0), "retrieved": [step]}, True),
        ({"corrected_tool_calls": [{"name": "find"}]}, True),
        ({"feedback_type": "accepted"}, False),
    ]
    cases = [(event | {"user_id": f"u{n}"}, wanted) for n in range(8) for event, wanted in cases]
    cases += [({"user_id": "quirky", "edited": reply + tag_line}, False)] * 6
    events = [event | {"timestamp": at(n), "original": reply} for n, (event, _) in enumerate(cases)]
    add(home, events)
    for _ in range(2):
        replies = traffic_in(home)("default", "team_edit_rate", timedelta(days=7)).replies
        assert [outcome != "accepted" for outcome in replies["outcome"]] == [wanted for _, wanted in cases]
        monkeypatch.delattr(team_changes, "label_events", raising=False)


@pytest.mark.parametrize(
    ("users", "replies", "sessions", "rollout", "chosen", "said"),
    [
        (25, 500, True, {}, ("session", 0.2, 0.3), "should be promoted in about"),
        (20_000, 6000, True, {}, ("user", 0.05, 0.2), "should be promoted in about 4 days"),
        (25, 500, False, {}, ("session",), "Give the client a `session_id`"),
        (25, 500, True, {"unit": "user", "trial_share": 0.2}, ("user", 0.2, 0.2), "Remove rollout.unit"),
        (5, 12, True, {}, ("session", 0.5, 0.5), "It can't be decided"),
    ],
)
def test_the_plan_suits_the_traffic(users, replies, sessions, rollout, chosen, said):
    rng = random.Random(0)
    rates = [rng.betavariate(2, 2) for _ in range(users)]
    events = [
        {"timestamp": at(24 * n / replies), "user_id": user, "session_id": (sessions and f"s{n // 3}") or None}
        | {
            "feedback_type": "text_correction" if rng.random() < rates[user] else "accepted",
            "original": "a",
            "edited": "b",
        }
        for start in range(0, (2 if users > 100 else 7) * replies, 3)
        for user in [rng.randrange(users)]
        for n in range(start, start + 3)
    ]
    own = outcomes.replies_of(raw_frame(events).lazy())
    traffic = Traffic(own, outcomes.kinds_in(own), own["shown_at"].max())
    forecast = power.choose(traffic, settings_of(rollout=rollout).rollout)
    plan, lines = forecast.plan, forecast.lines
    assert (plan.unit, plan.canary_share, plan.trial_share)[: len(chosen)] == chosen
    assert said in " ".join(lines)
    assert not ("can't be decided" in " ".join(lines) and "should be promoted" in " ".join(lines))


def test_a_release_is_tried_and_one_that_answers_worse_or_does_not_exist_is_not_added(home, tmp_path):
    asked = []

    def answer(_, body):
        asked.append(body)
        number = body["messages"][-1]["content"].split()[-1]
        said = {
            "now": f"Order {number} can be returned within 14 days.",
            "reworded": f"You have 14 days to send back order {number}.",
            "bad": "I like turtles.",
        }.get(body["model"])
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": said}}
        return 200 if said else 404, "application/json", json.dumps({"choices": [choice]})

    reply = "Order {} can be returned within {} days."
    events = [
        {"timestamp": at(n), "user_id": n, "context": f"I'm jo@example.com. Can I return order {100 + n}"}
        | {"original": reply.format(100 + n, 30), "edited": reply.format(100 + n, 14)}
        for n in range(8)
    ]
    add(home, events)
    (tmp_path / "prompt.txt").write_bytes("Be brief.\r\n请简短。\r\n".encode("utf-16"))
    with providers.serving(answer) as url:
        home = with_settings(home, rules={"assistant": {"url": url, "model": "now"}})
        for model, error in (("bad", "On 8 past requests it is worse"), ("typo", "typo at its endpoint gave no reply")):
            with pytest.raises(UserError, match=error):
                cli("release", "add", "--model", model, home=home)
        assert query(home, "from releases") == []
        said = cli("release", "add", "--model", "reworded", "--system-prompt", tmp_path / "prompt.txt", home=home)
    assert "On 8 past requests it is the same" in said
    assert {body["messages"][0]["content"] for body in asked if body["model"] == "reworded"} == {"Be brief.\n请简短。"}
    assert "jo@example.com" not in json.dumps(asked)
    assert "skipped that" in cli("release", "add", "--model", "bad", "--skip-replay", home=home)


def test_a_candidate_keeps_what_it_does_not_replace_even_if_that_changes_while_it_waits(home, tmp_path):
    def go_live():
        cli("release", "approve", "--override", "--reason", "Now.", home=home)
        live = served(home).live
        return live.model, live.system_prompt, live.base_model

    (tmp_path / "prompt.txt").write_text("Be brief.")
    cli("release", "add", "--model", "m-2", home=home)
    cli("release", "approve", home=home)
    cli("release", "add", "--system-prompt", tmp_path / "prompt.txt", home=home)
    assert [go_live(), go_live()] == [("m-2", None, None), ("m-2", "Be brief.", None)]
    with pytest.raises(UserError, match="which is live already"):
        cli("release", "add", "--model", "m-2", home=home)

    (tmp_path / "adapter_config.json").write_text('{"base_model_name_or_path": "base"}')
    save_file({"lora": np.ones(2)}, tmp_path / "adapter_model.safetensors")
    cli("release", "add", "--adapter", tmp_path, home=home)
    (tmp_path / "adapter_model.safetensors").unlink()
    assert go_live() == (None, "Be brief.", "base")
    assert served(home).live.adapter_folder.is_relative_to(home.root)

    cli("release", "rollback", "--reason", "No.", home=home)
    cli("release", "rollback", "--reason", "Nor this.", home=home)
    cli("release", "add", "--system-prompt", tmp_path / "prompt.txt", home=home)  # it may be tried again
    assert go_live() == ("m-2", "Be brief.", None)
    assert promotion.forecast(deployment_of(home), "default").plan.unit == "session"


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("--system-prompt", None, "takes a file"),
        ("--system-prompt", b" \n", "is empty"),
        ("--system-prompt", "请简短。".encode("gb18030"), "isn't plain text in UTF-8"),
        ("--system-prompt", b"a" * 100_001, "100,000 characters"),
        ("--adapter", None, "isn't a peft adapter"),
    ],
    ids=range(5),
)
def test_a_part_that_can_not_be_read_adds_nothing(home, tmp_path, option, content, message):
    if content:
        (tmp_path / "given").write_bytes(content)
    with pytest.raises(UserError, match=message):
        cli("release", "add", option, tmp_path / "given", home=home)
    assert "There is no release" in cli("release", "check", home=home)
