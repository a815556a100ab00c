"""A text as the terms that are counted, and an edit as the terms that it takes out and brings in.

Editors' sentences differ, but the few words that carry a habit don't.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.text.numerals import days_in, numbers_in, quantity
from feedback_pipeline.text.scripts import EMOJI, has_han, simplified, without_spaces
from feedback_pipeline.text.sentences import sentence_spans
from feedback_pipeline.text.words import CONTACT, DENIAL, inner_words, is_subject, stem, word_spans

MAX_CHARS = 6000
"""How much of a text is read, so that a huge one costs no more than a long one."""

LINE_START, FIGURE = "^", "#"
ASKED, SOURCE, WHOLE = KINDS = "asked:", "source:", "whole:"
"""What starts a term of the request, a source's name, and a change that counts as one term."""
MISREAD = WHOLE + "misread"
"""Any figure that is put right from what the assistant was given."""

_DENIED = re.compile(rf"(?:{DENIAL.pattern})[^,.;:!?，。；：！？\n]*")
_EMOJI, _ANY_EMOJI = re.compile(f"[{EMOJI}]"), ":)"
DIGITS = re.compile(r"[0-9]+(?:[.,][0-9]+)*")

Parts = Mapping[str, frozenset[int]]
"""For each term, the numbers of the changes that it went or came with."""
Stretch = tuple[int, int, int]
"""Where a change starts and ends in a text, and its number."""


class Term(NamedTuple):
    """A word's stem, a figure's value or a mark, or two of those in a row."""

    text: str
    start: int
    end: int


class Replacement(NamedTuple):
    start: int
    end: int
    text: str
    number: int
    """Of the change that it belongs to."""


def is_figure(term: str) -> bool:
    return term.startswith(FIGURE) and term[1:2].isalnum() and " " not in term and "N" not in term


def family(term: str) -> tuple[str, bool]:
    """Its kind, and whether it is a pair."""
    kind = next((kind for kind in KINDS if term.startswith(kind)), "")
    return kind, " " in term and kind != SOURCE


@lru_cache(maxsize=200_000)
def says_something(term: str, comes: bool = False) -> bool:
    """Whether it has a figure or a word that is more than grammar. A question mark that `comes` asks."""
    words = term.removeprefix(ASKED).split(" ")
    if family(term)[0] not in ("", ASKED) or (comes and term in ("?", "？")):
        return True
    return any(is_figure(word) or is_subject(word) for word in words)


def _units(sentence: str) -> list[tuple[list[str], int, int]]:
    """Each word, mark and figure in turn. A figure also stands for its notation, as #N:N, and an emoji for any."""
    words = list(word_spans(sentence))
    units = [([FIGURE + without_spaces(contact[0]).lower()], *contact.span()) for contact in CONTACT.finditer(sentence)]
    starts = {start for start, _ in words} - {start for _, start, _ in units}
    for figure in numbers_in(sentence) + days_in(sentence):
        notation = DIGITS.sub("N", sentence[figure.start : figure.end]).replace(" ", "")
        if figure.start in starts:  # a numeral inside a Chinese word, as in 统一, is no figure
            names = [quantity(sentence, figure), notation if "N" in notation else "N"]
            units.append(([FIGURE + name for name in names], figure.start, figure.end))
    taken = {at for _, start, end in units for at in range(start, end)}
    for start, end in (span for span in words if span[0] not in taken):
        names = [] if PLACEHOLDER.match(sentence, start) else [stem(sentence[start:end])]
        if _EMOJI.match(sentence, start):
            names.append(_ANY_EMOJI)
        units.append((names, start, end))
    return sorted(units, key=lambda unit: unit[1])


@lru_cache(maxsize=50_000)
def _sentence_terms(sentence: str, starts_line: bool) -> tuple[Term, ...]:
    units = _units(sentence)
    terms = [Term(name, start, end) for names, start, end in units for name in names if name != f"{FIGURE}N"]
    compounds = (term for term in tuple(terms) if len(term.text) > 2 and has_han(term.text[0]))
    terms += [term._replace(text=word) for term in compounds for word in inner_words(term.text)]
    if starts_line:
        units.insert(0, ([LINE_START], 0, 0))
    for (firsts, start, _), (seconds, _, end) in pairwise(units):
        terms += [Term(f"{first} {second}", start, end) for first in firsts for second in seconds]
    return tuple(terms)


def _sentences(text: str) -> Iterator[tuple[int, tuple[Term, ...]]]:
    text = simplified(text[:MAX_CHARS])
    for start, end in sentence_spans(text):
        starts_line = not text[:start].rstrip(" \t")[-1:].strip()
        yield start, _sentence_terms(text[start:end].rstrip(), starts_line)


def placed_terms(text: str) -> list[Term]:
    return [Term(term, at + start, at + end) for at, terms in _sentences(text) for term, start, end in terms]


@lru_cache(maxsize=2048)
def terms_of(text: str) -> Counter[str]:
    return Counter(term.text for _, terms in _sentences(text) for term in terms)


def stated(text: str) -> set[str]:
    """Its figures and days, and its words that are more than grammar."""
    return {term for term in terms_of(text) if " " not in term and says_something(term)}


@lru_cache(maxsize=50_000)
def _texts(terms: tuple[Term, ...]) -> frozenset[str]:
    return frozenset(term.text for term in terms)


def terms_by_sentence(text: str) -> tuple[frozenset[str], ...]:
    return tuple(_texts(terms) for _, terms in _sentences(text))


def asked_terms(request: str, source_names: Iterable[str] = ()) -> frozenset[str]:
    return frozenset([*(ASKED + term for term in terms_of(request)), *(SOURCE + name for name in source_names)])


def denied_words(text: str) -> Counter[str]:
    """The words that follow a denial in their clause."""
    clauses = [found.span() for found in _DENIED.finditer(simplified(text[:MAX_CHARS]))]
    words = (term for term in placed_terms(text) if " " not in term.text) if clauses else ()
    return Counter(word.text for word in words if any(start < word.start < end for start, end in clauses))


def _touched(text: str, wanted: Iterable[str], stretches: Sequence[Stretch]) -> Parts:
    wanted, found = set(wanted), defaultdict(set)
    for at, terms in _sentences(text) if wanted else ():
        for term, start, end in terms:
            if term in wanted:
                for first, last, number in stretches:
                    if first < at + end and at + start < last and first < last:
                        found[term].add(number)
    return {term: frozenset(numbers) for term, numbers in found.items()}


def made_with(draft: str, replacements: Iterable[Replacement]) -> tuple[str, list[Stretch]]:
    """The draft with these, which are in order, and where each one's text then lies."""
    made, position, written = "", 0, []
    for start, end, text, number in replacements:
        made += draft[position:start]
        written.append((len(made), len(made) + len(text), number))
        made, position = made + text, max(position, end)
    return made + draft[position:], written


def lost_and_gained(draft: str, replacements: Sequence[Replacement]) -> tuple[Parts, Parts]:
    """The terms that the draft now has fewer of, and those that it didn't have."""
    if not replacements:
        return {}, {}
    made, written = made_with(draft, replacements)
    before, after = terms_of(draft), terms_of(made)
    # “No credit is due” takes the credit out of “a credit is due”.
    denied = denied_words(draft), denied_words(made)
    lost = (before - denied[0]) - (after - denied[1]) + (denied[0] - denied[1])
    removed = [(replacement.start, replacement.end, replacement.number) for replacement in replacements]
    return _touched(draft, lost, removed), _touched(made, after.keys() - before.keys(), written)
