"""The tokens that editors keep replacing, by the tokens before them, and what they write instead."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Indel

from feedback_pipeline.text.words import TOKEN
from feedback_pipeline.training.budget import Draw
from feedback_pipeline.training.encoding import ChatEncoder, Encoded, Sample
from feedback_pipeline.training.team_changes import MIN_EDITS, TeamChanges

NO_TOKEN = -1
_CONTEXT = 2  # the most tokens before a substitution that it is known by
_MIN_SHARE = 0.65  # the share of the editors who must replace a token in its context

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class ChangedRun:
    """Tokens of the fix that the editor wrote. After a pure deletion there are none."""

    start: int
    end: int
    removed: list[int]

    @property
    def positions(self) -> range:
        """Where the fix parts from the original. After a pure deletion, that is the next token that was kept."""
        return range(self.start, max(self.end, self.start + 1))


@dataclass(frozen=True)
class StatementSpan:
    """One of the team's statements in a reply. Its first token may be the space before it."""

    number: int
    positions: range


def changed_runs(encoded: Encoded) -> Iterator[ChangedRun]:
    fix, original = encoded.chosen, encoded.rejected
    if not original:
        return
    old = new = 0
    for i, j, size in Indel.opcodes(original, fix).as_matching_blocks():
        if (i, j) != (old, new):
            # "A. B." is aligned with "A." as well by adding ". B" as " B.", but the model parts ways after the stop.
            shift = 0
            while shift < size and (i == old or j == new) and original[old + shift] == fix[new + shift]:
                shift += 1
            if j + shift < len(fix):
                yield ChangedRun(new + shift, j + shift, original[old + shift : i + shift])
        old, new = i + size, j + size


def _contexts(ids: Sequence[int], position: int) -> list[Tokens]:
    """The tokens before a position, from none to the most. The start of the reply counts as one."""
    before = (NO_TOKEN, *ids[max(position - _CONTEXT, 0) : position])
    return [before[len(before) - size :] for size in range(min(len(before), _CONTEXT) + 1)]


def _substitutions_in(ids: Sequence[int], run: ChangedRun) -> Iterator[tuple[Tokens, int, int]]:
    """Each context of a change, with a token that the model would put next and the one that the editor put."""
    for context in _contexts(ids, run.start) if run.removed else ():
        yield context, run.removed[0], ids[run.start]
    # "issues you may have" became "problems", and from there the model would still go on with "you may have".
    for token in set(run.removed[1:]) - {ids[run.end]} if run.start < run.end else ():
        for context in _contexts(ids, run.end)[1:]:
            yield context, token, ids[run.end]


def _usual_replacements(
    substituted: dict[tuple[Tokens, int], Counter[int]], replies: list[list[int]]
) -> dict[Tokens, dict[int, int]]:
    passed = Counter(
        (context, token)
        for ids in replies
        for position, token in enumerate(ids)
        for context in _contexts(ids, position)
        if (context, token) in substituted
    )
    replacements: defaultdict[Tokens, dict[int, int]] = defaultdict(dict)
    for (context, token), taken in substituted.items():
        if taken.total() >= max(MIN_EDITS, _MIN_SHARE * (taken.total() + passed[context, token])):
            replacements[context][token] = taken.most_common(1)[0][0]
    return dict(replacements)


class TokenSubstitutions:
    """What a dataset's edits do token by token: replacements, banned tokens, and how statements open."""

    def __init__(self, draws: Sequence[Draw], team: TeamChanges, encoder: ChatEncoder) -> None:
        self._team, self._encoder = team, encoder
        self._openings = self._read_openings({draw.sample["sample_id"]: draw for draw in draws}.values())
        substituted: defaultdict[tuple[Tokens, int], Counter[int]] = defaultdict(Counter)
        written = Counter[tuple[Tokens, int]]()
        self._banned: defaultdict[Tokens, set[int]] = defaultdict(set)
        # A reply counts once, however often it is drawn or recombined.
        distinct = {draw.sample["event_id"]: draw for draw in draws}.values()
        for draw in (draw for draw in distinct if draw.encoded.rejected):
            ids, original = draw.encoded.chosen, draw.encoded.rejected
            stated = {position for span in self.statements(draw.sample) for position in span.positions}
            for run in (run for run in changed_runs(draw.encoded) if run.start not in stated):
                written.update((_contexts(ids, at)[-1], ids[at]) for at in run.positions)
                for context, old, new in _substitutions_in(ids, run):
                    substituted[context, old][new] += 1
            for phrase, last_word in self.unwanted(draw.sample, "rejected"):
                self._banned[tuple(original[phrase.start : last_word][-_CONTEXT:])].add(original[last_word])
        self._replacements = _usual_replacements(substituted, [draw.encoded.chosen for draw in distinct])
        self._written = {place for place, count in written.items() if count >= MIN_EDITS}

    def _read_openings(self, draws: Iterable[Draw]) -> dict[tuple[int, Tokens], int]:
        """For each statement and the token before it, the first token of the best wording that stood there."""
        found: defaultdict[tuple[int, Tokens], Counter[tuple[int, int]]] = defaultdict(Counter)
        for draw in draws:
            ids, text = draw.encoded.chosen, draw.sample["chosen"] or ""
            for span in self.statements(draw.sample):
                number, positions = span.number, span.positions
                taught = self._team.statements[number].taught
                rank = next((rank for rank, wording in enumerate(taught) if wording in text), len(taught))
                found[number, _contexts(ids, positions[0])[1]][rank, ids[positions[0]]] += 1
        return {place: min(counts, key=lambda one: (one[0], -counts[one]))[1] for place, counts in found.items()}

    def at(self, ids: Sequence[int], position: int) -> dict[int, int]:
        """The tokens that the team wouldn't let stand at a position, each with the one that it puts there."""
        return {
            old: new for context in _contexts(ids, position) for old, new in self._replacements.get(context, {}).items()
        }

    def banned_tokens(self, ids: Sequence[int], position: int) -> set[int]:
        """The tokens that would complete a phrase that the team takes out."""
        return {token for context in _contexts(ids, position) for token in self._banned.get(context, ())}

    def is_habitual(self, ids: Sequence[int], position: int) -> bool:
        """Editors keep writing this token here, so it is theirs even in a reply that already had it."""
        return (_contexts(ids, position)[-1], ids[position]) in self._written

    def opening(self, statement: int, ids: Sequence[int], position: int) -> int:
        return self._openings[statement, _contexts(ids, position)[1]]

    def statements(self, sample: Sample) -> list[StatementSpan]:
        text, offsets = self._encoder.placed(sample, "chosen")
        starts, ends = zip(*offsets, strict=True)
        return [
            StatementSpan(number, range(bisect(ends, len(text[:start].rstrip())), bisect(starts, end - 1)))
            for start, end, number in self._team.statements_in(text)
        ]

    def unwanted(self, sample: Sample, side: str) -> Iterator[tuple[range, int]]:
        """The positions of each phrase that the team usually takes out, and where its last word starts."""
        text, offsets = self._encoder.placed(sample, side)
        starts, ends = zip(*offsets, strict=True)
        for start, end in self._team.unwanted_in(text):
            *_, last_word = TOKEN.finditer(text, start, end)
            yield range(bisect(ends, start), bisect(starts, end - 1)), bisect(ends, last_word.start())
