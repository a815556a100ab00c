"""Finding a fix's literal phrases in a sentence, as whole words and whole numbers."""

import re
from collections.abc import Sequence
from functools import lru_cache

from feedback_pipeline.contract.fix import NUMBER_SLOT
from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.text.words import word_spans

_LETTER = "A-Za-z0-9_À-ɏͰ-ӿ"  # of scripts that put spaces between words
_IS_LETTER = re.compile(f"[{_LETTER}]")
_WORD_REACH = 20  # characters around a match that are read for its words
NUMBER = r"\d++(?:[.,:]\d++)*+"


def _word_edges(phrase: str) -> tuple[str, str]:
    phrase = NUMBER_SLOT.sub("0", phrase)
    first, last = phrase[0], phrase[-1]
    left = rf"(?<![{_LETTER}])(?<![{_LETTER}]['’-])" if _IS_LETTER.match(first) else ""
    right = rf"(?![{_LETTER}])(?!['’]t\b|-[^\W\d])" if _IS_LETTER.match(last) else ""
    # A number isn't the end of a longer one, and a mark between two digits belongs to their number.
    if first.isdigit():
        left += r"(?<!\d[.,:])"
    elif first in ".,:":
        left += r"(?:(?<!\d)|(?!.\d))"
    if last.isdigit():
        right += r"(?![.,:]\d)"
    return left, right


def source_of(phrase: str, ending: str = "") -> str:
    """A pattern for the phrase. One that starts in lower case also matches with a capital."""
    parts = NUMBER_SLOT.split(phrase)
    body = "".join(
        f"(?P<n{part}>{NUMBER})" if at % 2 else re.sub("['’]", "['’]", re.escape(part)) for at, part in enumerate(parts)
    )
    if phrase[0].islower():
        body = f"[{phrase[0]}{phrase[0].upper()}]{body[1:]}"
    left, right = _word_edges(phrase)
    return f"{left}{body}{ending}{right}"


@lru_cache(4096)
def any_of(phrases: Sequence[str]) -> re.Pattern[str]:
    """In any letter case. With no phrases, it matches nothing."""
    sources = (re.sub(r"\(\?P<n\d>", "(?:", source_of(phrase)) for phrase in phrases)
    return re.compile("|".join(sources) or "(?!)", re.IGNORECASE)


def is_whole(found: re.Match[str]) -> bool:
    """Whether a match in Chinese, which has no spaces to go by, leaves the words at its ends whole."""
    text, (start, end) = found.string, found.span()
    inside = [at for at in (start, end) if has_han(text[at - 1 : at]) and has_han(text[at : at + 1])]
    first = max(0, start - _WORD_REACH)
    near = word_spans(text[first : end + _WORD_REACH]) if inside else ()
    return not any(first + a < at < first + b for a, b in near for at in inside)


def clue_of(phrase: str) -> str:
    """Lower-case text that every match has: looking for it is much quicker than matching."""
    return max(re.split(r"\{[1-3]\}|['’]", phrase.lower()), key=len)
