"""The changes that a team keeps making, read from its samples, and those of them that a new reply would need.

An editor's text is a light edit of the live model's reply, so distance to it counts any other good answer as worse.
What carries over to another model's reply is the phrases that editors take out, and the statements that they add.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import binom

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.diff import diff, sentences
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.lexicon import sentence_vectors
from feedback_pipeline.edits.text import TOKEN
from feedback_pipeline.encoders.running import Vectors

Phrase = tuple[str, ...]

_MAX_REPLIES, _MAX_CHARS, _MAX_REQUESTS, _MAX_WORDINGS = 3000, 4000, 600, 500
MIN_EDITS = 3
_PHRASE_TOKENS, _MAX_PHRASES = 3, 200
_USUALLY = 0.7  # the share of the replies with a phrase that must lose it
_SELDOM = 0.1  # how often editors may write it, for each time that they take it out
_BY_CHANCE = 0.01  # how seldom a phrase may be lost that often if editors change words at random
_NEW = 0.7  # the share of a sentence that an editor must have written for it to be an addition
_PARAPHRASE = 0.7  # the cosine from which two sentences say the same
_NEIGHBOURS = 5
_COMMON = 1 / 3  # of the uses of a statement's commonest wording
_ON_TOPIC = 0.6  # the share of the requests with a word that must get a statement for the word to be its cue
_TOKEN_OR_LINE_START = re.compile(rf"(?m:^(?=.))|{TOKEN.pattern}")  # list marks and openings are known by the start


def _placed_phrases(text: str) -> Iterator[tuple[Phrase, int, int]]:
    """Runs of up to three words or Chinese characters, with their offsets."""
    tokens = list(_TOKEN_OR_LINE_START.finditer(text[:_MAX_CHARS]))
    words = [token[0] for token in tokens]
    for size in range(1, _PHRASE_TOKENS + 1):
        for start in range(len(tokens) - size + 1):
            yield tuple(words[start : start + size]), tokens[start].start(), tokens[start + size - 1].end()


def phrases_of(text: str) -> set[Phrase]:
    return {phrase for phrase, _, _ in _placed_phrases(text)}


def _usually_lost(replies: list[tuple[str, str]]) -> dict[Phrase, int]:
    """The phrases that editors take out more often than chance has it, each with how often they let it stand."""
    met, lost, gained = Counter[Phrase](), Counter[Phrase](), Counter[Phrase]()
    for written, sent in replies:
        before, after = phrases_of(written), phrases_of(sent)
        met.update(before)
        lost.update(before - after)
        gained.update(after - before)
    met_by_size, lost_by_size = (Counter(map(len, counts.elements())) for counts in (met, lost))
    often = [p for p, n in lost.items() if n >= max(MIN_EDITS, _USUALLY * met[p]) and gained[p] <= _SELDOM * n]
    rates = [lost_by_size[len(phrase)] / met_by_size[len(phrase)] for phrase in often]
    chances = binom.sf([lost[phrase] - 1 for phrase in often], [met[phrase] for phrase in often], rates)
    return {p: met[p] - lost[p] for p, chance in zip(often, chances, strict=True) if chance < _BY_CHANCE}


def unwanted_phrases(replies: list[tuple[str, str]]) -> frozenset[Phrase]:
    """The few phrases that best explain what editors take out. Each reply comes as written, and as sent.

    Whatever stands beside a change is lost with it, so a phrase counts only for changes that no better one explains.
    """
    kept = _usually_lost(replies)
    explains: defaultdict[Phrase, set[tuple[int, int]]] = defaultdict(set)
    inside = Counter[Phrase]()
    for number, (written, sent) in enumerate(replies):
        spans = [(span.original_start, span.original_end) for span in diff(written, sent).spans]
        for phrase, start, end in _placed_phrases(written) if spans else ():
            for a, b in spans if phrase in kept else ():
                if a < end and start < b:
                    explains[phrase].add((number, a))
                    inside[phrase] += a <= start and end <= b

    def merit(phrase: Phrase) -> tuple[int, int, int, Phrase]:
        return len(explains[phrase]) - 2 * kept[phrase], inside[phrase], len(phrase), phrase

    found = set[Phrase]()
    while explains and len(found) < _MAX_PHRASES and merit(best := max(explains, key=merit))[0] >= MIN_EDITS:
        found.add(best)
        explained = explains.pop(best)
        for changes in explains.values():
            changes -= explained
    return frozenset(found)


def _sentences(text: str) -> list[str]:
    return [part.strip() for part in sentences(text[:_MAX_CHARS]) if part.strip()]


def added_sentences(written: str, sent: str) -> list[str]:
    """The sentences that are mostly the editor's, where they lengthen the reply rather than reword it."""
    is_new = np.zeros(len(sent), dtype=bool)
    for span in diff(written, sent).spans:
        is_new[span.edited_start : span.edited_end] = len(span.added) > 2 * len(span.removed)
    found, start = [], 0
    for part in sentences(sent):
        if len(TOKEN.findall(part)) > _PHRASE_TOKENS and is_new[start : start + len(part.rstrip())].mean() >= _NEW:
            found.append(part.strip())
        start += len(part)
    return found


@dataclass
class Statement:
    """Something that editors keep adding, in all of its wordings."""

    wordings: list[str]
    """The commonest first."""
    taught: list[str]
    """The same, in the order in which a model is best taught them."""

    def is_in(self, text: str) -> bool:
        wanted = set(figures(self.wordings[0]))
        parts = [part for part in _sentences(text) if wanted <= set(figures(part))]
        return bool(parts) and bool((sentence_vectors(parts) @ sentence_vectors(self.wordings).T).max() >= _PARAPHRASE)


def _teaching_order(wordings: list[str], added: Counter[str], sent: Counter[str]) -> list[str]:
    """Of the common wordings, first the one whose first word least often starts any other sentence.

    Making a statement is then one decision. After a "You" that two statements share, it would still be open.
    """

    def difficulty(wording: str) -> tuple[bool, int]:
        first = TOKEN.findall(wording)[0]
        others = sum(count for other, count in sent.items() if other.startswith(first) and other not in wordings)
        return added[wording] < _COMMON * added[wordings[0]], others

    return sorted(wordings, key=difficulty)


def _statements(added: Counter[str], sent: Counter[str]) -> list[Statement]:
    wordings = sorted(added, key=lambda sentence: (-added[sentence], sentence))[:_MAX_WORDINGS]
    vectors, values = sentence_vectors(wordings), [set(figures(wording)) for wording in wordings]
    groups: list[list[int]] = []
    for index in range(len(wordings)):
        alike = (g for g in groups if values[g[0]] == values[index] and max(vectors[g] @ vectors[index]) >= _PARAPHRASE)
        if group := next(alike, None):
            group.append(index)
        else:
            groups.append([index])
    grouped = ([wordings[index] for index in group] for group in groups)
    common = (own for own in grouped if sum(map(added.__getitem__, own)) >= MIN_EDITS)
    return [Statement(own, _teaching_order(own, added, sent)) for own in common]


def _cues(requests: list[set[Phrase]], is_stated: list[bool]) -> set[Phrase]:
    """The few words of a request after which editors usually make a statement."""
    found, usual = set[Phrase](), sum(is_stated) / len(is_stated)
    left = list(zip(requests, is_stated, strict=True))
    while True:
        met = Counter(phrase for phrases, _ in left for phrase in phrases)
        stated = Counter(phrase for phrases, is_there in left if is_there for phrase in phrases)
        often = [p for p, count in stated.items() if count >= max(MIN_EDITS, _ON_TOPIC * met[p])]
        best = max(often, key=lambda p: (2 * stated[p] - met[p], -len(p), p), default=None)
        if best is None or binom.sf(stated[best] - 1, met[best], usual) >= _BY_CHANCE:
            return found
        found.add(best)
        left = [(phrases, is_there) for phrases, is_there in left if best not in phrases]


def request_in(sample: Mapping[str, Any]) -> str:
    return chat.request_of(chat.messages_of(sample["prompt"]))


def newest_replies(samples: pl.DataFrame) -> list[dict[str, Any]]:
    """The training samples from which a team's changes are read."""
    rows = samples.filter(pl.col("kind").is_in(["sft", "anchor"]), split="train").drop_nulls("chosen")
    return rows.sort("timestamp", "sample_id").tail(_MAX_REPLIES).to_dicts()


@dataclass(frozen=True)
class Needed:
    """The team's changes that one reply lacks."""

    unwanted: frozenset[Phrase]
    missing: list[str]
    """Statements and figures that the editor of this request wanted."""
    misplaced: list[str]
    """Statements that the team makes on other topics only."""

    @property
    def count(self) -> int:
        return len(self.unwanted) + len(self.missing) + len(self.misplaced)


class TeamChanges:
    def __init__(self, samples: pl.DataFrame) -> None:
        """From training samples alone, so that nothing is fitted to the replies that it judges."""
        newest = newest_replies(samples)
        replies = [((row["rejected"] or row["chosen"])[:_MAX_CHARS], row["chosen"][:_MAX_CHARS]) for row in newest]
        requests = [request_in(row) for row in newest]
        self.unwanted = unwanted_phrases(replies)
        added = {row["sample_id"]: added_sentences(*reply) for row, reply in zip(newest, replies, strict=True)}
        self.statements = _statements(
            Counter(sentence for own in added.values() for sentence in own),
            Counter(sentence for _, sent in replies for sentence in _sentences(sent)),
        )
        wordings = {wording for statement in self.statements for wording in statement.wordings}
        self.adding = [key for key, own in added.items() if not wordings.isdisjoint(own)]
        """The ids of the samples that add a statement."""
        asked = [phrases_of(request.lower()) for request in requests] if self.statements else []
        stated = [{number for *_, number in self.statements_in(sent)} for _, sent in replies]
        self.cues = [_cues(asked, [number in own for own in stated]) for number in range(len(self.statements))]
        self.vocabulary = {token.lower() for reply in replies for text in reply for token in TOKEN.findall(text)}
        self.figures = {value for _, sent in replies for value in figures(sent)}
        self._sent = dict(list(zip(requests, (sent for _, sent in replies), strict=True))[-_MAX_REQUESTS:])
        self._vectors: Vectors | None = None

    def unwanted_in(self, text: str) -> list[tuple[int, int]]:
        return [(start, end) for phrase, start, end in _placed_phrases(text) if phrase in self.unwanted and start < end]

    def statements_in(self, text: str) -> list[tuple[int, int, int]]:
        """The offsets of each statement that the text has in a known wording, with its number."""
        numbered = ((wording, n) for n, statement in enumerate(self.statements) for wording in statement.wordings)
        return [(start, start + len(wording), n) for wording, n in numbered if (start := text.find(wording)) >= 0]

    def cued(self, request: str) -> set[int]:
        """The statements that the team usually makes to a request with such words."""
        asked = phrases_of(request.lower()) if any(self.cues) else set()
        return {number for number, cues in enumerate(self.cues) if not cues.isdisjoint(asked)}

    def forgotten(self, sample: Mapping[str, Any]) -> set[int]:
        return self.cued(request_in(sample)) - {number for *_, number in self.statements_in(sample["chosen"] or "")}

    def _is_on_topic(self, statement: Statement, request: str) -> bool:
        """Editors forget now and then, so the replies to the nearest requests have a say too."""
        if self._vectors is None:
            self._vectors = sentence_vectors(list(self._sent))
        nearest = np.argsort(-(self._vectors @ sentence_vectors([request])[0]), kind="stable")[:_NEIGHBOURS]
        sent = list(self._sent.values())
        return 2 * sum(statement.is_in(sent[index]) for index in nearest) > len(nearest)

    def needed(self, sample: Mapping[str, Any], reply: str) -> Needed:
        """For another reply to a held-out sample's request. What its editor let stand is never held against it."""
        sent, written = sample["chosen"], sample["rejected"] or sample["chosen"]
        missing, misplaced = [], []
        for statement in self.statements:
            is_said, is_wanted = statement.is_in(reply), statement.is_in(sent)
            if is_wanted and not is_said and (sent != written or self._is_on_topic(statement, request_in(sample))):
                missing.append(statement.wordings[0])
            elif is_said and not is_wanted and not self._is_on_topic(statement, request_in(sample)):
                misplaced.append(statement.wordings[0])
        if not missing:
            missing = sorted(set(figures(sent)) - set(figures(written)) - set(figures(reply)))
        return Needed((self.unwanted & phrases_of(reply)) - phrases_of(sent), missing, misplaced)
