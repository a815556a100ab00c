"""The phrases that the patterns take out, as the tokens that would complete them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from feedback_pipeline.edits.mining.terms import denied_words, placed_terms, terms_of
from feedback_pipeline.patterns.signs import Signs
from feedback_pipeline.text.words import TOKEN
from feedback_pipeline.training.budget import Draw
from feedback_pipeline.training.encoding import ChatEncoder, Sample
from feedback_pipeline.training.statements import occasion_of

_CONTEXT = 2  # the most tokens before a phrase's last word that it is known by

Tokens = tuple[int, ...]


class _Phrase(NamedTuple):
    term: str
    positions: range
    last_word: int
    """The position of its first token."""


def _contexts(ids: Sequence[int], position: int) -> list[Tokens]:
    return [tuple(ids[position - size : position]) for size in range(min(position, _CONTEXT) + 1)]


class UnwantedPhrases:
    def __init__(self, patterns: Sequence[Signs], draws: Sequence[Draw], encoder: ChatEncoder) -> None:
        self._signs, self._encoder = [sign for signs in patterns for sign in signs.effects if sign.goes], encoder
        self._deniable = {sign.term for signs in patterns for sign in signs.effects if signs.may_be_denied}
        self._banned = defaultdict[Tokens, dict[int, str]](dict)
        distinct = {draw.sample["sample_id"]: draw for draw in draws if self._signs}.values()
        for draw in (draw for draw in distinct if draw.encoded.rejected):
            for term, positions, last_word in self._phrases(draw.sample, "rejected"):
                context = tuple(draw.encoded.rejected[positions.start : last_word][-_CONTEXT:])
                self._banned[context][draw.encoded.rejected[last_word]] = term
        # A token that good replies have there starts other words too, as a piece of a Chinese character does.
        for draw in distinct:
            ids, due = draw.encoded.chosen, self._due(draw.sample)
            for position in set(range(len(ids))) - self.overlooked(draw.sample):
                for context in self._banned.keys() & _contexts(ids, position):
                    if self._banned[context].get(ids[position], "") in due:
                        del self._banned[context][ids[position]]

    def _due(self, sample: Sample) -> Collection[str]:
        occasion = occasion_of(sample) if any(sign.cues for sign in self._signs) else frozenset[str]()
        return {sign.term for sign in self._signs if sign.is_due(frozenset([sign.term]), occasion)}

    def _phrases(self, sample: Sample, side: str) -> Iterator[_Phrase]:
        text, due = sample[side] or "", self._due(sample)
        denied = self._deniable.intersection(denied_words(text))  # “no credit is due” claims none
        for term, start, end in placed_terms(text):
            words = list(TOKEN.finditer(text, start, end)) if term in due and term not in denied else []
            if words and (last_word := self._encoder.positions(sample, side, words[-1].start(), end)):
                yield _Phrase(term, self._encoder.positions(sample, side, start, end), last_word[0])

    def overlooked(self, sample: Sample) -> set[int]:
        """The positions in the good reply of the phrases that its editor left in."""
        drafted = terms_of(sample["rejected"] or sample["chosen"] or "")
        return {at for phrase in self._phrases(sample, "chosen") if phrase.term in drafted for at in phrase.positions}

    def banned(self, draw: Draw) -> list[set[int]]:
        """For each position of the good reply."""
        ids, due = draw.encoded.chosen, self._due(draw.sample)
        near = ([self._banned.get(context, {}) for context in _contexts(ids, position)] for position in range(len(ids)))
        return [{token for tokens in found for token, term in tokens.items() if term in due} for found in near]
