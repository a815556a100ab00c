"""The conversations that SDKs log, as one kind: turns with a role and text, and tool calls in OpenAI's shape.

It reads OpenAI's Chat and Responses APIs, Anthropic, Gemini, Bedrock, Vercel, OpenTelemetry, LangChain, ShareGPT and
Gradio. A turn that has this shape already is left as it is.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import Call, call_of
from feedback_pipeline.events import fields
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.message_parts import (
    Part,
    ToolResult,
    ToolUse,
    UnknownShape,
    fields_of,
    id_of,
    parts_of,
    result_text,
    snake_case,
    unknown,
    without_commentary,
)


class Turn(TypedDict):
    role: str
    content: NotRequired[str]
    name: NotRequired[str]
    tool_call_id: NotRequired[str]
    tool_calls: NotRequired[list[dict[str, Any]]]


class LoggedContext(NamedTuple):
    turns: str | None
    """As JSON text."""
    as_logged: str | None = None
    """What the event's hash covers in their place, so that it is the hash that an earlier release gave."""


class Reread(str):
    """A reply's text, where an earlier release read another."""

    as_logged: str


class LoggedReply(NamedTuple):
    text: str
    calls: list[Call]
    before: list[Turn]
    """What led up to it, where an agent's output holds its steps too."""
    as_logged: "LoggedReply | None" = None
    """With the commentary that it had, as an earlier release read it."""


_FIRST_ROLES = {"human": "user", "ai": "assistant", "gpt": "assistant", "developer": "system"}
_ROLES = {
    **dict.fromkeys(("system", "developer", "系统"), "system"),
    **dict.fromkeys(("user", "human", "customer", "client", "end_user", "visitor", "用户", "客户"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "model", "bot", "chatbot", "agent", "助手", "客服"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), "tool"),
}
_SPEAKER_KEYS = ("role", "from", "speaker", "sender", "author", "type")
_BODY_KEYS = ("content", "parts", "blocks", "contents", "value", "text", "message")
_LIST_KEYS = ("messages", "contents", "conversations", "conversation", "input", "prompt", "new_message")
_CHAIN_KEYS = (("chat_history", "history"), ("input", "question", "query", "message", "instruction"))
_SYSTEM_KEYS = ("system", "system_instruction", "system_instructions", "instructions")
_ATTACHED = ("images", "files", "attachments", "experimental_attachments")
_OTHER_SHAPES = {"parts", "blocks", "function_call", "toolInvocations", "toolCalls", "additional_kwargs", "refusal"}
_OTHER_SHAPES |= {*_ATTACHED}
_KNOWN_CONTENT = {*_BODY_KEYS, *_OTHER_SHAPES, "tool_calls", "tool_invocations", "reasoning", "reasoning_content"}
EVENT_BODY = "gen_ai.event.content"
"""Where OpenTelemetry's older events hold a message, as JSON text."""
_LIKE_MESSAGES = re.compile(r'\s*\[\s*\{\s*["\'](role|content|parts|from)["\']\s*:')
_LIKE_A_REPLY = re.compile(r"""["'](?:role|choices|candidates|generations|type|lc)["']""")

MAY_NEED_READING = (
    r'"content": (?:[\[{]|"(?:\s|\\[nrt])*")|"role": "(?:[^usat]|agent|user"\})|"(?:text|args|'
    + "|".join(sorted(_OTHER_SHAPES))
    + ')":'
)
"""For polars: a stored context that doesn't match has only plain turns."""


def _is_plain(message: dict[str, Any]) -> bool:
    calls = message.get("tool_calls") or []
    return (
        message.get("role") in ("system", "user", "assistant", "tool", "function")
        and (isinstance(message.get("content"), str) or (bool(calls) and message.get("content") is None))
        and not any(message[key] for key in _OTHER_SHAPES.intersection(message))
        and isinstance(calls, list)
        and all(isinstance(call, dict) and isinstance(call.get("function"), dict) for call in calls)
    )


def _opened(message: dict[str, Any]) -> dict[str, Any]:
    """Out of OpenTelemetry's wrapper, and LangChain's two."""
    if isinstance(body := fields.decoded(message.get(EVENT_BODY)), dict):
        return message | fields_of(body)
    if isinstance(message.get("kwargs"), dict) and isinstance(path := message.get("id"), list) and path:
        return {"type": snake_case(re.sub("Message(Chunk)?$", "", str(path[-1])))} | fields_of(message["kwargs"])
    if isinstance(message.get("data"), dict) and "content" in message["data"]:
        return message | fields_of(message["data"])
    return message


def _role(message: dict[str, Any]) -> str | None:
    for key in _SPEAKER_KEYS:
        if isinstance(said := message.get(key), str):
            name = re.sub(r"_?message(_?chunk)?$|^messagerole\.", "", fields.word(said))
            if name in _ROLES or (name and key == "role"):
                return _ROLES.get(name, name)
    return "user" if "parts" in message and message.keys().isdisjoint(_SPEAKER_KEYS) else None  # Gemini's default


def _body(body: Any) -> Iterator[Part]:
    """Content that has no typed part is a structured request or reply, and stays JSON."""
    items = body if isinstance(body, list) else [body]
    if isinstance(body, dict) and isinstance(body.get("parts"), list):
        items = body["parts"]
    try:
        yield from [part for item in items for part in parts_of(item)]
    except UnknownShape:
        if isinstance(body, list) and any(isinstance(item, dict) and "type" in item for item in items):
            raise
        yield fields.json_text(body)


def _calls_beside(message: dict[str, Any]) -> Iterator[Part]:
    """The calls that a message lists outside its content."""
    more = message["additional_kwargs"] if isinstance(message.get("additional_kwargs"), dict) else {}
    for source in (message, more):
        for key in ("tool_calls", "tool_invocations", "function_call"):
            if calls := fields.decoded(source.get(key)):
                for call in calls if isinstance(calls, list) else [calls]:
                    if not isinstance(call, dict):
                        raise unknown("a tool call", call)
                    yield from parts_of(call | {"type": "tool_call"})
                return


def _attachments(message: dict[str, Any]) -> Iterator[str]:
    for key in _ATTACHED:
        for item in message[key] if isinstance(message.get(key), list) else []:
            about = fields_of(item) if isinstance(item, dict) else {}
            is_image = key == "images" or str(about.get("content_type") or about.get("type")).startswith("image")
            yield "[image]" if is_image else "[file]"


def _parts(message: dict[str, Any], role: str) -> list[Part]:
    keys = ("parts", *_BODY_KEYS) if message.get("parts") else _BODY_KEYS
    key = next((key for key in keys if key in message), None)
    body = message[key] if key else message.get("refusal", "")
    if role == "tool":
        with suppress(UnknownShape):
            results = [part for item in (body if isinstance(body, list) else []) for part in parts_of(item)]
            if any(not isinstance(part, str) for part in results):  # some frameworks log the call under this role
                return results
        name = message.get("name") or message.get("tool_name")
        return [ToolResult(id_of(message | {"id": None}), name and str(name), result_text(body))]
    # Only `content` may hold any JSON. A list under another key is of parts.
    is_parts = key != "content" and isinstance(body, list)
    parts = [part for item in body for part in parts_of(item)] if is_parts else list(_body(body))
    parts += _attachments(message)
    return parts if any(isinstance(part, ToolUse) for part in parts) else [*parts, *_calls_beside(message)]


def _turns(role: str, parts: list[Part]) -> Iterator[Turn]:
    """A tool's result is a turn of its own, wherever it was logged."""
    if role == "user" and not any(parts):
        yield Turn(role=role, content="")
    for _, run in groupby(parts, key=lambda part: isinstance(part, ToolResult)):
        texts, calls = [], []
        for part in run:
            if isinstance(part, ToolResult):
                named = {"name": part.name, "tool_call_id": part.id}
                yield cast(Turn, {"role": "tool", "content": part.text} | {k: v for k, v in named.items() if v})
            elif isinstance(part, ToolUse):
                calls.append(({"id": part.id} if part.id else {}) | part.call.as_openai())
            elif part:
                texts.append(part)
        turn = Turn(role="assistant", tool_calls=calls) if calls else Turn(role=role)
        if texts:
            turn["content"] = "\n".join(texts)
        if texts or calls:
            yield turn


def _of_pair(pair: list[Any] | tuple[Any, ...]) -> Iterator[Turn]:
    """LangChain's (role, text), or Gradio's (request, reply)."""
    first, second = pair
    if first in ("system", "human", "user", "ai", "assistant") and second is not None:
        yield from _of_message({"role": first, "content": second})
        return
    for role, said in (("user", first), ("assistant", second)):
        if said is not None:
            yield from _turns(role, ["[file]"] if isinstance(said, list | tuple) else list(_body(said)))


def _of_message(given: Any) -> Iterator[Turn]:
    if isinstance(given, list | tuple) and len(given) == 2:
        yield from _of_pair(given)
    elif not isinstance(given, dict):
        raise UnknownShape("has an item that is neither a message nor a pair of texts")
    elif _is_plain(given):
        yield cast(Turn, given | {"tool_calls": [*given["tool_calls"]]} if given.get("tool_calls") else given)
    elif given.get("from") == "function_call":
        yield from _turns("assistant", list(_calls_beside({"tool_calls": given.get("value")})))
    elif role := _role(message := _opened(fields_of(given))):
        if _KNOWN_CONTENT.isdisjoint([*message, *given]) and message.keys() - {*_SPEAKER_KEYS, "id", "name"}:
            raise unknown("a message", given)
        yield from _turns(role, _parts(message, role))
    else:
        yield from _of_item(given)


def _of_item(given: dict[str, Any]) -> Iterator[Turn]:
    """The Responses API lists calls, results and reasoning beside the messages."""
    with suppress(UnknownShape):
        parts = list(parts_of(given))
        if not any(isinstance(part, str) for part in parts):
            yield from _turns("assistant", parts)
            return
    raise unknown("a message", given)


def _ordered(turn: Any, role: str) -> dict[str, Any]:
    return {"role": role} | {key: turn[key] for key in sorted(turn, key=str) if key != "role" and turn[key] is not None}


def turns_of(messages: list[Any]) -> list[Turn]:
    """Raises `UnknownShape`. A user's turn with nothing in it is left out, unless it is the request."""
    turns: list[Turn] = []
    for message in messages:
        is_item = isinstance(message, dict) and "role" not in message
        for turn in _of_message(message):
            if is_item and turn.keys() == {"role", "tool_calls"} and turns and turns[-1].get("tool_calls"):
                turns[-1]["tool_calls"] += turn["tool_calls"]  # made at once
            else:
                turns.append(cast(Turn, _ordered(turn, turn["role"])))
    last = max((at for at, turn in enumerate(turns) if turn["role"] == "user"), default=None)
    return [t for at, t in enumerate(turns) if at == last or t["role"] != "user" or t.get("content", "").strip()]


def _is_message(item: Any) -> bool:
    if isinstance(item, dict):
        message = _opened(fields_of(item))
        return bool(_role(message)) and not message.keys().isdisjoint((*_BODY_KEYS, "tool_calls", "function_call"))
    return False


def _is_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and any(isinstance(side, str) for side in item)


def _is_parts(items: list[Any]) -> bool:
    """The content of one message, without the message."""
    kinds = [item.get("type") if isinstance(item, dict) and "role" not in item else None for item in items]
    return all(kinds) and any(kind in ("text", "input_text", "output_text", "tool_use") for kind in kinds)


def _system_turns(request: dict[str, Any]) -> list[Any]:
    config = fields_of(request["config"]) if isinstance(request.get("config"), dict) else {}
    given = next((source[key] for source in (request, config) for key in _SYSTEM_KEYS if source.get(key)), None)
    return [{"role": "system", "content": given}] if given else []


def messages_in(value: Any) -> list[Any] | None:
    """The messages of a list, of a whole request, or of one message. None for any other value."""
    if isinstance(value, dict):
        request = fields_of(value)
        history, asked = (next((request[key] for key in keys if key in request), None) for keys in _CHAIN_KEYS)
        if isinstance(history, list) and isinstance(asked, str) and (earlier := messages_in(history)) is not None:
            return [*_system_turns(request), *earlier, {"role": "user", "content": asked}]
        for key in _LIST_KEYS:
            inner = request.get(key)
            if isinstance(inner, str) and (key == "contents" or "model" in request or _system_turns(request)):
                return [*_system_turns(request), {"role": "user", "content": inner}]
            if isinstance(inner, list) and (found := messages_in(inner)) is not None:
                return [*_system_turns(request), *found]
            if _is_message(inner):
                return [*_system_turns(request), inner]
        return [value] if value.get("role") or _is_message(value) else None
    if not isinstance(value, list):
        return None
    if len(value) == 1 and isinstance(value[0], list) and any(map(_is_message, value[0])):  # a batch of one
        return value[0]
    if _is_parts(value):
        return [{"role": "user", "content": value}]
    has_roles = all(isinstance(item, dict) and item.get("role") for item in value)
    return value if has_roles or any(map(_is_message, value)) or all(map(_is_pair, value)) else None


def _as_logged(decoded: Any) -> list[chat.Message] | None:
    """Messages that all have a role, spelled as release 0.2.0 stored them."""
    turns = decoded.get("messages", [decoded]) if isinstance(decoded, dict) else decoded
    if not (isinstance(turns, list) and turns and all(isinstance(turn, dict) and turn.get("role") for turn in turns)):
        return None
    roles = (fields.word(turn["role"]) for turn in turns)
    return [_ordered(turn, _FIRST_ROLES.get(role, role)) for turn, role in zip(turns, roles, strict=True)]


def _are_plain(messages: list[chat.Message]) -> bool:
    return all(
        _is_plain(message) and (message["role"] != "user" or message.get("content", "").strip()) for message in messages
    )


def goes_on(call: Any) -> bool:
    """Whether a request or a response of the Responses API follows turns that only the provider has."""
    if not isinstance(call, dict):
        return False
    given = fields_of(call)
    conversation = named.get("id") if isinstance(named := given.get("conversation"), dict) else named
    return bool(given.get("previous_response_id")) or (
        isinstance(conversation, str) and conversation.startswith("conv_")
    )


def read_context(value: Any) -> LoggedContext:
    """A `context` cell. Plain text is one turn of the user's. The end of a conversation alone is no context."""
    if isinstance(value, LoggedContext):
        return value
    context = _read_context(value, decoded := fields.decoded(value))
    return LoggedContext(None, context.as_logged or context.turns) if goes_on(decoded) else context


def _read_context(value: Any, decoded: Any) -> LoggedContext:
    if (logged := _as_logged(decoded)) and isinstance(decoded, list) and _are_plain(logged):
        return LoggedContext(fields.json_text(logged))
    messages = messages_in(decoded)
    if messages is None and isinstance(value, list):
        messages = value  # so that its first strange item is named
    if messages is not None:
        turns = turns_of(messages)
        return LoggedContext(fields.json_text(turns) if turns else None, fields.json_text(logged) if logged else None)
    if isinstance(decoded, str) and _LIKE_MESSAGES.match(decoded):
        raise BadRow("starts like a list of messages but isn't valid JSON")
    return LoggedContext(f'[{{"role": "user", "content": {fields.json_text(fields.text(value))}}}]')


def plain_messages(messages: list[chat.Message]) -> list[chat.Message]:
    """A stored context as turns. Release 0.2.0 stored messages as they were logged, whatever their shape."""
    if _are_plain(messages):
        return messages
    with suppress(BadRow):
        return cast(list[chat.Message], turns_of(messages))
    return messages


def _output_messages(value: Any) -> list[Any] | None:
    """What a provider's response holds. Of several choices, the first is the one that was shown."""
    if isinstance(value, list):
        if _is_parts(value):
            return [{"role": "assistant", "content": value}]
        if value and all(isinstance(item, dict) and "finish_reason" in item for item in value):
            return _output_messages(value[0])
        is_items = any(isinstance(item, dict) and item.get("type") == "function_call" for item in value)
        return value if is_items or any(map(_is_message, value)) else None
    if not isinstance(value, dict):
        return None
    if _is_message(value) and not value.keys().isdisjoint(("role", "type", "lc")):
        return [value]
    for key in ("choices", "candidates", "generations"):
        if isinstance(first := value.get(key), list) and first:
            first = first[0][0] if isinstance(first[0], list) and first[0] else first[0]
            is_completion = key != "candidates" and isinstance(first, dict) and isinstance(first.get("text"), str)
            return _output_messages(first) or ([{"role": "ai", "content": first["text"]}] if is_completion else None)
    return next(
        filter(None, (_output_messages(value.get(k)) for k in ("message", "messages", "output", "content"))), None
    )


def reply_in(value: Any) -> LoggedReply | None:
    """The reply inside a provider's response or an assistant's message. None for text, and for other JSON."""
    if isinstance(value, str) and not (value.lstrip()[:1] in ("[", "{") and _LIKE_A_REPLY.search(value)):
        return None
    messages = _output_messages(fields.decoded(value)) or []
    whole, said = _last_reply(messages), without_commentary(messages)
    if not whole or said == messages or not (final := _last_reply(said)) or not (final.text or final.calls):
        return whole  # commentary is the reply only where nothing else came
    text = Reread(final.text)
    text.as_logged = whole.text
    return final._replace(text=text, as_logged=whole)


def _last_reply(messages: list[Any]) -> LoggedReply | None:
    turns = turns_of(messages)
    if not turns or turns[-1]["role"] != "assistant":
        return None
    return LoggedReply(
        turns[-1].get("content", ""), [call_of(call) for call in turns[-1].get("tool_calls") or []], turns[:-1]
    )
