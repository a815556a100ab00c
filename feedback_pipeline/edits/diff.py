"""Aligning a reply with its edit, by word and by Chinese character."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.text.words import TOKEN

_MAX_PAIRS = 10**8  # keeping the most tokens takes a bit of memory for each pair of them
_MAX_DISTANCE = 5000


class Span(NamedTuple):
    """One change. The offsets count code points, and `end` is exclusive."""

    op: str
    original_start: int
    original_end: int
    edited_start: int
    edited_end: int
    removed: str
    added: str


class Run(NamedTuple):
    """A run of tokens that was removed, and the run that took its place. One of them may be empty."""

    removed: list[str]
    added: list[str]


@dataclass(frozen=True)
class Diff:
    original: str
    edited: str
    spans: list[Span]
    changes: list[Run]
    original_length: int
    edited_length: int

    @cached_property
    def removed(self) -> list[str]:
        return [token for change in self.changes for token in change.removed]

    @cached_property
    def added(self) -> list[str]:
        return [token for change in self.changes for token in change.added]

    @cached_property
    def replacements(self) -> int:
        return sum(min(len(change.removed), len(change.added)) for change in self.changes)

    @property
    def insertions(self) -> int:
        return len(self.added) - self.replacements

    @property
    def deletions(self) -> int:
        return len(self.removed) - self.replacements

    @property
    def edit_share(self) -> float:
        changed = self.insertions + self.deletions + self.replacements
        return min(1.0, changed / max(self.original_length, self.edited_length, 1))

    @cached_property
    def reordering(self) -> float:
        """The share of the changed tokens that were removed in one place and added in another."""
        removed, added = Counter(map(str.lower, self.removed)), Counter(map(str.lower, self.added))
        if removed.keys().isdisjoint(added):
            return 0.0
        recased = sum(
            (Counter(map(str.lower, change.removed)) & Counter(map(str.lower, change.added))).total()
            for change in self.changes
            if change.removed and change.added
        )
        return 2 * ((removed & added).total() - recased) / max(removed.total() + added.total(), 1)

    @cached_property
    def ratio(self) -> float:
        """Character similarity. Between huge texts, only the characters outside the spans count as shared."""
        if len(self.original) * len(self.edited) <= _MAX_PAIRS:
            return Indel.normalized_similarity(self.original, self.edited)
        return 1 - sum(len(span.removed + span.added) for span in self.spans) / len(self.original + self.edited)


def align(old: list[str], new: list[str]) -> list[tuple[int, int, int]]:
    """Where each shared run starts on both sides, and its length. The last is empty, and at the ends."""
    if len(old) * len(new) <= _MAX_PAIRS:
        blocks = Indel.opcodes(old, new).as_matching_blocks()
    elif (distance := Levenshtein.distance(old, new, score_cutoff=_MAX_DISTANCE)) <= _MAX_DISTANCE:
        blocks = Levenshtein.opcodes(old, new, score_hint=distance).as_matching_blocks()
    else:  # huge and mostly rewritten: the halves are aligned apart, which keeps the time in proportion
        a, b = len(old) // 2, len(new) // 2
        return align(old[:a], new[:b])[:-1] + [(a + i, b + j, size) for i, j, size in align(old[a:], new[b:])]
    return [(block.a, block.b, block.size) for block in blocks]


def diff(original: str, edited: str) -> Diff:
    old, new = list(TOKEN.finditer(original)), list(TOKEN.finditer(edited))
    old_tokens, new_tokens = [token[0] for token in old], [token[0] for token in new]
    spans: list[Span] = []
    changes: list[Run] = []
    old_at = new_at = old_next = new_next = 0  # just after the last matched token: offsets, and token indices

    def close_gap(old_end: int, new_end: int) -> None:
        if original[old_at:old_end] != edited[new_at:new_end]:
            spans.append(_span(original, old_at, old_end, edited, new_at, new_end))

    for i, j, size in align(old_tokens, new_tokens):
        if (i, j) != (old_next, new_next):
            changes.append(Run(old_tokens[old_next:i], new_tokens[new_next:j]))
        if not size:
            break
        last_old, last_new = old[i + size - 1], new[j + size - 1]
        same_spacing = original[old[i].start() : last_old.end()] == edited[new[j].start() : last_new.end()]
        for step in range(1 if same_spacing else size):
            close_gap(old[i + step].start(), new[j + step].start())
            old_at, new_at = old[i + step].end(), new[j + step].end()
        old_at, new_at, old_next, new_next = last_old.end(), last_new.end(), i + size, j + size
    close_gap(len(original), len(edited))
    return Diff(original, edited, spans, changes, len(old), len(new))


def _span(original: str, a: int, b: int, edited: str, c: int, d: int) -> Span:
    """The span between two matched tokens, without the spaces that both sides share."""
    while a < b and c < d and original[a] == edited[c] and original[a].isspace():
        a, c = a + 1, c + 1
    while a < b and c < d and original[b - 1] == edited[d - 1] and original[b - 1].isspace():
        b, d = b - 1, d - 1
    op = "insert" if a == b else "delete" if c == d else "replace"
    return Span(op, a, b, c, d, original[a:b], edited[c:d])


def rebuild(original: str, spans: list[Span]) -> str:
    pieces, position = [], 0
    for span in spans:
        pieces += [original[position : span.original_start], span.added]
        position = span.original_end
    return "".join(pieces) + original[position:]


def changed_sentences(original: str, edited: str) -> tuple[str, str]:
    """The two texts without the sentences that they share.

    Judging these alone is what keeps a reply from diluting its mistake by saying more around it.
    """
    old, new = [part.strip() for part in sentences(original)], [part.strip() for part in sentences(edited)]
    gaps = list(pairwise([(0, 0, 0), *align(old, new)]))
    return (
        " ".join(part for (i, _, size), (end, _, _) in gaps for part in old[i + size : end]),
        " ".join(part for (_, j, size), (_, end, _) in gaps for part in new[j + size : end]),
    )
