"""The events that each importer makes of what its tool really writes."""

import csv
import json

import pytest

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import Call, calls_of, tools_of
from feedback_pipeline.events.importers import export_source
from feedback_pipeline.events.load import load_source
from feedback_pipeline.events.options import Options
from feedback_pipeline.masking.prepare import understand
from feedback_pipeline.schemas import RAW

ASKED, SAID, WHEN = "When do you shut?", "At five.", "2026-09-21T14:00:00Z"


def understood(tool, *files):
    source = export_source(tool, list(files), Options())
    events = understand(load_source(source), RAW.empty().lazy()).to_dicts()
    assert source.rejections == []
    return events, " ".join(+source.notes)


@pytest.fixture
def imported(tmp_path):
    def run(tool, *exports):
        for n, export in enumerate(exports):
            (tmp_path / f"{n}.json").write_text(json.dumps(export))
        return understood(tool, *(tmp_path / f"{n}.json" for n in range(len(exports))))

    return run


def turns(event):
    return [(turn["role"], chat.text_of(turn)) for turn in chat.messages_of(event["context"])]


def generation(given, output):
    return {"id": "o", "traceId": "t", "type": "GENERATION", "startTime": WHEN, "input": given, "output": output}


def twice(value):
    return json.dumps(json.dumps(value))


HUMAN, TOOL = {"type": "human", "content": ASKED}, {"type": "function", "function": {"name": "hours"}}


@pytest.mark.parametrize(
    ("given", "output"),
    [
        (twice({"messages": [HUMAN]}), twice({"messages": [HUMAN, {"type": "ai", "content": SAID}]})),
        (
            {"new_message": {"role": "user", "parts": [{"text": ASKED}]}},
            {"content": {"role": "model", "parts": [SAID]}},
        ),
        ({"args": [ASKED]}, {"completion": SAID}),
        ({"args": [], "kwargs": {"question": ASKED}}, {"answer": SAID}),
        (
            [{"role": "user", "content": ASKED}, {"role": "tool", "content": TOOL}],
            {"role": "assistant", "content": SAID},
        ),
        ({"model": "m", "input": ASKED}, {"output": [{"type": "message", "role": "assistant", "content": SAID}]}),
    ],
)
def test_langfuse_gives_words_whatever_framework_was_traced(imported, given, output):
    [event], _ = imported("langfuse", {"trace": {"id": "t"}, "observations": [generation(given, output)]})
    assert (turns(event), event["original"]) == ([("user", ASKED)], SAID)


def test_langfuse_keeps_a_corrected_tool_call(imported):
    def calling(day):
        return {"role": "assistant", "tool_calls": [{"function": {"name": "hours", "arguments": f'{{"day": {day}}}'}}]}

    score = {"id": "s", "dataType": "CORRECTION", "timestamp": "2026-09-21T15:00:00Z", "traceId": "t"}
    given = {"messages": [{"role": "user", "content": ASKED}], "tools": [TOOL]}
    (_, fix), _ = imported("langfuse", [generation(given, calling(1)), score | {"value": json.dumps(calling(2))}])
    assert (fix["feedback_type"], tools_of(fix["tools"])) == ("tool_correction", [TOOL])
    assert calls_of(fix["original_tool_calls"]) == [Call("hours", {"day": 1})]
    assert calls_of(fix["corrected_tool_calls"]) == [Call("hours", {"day": 2})]


@pytest.mark.parametrize(
    ("metas", "is_whole"),
    [([{"cursor": "a"}], False), ([{"cursor": "a"}, {}], True), ([{"page": 1, "totalPages": 2}], False)],
)
def test_langfuse_says_when_pages_are_missing(imported, metas, is_whole):
    _, said = imported("langfuse", *({"data": [generation(ASKED, SAID)], "meta": meta} for meta in metas))
    assert ("aren't the whole export" in said) != is_whole


def feedback(reply, data, **chat_fields):
    messages = {"q": {"role": "user", "content": ASKED}, "a": {"role": "assistant", "parentId": "q"} | reply}
    snapshot = {"chat": {"chat": {"history": {"messages": messages}} | chat_fields}}
    return [{"id": "f", "created_at": 1790000000, "data": data, "meta": {"message_id": "a"}, "snapshot": snapshot}]


def test_open_webui_keeps_the_system_prompt_sources_and_tools_and_drops_reasoning(imported):
    folded = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> Hm.\n</details>\n'
    folded += '<details type="tool_calls" id="c" name="hours" arguments="{}" result="9 &amp; 5"></details>\n'
    sources = [{"source": {"name": "KB"}, "document": ["Open 9 to 5."], "metadata": [{"name": "hours.md"}]}]
    reply = {"originalContent": folded + SAID, "content": folded + "At six.", "sources": sources}
    [event], _ = imported("open-webui", feedback(reply, {"rating": 1}, params={"system": "Be brief."}))
    assert turns(event) == [("system", "Be brief."), ("user", ASKED), ("assistant", ""), ("tool", "9 & 5")]
    assert (event["original"], event["edited"]) == (SAID, "At six.")
    assert json.loads(event["retrieved"]) == [{"title": "hours.md", "text": "Open 9 to 5."}]


@pytest.mark.parametrize(("vote", "score", "scale"), [(1, 2, None), (-1, 6, None), (1, 6, "vote"), (-1, 5, "vote")])
def test_an_open_webui_vote_against_its_own_score_has_no_scale(imported, vote, score, scale):
    [event], _ = imported("open-webui", feedback({"content": SAID}, {"rating": vote, "details": {"rating": score}}))
    assert (event["feedback_type"], event["rating_scale"]) == ("rating", scale)


def test_gradio_gives_each_vote_its_own_reply(tmp_path):
    def message(role, said, title=None):
        return {"role": role, "metadata": {"title": title}, "content": [{"type": "text", "text": said}]}

    history = [message("user", ASKED), message("assistant", "Hm.", "Thinking"), message("assistant", SAID)]
    history = json.dumps([*history, message("user", "Sure?"), message("assistant", "Yes.")])
    rows = [
        (history, 1, "Like"),
        (history, 4, "Spam"),
        (history, 4, ""),
        (json.dumps([[ASKED, SAID]]), "[0, 1]", "Dislike"),
    ]
    with (file := tmp_path / "log.csv").open("w", newline="") as log:
        header = ["conversation", "index", "value", "flag", "timestamp"]
        csv.writer(log).writerows([header, *([*row, f"2026-09-21 14:0{n}:00.5"] for n, row in enumerate(rows))])
    (liked, flagged, disliked), said = understood("gradio", file)
    assert (turns(liked), liked["original"], liked["rating"]) == ([("user", ASKED)], SAID, 1)
    assert (flagged["original"], flagged["tags"], len(turns(flagged))) == ("Yes.", ["Spam"], 3)
    assert (disliked["message_id"], disliked["rating"]) == (liked["message_id"], -1)
    assert "taken back" in said


def wrapped(body):
    return {"gen_ai.event.content": json.dumps(body)}


@pytest.mark.parametrize(
    ("given", "output"),
    [
        (f"system: Be brief.\nuser: {ASKED}", {"raw": SAID, "json_dict": None, "tasks_output": []}),
        (
            [{"role": "system"} | wrapped({"content": "Be brief."}), {"role": "user"} | wrapped({"content": ASKED})],
            wrapped({"index": 0, "message": {"role": "Assistant", "content": SAID, "tool_calls": []}}),
        ),
        (
            [{"role": "user", "content": ASKED}],
            {"object": "response", "instructions": "Be brief.", "output": [{"role": "assistant", "content": SAID}]},
        ),
    ],
)
def test_langfuse_finds_the_system_prompt_wherever_a_tracer_put_it(imported, given, output):
    [event], said = imported("langfuse", [generation(given, output)])
    assert (turns(event), event["original"]) == ([("system", "Be brief."), ("user", ASKED)], SAID)
    assert "kept as JSON" not in said


@pytest.mark.parametrize(
    "output",
    [
        [{"toolCallId": "c", "toolName": "hours", "input": '{"day": 1}'}],
        [{"role": "assistant", "content": json.dumps([{"function": {"name": "hours", "arguments": {"day": 1}}}])}],
    ],
)
def test_langfuse_takes_a_bare_call_once_with_the_tools_in_its_metadata(imported, output):
    inner = generation(ASKED, output) | {"id": "i", "parentObservationId": "o"}
    inner["metadata"] = json.dumps({"tools": [json.dumps(TOOL)]})
    [event], _ = imported("langfuse", [generation({"prompt": ASKED}, output), inner])
    assert (event["original"], calls_of(event["original_tool_calls"])) == ("", [Call("hours", {"day": 1})])
    assert tools_of(event["tools"]) == [TOOL]


def test_a_single_trace_export_has_its_correction_and_session_apart(imported):
    correction = {"id": "s", "dataType": "CORRECTION", "timestamp": "2026-09-21T15:00:00Z", "traceId": "t"}
    correction |= {"value": 0, "stringValue": None, "longStringValue": "At six."}
    trace = {"id": "t", "sessionId": "chat-1", "corrections": [correction]}
    (_, fix), _ = imported("langfuse", {"trace": trace, "observations": [generation(ASKED, SAID)]})
    assert (fix["original"], fix["edited"], fix["session_id"]) == (SAID, "At six.", "chat-1")


def test_langfuse_says_what_it_keeps_as_json(imported):
    [event], said = imported("langfuse", [generation({"city": "Oslo", "days": 3}, SAID)])
    assert (turns(event), "kept as JSON" in said) == ([("user", '{"city": "Oslo", "days": 3}')], True)


ANSWER = {"type": "message", "role": "assistant", "content": SAID}


@pytest.mark.parametrize(
    "change",
    [
        {"input": {"model": "m", "input": ASKED, "previous_response_id": "r"}},
        {"output": {"object": "response", "output": [ANSWER], "conversation": {"id": "conv_1"}}},
        {"modelParameters": json.dumps({"previous_response_id": "r"})},
    ],
)
def test_langfuse_gives_the_end_of_a_conversation_no_context_and_the_hash_that_it_had(imported, change):
    [alone], _ = imported("langfuse", [generation(ASKED, SAID)])
    [event], said = imported("langfuse", [generation(ASKED, SAID) | change])
    assert (event["context"], event["original"], event["content_hash"]) == (None, SAID, alone["content_hash"])
    assert "no training sample" in said


def test_langfuse_leaves_out_commentary_and_keeps_the_hash(imported):
    output = {"output": [ANSWER | {"content": "Let me see.", "phase": "commentary"}, ANSWER]}
    [event], _ = imported("langfuse", [generation(ASKED, output)])
    assert (turns(event), event["original"]) == ([("user", ASKED)], SAID)
    assert event["content_hash"] == "3b8b8c378bad1e99aee3de2176caa1b9"


@pytest.mark.parametrize(("total", "expected"), [(1211, 1209), (11, 9)])
def test_langfuse_counts_cached_tokens_once(imported, total, expected):
    counts = {"input": 9, "cache_read_input_tokens": 1000, "input_cache_creation": 200, "output": 2, "total": total}
    [event], _ = imported("langfuse", [generation(ASKED, SAID) | {"usageDetails": counts}])
    assert event["input_tokens"] == expected
