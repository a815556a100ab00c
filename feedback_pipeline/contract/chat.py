"""Reading the chat messages that an event's `context` and a sample's `prompt` hold as JSON text."""

import json
from typing import Any, NamedTuple

Message = dict[str, Any]

_JSON = json.JSONEncoder(ensure_ascii=False)
_BODY_KEYS = ("text", "content", "page_content", "body")


def messages_of(text: str | None) -> list[Message]:
    messages: list[Message] = json.loads(text) if text else []
    return messages


def storable(text: str) -> str:
    """Half of a surrogate pair, as a cut emoji leaves, becomes an escape: nothing can store it as text."""
    return text.encode(errors="backslashreplace").decode()


def to_json(value: object) -> str:
    return storable(_JSON.encode(value))


def text_of(message: Message) -> str:
    """A message's text, whether its content is a string or a list of parts."""
    content = message.get("content")
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return to_json(content)


def system_prompt_of(messages: list[Message]) -> str:
    return "\n\n".join(text_of(turn) for turn in messages if turn["role"] == "system")


def request_of(messages: list[Message]) -> str:
    """The last thing that the user said."""
    return next((text_of(message) for message in reversed(messages) if message["role"] == "user"), "")


def with_passages(messages: list[Message], passages: list[str]) -> list[Message]:
    """The messages as a model is trained to see them: retrieved passages follow the system prompt."""
    if not passages:
        return messages
    system = [text_of(message) for message in messages[:1] if message["role"] == "system"]
    return [{"role": "system", "content": "\n\n".join(system + passages)}, *messages[len(system) :]]


class Passage(NamedTuple):
    """One of an event's `retrieved`."""

    name: str | None
    """Its id, else its title."""
    body: str
    text: str
    """As a model is given it: its title, its body, and a line for each other field that a reply might quote."""


def _passage(given: Any) -> Passage:
    fields = given if isinstance(given, dict) else {}
    fields = fields["metadata"] | fields if isinstance(fields.get("metadata"), dict) else fields
    name = next((str(fields[key]) for key in ("id", "title") if fields.get(key) not in (None, "")), None)
    body_key = next((key for key in _BODY_KEYS if isinstance(fields.get(key), str)), None)
    if body_key is None:  # plain text, or a record such as an order, which stays JSON as a tool's result does
        return Passage(name, text := text_of({"content": given}), text)
    values = {key: value for key, value in fields.items() if isinstance(value, str | int | float) and value != ""}
    others = (f"{key}: {value}" for key, value in values.items() if key not in (body_key, "title", "score"))
    title = [str(values["title"])] if "title" in values else []
    return Passage(name, fields[body_key], "\n".join([*title, fields[body_key], *others]))


def read_passages(text: str | None) -> list[Passage]:
    return list(map(_passage, json.loads(text or "[]")))


def passages_of(text: str | None) -> list[str]:
    return [passage.text for passage in read_passages(text)]


def up_to_reply(messages: list[Message], reply: str | None) -> list[Message]:
    """The turns before `reply`, when the context is a whole conversation that includes it.

    A context that ends with the user's turn or a tool's result is waiting for the reply, so an earlier
    turn with the same words is only a repetition, and nothing is cut.
    """
    if not reply or not messages or messages[-1]["role"] != "assistant":
        return messages
    for index in reversed(range(len(messages))):
        if messages[index]["role"] == "assistant" and text_of(messages[index]).strip() == reply.strip():
            return messages[:index]
    return messages
