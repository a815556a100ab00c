"""Where sentences end."""

import re
from functools import lru_cache
from itertools import pairwise

import sentencex

_LINE = re.compile(r"[^\n]*\n\s*|[^\n]+")
_STOP = re.compile(r"[.!?。！？]")
_GOES_ON = re.compile(r"\s*[a-z]|\s*$|(?<=[!-~])[!-~]")
_BARE_NUMBER = re.compile(r"\s*\d{1,2}\.")
LIST_NUMBER = re.compile(r"(?m)^\s*\d{1,2}(?:[.)]\s|、)")
"""What starts an item of a numbered list. It is no figure."""


def sentence_ends(line: str) -> list[int]:
    """The offset after each sentence of one line but the last, before any space.

    The library also cuts before a small letter, inside “ASP.NET” and after a list's number. Those are no ends.
    """
    if not _STOP.search(line, 0, len(line) - 1):
        return []
    found = sentencex.get_sentence_boundaries("en", line.encode(errors="replace").decode())
    ends = (boundary["start_index"] + len(boundary["text"].rstrip()) for boundary in found if boundary["text"].strip())
    return [end for end in ends if not _GOES_ON.match(line, end) and not _BARE_NUMBER.fullmatch(line, 0, end)]


@lru_cache(maxsize=20_000)
def sentence_spans(text: str) -> tuple[tuple[int, int], ...]:
    """Stretches that cover the text, each with the space after its sentence. A line break ends one."""
    cuts = [0]
    for line in _LINE.finditer(text):
        stripped = line[0].rstrip()
        cuts += [line.start() + len(stripped) - len(stripped[end:].lstrip()) for end in sentence_ends(stripped)]
        cuts.append(line.end())
    return tuple(pairwise(cuts))


def sentences(text: str) -> list[str]:
    """Pieces that join to make `text`."""
    return [text[start:end] for start, end in sentence_spans(text)]
