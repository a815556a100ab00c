"""The model that finds names which nothing around them gives away.

A sentence costs it 5 to 10 ms, so it reads only those with a word that could be a name. It learned from edited text,
so names in small letters get their capitals first.
"""

import re
from collections.abc import Container, Iterator
from functools import lru_cache

from feedback_pipeline.encoders.pinned import NAMES_MODEL
from feedback_pipeline.encoders.running import tagged_words
from feedback_pipeline.masking.finds import BLANK, Cue, Find
from feedback_pipeline.masking.latin_names import TITLE, WORD, after_cues, is_capitalised, parts_from
from feedback_pipeline.masking.vocabulary import (
    NOBODY,
    is_coined,
    is_everyday,
    is_given_name,
    is_name,
    is_verb_or_grammar,
    name_value,
)
from feedback_pipeline.text.sentences import sentence_spans
from feedback_pipeline.text.words import EMPTY_WORDS

_WINDOW_WORDS = 5  # on each side of a word that could be a name
_OF_A_THING = re.compile(r"\b(?i:the|an?|my|your|our) (?:([A-Z][a-z]+) )?$")  # as in “my Jenkins job”
_NO_WORDS = re.compile(r"[!-~]{40,}")  # such as an image in base64
_PASSAGE = re.compile(r"(?s).{1,300}(?:\s|$)|.{1,300}")  # what any model can read at once
# Models name their labels differently. The default one's places are towns and countries, which stay.
_KINDS = {"PER": "NAME", "NAME": "NAME", "LOC": "ADDRESS", "ADDRESS": "ADDRESS", "STREET": "ADDRESS"}


def _is_likely_name(word: re.Match[str], parts: list[re.Match[str]], cued: set[int]) -> bool:
    if is_everyday(word[0]):
        return len(parts) > 1 and is_given_name(word[0]) and not all(is_verb_or_grammar(part[0]) for part in parts)
    if is_name(word[0]):
        return len(word[0]) > 2
    return is_coined(word[0]) and len(word[0]) > 3 and (word.start() in cued or len(parts) > 1)


def _with_capitals(sentence: str) -> str:
    letters, cued = list(sentence), after_cues(sentence)
    for word in WORD.finditer(sentence):
        if not is_capitalised(word[0]) and (is_given_name(word[0]) or not is_everyday(word[0])):
            parts = parts_from(word)
            for part in parts if _is_likely_name(word, parts, cued) else ():
                letters[part.start() : part.end()] = (part[0][0].upper()[0], *(c.lower()[0] for c in part[0][1:]))
    return "".join(letters)


def _could_be_name(word: re.Match[str], is_first: bool) -> bool:
    text = word[0]
    if not is_capitalised(text) or NOBODY.fullmatch(text) or re.fullmatch(TITLE, text.lower()):
        return False
    thing = _OF_A_THING.search(word.string, max(0, word.start() - 40), word.start())
    if thing and (not thing[1] or is_given_name(thing[1])):
        return False
    if not is_everyday(text):
        return True
    return is_given_name(text) and (not is_first or not is_verb_or_grammar(text) or len(parts_from(word)) > 1)


@lru_cache(maxsize=50_000)
def _candidates(sentence: str) -> tuple[str, list[re.Match[str]], list[int]]:
    sentence = _with_capitals(sentence)
    words = list(WORD.finditer(sentence))
    return sentence, words, [at for at, word in enumerate(words) if _could_be_name(word, at == 0)]


def _windows(count: int, chosen: list[int]) -> Iterator[tuple[int, int]]:
    """The first and last word of each. Near ones are joined, as long as a model can read them at once."""
    first = last = chosen[0]
    for at in chosen[1:]:
        if at - last > 2 * _WINDOW_WORDS or at - first > 6 * _WINDOW_WORDS:
            yield max(0, first - _WINDOW_WORDS), min(count - 1, last + _WINDOW_WORDS)
            first = at
        last = at
    yield max(0, first - _WINDOW_WORDS), min(count - 1, last + _WINDOW_WORDS)


def _in_sentence(sentence: str, settled: Container[str]) -> Iterator[str]:
    sentence, words, candidates = _candidates(sentence)
    if not (chosen := [at for at in candidates if name_value(words[at][0]) not in settled]):
        return
    for first, last in _windows(len(words), chosen):
        start, end = words[first].start(), words[last].end() + 1
        tags = tagged_words(NAMES_MODEL, sentence[start:end].replace(BLANK, " "))
        people = {start + at for at, _, label in tags if label.endswith("PER")}
        for at in (at for at in chosen if words[at].start() in people):
            earlier = words[max(at - 1, 0)]  # a first name may be an everyday word, and so no candidate
            begins = earlier.start() in people and is_capitalised(earlier[0]) and earlier[0].lower() not in EMPTY_WORDS
            yield from (name_value(part[0]) for part in parts_from(earlier if begins else words[at]))


def guessed(text: str, model: str, settled: Container[str]) -> Iterator[Find]:
    """Their places don't count. The words in `settled` are known to be names, or to be none."""
    text = _NO_WORDS.sub(" ", text)
    if model == NAMES_MODEL:
        for start, end in sentence_spans(text):
            yield from (Find(0, 0, "NAME", name, cue=Cue.MENTION) for name in _in_sentence(text[start:end], settled))
        return
    # A team's own model may know any language, so it reads everything.
    for passage in _PASSAGE.findall(text.replace(BLANK, " ")):
        entities: list[tuple[int, int, str]] = []
        for start, end, label in tagged_words(model, passage):
            kind = next((kind for part, kind in _KINDS.items() if part in label.upper()), None)
            if kind and entities and entities[-1][1:] == (start, kind):  # Chinese is tagged by the character
                start = entities.pop()[0]
            entities += [(start, end, kind)] if kind else []
        for start, end, kind in entities:
            if end - start > 1:
                yield Find(0, 0, kind, name_value(passage[start:end]), cue=Cue.MENTION)
