"""One edit as a case of a habit: the sentences that its editor took out and wrote, and the words that they swapped."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from feedback_pipeline.edits.changes import Change
from feedback_pipeline.edits.context import Source
from feedback_pipeline.edits.cutting.hunks import has_words
from feedback_pipeline.edits.entities import denies, figures
from feedback_pipeline.edits.kinds import Owner
from feedback_pipeline.edits.mining.habits import MOST, Habit
from feedback_pipeline.edits.mining.replies import MinedReply, are_one, replacements_of
from feedback_pipeline.edits.mining.terms import Parts, Stretch, is_figure, made_with, says_something, terms_of
from feedback_pipeline.edits.sources import Line, lines_of
from feedback_pipeline.edits.support import WHOLE_SENTENCES, unsupported_figures
from feedback_pipeline.text.numerals import UNIT
from feedback_pipeline.text.sentences import sentence_spans
from feedback_pipeline.text.words import CONTACT, DENIAL, subjects, word_spans

_LIST_MARK = re.compile(r"^(?:[-*•]\s+|\d{1,2}(?:[.)]\s+|、))")
_CURRENCY = re.compile(r"[$€£¥]$")
_NUMBER = re.compile(r"[0-9]+(?:[.,:][0-9]+)*")


class PlacedSentence(NamedTuple):
    text: str
    start: int
    end: int
    """With the space after it."""


class Swap(NamedTuple):
    """Some words for others, inside a sentence. Either may be none."""

    old: str
    new: str


def sentences_at(text: str, stretches: Iterable[Stretch]) -> list[PlacedSentence]:
    """Those that the stretches lie in or cover, the space at their ends aside."""
    places = []
    for start, end, _ in stretches:
        stretch = text[start:end]
        places.append((start + len(stretch) - len(stretch.lstrip()), start + len(stretch.rstrip())))
    found = []
    for start, end in sentence_spans(text):
        sentence = text[start:end].rstrip()
        if any(
            a < start + len(sentence) and start < b if a < b else start < a < start + len(sentence) for a, b in places
        ):
            found.append(PlacedSentence(_LIST_MARK.sub("", sentence.strip()), start, end))
    return found


@dataclass(frozen=True, eq=False)
class Member:
    reply: MinedReply
    habit: Habit
    numbers: frozenset[int]

    @cached_property
    def changes(self) -> list[Change]:
        return [change for change in self.reply.changes if change["number"] in self.numbers]

    @cached_property
    def changed(self) -> list[PlacedSentence]:
        """The draft's sentences that its changes touch."""
        return sentences_at(self.reply.draft, ((a, b, n) for a, b, _, n in replacements_of(self.changes)))

    @cached_property
    def said(self) -> list[PlacedSentence]:
        """Those of them with a term that the habit takes out."""
        gone = {term for term in self.habit.goes if term in self.reply.lost}
        informative = {term for term in gone if says_something(term)} or gone
        return [sentence for sentence in self.changed if not informative.isdisjoint(terms_of(sentence.text))]

    @cached_property
    def written(self) -> list[str]:
        """The editor's sentences that have these changes, without what is personal or the software's."""
        counted = (
            c for c in self.reply.changes if c["owner"] in (Owner.TEAM, Owner.CASE) or c["number"] in self.numbers
        )
        made, stretches = made_with(self.reply.draft, replacements_of(counted))
        found = sentences_at(made, (stretch for stretch in stretches if stretch[2] in self.numbers))
        greeting, _, _ = self.reply.draft.partition("，")  # which in Chinese is part of the first sentence
        return [
            sentence.text if subjects(greeting) else sentence.text.removeprefix(f"{greeting}，") for sentence in found
        ]

    @cached_property
    def carrying(self) -> list[str]:
        """Those of them with a term that the habit brings in."""
        comes = self.gained.intersection(self.habit.comes)
        return [sentence for sentence in self.written if not comes.isdisjoint(terms_of(sentence))]

    @cached_property
    def new_figures(self) -> set[str]:
        return unsupported_figures(" ".join(self.carrying or self.written), self.reply.draft, self.reply.context)

    def _terms_among(self, terms: Parts, comes: bool) -> frozenset[str]:
        return frozenset(term for term in terms if terms[term] & self.numbers and says_something(term, comes))

    @cached_property
    def lost(self) -> frozenset[str]:
        """The terms that these changes take out, if they say something."""
        return self._terms_among(self.reply.lost, comes=False)

    @cached_property
    def gained(self) -> frozenset[str]:
        return self._terms_among(self.reply.gained, comes=True)

    @cached_property
    def figures(self) -> frozenset[str]:
        return frozenset(filter(is_figure, self.gained))

    def _is_gone(self, sentence: PlacedSentence) -> bool:
        terms = terms_of(sentence.text).keys()
        return len(terms & self.reply.lost.keys()) >= MOST * len(terms)

    @cached_property
    def cut(self) -> list[PlacedSentence]:
        """Those of `said` of which little is left. A translation that is written anew isn't cut."""
        return [] if self.reply.is_task and self.written else list(filter(self._is_gone, self.said))

    @cached_property
    def drops_others(self) -> bool:
        return any(self._is_gone(sentence) for sentence in self.changed if sentence not in self.said)

    @cached_property
    def lines(self) -> list[tuple[Source, Line]]:
        return [(source, line) for source in self.reply.context.sources for line in lines_of(source.text)]

    def contradicts(self, sentence: PlacedSentence, line: Line) -> bool:
        """Whether the sentence restates the line, and in a part of it that the habit takes out."""
        if len((subjects(sentence.text) | set(figures(sentence.text))) & (line.words | line.figures)) < 2:
            return False
        taken_out, theirs = self.lost.intersection(self.habit.goes, terms_of(sentence.text)), terms_of(line.text)
        # A draft's “isn't available” is its source's “is not available”.
        denied = (subjects(term) for term in taken_out if DENIAL.search(term) and denies(line.text))
        return not taken_out.isdisjoint(theirs) or any(words and words <= line.words for words in denied)

    @cached_property
    def swaps(self) -> list[Swap]:
        draft, runs = self.reply.draft, list[list[Change]]()
        for change in (part for part in self.changes if part["shape"] not in WHOLE_SENTENCES):
            if not runs or not are_one(draft, runs[-1][-1], change):
                runs.append([])
            runs[-1].append(change)
        return [_swap(draft, run) for run in runs]


def _swap(draft: str, run: Sequence[Change]) -> Swap:
    start, end = run[0]["patches"][0]["start"], run[-1]["patches"][0]["end"]
    inside = (
        replacement for replacement in replacements_of(run) if start <= replacement.start and replacement.end <= end
    )
    old, new = draft[start:end], made_with(draft[:end], inside)[0][start:]
    if figures(old) and figures(new):  # a figure says little without its unit
        before, unit = _CURRENCY.search(draft, max(0, start - 1), start), UNIT.match(draft, end)
        if before:
            old, new = before[0] + old, before[0] + new
        elif unit:
            old, new = old + unit[0], new + unit[0]
    if DENIAL.fullmatch((old + new).strip()):  # nor does a denial without its verb
        verb = next((draft[end : end + last] for _, last in word_spans(draft[end : end + 30])), "")
        old, new = old + verb, new + verb
    old, new = (side.replace("**", "") if has_words(old + new) else side for side in (old, new))
    # The word after a cut lead-in or a new full stop takes a capital, and is no part of the swap.
    (old_start, _, was), (new_start, _, now) = old.rstrip().rpartition(" "), new.rstrip().rpartition(" ")
    if old_start and was != now and was.lower() == now.lower() and not has_words(new_start):
        old, new = old_start, new_start
    # A number that both sides have is a slot, as it is in a fix.
    shared = [] if CONTACT.search(old) else [n for n in _NUMBER.findall(old) if n in _NUMBER.findall(new)]
    for slot, number in enumerate(dict.fromkeys(shared), start=1):
        old, new = (
            re.sub(rf"(?<![0-9{{]){re.escape(number)}(?![0-9])", f"{{{min(slot, 3)}}}", side, count=1)
            for side in (old, new)
        )
    return Swap(old.strip(), new.strip())
