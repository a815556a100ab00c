"""A habit with its edits, and what those show of it: the swaps, figures and sentences that its editors share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from feedback_pipeline.edits.context import Source
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.mining.evidence import USUAL, support
from feedback_pipeline.edits.mining.habits import MOST, Habit
from feedback_pipeline.edits.mining.members import Member, Swap
from feedback_pipeline.edits.mining.quoting import Quoted, breadth, is_quotable, shared_words, typical
from feedback_pipeline.edits.mining.replies import MinedReply
from feedback_pipeline.edits.mining.terms import terms_of
from feedback_pipeline.edits.sources import Line, lines_of
from feedback_pipeline.text.numerals import UNIT, is_only_figures
from feedback_pipeline.text.words import subjects

_READ = 60  # a pattern's newest edits, which say what it is now


def mostly(members: Sequence[Member], holds: Callable[[Member], object], share: float = USUAL) -> bool:
    return sum(bool(holds(member)) for member in members) >= share * len(members)


def _votes(members: Sequence[Member]) -> dict[Member, float]:
    """Each editor's trust, shared among their edits. A vote halves each week, since a fact can change twice."""
    edits, last = Counter(member.reply.editor for member in members), members[-1].reply.week
    return {
        member: member.reply.trust * 2 ** ((member.reply.week - last) / 7) / edits[member.reply.editor]
        for member in members
    }


@dataclass(eq=False)
class Pattern:
    habit: Habit
    members: list[Member]
    """Oldest first."""
    least: int

    @cached_property
    def recent(self) -> list[Member]:
        return self.members[-_READ:]

    @cached_property
    def figures(self) -> frozenset[str]:
        """The terms of the figures that its editors agree on."""
        stating = [member for member in self.recent if member.figures]
        if not mostly(self.recent, lambda member: member.figures):
            return frozenset()

        votes = _votes(stating)

        def is_agreed(term: str) -> bool:
            giving = [member for member in stating if term in member.figures]
            is_usual = sum(map(votes.__getitem__, giving)) > USUAL * sum(votes.values())
            return is_usual and support(member.reply for member in giving) >= self.least

        return frozenset(filter(is_agreed, {term for member in stating for term in member.figures}))

    def has_its_figures(self, member: Member) -> bool:
        """Its editor gives the agreed figures, and no other."""
        return bool(self.figures) and member.figures == self.figures

    def is_dissent(self, member: Member) -> bool:
        """Its editor gives another figure than the rest do."""
        return bool(self.figures and member.new_figures) and self.figures.isdisjoint(member.figures)

    @cached_property
    def agreeing(self) -> list[Member]:
        return [member for member in self.recent if not self.is_dissent(member)]

    @cached_property
    def swaps(self) -> list[Swap]:
        """The commonest first. Each is more than one editor's and customer's, or else only writes the agreed figure."""
        made: defaultdict[tuple[str, str], list[tuple[Swap, Member]]] = defaultdict(list)
        for member in self.agreeing:
            for swap in dict.fromkeys(member.swaps):
                if any(swap) and all(is_quotable(side, member.reply) for side in swap):
                    made[swap.old.lower(), swap.new.lower()].append((swap, member))

        def is_shared(uses: list[tuple[Swap, Member]]) -> bool:
            swap, member = uses[0]
            is_figure = all(figures(side) and is_only_figures(UNIT.sub("", side).lstrip("$€£¥")) for side in swap)
            is_agreed = is_figure and self.has_its_figures(member)
            return is_agreed or support(member.reply for _, member in uses) >= min(2, self.least)

        shared = sorted(filter(is_shared, made.values()), key=len, reverse=True)
        return [Counter(swap for swap, _ in uses).most_common(1)[0][0] for uses in shared]

    @cached_property
    def is_swap(self) -> bool:
        """Whether editors often change the same few words, and no more."""
        olds = {swap.old.lower() for swap in self.swaps}
        return mostly(self.recent, lambda member: any(swap.old.lower() in olds for swap in member.swaps), 1 - MOST)

    @cached_property
    def brings(self) -> bool:
        return mostly(self.recent, lambda member: member.carrying)

    @cached_property
    def cuts_sentences(self) -> bool:
        is_replaced = self.brings or (self.is_swap and self.swaps[0].new)
        return not is_replaced and mostly(self.recent, lambda member: member.cut)

    def _usual(self, terms: Iterable[Iterable[str]]) -> list[str]:
        counts = Counter(term for member_terms in terms for term in member_terms if " " not in term)
        return [term for term, count in counts.items() if count >= USUAL * len(self.recent)]

    @cached_property
    def usual_losses(self) -> list[str]:
        """The words and figures that most of its edits take out."""
        return self._usual(member.lost for member in self.recent)

    @cached_property
    def usual_gains(self) -> list[str]:
        return self._usual(member.gained for member in self.recent)

    def lines_with(self, terms: Iterable[str]) -> int:
        """How many lines of its replies' sources have all of these."""
        wanted = set(terms)
        return len(
            {line.text for member in self.recent for _, line in member.lines if wanted <= terms_of(line.text).keys()}
        )

    @cached_property
    def line(self) -> tuple[Source, Line] | None:
        """The line of a source that most of its edits go against, however their drafts word it."""
        against, nearness, pairs = Counter[str](), Counter[str](), {}
        for member in self.recent:
            claimed = {change["source_says"] for change in member.changes if change["source_verdict"]}
            for source, line in dict.fromkeys(member.lines):
                contradicting = [
                    sentence for sentence in member.said if line.text in claimed or member.contradicts(sentence, line)
                ]
                if contradicting:
                    against[line.text] += 1
                    nearness[line.text] += round(100 * line.nearness(subjects(contradicting[0].text)))
                    pairs[line.text] = source, line
        fit = [text for text, count in against.items() if count >= MOST * len(self.recent)]
        if not self.brings:  # then a line without what goes only speaks of the same subject
            losses = set(self.usual_losses)
            fit = [text for text in fit if len(losses & terms_of(text).keys()) >= USUAL * len(losses)]
        return pairs[max(fit, key=nearness.__getitem__)] if fit else None

    @cached_property
    def subjects(self) -> frozenset[str]:
        """The stems that `least` editors' changed sentences have."""
        shared = shared_words(
            [(member.reply, [sentence.text for sentence in member.changed]) for member in self.recent]
        )
        return frozenset(word for word, count in shared.items() if count >= self.least and not figures(word))

    @cached_property
    def topic(self) -> frozenset[str]:
        """The stems that most of its drafts have."""
        drafts = shared_words([(member.reply, [member.reply.draft]) for member in self.recent])
        return frozenset(
            word for word, count in drafts.items() if count >= MOST * breadth(member.reply for member in self.recent)
        )

    @cached_property
    def sentence(self) -> str | None:
        """What its editors write, in the words of one of them. Against a line, it speaks of what the line does."""
        quoted: list[Quoted] = [(member.reply, member.carrying) for member in self.agreeing]
        if not self.line:
            return typical(quoted, frozenset(self.habit.comes), self.topic)
        source, line = self.line
        # What the source's other lines say needs no saying again.
        others = frozenset().union(*(other.words | other.figures for other in lines_of(source.text))) - line.words
        quoted = [
            (member.reply, [text for text in member.written if text in member.carrying or subjects(text) & line.words])
            for member in self.agreeing
        ]
        return typical(quoted, line.words.union(self.habit.comes), self.topic - line.words, others)

    @cached_property
    def unwanted(self) -> str | None:
        """What its drafts say, in the words of one of them."""
        quoted = [(member.reply, [sentence.text for sentence in member.said]) for member in self.recent]
        return typical(quoted, frozenset(self.habit.goes))

    @cached_property
    def corrected(self) -> str | None:
        """A sentence as its editors left it, for a change that brings in no word of its own."""
        return typical([(member.reply, member.written) for member in self.agreeing], frozenset(self.habit.comes))

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The stems and figures that it supports: those that its editors wrote for more than one customer."""
        shared = shared_words([(member.reply, member.written) for member in self.agreeing])
        return frozenset(word for word, count in shared.items() if count >= (self.least if figures(word) else 2))


def members_of(habit: Habit, replies: Iterable[MinedReply]) -> list[Member]:
    return [Member(reply, habit, numbers) for reply in replies if (numbers := habit.changes_in(reply))]
