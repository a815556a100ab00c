"""Spelling a text one way before any detector reads it, and leading what they find back to the text as it was."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from feedback_pipeline.masking.finds import Find
from feedback_pipeline.text.scripts import simplified

_SAME_AS = dict.fromkeys("‐‑‒–−ー", "-") | {"’": "'", "•": "·", "‧": "·", "・": "·"}
_END_A_LINK = "，；！？"  # their ASCII forms can be part of one
_DOT = r"\ ?[\[({]\ ?dot\ ?[\])}]\ ?"
_TOP_LEVEL = r"(?:com?|net|org|edu|gov|io|cn|uk|tw|hk)(?![a-z])"
_RESPELLED = re.compile(
    rf"""(?P<nothing>[\u00ad\u200b-\u200f\u2060\ufeff]|\\(?=[_*.@+()\#~-]))          # invisible, or Markdown's
        |(?P<at>%40|\ ?[\[({{]\ ?at\ ?[\])}}]\ ?|\ at\ (?=[a-z0-9-]{{1,63}}(?:\ dot\ |{_DOT}))
            |(?<=[a-z0-9])(?:\ @\ ?|@\ )(?=[a-z0-9-]{{1,63}}\.{_TOP_LEVEL}))
        |(?P<dot>{_DOT}|(?<=[a-z0-9])(?:\ dot\ |。)(?={_TOP_LEVEL})|\ dot\ (?=[a-z0-9]{{1,63}}\ at\ ))""",
    re.IGNORECASE | re.VERBOSE,
)
_MAY_BE_RESPELLED = re.compile(r"[\u00ad\u200b-\u200f\u2060\ufeff\\@。]|%40|[aA][tT] ?[\])}]|dot|DOT")
_SPELLINGS = {"nothing": "", "at": "@", "dot": "."}


def _plain(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    usual = _SAME_AS.get(character) or unicodedata.normalize("NFKC", character)
    return character if character in _END_A_LINK or len(usual) != 1 else simplified(usual)


class _Spellings(dict[int, str]):
    """For `str.translate`, filled in as characters turn up."""

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, _plain(chr(code)))


_CHARACTERS = _Spellings()


@dataclass(frozen=True)
class Folded:
    text: str
    """In Simplified script, with ASCII digits and signs, and with “[at]” as @."""
    _ends: list[int]
    """Where each respelling ends in `text`."""
    _shifts: list[int]
    """How much longer the text was before the first respelling, and after each."""
    _escaped: set[int]
    """The characters that had a backslash, which goes with them."""

    def restored(self, find: Find) -> Find:
        if not self._ends:
            return find
        start = find.start + self._shifts[bisect_right(self._ends, find.start) - (find.start in self._escaped)]
        return find._replace(start=start, end=find.end + self._shifts[bisect_left(self._ends, find.end)])


def folded(text: str) -> Folded:
    if not text.isascii():
        text = text.translate(_CHARACTERS)
    ends: list[int] = []
    shifts, escaped = [0], set()

    def respell(match: re.Match[str]) -> str:
        spelling = _SPELLINGS[str(match.lastgroup)]
        shifts.append(shifts[-1] + len(match[0]) - len(spelling))
        ends.append(match.end() - shifts[-1])
        if match[0] == "\\":
            escaped.add(ends[-1])
        return spelling

    return Folded(_RESPELLED.sub(respell, text) if _MAY_BE_RESPELLED.search(text) else text, ends, shifts, escaped)
