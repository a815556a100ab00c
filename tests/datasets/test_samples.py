import json

import pytest
from support import build_data, cli, edit, numbered, query, with_settings

from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import open_home

TRACK = {
    "name": "track",
    "parameters": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
}
TOOLS = [{"type": "function", "function": TRACK}, {"name": "cancel"}]


def call(name, **arguments):
    return {"tool_name": name, "parameters": arguments}


def tool_fix(original, corrected, **more):
    return {
        "context": "Find parcel 42.",
        "tools": TOOLS,
        "original_tool_calls": original,
        "corrected_tool_calls": corrected,
        **more,
    }


@pytest.fixture
def samples(home):
    """Builds the events' samples, all in training, and returns the chosen columns of each."""

    def build(events, columns):
        build_data(
            with_settings(open_home(home.root), datasets={"validation_share": 0.01, "test_share": 0.01}),
            numbered(events),
        )
        both = "(select *, null as drop_reason from samples union all by name from set_aside_samples)"
        return [tuple(row.values()) for row in query(home, f"select {columns} from {both} order by timestamp, kind")]

    return build


def test_each_kind_of_feedback_makes_its_samples(samples):
    events = [
        edit("We recieved it.", "We received it.", "Did it come?", comment="typo"),
        {"context": "Hi", "original": "Hello!", "feedback_type": "exemplar"},
        {"context": "Bye", "original": "Go.", "alternative": "Goodbye!", "preferred": "alternative"},
        {"context": "Hi", "original": "What.", "rating": "down"},
        {"context": "Thanks", "original": "Welcome!", "rating": "up"},
        {"context": [{"role": "system", "content": "Be long."}], "suggested_prompt": "Be brief.", "comment": "wordy"},
    ]
    assert samples(events, "kind, chosen, rejected, event_ids") == [
        *((kind, "We received it.", "We recieved it.", ["e0"]) for kind in ("critique", "preference", "sft")),
        ("sft", "Hello!", None, ["e1"]),
        ("preference", "Goodbye!", "Go.", ["e2"]),
        ("preference", "Hello!", "What.", ["e3", "e1"]),
        ("unpaired", None, "What.", ["e3"]),
        ("unpaired", "Welcome!", None, ["e4"]),
        ("prompt_rewrite", "Be brief.", "Be long.", ["e5"]),
    ]


def test_a_value_from_nowhere_counts_against_the_reply_but_is_no_target(samples):
    fix = ("It arrives on Monday.", "It arrives on Friday.")
    events = [edit(*fix, "Where is order A1?"), edit(*fix, "Where is order B2?", retrieved="Due on Friday.")]
    assert samples(events, "kind, chosen, drop_reason") == [
        ("sft", fix[1], "retrieval_gap"),
        ("unpaired", None, None),
        ("preference", fix[1], None),
        ("sft", fix[1], None),
    ]


def test_a_fact_that_users_agree_on_is_a_target_and_dates_that_differ_are_not(samples):
    policy = [
        edit("You have 30 days.", "You have 14 days.", f"Can I return my {item}?") for item in ("hat", "lamp", "tent")
    ]
    dates = [
        edit("It arrives on Monday.", f"It arrives on {day}.", f"Order {n}?")
        for n, day in enumerate(["Friday", "Tuesday"] * 3)
    ]
    planted = [
        edit("The fee is $5.", "The fee is $99.", f"Fee for {item}?", user_id="a")
        for item in ("hats", "a lamp", "my tent")
    ]
    targets = [row for row in samples(policy + dates + planted, "kind, chosen, drop_reason") if row[0] == "sft"]
    assert [reason for *_, reason in targets] == [None] * 3 + ["retrieval_gap"] * 9


def test_a_fact_that_each_editor_words_differently_is_a_target_too(samples):
    agreed = [
        "Refunds take 7 business days.",
        "You will have your refund within 7 business days.",
        "Please allow 7 business days for the refund to reach your Sky Wallet.",
        "The refund is paid to your Sky Wallet in 7 working days.",
        "We put the refund in your Sky Wallet after 7 working days.",
        "Expect the money back in seven business days.",
    ]
    disputed = [
        f"{start} {day} May." for day in (12, 19) for start in ("It arrives on", "Delivery is due on", "It comes on")
    ]
    lone = ["Refunds take 40 business days."]
    reply = "I have looked at your order."
    asked = ["Where is my refund"] * 6 + ["When does it come"] * 6 + ["Where is my refund"]
    events = [
        edit(reply, f"{reply} {added}", f"{asked[n]}, case {chr(65 + n)}?")
        for n, added in enumerate(agreed + disputed + lone)
    ]
    reasons = [reason for kind, reason in samples(events, "kind, drop_reason") if kind == "sft"]
    assert reasons == [None] * 6 + ["case"] * 7


@pytest.mark.parametrize(
    ("old", "new", "taught_beside"),
    [("30 days", "14 days", "14 days"), ("an airline's support agent", "your travel adviser", "support agent")],
)
def test_the_system_prompt_is_corrected_for_a_value_and_not_for_its_wording(samples, old, new, taught_beside):
    system = {"role": "system", "content": "You are an airline's support agent.\nReturns take 30 days."}
    reply = "I am an airline's support agent. Returns take 30 days."
    events = [edit(reply, reply.replace(old, new), [system, {"role": "user", "content": f"{n}?"}]) for n in range(4)]
    prompts = [prompt for kind, prompt in samples(events, "kind, prompt") if kind == "sft"]
    assert [taught_beside in prompt for prompt in prompts] == [True] * 4


def test_a_placeholder_that_the_context_lacks_is_not_taught(samples):
    fix = ("We will cal 13800138000.", "We will call 13800138000.")
    rows = samples([edit(*fix, "Call me."), edit(*fix, "Call me on 13800138000.")], "drop_reason")
    assert rows == [("unseen_placeholder",)] * 2 + [(None,)] * 2


def test_feedback_on_a_middle_turn_sees_only_what_came_before(samples):
    said = ["Hi", "Helo there.", "Bye", "Goodbye."]
    turns = [{"role": ["user", "assistant"][n % 2], "content": text} for n, text in enumerate(said)]
    step = [turns[0], {"role": "assistant", "tool_calls": [call("cancel")]}, {"role": "tool", "content": "done"}]
    rows = samples(
        [edit("Helo there.", "Hello there.", turns), tool_fix([call("cancel")], [call("track", id=1)], context=step)],
        "prompt",
    )
    assert {prompt for (prompt,) in rows} == {json.dumps(turns[:1])}


def test_tool_corrections_are_checked_and_named(samples):
    events = [
        tool_fix([call("cancel")], [call("track", id=42)]),
        tool_fix([call("track", id=24)], [call("track", id=42)]),
        tool_fix([call("cancel"), call("track", id=42)], [call("track", id=42), call("cancel")]),
        tool_fix([call("cancel")], [call("refund")]),
        tool_fix([call("cancel")], [call("track", id="many")]),
    ]
    assert [row[1:] for row in samples(events, "kind, tool_error, drop_reason") if row[0] == "sft"] == [
        ("wrong_tool", None),
        ("wrong_arguments", None),
        ("wrong_order", None),
        ("wrong_tool", "unknown_tool"),
        ("wrong_tool", "invalid_arguments"),
    ]


ARGUMENTS = {"z": "007", "id": 42, "rate": 1.0, "note": None, "备注": {"a": []}}


@pytest.fixture
def exported(samples, home, tmp_path):
    fixed = [{"id": "c1", "type": "function", "function": {"name": "track", "arguments": json.dumps(ARGUMENTS)}}]
    earlier = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    events = [
        edit("Helo there.", "Hello there.", earlier),
        tool_fix([call("cancel")], fixed),
        {"context": "Hi", "original": "No.", "rating": -1},
    ]
    samples(events, "kind")

    def export(format_name):
        printed = cli("export", "--format", format_name, "--output", tmp_path / "out", home=home)
        files = {file.name: file.read_text(encoding="utf-8") for file in (tmp_path / "out").iterdir()}
        lines = {
            name.split(".")[0]: list(map(json.loads, text.splitlines()))
            for name, text in files.items()
            if name.endswith("jsonl")
        }
        return printed, lines, files

    return export


def test_export_for_trl(exported):
    from trl.data_utils import is_conversational

    _, lines, _ = exported("trl")
    assert all(is_conversational(line) for group in lines.values() for line in group)
    assert json.dumps(lines["sft"][1]["completion"][0]["tool_calls"][0]["function"]["arguments"]) == json.dumps(
        ARGUMENTS
    )
    assert lines["preference"][0]["rejected"] == [{"role": "assistant", "content": "Helo there."}]
    assert lines["unpaired"][0]["label"] is False
    with pytest.raises(UserError, match="already holds"):
        exported("openai")


def test_export_for_openai(exported):
    printed, lines, _ = exported("openai")
    assert [turn.get("weight") for turn in lines["sft"][0]["messages"]] == [None, None, 0, None, 1]
    [made] = lines["preference"][1]["preferred_output"][0]["tool_calls"]
    assert made["id"]
    assert json.loads(made["function"]["arguments"]) == ARGUMENTS
    assert "left out 1: the format has no unpaired samples" in printed


def test_export_for_llama_factory(exported):
    _, lines, files = exported("llama-factory")
    assert [turn["from"] for turn in lines["sft"][0]["conversations"]] == ["human", "gpt", "human", "gpt"]
    assert json.loads(lines["preference"][1]["chosen"]["value"]) == {"name": "track", "arguments": ARGUMENTS}
    assert lines["unpaired"][0]["kto_tag"] is False
    assert json.loads(files["dataset_info.json"])["preference_train"]["ranking"] is True


def test_a_tool_correction_teaches_no_id_that_the_assistant_lacked(samples):
    fix = ([call("cancel")], [call("track", id=88231907)])
    rows = samples([tool_fix(*fix), tool_fix(*fix, context="Find 88231907.")], "kind, drop_reason")
    assert rows == [("sft", "retrieval_gap"), ("unpaired", None), ("preference", None), ("sft", None)]


def test_odd_rows_never_block_a_dataset(samples, home):
    with_settings(home, masking={"patterns": {"member": r"(?<![0-9])[0-9]{4}(?![0-9])"}})
    passages = [{"title": "How to contact us", "id": 48213907}]
    cut_emoji = [{"name": "cancel", "arguments": '{"why": "hi \\ud83d"}'}]
    events = [{"context": "Hi", "original": "No.", "rating": -1, "retrieved": passages}, tool_fix([], cut_emoji)]
    assert len(samples(events + [{"message_id": f"m{n}"} for n in range(1000, 1030)], "kind")) == 2


def test_requests_that_differ_in_a_symbol_are_not_paired_and_praise_is_not_blame(samples):
    events = [
        {"context": "What is 2*3?", "original": "6", "rating": "up"},
        {"context": "What is 2+3?", "original": "7", "rating": "down"},
        {"context": "Hi", "original": "Hello.", "comment": "Perfect, thanks!"},
    ]
    assert samples(events, "kind, drop_reason") == [("unpaired", None)] * 2 + [("unpaired", "no_preference")]
