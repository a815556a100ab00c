"""The one test of whether a term goes or comes more often than rewriting explains, and on what occasion.

Each edit has its own chance of losing or gaining a term, by how much it rewrote. The evidence is the likelihood ratio
of a habit on top of that chance to the chance alone. Such ratios are e-values, so e-BH (Wang and Ramdas, 2022) holds
the share of false finds down, however much the terms depend on each other.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from feedback_pipeline.edits.mining.terms import Parts, family, says_something

USUAL = 0.5
"""The share of its occasions on which the average editor must make a change for it to be the team's way."""
NEARLY_ALL = 0.9
"""The share of all replies from which something is done to a reply whatever it says."""

AND = " && "

_HABIT_RATES = np.array([0.25, 0.5, 0.9])  # how often a habit shows in one term. The evidence is the mean over these.
_FALSE_DISCOVERY_RATE = 0.1  # a bound, which e-values seldom come near
_PRIOR_TERMS, _PRIOR = 2000, 30  # a desk's, and a draft's or a term's, so that a few cases aren't the norm
_UNTOUCHED = 0.25  # what a reply counts for against a habit if nothing in it was changed: it may not have been read
_TRIED_CUES = 24  # for each term, those that overlap its edits most
_READ_HITS = 100  # the newest edits of a term, in which its cues are looked for

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Probabilities = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Seen:
    """A reply that an editor dealt with, whether or not they changed it."""

    editor: str | None
    """Those without an id may all be one person, and count as one."""
    customer: str
    week: int = 0
    sentences: tuple[frozenset[str], ...] = ()
    """The terms of each sentence of the draft."""
    asked: frozenset[str] = frozenset()
    lost: Parts = field(default_factory=dict)
    gained: Parts = field(default_factory=dict)
    trust: float = 1
    touching: frozenset[tuple[int, int]] = frozenset()
    """Each two changes with no word between them, both ways round."""

    @cached_property
    def had(self) -> frozenset[str]:
        return frozenset().union(*self.sentences)

    @cached_property
    def _losses(self) -> list[int]:
        return [len(terms.intersection(self.lost)) for terms in self.sentences]

    def chance_of_losing(self, term: str, usual: float, experience: float) -> float:
        """By how much of the draft went. Its own sentence counts at that rate, so that a habit doesn't hide itself.

        A short draft may be all habit, so its rate is drawn to the `usual` one. So may a small desk's few replies be:
        its `experience`, from 0 to 1, is how far the rate is believed.
        """
        sizes = list(map(len, self.sentences))
        places = [n for n, terms in enumerate(self.sentences) if term in terms]
        rate = (max(sum(self._losses), 1) + _PRIOR * usual) / (sum(sizes) + _PRIOR)
        lost = sum(self._losses) + sum(sizes[n] * rate * experience - self._losses[n] for n in places)
        return float(1 - (1 - lost / (sum(sizes) + 1)) ** len(places))


@dataclass(frozen=True)
class Effect:
    """One term that editors take out (`goes`) or bring in."""

    term: str
    goes: bool
    cues: tuple[str, ...] = ()
    """Its occasion is a reply with any of these, each a term or two with `AND`. With none, it is always."""
    evidence: float = 0
    """The logarithm of the e-value, less the cost of having searched for the term and its cues."""

    @property
    def is_informative(self) -> bool:
        return says_something(self.term, comes=not self.goes)

    def changes_in(self, reply: Seen) -> frozenset[int]:
        return (reply.lost if self.goes else reply.gained).get(self.term, frozenset())

    def is_due(self, had: frozenset[str], asked: frozenset[str]) -> bool:
        is_cued = not self.cues or any(
            all(term in had or term in asked for term in cue.split(AND)) for cue in self.cues
        )
        return is_cued and (self.term in had) == self.goes


def support(replies: Iterable[Seen]) -> float:
    """How many editors stand behind a change, by their trust, or how many customers if those are fewer."""
    replies = list(replies)
    editors = {reply.editor: reply.trust if reply.editor else 1 for reply in replies}
    return min(sum(editors.values()), len({reply.customer for reply in replies}))


def _log_evidence(occasions: NDArray[np.bool_], hits: Rows, chances: Probabilities) -> Probabilities:
    """For each row of `occasions`, which marks some replies. `chances` are those of the `hits` without a habit."""
    made = occasions[:, hits]
    misses = np.count_nonzero(occasions, axis=1) - np.count_nonzero(made, axis=1)
    ratios = made @ np.log1p(np.outer(1 / chances - 1, _HABIT_RATES)) + np.outer(misses, np.log1p(-_HABIT_RATES))
    return np.asarray(np.logaddexp.reduce(ratios, axis=1) - math.log(len(_HABIT_RATES))).round(6)


def _costs(terms: Iterable[str]) -> dict[str, float]:
    """The multiple-testing penalty of each term, in nats: it grows with the number of terms in its family."""
    sizes = Counter(map(family, terms := list(terms)))
    return {term: math.log(len(sizes) * sizes[family(term)]) for term in terms}


def _ranked(effects: Iterable[Effect]) -> list[Effect]:
    return sorted(effects, key=lambda effect: (-round(effect.evidence, 6), not effect.is_informative, effect.term))


def _significant(effects: Iterable[Effect]) -> list[Effect]:
    """Those that e-BH accepts, strongest first."""
    ranked = _ranked(effects)
    passing = (n for n, effect in enumerate(ranked, start=1) if effect.evidence >= -math.log(_FALSE_DISCOVERY_RATE * n))
    return ranked[: max(passing, default=0)]


def _rows_of(terms: Iterable[Iterable[str]], least: int) -> dict[str, Rows]:
    rows = defaultdict(list)
    for number, row_terms in enumerate(terms):
        for term in row_terms:
            rows[term].append(number)
    return {term: np.array(rows[term]) for term in sorted(rows) if len(rows[term]) >= least}


class Desk:
    """One assistant's replies in time order, indexed by their terms. `least` is the `support` that a habit needs."""

    def __init__(self, replies: Sequence[Seen], least: int) -> None:
        self.replies, self.least = replies, least
        self._had, self._weeks = _rows_of((r.had for r in replies), 1), np.array([r.week for r in replies])
        self._cues = self._had | _rows_of((r.asked for r in replies), 1)
        self._cue_costs = _costs(cue for cue, rows in self._cues.items() if len(rows) > 1)
        self._cue_names = list(self._cue_costs)
        self._cue_counts = np.array([len(self._cues[cue]) for cue in self._cue_names])
        places = {cue: at for at, cue in enumerate(self._cue_names)}
        self._cues_of = [np.array([places[c] for c in r.had | r.asked if c in places], dtype=np.intp) for r in replies]
        numbers: dict[str | None, int] = {}
        self._editors = np.array([numbers.setdefault(r.editor, len(numbers)) for r in replies], dtype=np.intp)
        # What an edit brings in is no measure of its rewriting, or a habit of adding a sentence would explain itself.
        self._gains = np.array([len(r.lost) for r in replies]) + sum(len(r.gained) for r in replies) / len(replies)
        self._weights = np.array([1 if r.lost or r.gained else _UNTOUCHED for r in replies])
        terms = max(1, sum(len(r.had) for r in replies))
        self._rewriting = sum(len(r.lost) for r in replies) / terms, terms / (terms + _PRIOR_TERMS)
        self._all_gains = self._gains.sum() + _PRIOR_TERMS
        self._hits = {
            (term, goes): rows
            for goes in (True, False)
            for term, rows in _rows_of((r.lost if goes else r.gained for r in replies), 2).items()
        }
        self._tested = [key for key, rows in self._hits.items() if self.is_supported(rows)]
        self._costs = _costs(term for term, _ in self._tested)

    def is_supported(self, rows: Iterable[int]) -> bool:
        return support(self.replies[row] for row in rows) >= self.least

    def mask(self, rows: Iterable[int] | Rows) -> Mask:
        mask = np.zeros(len(self.replies), dtype=bool)
        mask[rows if isinstance(rows, np.ndarray) else list(rows)] = True
        return mask

    def count(self, terms: Iterable[str]) -> int:
        """The replies with any of the terms, or 1 if there are none."""
        return max(1, len({row for term in terms for row in self._cues.get(term, ())}))

    def _rows(self, cue: str) -> Rows:
        return reduce(np.intersect1d, (self._cues[term] for term in cue.split(AND)))

    def hits(self, effect: Effect) -> Rows:
        """The replies where its term went or came, on any occasion."""
        return self._hits[effect.term, effect.goes]

    def occasions(self, effect: Effect) -> Mask:
        could = self.mask(self._had.get(effect.term, ()))
        could = could if effect.goes else ~could
        return could & self.mask(np.concatenate([self._rows(cue) for cue in effect.cues])) if effect.cues else could

    def rate(self, made: Mask, occasions: Mask) -> float:
        """The share of its occasions on which the average editor made a change, so that no busy one outweighs."""
        occasions = occasions & self._since(np.flatnonzero(made))
        met = np.bincount(self._editors[occasions], self._weights[occasions])
        did = np.bincount(self._editors[occasions & made], minlength=len(met))
        return float(np.average(did[met > 0] / met[met > 0], weights=met[met > 0].clip(max=1))) if len(met) else 0.0

    def _since(self, hits: Rows) -> Mask:
        """Those who let a reply stand in the weeks before a change got going may have been right at the time."""
        return self._weeks >= (self._weeks[hits[len(hits) // 4]] if len(hits) else 0)

    def _chances(self, effect: Effect, hits: Rows) -> Probabilities:
        if effect.goes:
            return np.array([self.replies[row].chance_of_losing(effect.term, *self._rewriting) for row in hits])
        return np.asarray(-np.expm1(-self._gains[hits] * len(hits) / self._all_gains))

    def _likely_cues(self, term: str, hits: Rows) -> list[str]:
        cues, counts = np.unique(np.concatenate([self._cues_of[row] for row in hits[-_READ_HITS:]]), return_counts=True)
        overlap = np.where(counts > 1, counts**3 / self._cue_counts[cues], 0)
        likely = (self._cue_names[cues[at]] for at in np.argsort(-overlap, kind="stable")[:_TRIED_CUES] if overlap[at])
        # Of equals, one that says something makes the plainer occasion.
        return sorted((cue for cue in likely if cue != term), key=lambda cue: not says_something(cue))

    def _cued(self, effect: Effect, hits: Rows, could: Mask, chances: Probabilities) -> Effect:
        """With the cues that explain its hits best, chosen one by one while each pays for having been searched for."""
        likely, left = self._likely_cues(effect.term, hits), could.copy()
        having = np.array([self.mask(self._cues[cue]) for cue in likely])
        costs = [self._cue_costs[cue] for cue in likely]

        def gains(occasions: NDArray[np.bool_]) -> Probabilities:
            made = np.count_nonzero(occasions[:, hits], axis=1)
            least_share = USUAL if effect.goes else 0
            is_fit = made >= np.maximum(2, least_share * np.count_nonzero(occasions, axis=1))
            return np.where(is_fit, _log_evidence(occasions, hits, chances) - costs, -np.inf)

        while likely and (alone := gains(having & left)).max() > -np.inf:
            options = {likely[alone.argmax()]: alone.max()}
            widest = np.lexsort((alone, np.count_nonzero((having & left)[:, hits], axis=1)))[-1]
            for first in (alone.argmax(), widest):
                both = gains(having & left & having[first]) - costs[first]
                options[likely[first] + AND + likely[both.argmax()]] = both.max()
            if options[best := max(options, key=options.__getitem__)] <= 0:
                break
            effect = replace(effect, cues=(*effect.cues, best), evidence=effect.evidence + options[best])
            left[self._rows(best)] = False
        return effect

    def tested(self, term: str, goes: bool, explained: Iterable[int] = ()) -> Effect | None:
        """With the occasion that fits best, on the replies that aren't `explained` already: always, or some cues."""
        effect = Effect(term, goes, (), -self._costs[term])
        could = self.occasions(effect) & ~self.mask(explained)
        if not len(hits := self.hits(effect)[could[self.hits(effect)]]):
            return None
        made, chances, could = self.mask(hits), self._chances(effect, hits), could & self._since(hits)
        if self.rate(made, could) < USUAL:
            return self._on_occasion(effect, hits, could, chances)
        always = replace(effect, evidence=effect.evidence + _log_evidence(could[None], hits, chances)[0])
        cued = None if goes else self._on_occasion(effect, hits, could, chances)
        if cued and self.passes_unpenalised(cued) and self.occasions(cued)[could].mean() < USUAL:
            return replace(cued, evidence=max(cued.evidence, always.evidence))
        return always

    def _on_occasion(self, effect: Effect, hits: Rows, could: Mask, chances: Probabilities) -> Effect | None:
        made = self.mask(hits)
        chances = chances.clip(len(hits) / (could.sum() + _PRIOR))  # a cue must beat the term's own rate too
        if _log_evidence(made[None], hits, chances)[0] + effect.evidence <= 0:  # not even a perfect cue would show it
            return None
        effect = self._cued(effect, hits, could, chances)
        could = could & self.occasions(effect)
        # What goes is in the draft's words. What comes may be said in several ways, each of them less than usual.
        is_usual = effect.cues and self.rate(made, could) >= (USUAL if effect.goes else _HABIT_RATES[0] / 2)
        return effect if is_usual and self.is_supported(np.flatnonzero(made & could)) else None

    def passes_unpenalised(self, effect: Effect) -> bool:
        """Whether it passes without its term's multiple-testing penalty, as when a known habit suggested the term."""
        return effect.evidence + self._costs[effect.term] >= -math.log(_FALSE_DISCOVERY_RATE)

    def effects(self) -> tuple[list[Effect], list[Effect]]:
        """The significant effects, strongest first, and the others for which `passes_unpenalised` holds."""
        every = list(filter(None, (self.tested(*key) for key in self._tested)))
        shown = _significant(every)
        return shown, [effect for effect in _ranked(every)[len(shown) :] if self.passes_unpenalised(effect)]

    def quirks(self) -> list[Effect]:
        """What a few editors keep doing and the rest don't. It is the same test, and its cues are those editors."""
        found, costs = [], _costs(term for term, _ in self._hits)
        for (term, goes), hits in self._hits.items():
            if (times := np.bincount(self._editors[hits])).max() < 2:
                continue
            could = self.occasions(Effect(term, goes))
            met = np.bincount(self._editors[could])
            editors = np.flatnonzero(times >= np.maximum(2, _HABIT_RATES[0] * met[: len(times)]))
            if 2 * times[editors].sum() <= len(hits) or len(editors) > _HABIT_RATES[0] * np.count_nonzero(met):
                continue
            could &= np.isin(self._editors, editors)
            if None not in (names := dict.fromkeys(self.replies[row].editor for row in hits[could[hits]])):
                evidence = _log_evidence(could[None], hits, self._chances(Effect(term, goes), hits))[0]
                found.append(Effect(term, goes, tuple(map(str, names)), evidence - costs[term]))
        return _significant(found)
