"""The patterns that add a statement, as the samples show them: where it is due, and how it is worded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from feedback_pipeline.contract import chat
from feedback_pipeline.datasets.sample_patterns import read_patterns
from feedback_pipeline.edits.mining.terms import asked_terms, terms_of
from feedback_pipeline.patterns.signs import Signs
from feedback_pipeline.text.sentences import sentence_spans, sentences
from feedback_pipeline.text.words import TOKEN
from feedback_pipeline.training.encoding import Sample


class Span(NamedTuple):
    start: int
    end: int


def occasion_of(sample: Sample) -> frozenset[str]:
    """The terms of its request, its sources and its draft."""
    asked = asked_terms(chat.request_of(chat.messages_of(sample["prompt"])), read_patterns(sample["patterns"]).sources)
    return asked.union(terms_of(sample["rejected"] or sample["chosen"] or ""))


def _first_word(sentence: str) -> str:
    return next((match[0] for match in TOKEN.finditer(sentence)), "")


def _is_due(signs: Signs, sample: Sample) -> bool:
    is_case = signs in read_patterns(sample["patterns"]).cases
    return is_case or bool(signs.brought and signs.brought.is_due(frozenset(), occasion_of(sample)))


def _span(signs: Signs, sample: Sample) -> Span | None:
    text = sample["chosen"] or ""
    spans = (Span(start, start + len(text[start:end].rstrip())) for start, end in sentence_spans(text))
    having = [span for span in spans if signs.brought and signs.brought.term in terms_of(text[span.start : span.end])]
    return having[-1] if having and _is_due(signs, sample) else None


@dataclass(frozen=True)
class Statement:
    """In one language."""

    signs: Signs
    language: str
    usual: str
    """An editor's sentence that starts with the word that a model is taught to open it with."""

    def span_in(self, sample: Sample) -> Span | None:
        """Of the sentence of the good reply that makes it, where it is due."""
        return _span(self.signs, sample) if sample["language"] == self.language else None

    def is_forgotten(self, sample: Sample) -> bool:
        if sample["language"] != self.language or self.signs in read_patterns(sample["patterns"]).cases:
            return False
        return _is_due(self.signs, sample) and not self.span_in(sample)


def statements_of(patterns: Sequence[Signs], samples: Sequence[Sample]) -> Iterator[Statement]:
    """Each opens with the word that most often starts it, and least often any other sentence.

    Making the statement is then one decision. After a "You" that starts much else, it would still be open.
    """
    starting = Counter(_first_word(sentence) for sample in samples for sentence in sentences(sample["chosen"] or ""))
    said = defaultdict[tuple[Signs, str], list[str]](list)
    for signs, sample in product((signs for signs in patterns if signs.is_addition), samples):
        if span := _span(signs, sample):
            said[signs, sample["language"]].append(sample["chosen"][span.start : span.end])
    for (signs, language), wordings in said.items():
        counts = Counter(map(_first_word, wordings))
        _, word = max((count * count / max(starting[word], count), word) for word, count in counts.items())
        yield Statement(signs, language, next(text for text in wordings if _first_word(text) == word))
