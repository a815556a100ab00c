"""Finding a detail again. What was found once in a conversation is masked wherever else it stands there."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

from feedback_pipeline.masking import chinese_names, latin_names
from feedback_pipeline.masking.chinese_names import is_chinese
from feedback_pipeline.masking.finds import Find, apart, blanked, regex, without_placeholders
from feedback_pipeline.masking.folding import folded
from feedback_pipeline.masking.latin_names import WORD, is_meant_as_name
from feedback_pipeline.masking.numbers import NAMES_ANOTHER
from feedback_pipeline.masking.vocabulary import name_value

# A detector finds every other kind by its form, and so finds it each time.
_REPEATED = ("NAME", "ADDRESS", "PASSWORD", "CODE", "KEY", "BIRTH", "ID", "ACCOUNT", "HANDLE")
_TOKEN = re.compile(r"[a-z0-9]+|\S")
_NAMED_OTHERWISE = regex(rf"(?:[$£€¥]|(?:{NAMES_ANOTHER.pattern})[\ \#:]{{0,2}})$")
_GOES_ON = re.compile(r"(?<=[a-z0-9])[a-z0-9]")


def _lowered(text: str) -> str:
    return text.replace("İ", "I").lower()  # the one letter that would grow


@lru_cache(maxsize=4096)
def _words_in(text: str) -> tuple[frozenset[str], frozenset[str]]:
    """As names, and as tokens. A system prompt or an earlier turn is searched for event after event."""
    return frozenset(map(name_value, WORD.findall(text))), frozenset(_TOKEN.findall(_lowered(text)))


class Known:
    def __init__(self, kinds: Mapping[str, str]) -> None:
        """`kinds` has each value's kind."""
        self.kinds = kinds
        names = [value for value, kind in kinds.items() if kind == "NAME"]
        self._latin = frozenset(name for name in names if WORD.fullmatch(name))
        chinese = {name for name in names if is_chinese(name)}
        self._chinese = frozenset(part for name in chinese for part in chinese_names.parts_of(name))
        self._by_first_token: defaultdict[str, list[str]] = defaultdict(list)
        for value in sorted(kinds.keys() - self._latin - chinese):
            if kinds[value] in _REPEATED and (token := _TOKEN.match(value)):
                self._by_first_token[token[0]].append(value)

    def _places(self, text: str) -> Iterator[Find]:
        latin, tokens = _words_in(text)
        if not self._latin.isdisjoint(latin):
            for word in WORD.finditer(text):
                if (name := name_value(word[0])) in self._latin and is_meant_as_name(word, self._latin):
                    yield Find(*word.span(), "NAME", name)
        if self._chinese:
            yield from chinese_names.places_of(text, self._chinese)
        lowered = _lowered(text)
        for token in () if self._by_first_token.keys().isdisjoint(tokens) else _TOKEN.finditer(lowered):
            for value in self._by_first_token.get(token[0], ()):
                end = token.start() + len(value)
                is_whole = lowered.startswith(value, token.start()) and not _GOES_ON.match(lowered, end)
                if is_whole and not _NAMED_OTHERWISE.search(lowered, max(0, token.start() - 16), token.start()):
                    yield Find(token.start(), end, self.kinds[value], value)

    def fuller_names(self, text: str) -> Iterator[Find]:
        """In a folded text: the whole names of which a part is known."""
        if self._latin:
            yield from latin_names.fuller_names(text, self._latin)
        if self._chinese:
            yield from chinese_names.fuller_names(text, self._chinese)

    def places(self, text: str, taken: list[Find]) -> list[Find]:
        """Where the values stand, outside placeholders and the finds that are `taken`."""
        if not (self._latin or self._chinese or self._by_first_token):
            return []
        text = blanked(text, [(find.start, find.end) for find in apart(taken)])
        plain = folded(without_placeholders(text))
        return apart(map(plain.restored, self._places(plain.text)))
