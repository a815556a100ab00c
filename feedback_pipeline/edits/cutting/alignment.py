"""Pairing the sentences of a reply with those of its edit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

from feedback_pipeline.edits.diff import align
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.text.words import TOKEN

_LINE = re.compile(r"(?m)^ *(?P<mark>(?:-|#{1,6}|\(?[0-9]{1,2}[.)]) +|[0-9]{1,2}、|•)?(?P<text>\S.*)")
_MAX_COMPARED = 400  # pairs of changed sentences in one stretch
_ALIKE, _CONTAINED = 0.4, 0.75  # the share of words that pairs two sentences: of both, or of the shorter


class Sentence(NamedTuple):
    lead: int
    """Where its list mark starts. Without one, the same as `start`."""
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class SentenceGroup:
    """Sentences of the reply and what they became. Unless they `match`, the old were cut and the new added."""

    old: list[Sentence]
    new: list[Sentence]
    match: bool


def sentences_of(text: str, start: int, end: int) -> list[Sentence]:
    found = []
    for line in _LINE.finditer(text[start:end]):
        at, lead = start + line.start("text"), start + line.start("mark" if line["mark"] else "text")
        for piece in sentences(line["text"]):
            if stripped := piece.strip():
                found.append(Sentence(lead, at, at + len(piece.rstrip()), stripped))
            lead = at = at + len(piece)
    return found


def _words(sentence: Sentence) -> list[str]:
    tokens = TOKEN.findall(sentence.text.lower())
    return [token for token in tokens if token[-1].isalnum() or len(token) > 1] or tokens


def _paired(old: list[Sentence], new: list[Sentence]) -> list[tuple[range, range]]:
    """The pairing, in order, that keeps the most words. A sentence may also have been split in two, or joined."""
    old_words, new_words = [list(map(_words, side)) for side in (old, new)]

    @cache
    def kept(i: int, a: int, j: int, b: int) -> int:
        return LCSseq.similarity([*chain(*old_words[i : i + a])], [*chain(*new_words[j : j + b])])

    def worth(i: int, a: int, j: int, b: int) -> int:
        sizes = [sum(map(len, side)) for side in (old_words[i : i + a], new_words[j : j + b])]
        shared = kept(i, a, j, b)
        if 2 * shared < _ALIKE * sum(sizes) and shared < max(2, _CONTAINED * min(sizes)):
            return 0
        if a + b > 2:  # each half must bring words of its own
            halves = old_words[i : i + 2] if a == 2 else new_words[j : j + 2]
            alone = [kept(i + a - 1, 1, j + b - 1, 1), kept(i, 1, j, 1)]
            if any(shared - other < max(2, _ALIKE * len(half)) for half, other in zip(halves, alone, strict=True)):
                return 0
        return shared

    best: dict[tuple[int, int], tuple[int, list[tuple[range, range]]]] = {}
    for i in reversed(range(len(old))):
        for j in reversed(range(len(new))):
            options = []
            for a, b in ((1, 1), (1, 2), (2, 1)):
                if i + a <= len(old) and j + b <= len(new) and (gain := worth(i, a, j, b)):
                    total, pairs = best.get((i + a, j + b), (0, []))
                    options.append((total + gain, [(range(i, i + a), range(j, j + b)), *pairs]))
            options += [best.get((i + 1, j), (0, [])), best.get((i, j + 1), (0, []))]
            best[i, j] = max(options, key=lambda option: option[0])
    return best[0, 0][1]


def _changed(old: list[Sentence], new: list[Sentence]) -> Iterator[SentenceGroup]:
    i = j = 0
    for these, those in _paired(old, new) if 0 < len(old) * len(new) <= _MAX_COMPARED else []:
        if (i, j) != (these.start, those.start):
            yield SentenceGroup(old[i : these.start], new[j : those.start], False)
        i, j = these.stop, those.stop
        yield SentenceGroup(old[these.start : i], new[those.start : j], True)
    if old[i:] or new[j:]:
        # Too many to pair are compared word by word, as one.
        yield SentenceGroup(old[i:], new[j:], len(old) * len(new) > _MAX_COMPARED)


def aligned_groups(old: list[Sentence], new: list[Sentence]) -> Iterator[SentenceGroup]:
    """Every sentence of both texts, once and in order."""
    blocks = align([sentence.text for sentence in old], [sentence.text for sentence in new])
    for (i, j, size), (next_i, next_j, next_size) in pairwise([(0, 0, 0), *blocks]):
        yield from _changed(old[i + size : next_i], new[j + size : next_j])
        yield from (SentenceGroup([old[next_i + n]], [new[next_j + n]], True) for n in range(next_size))
