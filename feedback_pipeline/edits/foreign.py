"""Telling a changed fact in a language whose numbers, days and denials `entities` doesn't know."""

import re
from functools import cache

from feedback_pipeline.edits.changes import Change
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.kinds import ChangeKind, Signal
from feedback_pipeline.edits.lexicon import sentence_vectors
from feedback_pipeline.encoders.running import Vectors
from feedback_pipeline.text.numerals import MONTHS, SMALL_NUMBERS, WEEKDAYS
from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.text.words import EMPTY_WORDS, TOKEN

_VALUES = (*SMALL_NUMBERS, *WEEKDAYS, *MONTHS, "today", "tomorrow", "yesterday")
_DENIALS = ("not", "no", "never", "without", "cannot")
_KANA = re.compile("[\u3040-\u30ff]")
_TRANSLATES = 0.8  # the encoder puts a word at least this near to its English
_SAME = 0.9  # and a sentence this near to its rewording
_MAX_TOKENS = 8  # in a longer change, some word is always near one of those


@cache
def _english() -> Vectors:
    return sentence_vectors([*_VALUES, *_DENIALS])


def _facts(text: str) -> set[str]:
    """What the text, or any of its words, is in English, if that is a value or a denial."""
    words = (piece for piece in {text, *text.split()} if any(map(str.isalpha, piece)))
    # The encoder can't tell what two Latin letters mean.
    if not (pieces := [piece for piece in words if len(piece.encode()) > 2 or piece.lower() in _DENIALS]):
        return set()
    nearest = (int(row.argmax()) for row in sentence_vectors(pieces) @ _english().T if row.max() >= _TRANSLATES)
    return {_VALUES[at] if at < len(_VALUES) else "not" for at in nearest}


def may_be_foreign(draft: str, language: str) -> bool:
    """A short text has too few words for `language` to tell, so one without English grammar may be foreign too."""
    words = [word for word in TOKEN.findall(draft.lower()) if word.isalpha()]
    grammar = [word for word in words if word in EMPTY_WORDS]
    is_english = any(len(word) > 2 for word in grammar) or 2 * len(grammar) >= len(words) or len(words) < 3
    return bool(_KANA.search(draft)) or (not has_han(draft) and (language == "other" or not is_english))


def kind_of(change: Change, said: str, written: str) -> ChangeKind | None:
    """factual or wording, for a change in a sentence of another language. None where the classifier knows as much."""
    sides = change["removed"], change["added"]
    if not (said and written):
        return None
    if max(len(TOKEN.findall(side)) for side in sides) <= _MAX_TOKENS and _facts(sides[0]) != _facts(sides[1]):
        return ChangeKind.FACTUAL
    before, after = sentence_vectors([said, written])
    if before @ after < _TRANSLATES or figures(said) != figures(written):
        return ChangeKind.FACTUAL
    return ChangeKind.WORDING if change["signal"] == Signal.HARD_ERROR and before @ after >= _SAME else None
