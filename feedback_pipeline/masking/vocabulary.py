"""Which words are everyday ones and which are names: Hunspell's English dictionary, and Faker's lists of names."""

import importlib
import pkgutil
import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache
from typing import Any

import rjieba

from feedback_pipeline.text.scripts import simplified
from feedback_pipeline.text.words import EMPTY_WORDS

NOBODY = re.compile(
    r"(?i)unknown|anonymous|guest|none|null|nan|n/?a|unassigned|customer|user|visitor|agent|support|team|service|admin"
    r"|system|sirs?|madam|there|all|everyone|folks|guys|friend|inc|ltd|llc|匿名|游客|客户|用户|客服|未知"
)
"""What stands where a name would, and words that make the name before them a company's."""
_MORE_SURNAMES = "司徒 司马 上官 诸葛 申屠 皇甫 慕容 夏侯 令狐 尉迟 公孙 端木 南宫 闫"  # which Faker lacks
_LONGEST_WORD = 30
_CONTRACTED = ("s", "m", "nt", "ve", "ll", "re")


@cache
def _dictionary() -> Any:
    from spylls.hunspell import Dictionary

    return Dictionary.from_files("en_US")


@lru_cache(maxsize=200_000)
def in_dictionary(word: str) -> bool:
    """As it is cased: “Monday” is, and “monday” isn't."""
    return len(word) <= _LONGEST_WORD and bool(_dictionary().lookup(word))


def _is_contraction(word: str) -> bool:
    """With its apostrophe left out, as in “im”, “dont” and “theres”."""
    if word.endswith("s"):
        return len(word) > 3 and word[:-1] in EMPTY_WORDS
    spellings = (f"{word[:-size]}'{word[-size:]}" for size in (1, 2))
    return any(in_dictionary(spelling.capitalize()) for spelling in spellings)


@lru_cache(maxsize=200_000)
def is_everyday(word: str) -> bool:
    word = word.lower()
    return word in EMPTY_WORDS or in_dictionary(word) or (word.endswith(_CONTRACTED) and _is_contraction(word))


def is_slip(word: str) -> bool:
    """A longer word with two letters swapped, one too many, or a double one single."""
    mended = (
        word[:at] + letters + word[at + 2 :]
        for at in range(1, len(word) - 1)
        for letters in (word[at + 1] + word[at], word[at + 1], word[at] * 2 + word[at + 1])
    )
    return 4 < len(word) <= _LONGEST_WORD and word.islower() and any(map(in_dictionary, mended))


def is_noun(word: str) -> bool:
    """And no adjective or participle, as “wrong” and “expired” are."""
    forms = (f"{word}ly", f"{word[:-1]}ily", f"{word.removesuffix('e')}est")
    return in_dictionary(f"{word}'s") and not word.endswith(("ed", "ing")) and not any(map(in_dictionary, forms))


def is_verb_or_grammar(word: str) -> bool:
    """As Will, Mark and Bill are. A sentence can have those by chance, and hardly “john” or “crystal”."""
    word = word.lower()
    return word in EMPTY_WORDS or (in_dictionary(word) and in_dictionary(word.removesuffix("e") + "ing"))


def _people_of(locale: str) -> Any:
    return importlib.import_module(f"faker.providers.person.{locale}").Provider


@cache
def _locales_by_name(field: str) -> dict[str, set[str]]:
    import faker.providers.person

    locales = defaultdict(set)
    for module in pkgutil.iter_modules(faker.providers.person.__path__):
        names = getattr(_people_of(module.name), field)
        for name in () if isinstance(names, property) else names:
            locales[name.lower()].add(module.name)
    return dict(locales)


def _is_listed(word: str, field: str) -> bool:
    """Nearly any short word is a name somewhere. An English word must be one in English, and in a second list."""
    locales = _locales_by_name(field).get(word.lower(), set())
    is_widely_used = len(locales) > 1 and any(locale.startswith("en_") for locale in locales)
    return is_widely_used or (bool(locales) and not is_everyday(word))


def is_given_name_anywhere(word: str) -> bool:
    return word.lower() in _locales_by_name("first_names")


def is_given_name(word: str) -> bool:
    return _is_listed(word, "first_names")


def is_name(word: str) -> bool:
    return is_given_name(word) or _is_listed(word, "last_names")


@cache
def chinese_surnames() -> frozenset[str]:
    listed = (simplified(name) for locale in ("zh_CN", "zh_TW") for name in _people_of(locale).last_names)
    return frozenset([*listed, *_MORE_SURNAMES.split()])


@cache
def usual_chinese_surnames(most: int = 200) -> frozenset[str]:
    """Faker lists 400 by frequency."""
    return frozenset(list(_people_of("zh_CN").last_names)[:most])


@cache
def _given_name_characters() -> frozenset[str]:
    return frozenset(
        simplified("".join(name for locale in ("zh_CN", "zh_TW") for name in _people_of(locale).first_names))
    )


def is_in_given_names(character: str) -> bool:
    return character in _given_name_characters()


@cache
def is_name_character(character: str) -> bool:
    """Faker's given names have it, or jieba knows it as a name, or as no word at all."""
    return character in _given_name_characters() or rjieba.tag(character)[0][1].startswith(("nr", "nz", "x", "g"))


@lru_cache(maxsize=200_000)
def is_coined(word: str) -> bool:
    """In no dictionary, as most of the world's names aren't. Nor are brands."""
    is_known = is_everyday(word) or in_dictionary(word.title()) or in_dictionary(word.upper())
    return re.search("(?i)[aeiouy]", word) is not None and not is_known and not is_slip(word)


@lru_cache(maxsize=200_000)
def name_value(word: str) -> str:
    """José is also typed jose."""
    letters = unicodedata.normalize("NFKD", word.lower())
    return letters if letters.isascii() else "".join(letter for letter in letters if not unicodedata.combining(letter))
