"""Whose each detail is, over a week's events: the desk's or the public's, which stays, or a conversation's own."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from feedback_pipeline.masking.mentions import Mention, Standing
from feedback_pipeline.masking.voices import words_of

MANY = 3
"""So many customers, or editors, don't share what is one person's."""

_CAN_BE_THE_DESKS = ("NAME", "ADDRESS", "URL", "EMAIL", "PHONE", "IP", "IBAN", "ACCOUNT", "ID", "HANDLE")
_CAN_BE_PUBLISHED = (*_CAN_BE_THE_DESKS, "PASSWORD", "CODE", "BIRTH")  # such as a router's default, or an example


class Reading(NamedTuple):
    """Of one event."""

    conversation: str
    customer: str
    editor: str
    mentions: Sequence[Mention]
    passages: Collection[str]


@dataclass(frozen=True)
class Ownership:
    readable: frozenset[str]
    personal: dict[str, dict[str, str]]
    """For each conversation, the values to mask in all of it, with their kinds."""


def _theirs(readings: Iterable[Reading]) -> set[tuple[str, str]]:
    """Each customer, with each value that they gave or are called by."""
    return {
        (reading.customer, mention.value)
        for reading in readings
        for mention in reading.mentions
        if mention.standing in (Standing.GIVEN, Standing.NAMED)
    }


def _are_many(told: Iterable[Reading], value: str, theirs: set[tuple[str, str]], fewest_editors: int) -> bool:
    """The customers whose own value it is don't count."""
    customers, editors = set(), set()
    for reading in told:
        if (reading.customer, value) not in theirs:
            customers.add(reading.customer)
            editors.add(reading.editor)
            if len(customers) >= MANY and len(editors) >= fewest_editors:
                return True
    return False


def _told_to_many(readings: Sequence[Reading], mentions: set[Mention]) -> set[str]:
    """What replies, sources and system prompts say to many customers. Many Johns are greeted, so that is no sign."""
    names = {own.value for own in mentions if own.kind == "NAME"}
    greeted = {own.value for own in mentions if own.standing is Standing.NAMED}
    by_value: defaultdict[tuple[str, Standing], list[Reading]] = defaultdict(list)
    by_passage: defaultdict[str, list[Reading]] = defaultdict(list)
    for reading in readings:
        for kind, value, standing in reading.mentions:
            if standing in (Standing.SENT, Standing.SHOWN) and kind in _CAN_BE_THE_DESKS and value not in greeted:
                by_value[value, standing].append(reading)
        for passage in reading.passages:
            by_passage[passage].append(reading)
    told = [*by_value.items()]
    for passage, shown in by_passage.items():
        told += [((name, Standing.SHOWN), shown) for name in words_of(passage) & names] if len(shown) >= MANY else []
    # Where the user is the customer, a prompt that one user is always shown may be about them.
    fewest = {Standing.SENT: MANY, Standing.SHOWN: min(MANY, len({reading.editor for reading in readings}))}
    theirs = _theirs(readings)
    return {value for (value, standing), own in told if _are_many(own, value, theirs, fewest[standing])}


def ownership(readings: Sequence[Reading], vouched: Iterable[str]) -> Ownership:
    """What is `vouched` was readable in another week."""
    mentions = {mention for reading in readings for mention in reading.mentions}
    desks = _told_to_many(readings, mentions) | set(vouched)
    desks |= {own.value for own in mentions if own.standing is Standing.PUBLISHED and own.kind in _CAN_BE_PUBLISHED}
    personal: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for reading in readings:
        for kind, value, standing in reading.mentions:
            if standing is Standing.NAMED or (standing is not Standing.PUBLIC and value not in desks):
                personal[reading.conversation].setdefault(value, kind)
    public = {own.value for own in mentions if own.standing is Standing.PUBLIC}
    return Ownership(frozenset(desks | public), dict(personal))
