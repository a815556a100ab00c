"""What a detector finds, and the placeholder that takes its place.

Chinese has no spaces, and `\\b` counts its characters as letters, so the detectors spell every boundary in ASCII.
Every repeat is bounded, or can't start again inside its own match, so time grows with length alone.
"""

import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

PLACEHOLDER = re.compile(r"\[([A-Z][A-Z_]{0,30})_(\d{1,6})\]")
BLANK = "\x00"
"""What a detector sees in the place of each character that an earlier one found."""
CUE_CHARS = 40


class Cue(Enum):
    """What shows that a name or an address is someone's."""

    LABEL = auto()
    """Name: …, or an address with a flat or with “my”."""
    SPEAKER = auto()
    """I'm …, or a signature."""
    ADDRESSEE = auto()
    """Hi …"""
    MENTION = auto()
    """Someone who is spoken of, or an address that may be a public place's."""


class Find(NamedTuple):
    start: int
    end: int
    kind: str
    value: str
    """The same however it is spaced or cased."""
    sure: bool = True
    """An unsure find is masked only if the same value is a sure one elsewhere in the event."""
    cue: Cue | None = None


def regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII | re.IGNORECASE | re.VERBOSE)


def before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - CUE_CHARS) : match.start()]


def blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The spans are in order, and don't overlap."""
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], BLANK * (end - start)]
        position = end
    return "".join(pieces) + text[position:]


def without_placeholders(text: str) -> str:
    return blanked(text, [match.span() for match in PLACEHOLDER.finditer(text)])


def apart(finds: Iterable[Find]) -> list[Find]:
    """In order. Of two that overlap, the earlier stays, or else the longer."""
    kept: list[Find] = []
    for find in sorted(finds, key=lambda find: (find.start, -find.end)):
        if not kept or kept[-1].end <= find.start:
            kept.append(find)
    return kept
