"""The plain texts inside a JSON one, each with the key that names it."""

import json
import re
from collections.abc import Callable
from functools import lru_cache

from feedback_pipeline.contract.chat import to_json

MAX_REMEMBERED = 30_000
"""The characters of the longest text that a cache keeps."""
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|-?\d[\d.eE+-]*')
_MAX_JSON_DEPTH = 8  # JSON inside a string inside JSON, as tool arguments are


def _is_json(text: str) -> bool:
    if text.lstrip()[:1] not in ("{", "["):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def rewrite(text: str, change: Callable[[str, str], str], cue: str = "", depth: int = 0) -> str:
    """Apply `change(text, cue)` to a plain text, or to each string and number of a JSON one.

    JSON is rewritten token by token, so it stays valid and whatever isn't changed keeps its spelling.
    """
    if depth >= _MAX_JSON_DEPTH or not _is_json(text):
        return change(text, cue)
    key = cue

    def rewrite_token(match: re.Match[str]) -> str:
        nonlocal key
        quoted, colon = match.groups()
        before: str = match[0] if not quoted else json.loads(quoted) if "\\" in quoted else quoted[1:-1]
        after = rewrite(before, change, "" if colon else key, depth + 1)
        if colon:
            key = before
        if after == before:
            return match[0]
        return to_json(after) + (colon or "")

    return _JSON_TOKEN.sub(rewrite_token, text)


@lru_cache(maxsize=1024)
def _remembered_pieces(text: str) -> tuple[tuple[str, str], ...]:
    """Reading JSON token by token is slow, and the same tools and conversations are masked and checked many times."""
    pieces: dict[tuple[str, str], str] = {}
    rewrite(text, lambda piece, cue: pieces.setdefault((piece, cue), piece))
    return tuple(pieces)


def pieces_of(text: str) -> tuple[tuple[str, str], ...]:
    """Each plain text in it, with its cue."""
    if text.lstrip()[:1] not in ("{", "["):
        return ((text, ""),)
    return (_remembered_pieces if len(text) < MAX_REMEMBERED else _remembered_pieces.__wrapped__)(text)
