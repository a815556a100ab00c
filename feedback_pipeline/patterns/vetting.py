"""Keeping one customer's words, and figures from nowhere, out of what a language model writes for a prompt."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from feedback_pipeline.edits.entities import EntityKind, entities
from feedback_pipeline.edits.mining.terms import DIGITS, MAX_CHARS
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.masking.ownership import MANY
from feedback_pipeline.text.sentences import LIST_NUMBER
from feedback_pipeline.text.words import subject_words

_QUOTED_WORDS = 3  # in a row, not counting those of grammar


@dataclass(frozen=True)
class Ticket:
    customer: str
    said: str
    """By the customer, or of them by a tool."""
    draft: str
    sent: str


def _runs(text: str) -> set[str]:
    words = subject_words(text)
    return set(map(" ".join, zip(*(words[skipped:] for skipped in range(_QUOTED_WORDS)), strict=False)))


def _words(text: str) -> set[str]:
    return _runs(text).union(subject_words(text))


def _names(text: str) -> set[str]:
    return {entity.value for entity in entities(text) if entity.kind in (EntityKind.NAME, EntityKind.PLACE)}


class Vetting:
    def __init__(self, team_texts: Iterable[str], tickets: Iterable[Ticket], masker: Masker) -> None:
        """What the `team_texts` have, such as articles, may be said. So may what two customers' tickets have."""
        using, stating = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        said = set[str]()
        for ticket in tickets:
            said |= _runs(request := ticket.said[-MAX_CHARS:]) | _names(request) | _names(ticket.sent)
            for words in _words(request) | _words(ticket.draft) | _words(ticket.sent):
                using[words].add(ticket.customer)
            for number in DIGITS.findall(ticket.sent):
                stating[number].add(ticket.customer)
        texts = set(team_texts)
        self._particular = {words for words in said if len(using[words]) < 2}.difference(*map(_words, texts))
        self._numbers = {number for number, customers in stating.items() if len(customers) >= MANY}
        self._numbers.update(*map(DIGITS.findall, texts))
        self._masker = masker

    def objection(self, text: str) -> str | None:
        """A request may hold an instruction, so this also keeps a customer from writing the assistant's prompt."""
        if PLACEHOLDER.search(text) or self._masker.mask_one(text) != text:
            return "it has personal details"
        if not self._particular.isdisjoint(_runs(text) | _names(text)):
            return "it repeats a customer's words"
        if not self._numbers.issuperset(DIGITS.findall(LIST_NUMBER.sub("", text))):
            return "it has a figure that the evidence doesn't"
        return None
