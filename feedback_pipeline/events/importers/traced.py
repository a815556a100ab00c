"""The request and the reply in a traced call's input and output, as agent frameworks report them."""

import json
import re
from typing import Any

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import Call, call_of, name_of
from feedback_pipeline.events import conversations
from feedback_pipeline.events.conversations import LoggedContext, LoggedReply

Record = dict[str, Any]

_REQUEST_KEYS = (
    *("input", "question", "query", "prompt", "message", "text", "task"),
    *("user_msg", "user_input", "user_prompt"),
)
_REPLY_KEYS = (
    *("content", "completion", "output", "answer", "response", "result", "text", "reply", "final_result"),
    conversations.EVENT_BODY,
)
_CALL_KEYS = {"function", "arguments", "args", "toolCallId"}
_SPEAKER = re.compile(r"(?m)^(system|user|assistant|tool): ")


def decoded(value: Any) -> Any:
    """Some exports hold JSON as text inside JSON as text."""
    while isinstance(value, str) and value.lstrip()[:1] in ('"', "[", "{"):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            break
    return value


def _record(value: Any) -> Record:
    return found if isinstance(found := decoded(value), dict) else {}


def _bare_calls(value: Any) -> list[Call]:
    items = value if isinstance(value, list) else [value]
    are_calls = all(isinstance(item, dict) and name_of(item) and _CALL_KEYS & item.keys() for item in items)
    return [call_of(item) for item in items] if are_calls else []


def reply_of(output: Any) -> LoggedReply:
    """A structured reply stays JSON."""
    inner = decoded(output)
    if isinstance(inner, dict):
        if len(inner) == 1 and (key := next(iter(inner))) in _REPLY_KEYS:
            return conversations.reply_in(inner) or reply_of(inner[key])
        if {"raw", "json_dict"} <= inner.keys():  # CrewAI
            return reply_of(inner["raw"])
        if not inner.keys().isdisjoint(("tool_calls", "toolCalls")):
            inner = {"role": "assistant"} | inner
    if calls := _bare_calls(inner):
        return LoggedReply("", calls, [])
    reply = conversations.reply_in(inner) or LoggedReply(
        inner if isinstance(inner, str) else chat.to_json(inner), [], []
    )
    if not reply.calls and (calls := _bare_calls(decoded(reply.text))):  # Koog writes them as the message's text
        return reply._replace(text="", calls=calls)
    return reply


def _is_tool_definition(message: Any) -> bool:
    """LangChain's integration lists each tool on offer as a message."""
    content = message.get("content") if isinstance(message, dict) and message.get("role") == "tool" else None
    return isinstance(content, dict) and "tool_call_id" not in message and bool(name_of(content))


def _only_argument(asked: Any) -> Any:
    """A traced function's input is `{args, kwargs}`."""
    if not (isinstance(asked, dict) and asked and asked.keys() <= {"args", "kwargs"}):
        return asked
    positional, named = asked.get("args") or [], asked.get("kwargs")
    if len(positional) == 1 and not named:
        return positional[0]
    return named if named and not positional else asked


def _messages(asked: Any) -> list[Any] | None:
    """Some tracers write a conversation as one text, with each turn after its role."""
    if isinstance(asked, str) and _SPEAKER.match(asked):
        pieces = _SPEAKER.split(asked)
        return [{"role": role, "content": said.strip()} for role, said in zip(pieces[1::2], pieces[2::2], strict=True)]
    return conversations.messages_in(asked)


def _sole_text(asked: Any) -> str | None:
    """An input that has more than one thing to say stays JSON."""
    if isinstance(asked, dict) and len(filled := {key: inner for key, inner in asked.items() if inner}) == 1:
        asked = next((filled[key] for key in _REQUEST_KEYS if isinstance(filled.get(key), str)), asked)
    return asked if asked is None or isinstance(asked, str) else chat.to_json(asked)


def _with_steps(context: Any, steps: list[conversations.Turn], instructions: Any) -> list[conversations.Turn]:
    """An agent's output may repeat its input, and the Responses API's has the system prompt."""
    asked = chat.messages_of(conversations.read_context(context or []).turns)
    if any(turn["role"] == "user" for turn in steps):
        asked = [turn for turn in asked if turn["role"] == "system" and steps[0]["role"] != "system"]
    turns = [*asked, *steps]
    if isinstance(instructions, str) and all(turn["role"] != "system" for turn in turns):
        turns.insert(0, {"role": "system", "content": instructions})
    return conversations.turns_of(turns)


def _context(asked: Any, reply: LoggedReply, instructions: Any, is_partial: bool) -> Any:
    """Leaving out commentary, or all of a partial conversation, changes no event's hash."""

    def before(version: LoggedReply) -> Any:
        return _with_steps(asked, version.before, instructions) if version.before or instructions else asked

    if not (is_partial or reply.as_logged):
        return before(reply)
    now, former = (conversations.read_context(before(version) or []) for version in (reply, reply.as_logged or reply))
    return LoggedContext(None if is_partial else now.turns, former.as_logged or former.turns)


def texts_of(given: Any, output: Any, metadata: Any, parameters: Any) -> Record:
    """An event's `context` and `original`, and its tools if the reply calls one."""
    asked, reply, response = _only_argument(decoded(given)), reply_of(output), _record(output)
    messages = _messages(asked)
    context: Any = _sole_text(asked) if messages is None else [m for m in messages if not _is_tool_definition(m)]
    instructions = response.get("instructions") if response.get("object") == "response" else None
    is_partial = any(conversations.goes_on(decoded(place)) for place in (asked, response, metadata, parameters))
    context = _context(context, reply, instructions, is_partial)
    if not reply.calls:
        return {"context": context, "original": reply.text}
    places = (_record(asked), _record(_record(asked).get("config")), _record(metadata), response)
    listed = next((tools for place in places if isinstance(tools := decoded(place.get("tools")), list) and tools), [])
    tools = [*(m["content"] for m in messages or [] if _is_tool_definition(m)), *filter(None, map(_record, listed))]
    calls = [call.as_openai() for call in reply.calls]
    return {"context": context, "original": reply.text, "original_tool_calls": calls, "tools": tools or None}
