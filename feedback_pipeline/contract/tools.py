"""Tools and tool calls in one shape, whichever of the accepted ones they came in."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.chat import Message

_WRAPPERS = ("function", "custom", "function_call", "functionCall", "toolUse", "toolSpec")
_NAME_KEYS = ("name", "tool_name", "toolName")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action")
_SCHEMA_KEYS = ("input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


class Call(NamedTuple):
    name: str
    arguments: Any
    """An object, or the text as given where that isn't JSON."""

    def as_openai(self) -> dict[str, Any]:
        return {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}


def _inner(item: dict[str, Any]) -> dict[str, Any]:
    return next((item[key] for key in _WRAPPERS if isinstance(item.get(key), dict)), item)


def name_of(item: dict[str, Any]) -> str | None:
    inner = _inner(item)
    return next((inner[key] for key in _NAME_KEYS if inner.get(key) and isinstance(inner[key], str)), None)


def _finite(text: str) -> float:
    """Python reads NaN and 1e999, which are no JSON and which nothing downstream can write."""
    if (number := float(text)) - number != 0:
        raise ValueError(text)
    return number


def call_of(item: dict[str, Any]) -> Call:
    inner = _inner(item)
    arguments: Any = next((inner[key] for key in _ARGUMENT_KEYS if inner.get(key) is not None), {})
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):  # a malformed call may be what the user is correcting
            arguments = json.loads(arguments or "{}", parse_float=_finite, parse_constant=_finite)
    return Call(name_of(item) or "", arguments)


def calls_of(text: str | None) -> list[Call]:
    return [call_of(item) for item in json.loads(text or "[]") if isinstance(item, dict)]


def tools_of(text: str | None) -> list[dict[str, Any]]:
    """The tools on offer, in OpenAI's shape."""
    tools = []
    for item in json.loads(text or "[]"):
        rest = {
            "parameters" if key in _SCHEMA_KEYS else key: value
            for key, value in _inner(item).items()
            if key not in (*_NAME_KEYS, "type")
        }
        tools.append({"type": "function", "function": {"name": name_of(item) or "", **rest}})
    return tools


def openai_turns(turns: list[Message]) -> Iterator[Message]:
    """OpenAI wants arguments as JSON text, an id on each call, and that id on the call's result."""
    unanswered: list[str] = []
    for position, turn in enumerate(turns):
        if calls := turn.get("tool_calls"):
            calls = [{"id": f"call_{position}_{index}", **call} for index, call in enumerate(calls)]
            unanswered = [call["id"] for call in calls]
            for call in calls:
                arguments = call["function"]["arguments"]
                text = arguments if isinstance(arguments, str) else chat.to_json(arguments)
                call["function"] = call["function"] | {"arguments": text}
            yield turn | {"tool_calls": calls}
        elif turn["role"] == "tool" and "tool_call_id" not in turn and unanswered:
            yield turn | {"tool_call_id": unanswered.pop(0)}
        else:
            yield turn
