"""The parts of an edit that are whole sentences: cut, added, or put in the place of others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from feedback_pipeline.edits.cutting import frames
from feedback_pipeline.edits.cutting.alignment import Sentence, SentenceGroup
from feedback_pipeline.edits.cutting.frames import Role
from feedback_pipeline.edits.cutting.hunks import Place, trimmed
from feedback_pipeline.edits.cutting.sides import MAX_SCATTERED, Part, Side, Sides
from feedback_pipeline.edits.kinds import Shape
from feedback_pipeline.edits.roles import LineRole, Roles

Stretch = tuple[int, int]


@dataclass(frozen=True)
class _Group:
    """Neighbours with one role."""

    role: Role
    stretches: list[Stretch]


@dataclass(frozen=True)
class _Run:
    """One side's sentences, between the end of the kept one before and the start of the kept one after."""

    side: Side
    sentences: list[Sentence]
    left: int | None
    right: int | None

    def prefers_left(self) -> bool:
        """Whether the gap before is the weaker one, so that a paragraph break outlives the sentences."""
        if self.left is None or self.right is None:
            return self.left is not None
        text, first, last = self.side.text, self.sentences[0].lead, self.sentences[-1].end
        return text.count("\n", self.left, first) <= text.count("\n", last, self.right)

    def anchor(self, takes_left: bool) -> int:
        if takes_left:
            return self.left or 0
        return self.sentences[0].lead if self.sentences else self.right or self.side.start

    def groups(self, roles: list[Role], takes_left: bool) -> list[_Group]:
        """Each sentence takes one of the gaps beside it along, so that it can be cut or added alone."""
        if not self.sentences:
            return []
        if takes_left:
            cuts = [self.left or 0, *(sentence.end for sentence in self.sentences)]
        else:
            cuts = [*(sentence.lead for sentence in self.sentences), self.right or self.sentences[-1].end]
        runs = [list(run) for _, run in groupby(enumerate(roles), key=lambda pair: pair[1].name)]
        return [_Group(run[0][1], [(cuts[n], cuts[n + 1]) for n, _ in run]) for run in runs]


def _shape_of(role: Role, of_content: Shape) -> Shape:
    return of_content if role.name == LineRole.CONTENT else Shape(role.name)


def _added(text: str, groups: list[_Group], at: int, is_block: bool) -> Iterator[Part]:
    for group in groups:
        role, stretches = group.role, group.stretches
        # A paragraph, or each of a few sentences, may be someone else's.
        is_apart = role.name in (LineRole.CONTENT, LineRole.COURTESY) and len(stretches) <= MAX_SCATTERED
        joined = stretches[:1]
        for start, end in stretches[1:]:
            if is_apart or "\n\n" in text[max(0, start - 2) : start + 2]:
                joined.append((start, end))
            else:
                joined[-1] = (joined[-1][0], end)
        shape = _shape_of(role, Shape.BLOCK if is_block else Shape.SENTENCE)
        yield from (Part(shape, [Place(at, at, c, d)], (at, at), role.certainty) for c, d in joined)


def unmatched_parts(
    sides: Sides, aligned: SentenceGroup, before: SentenceGroup | None, after: SentenceGroup | None, roles: Roles
) -> Iterator[Part]:
    if aligned.old and aligned.new and not before:
        aligned = replace(aligned, new=frames.with_greeting_apart(sides.new, aligned.new, roles))
    old = _Run(sides.old, aligned.old, before.old[-1].end if before else None, after.old[0].lead if after else None)
    new = _Run(sides.new, aligned.new, before.new[-1].end if before else None, after.new[0].lead if after else None)
    takes_left, edge = (new if aligned.new else old).prefers_left(), frames.edge_of(sides, before, after, roles)

    def groups(run: _Run) -> list[_Group]:
        if before or after:
            return run.groups(frames.roles_of_run(run.side, run.sentences, edge, roles), takes_left)
        return run.groups(frames.roles_of_all(run.side, run.sentences, roles), takes_left)

    old_at, new_at, waiting = old.anchor(takes_left), new.anchor(takes_left), groups(new)
    is_block = edge is not None and bool(waiting) and "\n" in new.side.text[new_at : waiting[-1].stretches[-1][1]]
    for cut in groups(old):
        role, stretches = cut.role, cut.stretches
        start, old_at = stretches[0][0], stretches[-1][1]
        # What answers in the old and what answers in the new are one rewrite. So are two greetings or signatures.
        twin = next((n for n, group in enumerate(waiting) if group.role.name == role.name), None)
        if twin is None:
            for a, b in stretches if len(stretches) <= MAX_SCATTERED else [(start, old_at)]:
                yield Part(_shape_of(role, Shape.SENTENCE), [Place(a, b, new_at, new_at)], (a, b), role.certainty)
            continue
        yield from _added(new.side.text, waiting[:twin], start, False)
        other, waiting = waiting[twin], waiting[twin + 1 :]
        new_at = other.stretches[-1][1]
        place = trimmed(old.side.text, new.side.text, Place(start, old_at, other.stretches[0][0], new_at))
        shape = _shape_of(role, Shape.REWRITE)
        part = Part(shape, [place], (start, old_at), min(role.certainty, other.role.certainty))
        yield from frames.apart_from_name(sides, part) if shape == Shape.GREETING else [part]
    yield from _added(new.side.text, waiting, old_at, is_block)
