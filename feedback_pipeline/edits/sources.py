"""Finding the line of a passage, a tool result or the system prompt that a change goes against."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import fuzz

from feedback_pipeline.edits.changes import Change
from feedback_pipeline.edits.context import Context, Source, SourceKind
from feedback_pipeline.edits.entities import denies, entity_changes, figures
from feedback_pipeline.hashing import digest
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.text.words import subjects

MAX_LINE_CHARS = 600
_MAX_SOURCE_CHARS = 40_000
_FIELD = re.compile(r"(?<=[,{\[]) ?(?=[\"{])")
_MIN_SHARED_WORDS = 0.6  # of a change's words, the share that a line must have to be what it speaks of


class Line(NamedTuple):
    text: str
    words: frozenset[str]
    figures: frozenset[str]

    def nearness(self, words: frozenset[str]) -> float:
        """A long line has more words to share by chance."""
        return (len(self.words & words) + len(self.figures & words)) / math.sqrt(len(self.words) + 4)


@dataclass(frozen=True)
class Contradiction:
    source: Source
    says: str
    should_say: str
    claim_key: str
    is_figure: bool


@lru_cache(maxsize=2048)
def lines_of(text: str) -> list[Line]:
    text = text[:_MAX_SOURCE_CHARS]
    pieces = _FIELD.split(text) if text.lstrip()[:1] in ("{", "[") and '":' in text else sentences(text)
    lines = (piece.strip().removeprefix("- ")[:MAX_LINE_CHARS] for piece in dict.fromkeys(pieces))
    return [Line(line, subjects(line), frozenset(figures(line))) for line in lines if line]


def _share(words: frozenset[str], line: Line) -> float:
    return len(words & line.words) / len(words) if words else 0.0


def with_swap(line: str, removed: str, added: str) -> str | None:
    """The line with the one phrase for the other, if it has it."""
    removed, added = removed.strip(".。!！ "), added.strip(".。!！ ")
    pattern = rf"(?<![0-9A-Za-z.:]){re.escape(removed)}(?:s\b)?(?![0-9A-Za-z]|[.:][0-9])"
    found = re.search(pattern if removed.isascii() else re.escape(removed), line, re.IGNORECASE)
    return line[: found.start()] + added + line[found.end() :] if found and removed and added else None


def contradicted_line(change: Change, said: str, written: str, context: Context) -> Contradiction | None:
    """`said` is the reply's sentence, and `written` is that sentence with this change alone."""
    if not context.sources or not said or not written or max(len(said), len(written)) > 2 * MAX_LINE_CHARS:
        return None
    old_words, new_words = subjects(said), subjects(written)
    lost, gained = set(figures(said)) - set(figures(written)), set(figures(written)) - set(figures(said))
    cut, brought, setting = old_words - new_words, new_words - old_words, old_words & new_words
    is_figure = bool(lost and gained)
    flips = not is_figure and len(cut | brought) <= 2 and denies(said) != denies(written)
    if not (is_figure or flips or (cut and brought)):
        return None

    def backs_reply(line: Line, source: Source) -> bool:
        if is_figure:
            is_about = (
                bool(line.words & (old_words or subjects(context.request[:200])))
                or source.kind != SourceKind.SYSTEM_PROMPT
            )
            return lost <= line.figures and not gained <= line.figures and is_about
        if flips:
            return _share(setting, line) >= _MIN_SHARED_WORDS and denies(line.text) == denies(said)
        is_about = len(line.words & old_words) >= min(3, len(old_words))
        return _share(cut, line) >= _MIN_SHARED_WORDS > _share(brought, line) and is_about

    def backs_edit(line: Line) -> bool:
        if flips:
            return denies(line.text) == denies(written)
        return gained <= line.figures if is_figure else _share(brought, line) >= _MIN_SHARED_WORDS

    lines = [(line, source) for source in context.sources for line in lines_of(source.text)]
    backing = [(line, source) for line, source in lines if backs_reply(line, source)]
    if not backing or (is_figure and gained <= set(figures(context.said[-2000:]))):
        return None
    line, source = max(backing, key=lambda pair: (pair[0].nearness(old_words), fuzz.partial_ratio(said, pair[0].text)))
    least_shared = max(len(line.words & setting), 0 if is_figure else 1)
    if any(len(other.words & setting) >= least_shared and backs_edit(other) for other, _ in lines):
        return None  # the edit follows another line, which is as much to the point
    values = sorted(gained if is_figure else {entity.value for entity in entity_changes(said, written)[1]})
    # A tool answers each customer with other words around the same value.
    claim = (source.name, sorted(lost or cut)) if source.kind == SourceKind.TOOL else line.text
    should_say = with_swap(line.text, change["removed"], change["added"]) or written
    return Contradiction(source, line.text, should_say, digest(claim, values), is_figure)
