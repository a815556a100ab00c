"""What the assistant was given: the conversation, and the sources that a reply can be checked against."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.entities import Entity, EntityKind, figures, mentions
from feedback_pipeline.edits.lexicon import lexicon
from feedback_pipeline.encoders.running import Vectors

MAX_CONTEXT_CHARS = 20_000
_NAME_CHARS = 60
_SHOWN_PARTS = 10


class SourceKind(StrEnum):
    PASSAGE = "passage"
    TOOL = "tool"
    SYSTEM_PROMPT = "system_prompt"


class Source(NamedTuple):
    kind: SourceKind
    name: str
    text: str


@dataclass(frozen=True)
class Context:
    """What the assistant was given."""

    request: str
    text: str
    said: str = ""
    """What the user said, in all their turns."""
    sources: tuple[Source, ...] = ()

    @property
    def source_names(self) -> tuple[str, ...]:
        return tuple(source.name for source in self.sources if source.kind != SourceKind.SYSTEM_PROMPT)

    @property
    def particulars(self) -> str:
        """What is this customer's alone: the tools' results, and their own words."""
        return "\n".join([*(source.text for source in self.sources if source.kind == SourceKind.TOOL), self.said])

    @cached_property
    def lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def pieces(self) -> list[int]:
        return list(dict.fromkeys(lexicon().pieces(self.text[-MAX_CONTEXT_CHARS:])))

    @cached_property
    def piece_set(self) -> frozenset[int]:
        return frozenset(self.pieces)

    @cached_property
    def asked(self) -> Vectors:
        return lexicon().meaning(lexicon().pieces(self.request[-MAX_CONTEXT_CHARS:]))

    @cached_property
    def values(self) -> frozenset[str]:
        """Its figures. Lines recur from reply to reply, so they are read one by one."""
        return frozenset(value for line in self.text[-MAX_CONTEXT_CHARS:].split("\n") for value in figures(line))

    def supports(self, entity: Entity) -> bool:
        if mentions(self.lowered, entity):
            return True
        return entity.kind not in (EntityKind.NAME, EntityKind.PLACE) and entity.value in self.values


def _sources(messages: list[chat.Message], retrieved_json: str | None) -> Iterator[Source]:
    for name, body, _ in chat.read_passages(retrieved_json):
        yield Source(SourceKind.PASSAGE, name or " ".join(body[:200].split())[:_NAME_CHARS], body)
    called: dict[str, str] = {}
    for message in messages:
        for call in message["tool_calls"] if isinstance(message.get("tool_calls"), list) else []:
            if isinstance(call, dict) and isinstance(call.get("function"), dict):
                called[str(call.get("id"))] = str(call["function"].get("name"))
        if message["role"] in ("tool", "function"):
            name = message.get("name") or called.get(str(message.get("tool_call_id")), "tool")
            yield Source(SourceKind.TOOL, str(name), chat.text_of(message))
        elif message["role"] in ("system", "developer"):
            yield Source(SourceKind.SYSTEM_PROMPT, "system_prompt", chat.text_of(message))


@lru_cache(maxsize=256)
def read_context(messages_json: str | None, retrieved_json: str | None = None) -> Context:
    messages = chat.messages_of(messages_json)
    turns = [chat.text_of(message) for message in messages]
    said = "\n".join(turn for turn, message in zip(turns, messages, strict=True) if message["role"] == "user")
    # As they were logged, since a nested field supports a statement too.
    passages = [chat.text_of({"content": passage}) for passage in json.loads(retrieved_json or "[]")]
    text = "\n".join(turns + passages)
    return Context(chat.request_of(messages), text, said, tuple(_sources(messages, retrieved_json)))


def given_to_assistant(messages_json: str | None, retrieved_json: str | None) -> dict[str, Any]:
    """The same, laid out for a language model to read. Of a long conversation, it has the last turns."""
    messages, context = chat.messages_of(messages_json), read_context(messages_json, retrieved_json)
    turns = [turn for turn in messages if turn["role"] in ("user", "assistant") and chat.text_of(turn)]
    sources = [source for source in context.sources if source.kind != SourceKind.SYSTEM_PROMPT]
    return {
        "system_prompt": "\n\n".join(s.text for s in context.sources if s.kind == SourceKind.SYSTEM_PROMPT),
        "sources": [{"name": source.name, "text": source.text} for source in sources[-_SHOWN_PARTS:]],
        "earlier_turns": [{"role": turn["role"], "text": chat.text_of(turn)} for turn in turns[-_SHOWN_PARTS:-1]],
        "request": context.request,
    }
