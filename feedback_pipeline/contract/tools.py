"""Tools and tool calls in one shape, whichever of the accepted ones they came in."""

import json
from contextlib import suppress
from typing import Any, NamedTuple


class Call(NamedTuple):
    name: str
    arguments: Any
    """An object, or the text as given where that isn't JSON."""

    def as_openai(self) -> dict[str, Any]:
        return {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}


def _inner(item: dict[str, Any]) -> dict[str, Any]:
    inner: dict[str, Any] = item["function"] if isinstance(item.get("function"), dict) else item
    return inner


def call_of(item: dict[str, Any]) -> Call:
    inner = _inner(item)
    arguments: Any = next((inner[key] for key in ("arguments", "parameters") if inner.get(key) is not None), {})
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):  # a malformed call may be what the user is correcting
            arguments = json.loads(arguments or "{}")
    return Call(inner.get("name") or inner.get("tool_name") or "", arguments)


def calls_of(text: str | None) -> list[Call]:
    return [call_of(item) for item in json.loads(text or "[]") if isinstance(item, dict)]


def tools_of(text: str | None) -> list[dict[str, Any]]:
    """The tools on offer, in OpenAI's shape."""
    tools = []
    for inner in map(_inner, json.loads(text or "[]")):
        rest = {key: value for key, value in inner.items() if key not in ("name", "tool_name", "type")}
        tools.append({"type": "function", "function": {"name": inner.get("name") or inner["tool_name"], **rest}})
    return tools
