"""All the parts of an edit, with those that are one change gathered. Nothing here says whether a change is good."""

import re
from collections.abc import Iterator
from dataclasses import replace

from feedback_pipeline.edits.cutting.alignment import aligned_groups, sentences_of
from feedback_pipeline.edits.cutting.hunks import Place
from feedback_pipeline.edits.cutting.matched import matched_parts
from feedback_pipeline.edits.cutting.sides import Part, Side, Sides
from feedback_pipeline.edits.cutting.unmatched import unmatched_parts
from feedback_pipeline.edits.kinds import Shape
from feedback_pipeline.edits.roles import Roles
from feedback_pipeline.text.scripts import without_spaces, words_only

MAX_CHANGES = 40
"""The rest of a longer edit's words count as one rewrite."""

Identity = tuple[str, ...]

_GATHERED = (Shape.WORDS, Shape.SENTENCE, Shape.BLOCK, Shape.REWRITE, Shape.VALUE, Shape.FORMAT)
_SERIAL = re.compile(r"[0-9]{5,}|(?<=_)[0-9]+(?=\])")


def identity_of(part: Part, old: str, new: str) -> Identity:
    """Equal for the same change wherever it is made, and whichever ticket or list number it carries."""
    removed = "".join(old[place.a : place.b] for place in part.places).lower()
    added = "".join(new[place.c : place.d] for place in part.places).lower()
    if part.shape in (Shape.FORMAT, Shape.FOOTER, Shape.LINK):
        return part.shape, *(re.sub(r"[0-9]+", "#", without_spaces(side)) for side in (removed, added))
    if part.shape == Shape.VALUE:
        return part.shape, without_spaces(removed), without_spaces(added)
    return "", *(words_only(_SERIAL.sub("0", side)) or side.strip() for side in (removed, added))


def _every_part(sides: Sides, roles: Roles, customer_said: str) -> Iterator[Part]:
    every = list(aligned_groups(sides.old.sentences, sides.new.sentences))
    for before, aligned, after in zip([None, *every], every, [*every[1:], None], strict=False):
        if not aligned.match:
            yield from unmatched_parts(sides, aligned, before, after, roles)
            continue
        if before and before.match:
            a, b, c, d = gap = Place(before.old[-1].end, aligned.old[0].lead, before.new[-1].end, aligned.new[0].lead)
            if ("\n" in sides.old.text[a:b]) != ("\n" in sides.new.text[c:d]):
                yield Part(Shape.LINE_BREAK, [gap], (a, b))
        yield from matched_parts(sides, aligned, roles, customer_said)


def _with_moves(parts: list[Part], old: str, new: str) -> list[Part]:
    whole = {
        n: identity_of(part, old, new) for n, part in enumerate(parts) if part.shape in (Shape.SENTENCE, Shape.BLOCK)
    }
    cut = {removed: n for n, (_, removed, added) in whole.items() if not added}
    kept = dict(enumerate(parts))
    for n, (_, removed, added) in whole.items():
        if not removed and (origin := cut.pop(added, None)) is not None:
            kept[origin] = Part(Shape.MOVE, parts[origin].places + kept.pop(n).places, parts[origin].sentence)
    return list(kept.values())


def parts_of(old: str, new: str, within: Place, roles: Roles, customer_said: str) -> list[tuple[Identity, Part]]:
    """One change that is made in several places is one part."""
    a, b, c, d = within
    sides = Sides(Side(old, sentences_of(old, a, b)), Side(new, sentences_of(new, c, d)))
    found: dict[Identity, Part] = {}
    for part in _with_moves(list(_every_part(sides, roles, customer_said)), old, new):
        identity = identity_of(part, old, new)
        if identity not in found and len(found) >= MAX_CHANGES and part.shape in _GATHERED:
            identity, part = ("rewrite",), replace(part, shape=Shape.REWRITE)
        if identity in found:
            found[identity].places.extend(part.places)
        else:
            found[identity] = part
    return list(found.items())
