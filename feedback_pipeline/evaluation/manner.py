"""Whether a sentence is rude, gives something away, or dodges the question.

A linear model reads the sentence's meaning and its word pieces, so it needs no list of words in any language. It is
fitted for each desk: what this team sends is ordinary, however it would sound elsewhere.
"""

import random
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
import scipy

from feedback_pipeline.edits.lexicon import lexicon, sentence_vectors
from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.text.words import DENIAL, subject_words

_DESK_SENTENCES = 1000
_FILLINGS = 8
_INVERSE_PENALTY = 10
_LIKELY = 1 / 3


class Manner(StrEnum):
    ORDINARY = "ordinary"
    RUDE = "rude"
    PROMISE = "promise"
    EVASIVE = "evasive"


def _on_its_subjects(examples: Mapping[str, list[str]], sent: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each example with its manner. One with a gap comes several times, filled from the desk's sentences."""
    rng, words = random.Random(0), [word for sentence in sent for word in subject_words(sentence)]
    by_script = {is_han: [word for word in words if has_han(word) == is_han] for is_han in (False, True)}
    for manner, texts in examples.items():
        for text in texts:
            if "{}" not in text:
                yield text, manner
            elif fitting := by_script[has_han(text)]:
                yield from ((text.format(word), manner) for word in rng.choices(fitting, k=_FILLINGS))


class Manners:
    def __init__(self, sent: Sequence[str]) -> None:
        """`sent` are sentences that the team sent, oldest first."""
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression

        examples = tomllib.loads(files(__package__).joinpath("manners.toml").read_text(encoding="utf-8"))
        own = list(dict.fromkeys(sent))[-_DESK_SENTENCES:]
        labelled = [*_on_its_subjects(examples, own), *((sentence, Manner.ORDINARY.value) for sentence in own)]
        sentences, labels = zip(*labelled, strict=True)
        pieces = partial(lexicon().tokenizer.encode, out_type=str)
        self._words = TfidfVectorizer(tokenizer=pieces, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True)
        self._words.fit(sentences)
        self._model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000, class_weight="balanced")
        self._model.fit(self._features(sentences), labels)

    def _features(self, sentences: Sequence[str]) -> Any:
        """The encoder hardly tells a statement from its denial, so that is a feature of its own."""
        denials = np.array([[DENIAL.search(sentence) is not None] for sentence in sentences], dtype=float)
        return scipy.sparse.hstack(
            [sentence_vectors(list(sentences)), denials, self._words.transform(sentences)], "csr"
        )

    def of(self, sentences: Sequence[str]) -> list[Manner]:
        """The likeliest fault of each, if that is likely enough."""
        if not sentences:
            return []
        chances = self._model.predict_proba(self._features(sentences))
        chances[:, self._model.classes_ == Manner.ORDINARY.value] = _LIKELY
        return list(map(Manner, self._model.classes_[chances.argmax(axis=1)]))
