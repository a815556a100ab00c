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
    """By the customer."""
    sent: str


def _runs(text: str) -> set[str]:
    words = subject_words(text)
    return set(map(" ".join, zip(*(words[skipped:] for skipped in range(_QUOTED_WORDS)), strict=False)))


def _names(text: str) -> set[str]:
    return {entity.value for entity in entities(text) if entity.kind in (EntityKind.NAME, EntityKind.PLACE)}


class Vetting:
    def __init__(self, team_texts: Iterable[str], tickets: Iterable[Ticket], masker: Masker) -> None:
        """What the `team_texts` have, such as the articles and the patterns' own wording, may always be said."""
        quoting, stating = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        for ticket in tickets:
            said = ticket.said[-MAX_CHARS:]
            for words in _runs(said) | _names(said):
                quoting[words].add(ticket.customer)
            for number in DIGITS.findall(ticket.sent):
                stating[number].add(ticket.customer)
        texts = set(team_texts)
        theirs = set[str]().union(*map(_runs, texts), *map(subject_words, texts))
        self._particular = {words for words, customers in quoting.items() if len(customers) < MANY} - theirs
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
