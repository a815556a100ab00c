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

    agent: str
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


def _values(reading: Reading, *standings: Standing) -> set[str]:
    return {mention.value for mention in reading.mentions if mention.standing in standings}


def _in_most_prompts(readings: Sequence[Reading], fewest_editors: int) -> set[str]:
    """An assistant's own name is in the prompt of most customers. One customer's is in a few, if they come back."""
    customers: defaultdict[str, set[str]] = defaultdict(set)
    shown: defaultdict[tuple[str, str], list[Reading]] = defaultdict(list)
    for reading in readings:
        customers[reading.agent].add(reading.customer)
        for value in _values(reading, Standing.PROMPTED) - _values(reading, Standing.NAMED):
            shown[reading.agent, value].append(reading)
    return {
        value
        for (agent, value), showings in shown.items()
        if 2 * len({reading.customer for reading in showings}) > len(customers[agent])
        if _are_many(showings, value, set(), fewest_editors)
    }


def _theirs(reading: Reading, prompted: set[str]) -> set[str]:
    """What the customer gave or is called, and what a prompt or a source that is about them says."""
    given = _values(reading, Standing.GIVEN, Standing.NAMED) | (_values(reading, Standing.PROMPTED) - prompted)
    retrieved = _values(reading, Standing.RETRIEVED)
    return given | retrieved if retrieved & _values(reading, Standing.NAMED) else given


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
    names = {mention.value for mention in mentions if mention.kind == "NAME"}
    greeted = {mention.value for mention in mentions if mention.standing is Standing.NAMED}
    by_value: defaultdict[tuple[str, Standing], list[Reading]] = defaultdict(list)
    by_passage: defaultdict[str, list[Reading]] = defaultdict(list)
    for reading in readings:
        for _, value, standing in reading.mentions:
            if standing in (Standing.SENT, Standing.RETRIEVED) and value not in greeted:
                by_value[value, standing].append(reading)
        for passage in reading.passages:
            by_passage[passage].append(reading)
    told = [*by_value.items()]
    for passage, shown in (pair for pair in by_passage.items() if len(pair[1]) >= MANY):
        told += [((name, Standing.RETRIEVED), shown) for name in words_of(passage) & names]
    # Where the user is the customer, what one user is shown again and again may be about them.
    fewest = {Standing.SENT: MANY, Standing.RETRIEVED: min(MANY, len({reading.editor for reading in readings}))}
    prompted = _in_most_prompts(readings, fewest[Standing.RETRIEVED])
    theirs = {(reading.customer, value) for reading in readings for value in _theirs(reading, prompted)}
    many = prompted | {
        value for (value, standing), tellings in told if _are_many(tellings, value, theirs, fewest[standing])
    }
    return many & {mention.value for mention in mentions if mention.kind in _CAN_BE_THE_DESKS}


def ownership(readings: Sequence[Reading], vouched: Iterable[str]) -> Ownership:
    """What is `vouched` was readable in another week."""
    mentions = {mention for reading in readings for mention in reading.mentions}
    desks = _told_to_many(readings, mentions) | set(vouched)
    desks |= {
        mention.value
        for mention in mentions
        if mention.standing is Standing.PUBLISHED and mention.kind in _CAN_BE_PUBLISHED
    }
    personal: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for reading in readings:
        for kind, value, standing in reading.mentions:
            if standing is Standing.NAMED or (standing is not Standing.PUBLIC and value not in desks):
                personal[reading.conversation].setdefault(value, kind)
    public = {mention.value for mention in mentions if mention.standing is Standing.PUBLIC}
    return Ownership(frozenset(desks | public), dict(personal))
