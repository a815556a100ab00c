"""The miner's habits in a dataset's samples: the phrases that editors take out, and the statements that they add."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.edits.mining.evidence import USUAL, Desk, Effect, Seen
from feedback_pipeline.edits.mining.habits import Habit, habits_of
from feedback_pipeline.edits.mining.terms import (
    MAX_CHARS,
    WHOLE,
    Replacement,
    asked_terms,
    lost_and_gained,
    placed_terms,
    terms_by_sentence,
    terms_of,
)
from feedback_pipeline.text.sentences import sentence_spans, sentences
from feedback_pipeline.text.words import TOKEN

MIN_EDITS = 3
"""Samples name no editors, and their targets were vetted when the dataset was made. So each counts as one."""

_MAX_REPLIES = 3000
_NEW = 0.7  # the share of a sentence that an editor must have written for it to be an addition
_COMMON = 1 / 3  # of the uses of a statement's commonest wording


def _seen(sample: Mapping[str, Any], written: str, sent: str) -> Seen:
    spans = [
        Replacement(span.original_start, span.original_end, span.added, n)
        for n, span in enumerate(diff(written, sent).spans)
    ]
    lost, gained = lost_and_gained(written, spans)
    name, asked = sample["sample_id"], asked_terms(request_in(sample))
    return Seen(name, name, sentences=terms_by_sentence(written), asked=asked, lost=lost, gained=gained)


def _sentences(text: str) -> list[str]:
    return [part.strip() for part in sentences(text[:MAX_CHARS]) if part.strip()]


def added_sentences(written: str, sent: str) -> list[str]:
    """The sentences that are mostly the editor's, where they lengthen the reply rather than reword it."""
    is_new = np.zeros(len(sent), dtype=bool)
    for span in diff(written, sent).spans:
        is_new[span.edited_start : span.edited_end] = len(span.added) > 2 * len(span.removed)
    placed = ((start, sent[start:end].rstrip()) for start, end in sentence_spans(sent))
    return [
        text.strip()
        for start, text in placed
        if len(TOKEN.findall(text)) > 3 and is_new[start : start + len(text)].mean() >= _NEW
    ]


@dataclass
class Statement:
    """Something that editors keep adding, in all of its wordings."""

    wordings: list[str]
    """The commonest first."""
    taught: list[str]
    """The same, in the order in which a model is best taught them."""


def _teaching_order(wordings: list[str], added: Counter[str], sent: Counter[str]) -> list[str]:
    """Of the common wordings, first the one whose first word least often starts any other sentence.

    Making a statement is then one decision. After a "You" that two statements share, it would still be open.
    """

    def difficulty(wording: str) -> tuple[bool, int]:
        first = TOKEN.findall(wording)[0]
        others = sum(count for other, count in sent.items() if other.startswith(first) and other not in wordings)
        return added[wording] < _COMMON * added[wordings[0]], others

    return sorted(wordings, key=difficulty)


def _statement(habit: Habit, added: Counter[str], sent: Counter[str]) -> Statement | None:
    signs = {sign.term for sign in habit.signs if not sign.goes}
    wordings = sorted(
        (wording for wording in added if not signs.isdisjoint(terms_of(wording))),
        key=lambda wording: (-added[wording], wording),
    )
    is_added = sum(map(added.__getitem__, wordings)) >= MIN_EDITS
    return Statement(wordings, _teaching_order(wordings, added, sent)) if is_added else None


def _occasion(replies: list[Seen], is_stated: list[bool]) -> Effect | None:
    """In the request's words alone, since a model's reply isn't the one that was edited."""
    requests = [
        Seen(r.editor, r.customer, asked=r.asked, gained={WHOLE: frozenset()} if said else {})
        for r, said in zip(replies, is_stated, strict=True)
    ]
    desk = Desk(requests, MIN_EDITS)
    found = desk.tested(WHOLE, False) if sum(is_stated) >= MIN_EDITS else None
    return found if found and found.cues and np.mean(np.array(is_stated)[desk.occasions(found)]) >= USUAL else None


def request_in(sample: Mapping[str, Any]) -> str:
    return chat.request_of(chat.messages_of(sample["prompt"]))


def newest_replies(samples: pl.DataFrame) -> list[dict[str, Any]]:
    """The training samples from which a team's changes are read."""
    rows = samples.filter(pl.col("kind").is_in(["sft", "anchor"]), split="train").drop_nulls("chosen")
    return rows.sort("timestamp", "sample_id").tail(_MAX_REPLIES).to_dicts()


class TeamChanges:
    def __init__(self, samples: pl.DataFrame) -> None:
        """From training samples alone."""
        newest = newest_replies(samples)
        replies = [((row["rejected"] or row["chosen"])[:MAX_CHARS], row["chosen"][:MAX_CHARS]) for row in newest]
        seen = [_seen(row, *reply) for row, reply in zip(newest, replies, strict=True)]
        habits = habits_of(Desk(seen, MIN_EDITS)) if seen else []
        going = (
            [sign for sign in habit.signs if sign.goes] or [effect for effect in habit.effects if effect.goes][:1]
            for habit in habits
        )
        self._unwanted = list(filter(None, going))
        added = {row["sample_id"]: added_sentences(*reply) for row, reply in zip(newest, replies, strict=True)}
        every = Counter(sentence for _, sent in replies for sentence in _sentences(sent))
        self.statements: list[Statement] = []
        for habit in habits:
            its_additions = Counter[str]()
            for reply, additions in zip(seen, added.values(), strict=False):
                if habit.changes_in(reply):
                    its_additions.update(additions)
            if statement := _statement(habit, its_additions, every):
                self.statements.append(statement)
        wordings = {wording for statement in self.statements for wording in statement.wordings}
        self.adding = [key for key, additions in added.items() if not wordings.isdisjoint(additions)]
        """The ids of the samples that add a statement."""
        stated = [{number for *_, number in self.statements_in(sent)} for _, sent in replies]
        self.cues = [
            _occasion(seen, [number in numbers for numbers in stated]) for number in range(len(self.statements))
        ]

    def unwanted_in(self, text: str) -> list[tuple[int, int]]:
        had = frozenset(terms_of(text))
        terms = {sign.term for signs in self._unwanted for sign in signs if sign.is_due(had, frozenset())}
        return [(start, end) for term, start, end in placed_terms(text) if term in terms]

    def statements_in(self, text: str) -> list[tuple[int, int, int]]:
        """The offsets of each statement that the text has in a known wording, with its number."""
        numbered = ((wording, n) for n, statement in enumerate(self.statements) for wording in statement.wordings)
        return [(start, start + len(wording), n) for wording, n in numbered if (start := text.find(wording)) >= 0]

    def cued(self, request: str) -> set[int]:
        """The statements that the team usually makes to a request with such words."""
        asked = asked_terms(request) if any(self.cues) else frozenset[str]()
        return {number for number, cue in enumerate(self.cues) if cue and cue.is_due(frozenset(), asked)}

    def forgotten(self, sample: Mapping[str, Any]) -> set[int]:
        return self.cued(request_in(sample)) - {number for *_, number in self.statements_in(sample["chosen"] or "")}
