"""Several messages as one text, and how much of a draft a text is."""

import re
from itertools import pairwise
from typing import Any

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.text.words import TOKEN, subjects

Row = dict[str, Any]

_EDGE_CHARS = 12  # of a message, to find its place in the draft


def drafted_share(text: str, draft: str) -> float:
    """The share of the text's telling words that the draft has."""
    words = subjects(text)
    return len(words & subjects(draft)) / max(len(words), 1)


def likeness(one: str, other: str) -> float:
    return float(Indel.normalized_similarity(TOKEN.findall(one.lower()), TOKEN.findall(other.lower())))


def _in_order(parts: list[Row], draft: str) -> list[Row]:
    """An export may stamp them to the minute. Then the desk's numbers give their order, or else the draft does."""
    is_numbered = all(
        part["event_id"] != part["content_hash"] and re.fullmatch(r"\D*\d+", part["event_id"]) for part in parts
    )

    def place(part: Row) -> tuple[int, str]:
        if is_numbered:
            return len(part["event_id"]), part["event_id"]
        found = fuzz.partial_ratio_alignment(part["edited"][:200], draft)
        return found.dest_start if found else 0, ""

    return sorted(parts, key=lambda part: (part["timestamp"], place(part)))


def _seam(before: str, after: str, draft: str) -> str:
    """The spaces or the full stop that the draft has between the two, so that sending them apart is no change."""
    end, start = (re.escape(text) for text in (before[-_EDGE_CHARS:], after[:_EDGE_CHARS]))
    if found := re.search(rf"{end}(\W{{0,8}}){start}", draft):
        return found[1]
    if found := re.search(rf"(?<=\S)(\s+){start}", draft) or re.search(rf"{end}(\s+)\S", draft):
        return found[1]
    if has_han(before[-_EDGE_CHARS:]) and not before[-1].isalnum():
        return ""
    return "\n\n" if "\n\n" in draft else " "


def joined(parts: list[Row], draft: str) -> str:
    """A message that was logged twice is read once."""
    texts = list(dict.fromkeys(filter(None, (part["edited"].strip() for part in _in_order(parts, draft)))))
    seams = (_seam(before, after, draft) for before, after in pairwise(texts))
    return "".join([*texts[:1], *(seam + text for seam, text in zip(seams, texts[1:], strict=True))])
