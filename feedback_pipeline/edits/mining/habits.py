"""Gathering the terms that go and come together into habits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from feedback_pipeline.edits.mining.evidence import NEARLY_ALL, USUAL, Desk, Effect, Mask, Seen
from feedback_pipeline.edits.mining.terms import is_figure, says_something

MOST = 2 / 3
"""The share from which a thing is so of a pattern as a whole: two for every one that it isn't so of."""

Changes = Mapping[int, frozenset[int]]
"""The numbers of some changes, by their reply's place in a desk."""


@dataclass(eq=False)
class Habit:
    """Something that several editors, for several customers, take out or bring in on some occasion."""

    signs: list[Effect] = field(default_factory=list)
    """Each is enough to show it in an edit. The strongest is first."""
    effects: list[Effect] = field(default_factory=list)
    """All of its terms, with those that also go and come for other reasons."""

    @property
    def goes(self) -> list[str]:
        return [effect.term for effect in self.effects if effect.goes]

    @property
    def comes(self) -> list[str]:
        return [effect.term for effect in self.effects if not effect.goes]

    def changes_in(self, reply: Seen) -> frozenset[int]:
        """The numbers of the reply's changes that are a case of it."""
        if not any(effect.changes_in(reply) and effect.is_due(reply.had, reply.asked) for effect in self.signs):
            return self._restatements(reply)
        informative = (effect for effect in self.effects if effect in self.signs or effect.is_informative)
        numbers = frozenset(number for effect in informative for number in effect.changes_in(reply))
        beside = {other for number, other in reply.touching if number in numbers}
        return numbers.union(*(beside.intersection(effect.changes_in(reply)) for effect in self.effects if beside))

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(term for term in self.comes if " " not in term and says_something(term))

    def _restatements(self, reply: Seen) -> frozenset[int]:
        """On another occasion, the changes that bring in several of its words and little else."""
        if len(its_words := self._words.intersection(reply.gained)) < 2 or self.goes:
            return frozenset()
        words = (term for term in reply.gained if " " not in term and says_something(term))
        its, every = (
            Counter(number for term in terms for number in reply.gained[term]) for terms in (its_words, words)
        )
        return frozenset(number for number, count in its.items() if count >= max(2, MOST * every[number]))

    def is_needed(self, had: frozenset[str], asked: frozenset[str]) -> bool:
        """Whether any reply, with these terms and to a request with those, would still need the change."""
        is_said = any(sign.term in had for sign in self.signs if not sign.goes)
        return any(sign.is_due(had, asked) and (sign.goes or not is_said) for sign in self.signs)


class _HabitBuilder:
    def __init__(self, desk: Desk) -> None:
        self.desk, self.habit = desk, Habit()
        self.changes: dict[int, frozenset[int]] = {}
        self.occasions: Mask = desk.mask(())

    def add(self, effect: Effect, changes: Changes) -> None:
        if changes and self.habit.signs and self.occasions[list(changes)].mean() < MOST and not effect.cues:
            # Elsewhere it goes for another habit's sake.
            effect = replace(effect, cues=self.habit.signs[0].cues)
            changes = _changes(self.desk, effect)
        self.habit.effects.append(effect)
        if changes:
            self.habit.signs.append(effect)
            self.occasions |= self.desk.occasions(effect)
        for row, numbers in changes.items():
            beside = {other for number, other in self.desk.replies[row].touching if number in numbers}
            self.changes[row] = self.changes.get(row, frozenset()) | numbers | beside

    def shared(self, changes: Changes) -> list[int]:
        return [row for row, numbers in changes.items() if not numbers.isdisjoint(self.changes.get(row, ()))]

    def is_usual(self) -> bool:
        made = self.desk.mask(self.changes)
        return self.desk.rate(made, self.desk.occasions(self.habit.signs[0]) | made) >= USUAL

    def is_other_half(self, effect: Effect, rows: Iterable[int]) -> bool:
        """An editor may cut a wrong sentence in one place, and write the right one in another."""
        rows, its_rows = set(rows), self.changes.keys()
        is_lacking = not (self.habit.goes if effect.goes else self.habit.comes)
        is_worded = effect.is_informative and self.habit.signs[0].is_informative
        return is_lacking and is_worded and len(rows & its_rows) > USUAL * len(rows | its_rows)

    def has_occasion_of(self, effect: Effect) -> bool:
        due = self.desk.occasions(effect)
        return bool((due & self.occasions).sum() > USUAL * min(due.sum(), self.occasions.sum()))

    def is_other_wording(self, effect: Effect, rows: Iterable[int]) -> bool:
        """On one occasion, editors bring in either this or that."""
        is_instead = len(self.changes.keys() & (rows := set(rows))) < (1 - MOST) * len(rows)
        lead = self.habit.signs[0]
        is_alike = not (effect.goes or lead.goes) and bool(effect.cues) == bool(lead.cues)
        return is_alike and is_instead and self.has_occasion_of(effect)

    def completed(self) -> Habit:
        """With what most of its changes take out, where they are too few to show that by itself."""
        replies = self.desk.replies
        lost = Counter(
            term for row, numbers in self.changes.items() for term, its in replies[row].lost.items() if numbers & its
        )
        usual = (term for term, count in sorted(lost.items()) if count >= MOST * len(self.changes))
        if not self.habit.goes:
            self.habit.effects += [Effect(term, goes=True) for term in usual]
        return self.habit


def _changes(desk: Desk, effect: Effect) -> Changes:
    hits = desk.hits(effect)
    return {int(row): effect.changes_in(desk.replies[row]) for row in hits[desk.occasions(effect)[hits]]}


def _is_incidental(desk: Desk, effect: Effect, shown: Sequence[Effect]) -> bool:
    """A mark or a small word that goes or comes with the words of a few large habits. It would join them into one."""
    many = (1 - MOST) * len(desk.hits(effect))
    strong = (other for other in shown if len(desk.hits(other)) >= many and not (other.goes and other.cues))
    words = {
        other.term for other in strong if " " not in other.term and other.is_informative and not is_figure(other.term)
    }

    def has_company(reply: Seen) -> bool:
        terms, numbers = reply.lost if effect.goes else reply.gained, effect.changes_in(reply)
        return any(numbers <= terms[word] for word in words.intersection(terms))

    hits = [] if effect.is_informative else [desk.replies[row] for row in desk.hits(effect)[-30:]]
    return sum(map(has_company, hits)) > USUAL * len(hits)


def _join(desk: Desk, effect: Effect, nearest: _HabitBuilder, is_shown: bool) -> None:
    """It brings more edits only if both say something, and it holds on the replies that the habit doesn't have yet."""
    changes, others = _changes(desk, effect), desk.occasions(effect) & ~desk.mask(nearest.changes)
    if not effect.is_informative or not nearest.habit.signs[0].is_informative:
        nearest.add(effect, {})
    elif is_shown and len(effect.cues) < 2 and (effect.cues or desk.rate(desk.mask(changes), others) >= MOST):
        nearest.add(effect, changes)
    elif (rest := desk.tested(effect.term, effect.goes, nearest.changes)) and desk.passes_unpenalised(rest):
        changes = _changes(desk, rest)
        fits = nearest.has_occasion_of(rest) if rest.cues else desk.rate(desk.mask(changes), others) >= MOST
        nearest.add(rest, changes if fits else {})
    else:
        nearest.add(effect, {})


def footers(changes: Sequence[Iterable[str]], least: int) -> set[str]:
    """The keys of what is done to nearly every reply, whatever it says. `changes` has those of each reply."""
    counts = Counter(key for keys in changes for key in set(keys))
    return {key for key, count in counts.items() if count >= max(least, NEARLY_ALL * len(changes))}


def habits_of(desk: Desk) -> list[Habit]:
    """Each term joins the stronger one that most of its changes belong to, or must stand without those changes."""
    found: list[_HabitBuilder] = []
    shown, likely = desk.effects()
    for number, effect in enumerate(
        sorted(shown, key=lambda candidate: _is_incidental(desk, candidate, shown + likely)) + likely
    ):
        changes = _changes(desk, effect)
        nearest = max(found, key=lambda builder: len(builder.shared(changes)), default=None)
        shared = len(nearest.shared(changes)) if nearest else 0
        if nearest and shared >= MOST * len(changes):
            _join(desk, effect, nearest, number < len(shown))
            continue
        explained = [row for builder in found for row in builder.shared(changes)]
        alone = desk.tested(effect.term, effect.goes, explained) if explained else effect
        if alone and shown and alone.evidence >= shown[-1].evidence and (alone.goes or alone.is_informative):
            changes = _changes(desk, alone)
            homes = (
                builder
                for builder in found
                if builder.is_other_half(alone, changes) or builder.is_other_wording(alone, changes)
            )
            home = next(homes, None)
            if home is None:
                home = _HabitBuilder(desk)
                found.append(home)
            home.add(alone, changes)
        elif nearest and shared >= (1 - MOST if nearest.has_occasion_of(effect) else USUAL) * len(changes):
            _join(desk, effect, nearest, number < len(shown))
    return [builder.completed() for builder in found if builder.is_usual()]
