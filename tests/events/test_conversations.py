"""Each SDK's way of logging one conversation gives the same turns."""

import json
from datetime import UTC

import polars as pl
import pytest
from support import at, raw_frame

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import Call, calls_of, tools_of
from feedback_pipeline.datasets.conversation import prompt_of
from feedback_pipeline.events.conversations import read_context, reply_in
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.normalise import normalise
from feedback_pipeline.masking.prepare import understand
from feedback_pipeline.schemas import RAW

RULES, ASKED, FOUND, ARGUMENTS = "Be brief.", "包裹到哪了？", "at the depot", {"parcel": 42}
CALL = {"type": "function", "function": {"name": "track", "arguments": ARGUMENTS}}
EXPECTED = [("system", RULES, None), ("user", ASKED, None), ("assistant", "", [CALL]), ("tool", FOUND, None)]


def text(said, kind="text"):
    return [{"type": kind, "text": said}]


LANGCHAIN = [
    {"type": "system", "content": RULES},
    {"type": "human", "content": ASKED, "additional_kwargs": {}, "name": None},
    {"type": "ai", "content": "", "tool_calls": [{"name": "track", "args": ARGUMENTS, "id": "c", "type": "tool_call"}]},
    {"type": "tool", "content": FOUND, "tool_call_id": "c", "status": "success"},
]
SHAPES = {
    "openai": [
        {"role": "developer", "content": text(RULES)},
        {"role": "user", "content": text(ASKED)},
        {"role": "assistant", "content": None, "function_call": {"name": "track", "arguments": '{"parcel": 42}'}},
        {"role": "tool", "tool_call_id": "c", "content": text(FOUND)},
    ],
    "responses": {
        "instructions": RULES,
        "input": [
            {"type": "message", "role": "user", "content": text(ASKED, "input_text")},
            {"type": "reasoning", "summary": text("Hm.", "summary_text")},
            {"type": "function_call", "call_id": "c", "id": "fc", "name": "track", "arguments": '{"parcel": 42}'},
            {"type": "function_call_output", "call_id": "c", "output": FOUND},
        ],
    },
    "anthropic": {
        "system": text(RULES),
        "messages": [
            {"role": "user", "content": ASKED},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm.", "signature": "x"},
                    {"type": "tool_use", "id": "c", "name": "track", "input": ARGUMENTS},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": text(FOUND)}]},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": RULES}]},
        "contents": [
            {"parts": [{"text": ASKED, "inline_data": None}]},
            {
                "role": "model",
                "parts": [{"text": "Hm.", "thought": True}, {"functionCall": {"name": "track", "args": ARGUMENTS}}],
            },
            {"role": "user", "parts": [{"function_response": {"name": "track", "response": FOUND}}]},
        ],
    },
    "bedrock": {
        "system": [{"text": RULES}],
        "messages": [
            {"role": "user", "content": [{"text": ASKED}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "track", "input": ARGUMENTS}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": FOUND}]}}]},
        ],
    },
    "vercel-ui": [
        {"id": "0", "role": "system", "parts": text(RULES)},
        {"id": "1", "role": "user", "content": "", "parts": text(ASKED)},
        {
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                {"type": "tool-track", "toolCallId": "c", "input": ARGUMENTS, "output": FOUND},
            ],
        },
    ],
    "vercel-model": [
        {"role": "system", "content": RULES},
        {"role": "user", "content": text(ASKED)},
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "track", "input": ARGUMENTS}]},
        {"role": "tool", "content": [{"type": "tool-result", "output": {"type": "text", "value": FOUND}}]},
    ],
    "opentelemetry": [
        {"role": "system", "parts": [{"type": "text", "content": RULES}]},
        {"role": "user", "parts": [{"type": "text", "content": ASKED}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "track", "arguments": ARGUMENTS}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": FOUND}]},
    ],
    "langchain": LANGCHAIN,
    "langchain-to-dict": [{"type": message["type"], "data": message} for message in LANGCHAIN],
    "langchain-dumps": [[{"lc": 1, "type": "constructor", "id": ["Message"], "kwargs": m} for m in LANGCHAIN]],
    "sharegpt": {
        "conversations": [
            {"from": "system", "value": RULES},
            {"from": "human", "value": ASKED},
            {"from": "function_call", "value": json.dumps({"name": "track", "arguments": ARGUMENTS})},
            {"from": "observation", "value": FOUND},
        ]
    },
}


def said(context):
    turns = prompt_of({"prompt": context})
    calls = [[{k: v for k, v in call.items() if k != "id"} for call in turn.get("tool_calls", [])] for turn in turns]
    return [(turn["role"], turn["content"], own or None) for turn, own in zip(turns, calls, strict=True)]


@pytest.mark.parametrize("written", [lambda value: value, json.dumps, repr], ids=["object", "json", "pandas"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_conversation_is_read_whole(shape, written):
    turns = read_context(written(SHAPES[shape])).turns
    assert said(turns) == EXPECTED
    assert read_context(turns).turns == turns


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ([["Hi", "Hello"], [ASKED, None]], [("user", "Hi"), ("assistant", "Hello"), ("user", ASKED)]),
        ([["system", RULES], ["human", ASKED]], [("system", RULES), ("user", ASKED)]),
        (
            [{"role": "Customer", "text": "Hi"}, {"role": "bot", "text": "Yes?"}],
            [("user", "Hi"), ("assistant", "Yes?")],
        ),
        ([{"role": "user", "content": " "}, {"role": "user", "content": ASKED}], [("user", ASKED)]),
        ({"chat_history": [["Hi", "Yes?"]], "input": ASKED}, [("user", "Hi"), ("assistant", "Yes?"), ("user", ASKED)]),
        ([{"role": "user", "content": "", "images": ["AAAA"]}], [("user", "[image]")]),
        ([{"role": "user", "content": "See", "experimental_attachments": [{"url": "x"}]}], [("user", "See\n[file]")]),
        ([{"role": "user", "content": {"city": "Oslo"}}], [("user", '{"city": "Oslo"}')]),
        ('{"type": "refund", "text": "now"}', [("user", '{"type": "refund", "text": "now"}')]),
        ("['a', 'b'] won't sort", [("user", "['a', 'b'] won't sort")]),
        ("[{'role': 'user', 'content': 'a'}\n {'role': 'ai', 'content': 'b'}]", [("user", "a"), ("assistant", "b")]),
    ],
)
def test_pairs_other_roles_and_text_that_only_looks_like_messages(context, expected):
    assert [turn[:2] for turn in said(read_context(context).turns)] == expected


def test_an_image_becomes_a_marker_and_does_not_count_against_the_limit():
    parts = [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 2_000_000}}, *text("Broken?")]
    parts += [{"inlineData": {"mimeType": "audio/wav", "data": "AA"}}, {"type": "input_file", "filename": "ann.pdf"}]
    event = normalise({"timestamp": at(0), "context": [{"role": "user", "content": parts}]}, UTC)
    assert chat.request_of(chat.messages_of(event["context"])) == "[image]\nBroken?\n[audio]\n[file]"


@pytest.mark.parametrize(
    ("context", "reason"),
    [
        ([{"role": "user", "content": [{"type": "hologram"}]}], 'a part of the unknown type "hologram"'),
        ([{"who": "me", "ann@example.com": "Hi"}], "a message of an unknown shape, with the keys {who}"),
        ([{"role": "user", "utterance": "Hi"}], "with the keys {role, utterance}"),
        ([{"role": "system", "rules": RULES}, {"role": "user", "content": "Hi"}], "with the keys {role, rules}"),
        (["Hi"], "neither a message nor a pair"),
    ],
)
def test_an_unknown_shape_is_refused_by_name(context, reason):
    with pytest.raises(BadRow, match=reason):
        normalise({"timestamp": at(0), "context": context}, UTC)


def test_what_the_first_release_stored_keeps_its_hash_and_is_understood():
    logged = SHAPES["opentelemetry"]
    raw = raw_frame([{"timestamp": at(0), "context": logged}])
    assert raw["content_hash"].item() == "b12438607e62083190c230e6ae0d77fb"
    stored = raw.with_columns(context=pl.lit(json.dumps(logged[:2])), feedback_type=pl.lit("shown"))
    assert said(understand(stored, RAW.empty().lazy())["context"].item()) == EXPECTED[:2]


@pytest.mark.parametrize(
    "response",
    [
        {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": FOUND}}]},
        {"object": "response", "output": [{"type": "reasoning"}, {"role": "assistant", "content": text(FOUND)}]},
        {"type": "message", "role": "assistant", "content": text(FOUND)},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": FOUND}]}}]},
        {"generations": [[{"text": FOUND, "type": "Generation"}]]},
        [{"role": "assistant", "finish_reason": "stop", "parts": text(choice)} for choice in (FOUND, "Other.")],
    ],
)
def test_a_reply_that_was_logged_as_the_whole_response_is_its_text(response):
    raw = raw_frame([{"timestamp": at(0), "original": response, "edited": FOUND}])
    assert understand(raw, RAW.empty().lazy()).select("original", "feedback_type").row(0) == (FOUND, "accepted")


@pytest.mark.parametrize(
    "response",
    [
        {"type": "ai", "content": [{"type": "text", "text": "Let me see.", "phase": "commentary"}, *text(FOUND)]},
        {
            "role": "assistant",
            "parts": [{"text": "Hm.", "providerMetadata": {"openai": {"phase": "commentary"}}}, *text(FOUND)],
        },
        [{"role": "assistant", "content": FOUND}, {"role": "assistant", "content": "Done.", "phase": "commentary"}],
        [{"role": "assistant", "content": FOUND, "phase": "commentary"}],
    ],
)
def test_commentary_is_the_reply_only_where_nothing_else_came(response):
    assert reply_in(response).text == FOUND


@pytest.mark.parametrize("asked", [ASKED, [{"role": "user", "content": ASKED}]])
@pytest.mark.parametrize(
    ("link", "once_read_as"),
    [
        ({"previous_response_id": "r"}, ASKED),
        ({"conversation": {"id": "conv_1"}}, ASKED),
        ({"conversation": "conv_1"}, "conv_1"),
    ],
)
def test_a_request_that_follows_unlogged_turns_has_no_context_and_keeps_its_hash(asked, link, once_read_as):
    request = {"model": "m", "input": asked, "previous_response_id": None}
    alone, linked, former = (
        normalise({"timestamp": at(0), "context": own}, UTC) for own in (request, request | link, once_read_as)
    )
    assert ("context" in alone, "context" in linked, linked["content_hash"]) == (True, False, former["content_hash"])


@pytest.mark.parametrize(("name", "total"), [("input_tokens", 1209), ("prompt_tokens", 9)])
def test_anthropics_cached_tokens_are_input_and_a_gateways_prompt_tokens_have_them(name, total):
    counts = {name: 9, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": "200"}
    events = [normalise({"timestamp": at(0), "original": "Hi"} | own, UTC) for own in ({"usage": counts}, counts)]
    assert [event["input_tokens"] for event in events] == [total, total]


def test_a_structured_reply_stays_json():
    assert reply_in('{"type": "refund", "content": "5", "choices": ["a", "b"]}') is None


def test_other_providers_tools_and_calls_keep_their_schemas_and_arguments():
    schema = {"type": "object"}
    tools = [{"name": "a", "input_schema": schema}, {"functionDeclarations": [{"name": "b", "parameters": schema}]}]
    calls = [{"type": "tool_use", "name": "a", "input": ARGUMENTS}, {"functionCall": {"name": "b", "args": ARGUMENTS}}]
    event = normalise({"timestamp": at(0), "tools": tools, "corrected_tool_calls": calls}, UTC)
    assert [tool["function"] for tool in tools_of(event["tools"])] == [{"name": n, "parameters": schema} for n in "ab"]
    assert calls_of(event["corrected_tool_calls"]) == [Call("a", ARGUMENTS), Call("b", ARGUMENTS)]
