"""A labelled reply as the miner reads it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from feedback_pipeline.edits.changes import Change, is_taught
from feedback_pipeline.edits.context import Context, read_context
from feedback_pipeline.edits.cutting.hunks import has_words
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.kinds import LabelledBy, Owner, Shape
from feedback_pipeline.edits.mining.evidence import Seen
from feedback_pipeline.edits.mining.terms import (
    DIGITS,
    MISREAD,
    WHOLE,
    Parts,
    Replacement,
    asked_terms,
    lost_and_gained,
    terms_by_sentence,
)
from feedback_pipeline.edits.support import DOCUMENT_CHARS, has_customer
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.masking.people import CUSTOMER
from feedback_pipeline.text.words import subjects

_ONE_OF_A_KIND = 120  # no two customers write the same request of this many characters
QUESTION = re.compile(r"[?？吗]")
TEXTS = ("content_hash", "original", "context", "retrieved", "session_id", "customer_key", CUSTOMER)
"""What `reply_of` needs of a labelled event, beside its `user_id`, `trust`, `week` and `changes`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MinedReply(Seen):
    content_hash: str
    draft: str
    changes: list[Change]
    given: tuple[str | None, str | None]
    """Its `context` and `retrieved`."""
    is_task: bool
    """It translates, sums up or edits its request, and answers no one."""

    @property
    def vouches(self) -> bool:
        return self.trust > 1

    @property
    def context(self) -> Context:
        return read_context(*self.given)

    @cached_property
    def request(self) -> str:
        return self.context.request


def replacements_of(changes: Iterable[Change]) -> list[Replacement]:
    places = sorted(
        (p["start"], p["end"], p["edited_start"], p["text"], c["number"]) for c in changes for p in c["patches"]
    )
    return [Replacement(start, end, text, number) for start, end, _, text, number in places]


def _is_courtesy(change: Change) -> bool:
    """With a greeting that is cut for what it says beside the name."""
    said = len(subjects(change["removed"])) + bool(PLACEHOLDER.search(change["removed"]))
    is_cut = change["shape"] == Shape.GREETING and not change["added"] and said > 1
    return is_cut or change["shape"] == Shape.COURTESY


def _is_evidence(change: Change) -> bool:
    """A person's word is final, so what they set aside is none."""
    if change["labelled_by"] in (LabelledBy.REVIEWER, LabelledBy.REFIT):
        return is_taught(change)
    return change["owner"] in (Owner.TEAM, Owner.CASE) or (change["owner"] == Owner.PERSONAL and _is_courtesy(change))


def _as_one_term(change: Change, context: Context) -> str | None:
    """The words of a greeting or a looked-up figure vary for reasons of their own, so those aren't counted."""
    if change["shape"] == Shape.VALUE and not change["claim_key"]:
        old, new = set(figures(change["removed"])), set(figures(change["added"]))
        return MISREAD if new and new <= context.values and not old <= context.values else None
    # Once masked, every name is the same, and a greeting with one would pass for the desk's way.
    is_greeting = (
        change["shape"] == Shape.GREETING and change["labelled_by"] == LabelledBy.RULE and not _is_courtesy(change)
    )
    is_named = PLACEHOLDER.search(change["added"] or change["removed"])
    return WHOLE + change["change_key"] if is_greeting and not is_named else None


def are_one(draft: str, first: Change, second: Change) -> bool:
    """Two halves of one swap, as in “$40” → “40 USD” or “May 5” → “5 May”, or changes with no word between them."""
    between = draft[first["original_end"] : second["original_start"]]
    sides = [(bool(change["removed"].strip()), bool(change["added"].strip())) for change in (first, second)]
    if sorted(sides) == [(False, True), (True, False)] and "\n" not in between:
        is_moved = first["removed"].strip() in second["added"] and second["removed"].strip() in first["added"]
        return not has_words(DIGITS.sub("", between)) or (is_moved and len(between.split()) == 1)
    is_apart = first["sentence_start"] != second["sentence_start"] or "format" in (first["shape"], second["shape"])
    return not is_apart and not has_words(between)


def _touching(draft: str, changes: list[Change]) -> frozenset[tuple[int, int]]:
    pairs = [(one["number"], other["number"]) for one, other in pairwise(changes) if are_one(draft, one, other)]
    return frozenset(pairs + [(other, one) for one, other in pairs])


def _without_bystanders(terms: Parts, marks: set[int]) -> Parts:
    """A pair of terms may span a word and the mark beside it. It then shows the word's change, or none."""
    narrowed = {term: numbers - marks or numbers if " " in term else numbers for term, numbers in terms.items()}
    return {term: numbers for term, numbers in narrowed.items() if numbers - marks or not subjects(term)}


def reply_of(row: dict[str, Any]) -> MinedReply:
    draft, changes, context = row["original"], row["changes"] or [], read_context(row["context"], row["retrieved"])
    whole = {change["number"]: term for change in changes if (term := _as_one_term(change, context))}
    counted = [change for change in changes if _is_evidence(change) and change["number"] not in whole]
    marks = {change["number"] for change in counted if change["shape"] == Shape.FORMAT}
    lost, gained = (_without_bystanders(terms, marks) for terms in lost_and_gained(draft, replacements_of(counted)))
    is_document = not row["session_id"] and len(context.request) > DOCUMENT_CHARS
    is_unique = not (row["customer_key"] or row["session_id"]) and len(context.request) > _ONE_OF_A_KIND
    is_question = not is_document and QUESTION.search(context.request)
    return MinedReply(
        editor=row["user_id"],
        customer=context.request if is_unique else row["customer"],
        week=row["week"].toordinal(),
        sentences=terms_by_sentence(draft),
        asked=asked_terms(context.request, context.source_names),
        lost=lost,
        gained={**gained, **{term: frozenset([number]) for number, term in whole.items()}},
        trust=row["trust"],
        touching=_touching(draft, counted),
        content_hash=row["content_hash"],
        draft=draft,
        is_task=not has_customer(row["session_id"], draft, context) and not is_question,
        changes=changes,
        given=(row["context"], row["retrieved"]),
    )
