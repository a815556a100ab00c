"""Whether some text already states a fact, in any words and either language."""

from collections.abc import Iterable

import numpy as np

from feedback_pipeline.edits.entities import denies, figures
from feedback_pipeline.edits.lexicon import lexicon
from feedback_pipeline.edits.sources import lines_of
from feedback_pipeline.encoders.running import embed

_CANDIDATES = 5  # the lines nearest by their words alone, which the encoder then reads
_STATES, _STATES_WITH_FIGURES = 0.75, 0.55  # cosines. A line with the fact's figures needn't be worded so closely.


class Lines:
    """The distinct sentences of some texts."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._lines = list(dict.fromkeys(line.text for text in texts for line in lines_of(text)))
        self._vectors = lexicon().meanings(self._lines)

    def stating(self, fact: str, encoder: str) -> set[str]:
        """The encoder puts a sentence very near to its opposite, so denials are compared apart."""
        if not self._lines:
            return set()
        values, likeness = set(figures(fact)), self._vectors @ lexicon().meanings([fact])[0]
        nearest = (self._lines[n] for n in np.argsort(-likeness)[:_CANDIDATES])
        agreeing = (line for line in nearest if values <= set(figures(line)) and denies(line) == denies(fact))
        least = _STATES_WITH_FIGURES if values else _STATES
        return {line for line in agreeing if np.dot(*embed(encoder, [line, fact])) >= least}
