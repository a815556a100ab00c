"""English into Chinese, from `zh.toml`.

A template's own words are looked up whole. Verdicts, reasons and errors reach a page as English sentences, many of them
from a log that is never rewritten, so each is matched with a form that has `{fields}`. One that fits no form stays
as it is.
"""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

Language = Literal["en", "zh"]

_FIELD = re.compile(r"\{(\w+)\}")
_VERBATIM = "text"  # begins the name of a field that holds people's own words
_MAX_CHARS = 800  # a longer text is a person's own
_NUMBER = r"[-+]?[\d,.]+(?:%| s)?"
_SHAPES = {"n": _NUMBER, "upper": _NUMBER, "rule": r"r\d+"}
_SENTENCE = re.compile(r".+?(?:\. |$)", re.DOTALL)


def _field(name: str) -> str:
    if name in _SHAPES:
        return f"(?P<{name}>{_SHAPES[name]})"
    return f"(?P<{name}>.+?)" if name.startswith(_VERBATIM) else rf"(?P<{name}>(?:(?!\. ).)+?)"


def _matcher(form: str) -> re.Pattern[str]:
    """A form without a full stop is a part of a sentence, and must be all that is left."""
    parts = enumerate(_FIELD.split(form))
    pattern = "".join(_field(part) if place % 2 else re.escape(part) for place, part in parts)
    return re.compile(pattern + ("(?: |$)" if form.endswith((".", "?")) else "$"), re.DOTALL)


@dataclass(frozen=True)
class Translator:
    phrases: dict[str, str]
    forms: list[tuple[re.Pattern[str], str]]
    """Those with the most words of their own first."""

    def phrase(self, english: str) -> str:
        return self.phrases.get(english, english)

    def sentences(self, english: object) -> str:
        rest, done = str(english), ""
        if not self.forms or len(rest) > _MAX_CHARS:
            return rest
        while rest:
            translated, length = self._first_sentence(rest)
            rest, done = rest[length:], done + translated
        return done

    def _first_sentence(self, english: str) -> tuple[str, int]:
        """With the length of what it translates."""
        if english in self.phrases:
            return self.phrases[english], len(english)
        for matcher, form in self.forms:
            if found := matcher.match(english):
                fields = found.groupdict().items()
                values = {name: it if name.startswith(_VERBATIM) else self.sentences(it) for name, it in fields}
                return form.format(**values), found.end()
        sentence = _SENTENCE.findall(english)[0]
        return sentence, len(sentence)


@cache
def translator(language: Language) -> Translator:
    if language == "en":
        return Translator({}, [])
    catalogue = tomllib.loads(files(__package__).joinpath(f"{language}.toml").read_text(encoding="utf-8"))
    forms = sorted(catalogue["messages"].items(), key=lambda pair: -len(_FIELD.sub("", pair[0])))
    return Translator(catalogue["phrases"], [(_matcher(english), form) for english, form in forms])
