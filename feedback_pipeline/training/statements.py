"""The patterns that add a statement, as the samples show them: where it is due, and how it is worded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from feedback_pipeline.contract import chat
from feedback_pipeline.datasets.sample_patterns import read_patterns
from feedback_pipeline.edits.mining.terms import asked_terms, stated, terms_of
from feedback_pipeline.patterns.signs import Signs
from feedback_pipeline.text.sentences import sentence_spans, sentences
from feedback_pipeline.text.words import TOKEN
from feedback_pipeline.training.encoding import Sample


class Span(NamedTuple):
    start: int
    end: int


def request_in(sample: Sample) -> str:
    return chat.request_of(chat.messages_of(sample["prompt"]))


def occasion_of(sample: Sample) -> frozenset[str]:
    """The terms of its request, its sources and its draft."""
    asked = asked_terms(request_in(sample), read_patterns(sample["patterns"]).sources)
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


class Wording(NamedTuple):
    text: str
    sample_id: str


@dataclass(frozen=True, eq=False)
class Statement:
    """In one language."""

    signs: Signs
    language: str
    usual: str
    """An editor's sentence that starts with the word that a model is taught to open it with."""
    general: list[Wording]
    """All such sentences, but those with a word or a figure that no other has, which may be one customer's."""

    def span_in(self, sample: Sample) -> Span | None:
        """Of the sentence of the good reply that makes it, where it is due."""
        return _span(self.signs, sample) if sample["language"] == self.language else None

    def is_forgotten(self, sample: Sample) -> bool:
        if sample["language"] != self.language or self.signs in read_patterns(sample["patterns"]).cases:
            return False
        return _is_due(self.signs, sample) and not self.span_in(sample)

    def is_asked_for(self, sentence: str) -> bool:
        """By the words of one sentence of a request."""
        asked = asked_terms(sentence)
        return any(sign.cues and not sign.goes and sign.is_due(frozenset(), asked) for sign in self.signs.effects)


def statements_of(patterns: Sequence[Signs], samples: Sequence[Sample]) -> Iterator[Statement]:
    """Each opens with the word that most often starts it, and least often any other sentence.

    Making the statement is then one decision. After a "You" that starts much else, it would still be open.
    """
    starting = Counter(_first_word(sentence) for sample in samples for sentence in sentences(sample["chosen"] or ""))
    said = defaultdict[tuple[Signs, str], list[Wording]](list)
    for signs, sample in product((signs for signs in patterns if signs.is_addition), samples):
        if span := _span(signs, sample):
            said[signs, sample["language"]].append(Wording(sample["chosen"][slice(*span)], sample["sample_id"]))
    for (signs, language), wordings in said.items():
        counts = Counter(_first_word(text) for text, _ in wordings)
        _, word = max((count * count / max(starting[word], count), word) for word, count in counts.items())
        opened = [wording for wording in wordings if _first_word(wording.text) == word]
        uses = Counter(term for text, _ in wordings for term in stated(text))
        general = [wording for wording in opened if all(uses[term] > 1 for term in stated(wording.text))]
        yield Statement(signs, language, opened[0].text, general)
