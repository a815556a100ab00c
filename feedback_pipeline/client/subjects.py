"""What a piece of text is about, judged by its words alone, so that a fix needs no model."""

import re
from collections.abc import Sequence

from feedback_pipeline.text.words import is_subject, subjects

_CLAUSE_BREAK = re.compile(r"[;，；]|,(?!\d{3})| (?:and|but|while|whereas) |而|但")
_DETERMINER = re.compile(r"\b(?:an?|the|this|that|your|our|my|their) $")
_READ_CHARS = 300


def topic(sentence: str, start: int, end: int, request: str) -> str:
    """The nearest text that says what `sentence[start:end]` is about: its clause, its sentence, or the request."""
    before, after = sentence[max(0, start - _READ_CHARS) : start], sentence[end : end + _READ_CHARS]
    clause = f"{_CLAUSE_BREAK.split(before)[-1]} # {_CLAUSE_BREAK.split(after)[0]}"
    return next((text for text in (clause, f"{before} # {after}") if subjects(text)), request[: 10 * _READ_CHARS])


def _names_another_thing(text: str, found: re.Match[str]) -> bool:
    """“Your return flight” is about a flight."""
    following = re.match(r" ([a-z]+)", text[found.end() :])
    is_singular_noun = not found[0].endswith("s") and _DETERMINER.search(text, 0, found.start())
    return bool(is_singular_noun and following and is_subject(following[1]) and not following[1].endswith("s"))


def mentions(text: str, phrases: Sequence[str]) -> bool:
    """A word also stands for those that begin with it: “return” for “returns” and “returned”."""
    text = text.lower()
    for phrase in map(str.lower, phrases):
        pattern = f"(?<![a-z]){re.escape(phrase)}[a-z]*" if phrase.isascii() else re.escape(phrase)
        if any(" " in phrase or not _names_another_thing(text, found) for found in re.finditer(pattern, text)):
            return True
    return False
