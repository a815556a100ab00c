"""Telling Chinese from other scripts, and spelling each character one way."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
HAN_NUMERALS = "零〇一二两三四五六七八九十百千万亿"
EMOJI = "\U0001f000-\U0001faff\u2600-\u27bf\u2b50\u2b55\u231a\u231b\u23e9-\u23f3"

_HAS_HAN = re.compile(f"[{HAN}]")
_NOT_WORDS = re.compile(r"[\W_]+")


def has_han(text: str) -> bool:
    return _HAS_HAN.search(text) is not None


@cache
def _converter() -> Callable[[str], str]:
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC("t2s").convert
    return convert


@cache
def _simplified(character: str) -> str:
    return _converter()(character)[:1] or character


def simplified(text: str) -> str:
    """In Simplified script. It goes character by character, so offsets into the text still hold."""
    return text if text.isascii() else _HAS_HAN.sub(lambda found: _simplified(found[0]), text)


def words_only(text: str) -> str:
    """The text without case, width, spaces or punctuation, for telling near copies."""
    return _NOT_WORDS.sub("", unicodedata.normalize("NFKC", text).casefold())


def without_spaces(text: str) -> str:
    return "".join(text.split())
