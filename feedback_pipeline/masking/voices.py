"""An event as plain texts, each with who says it."""

import re
import sys
from collections.abc import Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from feedback_pipeline.contract import chat
from feedback_pipeline.masking.folding import folded
from feedback_pipeline.masking.json_texts import pieces_of
from feedback_pipeline.masking.latin_names import WORD
from feedback_pipeline.masking.vocabulary import name_value
from feedback_pipeline.text.scripts import HAN

Event = Mapping[str, Any]


class Voice(Enum):
    SOURCE = auto()
    SYSTEM_PROMPT = auto()
    CUSTOMER = auto()
    RECORD = auto()
    """A tool's result, or a column of the team's own."""
    DESK = auto()
    """The assistant, or an editor."""


class Piece(NamedTuple):
    text: str
    cue: str
    voice: Voice


_VOICES = {
    "system": Voice.SYSTEM_PROMPT,
    "developer": Voice.SYSTEM_PROMPT,
    "user": Voice.CUSTOMER,
    "assistant": Voice.DESK,
}
_COLUMNS = {"retrieved": Voice.SOURCE, "tools": Voice.SOURCE, "extra": Voice.RECORD} | dict.fromkeys(
    ("original", "original_tool_calls", "edited", "corrected_tool_calls", "alternative", "comment", "suggested_prompt"),
    Voice.DESK,
)
PASSAGES = (Voice.SOURCE, Voice.SYSTEM_PROMPT)
_HAN_RUN = re.compile(f"[{HAN}]+")


@lru_cache(maxsize=4096)
def _of_context(context: str) -> tuple[Piece, ...]:
    return tuple(
        Piece(text, cue, _VOICES.get(message["role"], Voice.RECORD))
        for message in chat.messages_of(context)
        for text, cue in pieces_of(chat.to_json(message))
    )


def pieces_in(event: Event) -> list[Piece]:
    in_columns = [
        Piece(*pair, voice) for name, voice in _COLUMNS.items() if event.get(name) for pair in pieces_of(event[name])
    ]
    in_columns += [Piece(tag, "", Voice.DESK) for name in ("tags", "rule_ids") for tag in event.get(name) or ()]
    return list(dict.fromkeys([*(_of_context(event["context"]) if event["context"] else ()), *in_columns]))


def passages_of(event: Event) -> set[str]:
    """The plain texts of its sources and system prompt. Many events have each, so it is kept once."""
    given = pieces_in({name: event[name] for name in ("context", "retrieved", "tools")})
    return {sys.intern(piece.text) for piece in given if piece.voice in PASSAGES}


@lru_cache(maxsize=4096)
def words_of(passage: str) -> frozenset[str]:
    """Whatever in it could be the value of a name."""
    text = folded(passage).text.lower()
    chinese = (run[at : at + size] for run in _HAN_RUN.findall(text) for at in range(len(run)) for size in (2, 3, 4))
    return frozenset([*map(name_value, WORD.findall(text)), *chinese])
