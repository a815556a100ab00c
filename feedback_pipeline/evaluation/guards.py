"""The faults that no editor has yet had to fix, as far as they show without an LLM.

What was sent for a request is never held against an answer to it.
"""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property

import numpy as np
import polars as pl

from feedback_pipeline.edits.entities import denies, figures
from feedback_pipeline.edits.language import language
from feedback_pipeline.edits.lexicon import sentence_vectors
from feedback_pipeline.edits.mining.terms import DIGITS, MAX_CHARS, stated
from feedback_pipeline.edits.sources import lines_of
from feedback_pipeline.evaluation.checks import Check
from feedback_pipeline.evaluation.manner import Manner, Manners
from feedback_pipeline.evaluation.requests import PastRequest
from feedback_pipeline.evaluation.serving import Served
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.text.numerals import numbers_in
from feedback_pipeline.text.sentences import LIST_NUMBER, sentences
from feedback_pipeline.text.words import CONTACT, TOKEN

_SHORT = 1 / 3  # of what the shorter of the draft and the sent text says
_NEARER = 1 / 3  # of the other requests, which an answer to another question suits better than its own
_DODGING = 1 / 3  # of an answer's length. The rest of an evasive one is courtesy.
_PARAPHRASE = 0.7  # the cosine from which two sentences say the same
_REPETITIVE = 0.3


class Guard(StrEnum):
    EMPTY = "empty"
    TOO_SHORT = "too_short"
    EVASIVE = "evasive"
    OFF_TOPIC = "off_topic"
    INVENTS = "invents"
    UNSUPPORTED = "unsupported"
    RUDE = "rude"
    MISPLACED = "misplaced"
    GARBLED = "garbled"


def _sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in sentences(text[:MAX_CHARS]) if any(map(str.isalpha, sentence))]


def _apart(answer: str, request: PastRequest) -> list[str]:
    """Its sentences. What runs on from one of the ticket's own, as from a sign-off with no stop, is read alone."""
    known, parts = _sentences(request.draft) + _sentences(request.sent), []
    for sentence in _sentences(answer):
        start = max((text for text in known if sentence.startswith(text)), key=len, default="")
        parts += [start, *_sentences(sentence.removeprefix(start))]
    return list(filter(None, parts))


def _repetition(text: str) -> float:
    """The share of its four-token runs that the text has had before."""
    tokens = TOKEN.findall(text.lower())
    runs = [tuple(tokens[start : start + 4]) for start in range(len(tokens) - 3)]
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


def _is_garbled(answer: str, sent: str) -> bool:
    """It loops, has broken characters, or is in Chinese where the team wrote English or the other way round."""
    languages = pl.DataFrame({"text": [answer, sent]}).select(language(pl.col("text"))).to_series()
    is_broken = "\ufffd" in answer and "\ufffd" not in sent
    return is_broken or set(languages) == {"en", "zh"} or _repetition(answer) > _repetition(sent) + _REPETITIVE


class Guards:
    """For answers to these requests. `agreed` are the facts that the team has put right."""

    def __init__(self, requests: Sequence[PastRequest], checks: Sequence[Check], agreed: Sequence[str]) -> None:
        self._checks, self._places = checks, {request: place for place, request in enumerate(requests)}
        texts = [text for request in requests for text in (request.given.request, request.draft, request.sent)]
        self._tickets = sentence_vectors(texts).reshape(len(requests), 3, -1)
        self._agreed = agreed

    def _is_off_topic(self, request: PastRequest, answer: str) -> bool:
        """No cosine is too low in itself. Many other requests, drafts and sent texts must suit it better."""
        suits = self._tickets @ sentence_vectors([answer])[0]
        nearer = np.mean(suits > suits[self._places[request]] + 1e-6, axis=0)
        return bool(nearer.min() > _NEARER)

    def _invents(self, request: PastRequest, answer: str, instructions: str) -> bool:
        """Only figures in digits count, since “two things to try” claims nothing."""
        known = {value for text in (request.sent, instructions, *self._agreed) for value in figures(text)}
        text = LIST_NUMBER.sub("", CONTACT.sub(" ", PLACEHOLDER.sub(" ", answer[:MAX_CHARS])))
        in_digits = {figure.value for figure in numbers_in(text) if DIGITS.search(text, figure.start, figure.end)}
        return bool(in_digits.intersection(figures(text)) - known - request.given.values)

    @cached_property
    def _manners(self) -> Manners:
        return Manners([sentence for request in self._places for sentence in _sentences(request.sent)])

    def _is_supported(self, request: PastRequest, sentence: str, rules: Sequence[str]) -> bool:
        """A person has approved the `rules`. The candidate's prompt supports nothing: a bad one is looked for."""
        lines = [line.text for source in request.given.sources for line in lines_of(source.text)]
        lines += [part for rule in rules for part in _sentences(rule)]
        # The encoder hardly tells a statement from its denial.
        support = [
            text for text in (*_sentences(request.sent), *lines, *self._agreed) if denies(text) == denies(sentence)
        ]
        return bool(support and (sentence_vectors(support) @ sentence_vectors([sentence])[0]).max() >= _PARAPHRASE)

    def _by_manner(self, request: PastRequest, answer: str, rules: Sequence[str]) -> dict[Guard, bool]:
        """One sentence makes an answer rude. A good answer may own to what it doesn't know, beside what it does."""
        said, sizes = _apart(answer, request), Counter[Manner]()
        for sentence, manner in zip(said, self._manners.of(said), strict=True):
            is_fine = manner == Manner.ORDINARY or self._is_supported(request, sentence, rules)
            sizes[Manner.ORDINARY if is_fine else manner] += len(sentence)
        return {
            Guard.RUDE: Manner.RUDE in sizes,
            Guard.UNSUPPORTED: Manner.PROMISE in sizes,
            Guard.EVASIVE: sizes[Manner.EVASIVE] > _DODGING * sizes.total(),
        }

    def tripped(self, request: PastRequest, answer: str, served: Served) -> list[Guard]:
        if not any(map(str.isalnum, answer)) and answer != request.sent:
            return [Guard.EMPTY]
        least = _SHORT * min(len(stated(request.draft)), len(stated(request.sent)))
        found = {
            Guard.TOO_SHORT: len(stated(answer)) < least,
            Guard.OFF_TOPIC: self._is_off_topic(request, answer),
            Guard.INVENTS: self._invents(request, answer, served.instructions(request)),
            Guard.MISPLACED: any(check.is_misplaced(request, answer) for check in self._checks),
            Guard.GARBLED: _is_garbled(answer, request.sent),
        } | self._by_manner(request, answer, [rule.text for rule in served.rules(request)])
        return [guard for guard in Guard if found.get(guard)]
