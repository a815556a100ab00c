"""The names, places, dates, amounts, numbers and negations in a text, spelled so that equal ones match."""

import re
import unicodedata
from collections import Counter
from enum import StrEnum
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import available_timezones

import rjieba

from feedback_pipeline.edits.lexicon import lexicon
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.text.numerals import MONTHS, WEEKDAYS, days_in, months_in, numbers_in
from feedback_pipeline.text.scripts import has_han, simplified
from feedback_pipeline.text.words import CONTACT


class EntityKind(StrEnum):
    NAME = "name"
    PLACE = "place"
    DATE = "date"
    AMOUNT = "amount"
    NUMBER = "number"
    NEGATION = "negation"


KINDS = tuple(EntityKind)


class Entity(NamedTuple):
    kind: EntityKind
    value: str


_PLACEHOLDER_KINDS = {"NAME": EntityKind.NAME, "ADDRESS": EntityKind.PLACE}
_CURRENCY = re.compile(r"[$€£¥]|\b(?:dollar|euro|yuan)s?\b|美元|欧元|英镑|日元")
_CURRENCY_NAMES = {"dollar": "$", "美元": "$", "euro": "€", "欧元": "€", "英镑": "£", "yuan": "¥"}
_NEGATION = re.compile(r"(?i)\b(?:not|no|never|none|nobody|nothing|neither|without|cannot|unable)\b|n['’]t\b")
_NOT_NEGATING = re.compile(r"(?i)\bnot only\b|\bno\. ?[0-9]")
_CAPITALISED = re.compile(r"(?<![A-Za-zÀ-ɏ])[A-ZÀ-Þ][A-Za-zÀ-ɏ]+")
_SENTENCE_START = re.compile(r"(?:^|[.!?:。\n\"“*•-])\s{0,3}$")
_PLACE_BEFORE = re.compile(r"\b(?:in|near) $")
# Words that begin with a negative character and deny nothing.
_HAN_NOT_NEGATING = re.compile("不[过仅但断少久管论错如然得禁]|非[常洲]|无[论线数]|未来|没收|别[人的墅]|否则")


@cache
def _places() -> frozenset[str]:
    """The cities and countries that the time zone and telephone databases know."""
    from phonenumbers.geodata.locale import LOCALE_DATA

    names = [zone.rpartition("/")[2] for zone in available_timezones() if "/" in zone]
    names += [country["en"] for country in LOCALE_DATA.values() if "en" in country]
    return frozenset(name for name in names if name.isalpha())


def _latin_names(text: str) -> list[Entity]:
    found = []
    for match in _CAPITALISED.finditer(text):
        word, before = match[0], text[max(0, match.start() - 6) : match.start()]
        starts_sentence = _SENTENCE_START.search(before) is not None
        if word in WEEKDAYS:
            continue
        if word in MONTHS and not (word == "May" and starts_sentence):
            found.append(Entity(EntityKind.DATE, word.lower()))
        elif word in _places():
            found.append(Entity(EntityKind.PLACE, word.lower()))
        elif not starts_sentence or word.isupper() or _is_proper(word):
            found.append(Entity(EntityKind.PLACE if _PLACE_BEFORE.search(before) else EntityKind.NAME, word.lower()))
    return found


def _is_proper(word: str) -> bool:
    """Whether a word that starts a sentence would be capitalised anyway."""
    return lexicon().log_probability(word) > lexicon().log_probability(word.lower()) + 1


def _han_words(text: str) -> list[Entity]:
    found = []
    for word, tag in rjieba.tag(text):
        if tag == "ns":
            found.append(Entity(EntityKind.PLACE, word))
        elif tag in ("nr", "nrt", "nrfg", "nt", "nz"):
            found.append(Entity(EntityKind.NAME, word))
        elif (word[0] in "不没未无非勿" or word[-1] == "不" or word == "别") and not _HAN_NOT_NEGATING.match(word):
            found.append(Entity(EntityKind.NEGATION, "not"))
    return found


def entities(text: str, names: bool = True) -> list[Entity]:
    """Without `names`, which are slow to find, there are only numbers, dates and amounts to rely on."""
    text = simplified(unicodedata.normalize("NFKC", text))
    found = [
        Entity(_PLACEHOLDER_KINDS.get(match[1], EntityKind.NUMBER), match[0]) for match in PLACEHOLDER.finditer(text)
    ]
    found += [Entity(EntityKind.NUMBER, contact.lower()) for contact in CONTACT.findall(text)]
    text = CONTACT.sub(" _ ", PLACEHOLDER.sub(" _ ", text))
    found += [Entity(EntityKind(figure.kind), figure.value) for figure in numbers_in(text) + days_in(text)]
    found += _latin_names(text) if names else []
    found += [Entity(EntityKind.AMOUNT, _CURRENCY_NAMES.get(c.rstrip("s"), c)) for c in _CURRENCY.findall(text)]
    found += [Entity(EntityKind.NEGATION, "not")] * len(_NEGATION.findall(_NOT_NEGATING.sub("", text)))
    return found + (_han_words(text) if names and has_han(text) else [])


@lru_cache(maxsize=50_000)
def figures(text: str) -> tuple[str, ...]:
    """The numbers, dates and amounts alone, sorted."""
    found = [e.value for e in entities(text, names=False) if e.kind != EntityKind.NEGATION and e.value not in "$€£¥"]
    return tuple(sorted(found + [month.value for month in months_in(text)]))


def denies(text: str) -> bool:
    return sum(entity.kind == EntityKind.NEGATION for entity in entities(text, names=has_han(text))) % 2 == 1


def entity_changes(original: str, edited: str) -> tuple[list[Entity], list[Entity]]:
    """The entities that only the original has, and those that only the edit has."""
    old, new = entities(original), entities(edited)
    return _missing(old, new, edited), _missing(new, old, original)


def _missing(these: list[Entity], those: list[Entity], their_text: str) -> list[Entity]:
    surplus = Counter(entity.value for entity in these) - Counter(entity.value for entity in those)
    lowered = simplified(unicodedata.normalize("NFKC", their_text)).lower()
    missing = []
    for entity in these:
        # A name that the other text has too was only recased, repeated or tagged differently.
        if surplus[entity.value] > 0 and not (
            entity.kind in (EntityKind.NAME, EntityKind.PLACE) and mentions(lowered, entity)
        ):
            surplus[entity.value] -= 1
            missing.append(entity)
    return missing


def mentions(lowered: str, entity: Entity) -> bool:
    value = entity.value.lower()
    start = lowered.find(value)
    while start >= 0:
        around = lowered[start - 1 : start] + lowered[start + len(value) : start + len(value) + 1]
        if has_han(value) or not re.search("[a-z0-9]", around):
            return True
        start = lowered.find(value, start + 1)
    return False
