"""The parts of an edit that lie inside a sentence that was kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from rapidfuzz.distance import OSA

from feedback_pipeline.edits.cutting.alignment import SentenceGroup
from feedback_pipeline.edits.cutting.frames import ONLY_EMOJI, URL, apart_from_name, role_of_clause, with_greeting_apart
from feedback_pipeline.edits.cutting.hunks import Place, has_words, hunks
from feedback_pipeline.edits.cutting.sending import VARIABLE
from feedback_pipeline.edits.cutting.sides import MAX_SCATTERED, Part, Sides
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.kinds import Shape
from feedback_pipeline.edits.lexicon import lexicon
from feedback_pipeline.edits.roles import LineRole, Roles, has_name
from feedback_pipeline.text.numerals import is_only_figures
from feedback_pipeline.text.scripts import has_han, words_only
from feedback_pipeline.text.words import TOKEN

_MAX_READ = 160  # places in one sentence. Any more are part of its rewrite.
_MAX_VALUE_TOKENS = 8
_BLANK = re.compile(r"(?i)[\[<【](?:(?:your|agent|customer|first)(?:'s)? )*(?:name|signature|.{0,4}[姓签]名)[\]>】]")
_VOCATIVE = re.compile(r"[, ]*([A-Z][a-z]+)(?: [A-Z][a-z]+)?[, ]*")
_INTRODUCED = r"(?:(?i:this is|i am|i'm|my name is|name\W+)|\n|[-,]) ?(?:\w+ )?{}\b"


def _has_digits(text: str) -> bool:
    return any(map(str.isdigit, text))


@dataclass(frozen=True)
class _Pair:
    sides: Sides
    aligned: SentenceGroup
    roles: Roles
    customer_said: str

    @cached_property
    def within(self) -> Place:
        old, new = self.aligned.old, self.aligned.new
        return Place(old[0].start, old[-1].end, new[0].start, new[-1].end)

    @cached_property
    def keeps_figures(self) -> bool:
        old, new = self.sides.at(self.within)
        return _has_digits(old) and figures(old) == figures(new)

    def part(self, shape: Shape, *places: Place, certainty: float = 1.0) -> Part:
        return Part(shape, list(places), (self.within.a, self.within.b), certainty)

    def is_link_markup(self, removed: str, added: str) -> bool:
        """A Markdown link that was written out as plain text, or the reverse."""
        if URL.sub("", removed + added).strip("[]()（）<>:： -") or (URL.search(removed) and URL.search(added)):
            return False
        old, new = self.sides.at(self.within)
        return old.count("](") != new.count("](")

    def is_respelled(self, place: Place) -> bool:
        """A slip in a greeting is a slip all the same, unless it is in the name."""
        removed, added = self.sides.at(place)
        is_word = removed.islower() or (place.a == self.within.a and place.b + 1 < self.within.b)
        is_near = len(removed) >= 4 and removed.isascii() and OSA.distance(removed, added, score_cutoff=1) == 1
        return is_word and is_near and (removed + added).isalpha()

    def names_customer(self, added: str) -> bool:
        name = _VOCATIVE.fullmatch(added) if "," in added else None
        return name is not None and re.search(_INTRODUCED.format(name[1]), self.customer_said) is not None

    def swaps_value(self, place: Place) -> bool:
        texts, text = self.sides.at(place), self.sides.old.text
        if not all(0 < len(TOKEN.findall(side[:200])) <= _MAX_VALUE_TOKENS for side in texts):
            return False
        if not all(_has_digits(side) or has_han(side) or figures(side) for side in texts):
            return False
        # With their neighbours, since 三 means another thing before 点 than before 天.
        left, right = text[max(self.within.a, place.a - 12) : place.a], text[place.b : self.within.b][:12]
        both = text[place.a : place.b], self.sides.new.text[place.c : place.d]
        old, new = (set(figures(left + side + right)) for side in both)
        return bool(old - new and new - old) and not self.keeps_figures

    def parts_at(self, place: Place) -> Iterator[Part]:
        removed, added = self.sides.at(place)
        if VARIABLE.search(removed) and not has_words(VARIABLE.sub("", removed)):
            yield self.part(Shape.VARIABLE, place)
        elif self.is_link_markup(removed, added):
            yield self.part(Shape.LINK_MARKUP, place)
        elif ONLY_EMOJI.fullmatch(added) and not has_words(removed):
            yield self.part(Shape.COURTESY, place)
        elif not has_words(removed + added) or (
            "" != words_only(added) == words_only(removed) and not _has_digits(added)
        ):
            is_opening = self.aligned.old[0] is self.sides.old.sentences[0] and place.b == self.within.b
            is_greeting = (
                is_opening and role_of_clause(self.sides, self.aligned, place, self.roles).name == LineRole.GREETING
            )
            yield self.part(Shape.GREETING if is_greeting else Shape.FORMAT, place)
        elif _BLANK.fullmatch(removed) or (not removed and self.names_customer(added)):
            yield self.part(Shape.NAME, place)
        elif self.is_respelled(place):
            # To the classifier, a misspelt first word looks like a name.
            old, new = (lexicon().word(word) for word in (removed, added))
            is_mended = removed.istitle() and len(new.ids) == 1 < len(old.ids) and not figures(added)
            yield self.part(Shape.SPELLING if is_mended else Shape.WORDS, place)
        elif (role := role_of_clause(self.sides, self.aligned, place, self.roles)).name == LineRole.SIGNATURE:
            yield self.part(Shape.SIGNATURE, place, certainty=role.certainty)
        elif self.swaps_value(place):
            yield self.part(Shape.LINK if URL.fullmatch(removed) and URL.fullmatch(added) else Shape.VALUE, place)
        elif is_only_figures(removed) and is_only_figures(added) and figures(removed) == figures(added) != ():
            yield self.part(Shape.NOTATION, place)
        elif role.name == LineRole.GREETING:
            yield from apart_from_name(self.sides, self.part(Shape.GREETING, place, certainty=role.certainty))
        elif role.name == LineRole.COURTESY and not _has_digits(removed + added):
            is_named = has_name(f"x {added}") and (
                not removed or (has_name(f"x {removed}") and place.c > self.within.c)
            )
            yield self.part(Shape.NAME if is_named else Shape.COURTESY, place, certainty=role.certainty)
        else:
            yield self.part(Shape.WORDS, place)

    def with_greeting_apart(self, places: list[Place]) -> list[Place]:
        """A greeting that is put before reworded first words is a change of its own."""
        new, (a, b, c, d) = self.sides.new, places[0] if places else self.within
        if not places or self.aligned.new[0] is not new.sentences[0] or (a, c) != self.within[::2] or a == b:
            return places
        rest = with_greeting_apart(new, self.aligned.new[:1], self.roles)[1:]
        is_greeted = len(with_greeting_apart(self.sides.old, self.aligned.old[:1], self.roles)) > 1 if rest else False
        if (
            not rest
            or is_greeted
            or words_only(new.text[rest[0].start : d]) in ("", words_only(self.sides.old.text[a:b]))
        ):
            return places
        return [Place(a, a, c, rest[0].start), Place(a, b, rest[0].start, d), *places[1:]]

    def is_rewritten(self, places: list[Place]) -> bool:
        """Many changes to one sentence, or words that moved from one to another, make sense only together."""
        texts = {tuple(map(words_only, self.sides.at(place))) for place in places}
        return len(texts) > MAX_SCATTERED or any(
            min(len(cut), len(put)) > 2 and (cut in put or put in cut) for (cut, _), (_, put) in permutations(texts, 2)
        )


def matched_parts(sides: Sides, aligned: SentenceGroup, roles: Roles, customer_said: str) -> list[Part]:
    pair, old, new = _Pair(sides, aligned, roles, customer_said), aligned.old[0], aligned.new[0]
    marks, parts = Place(old.lead, old.start, new.lead, new.start), []
    if len(set(sides.at(marks))) > 1:
        parts.append(Part(Shape.FORMAT, [marks], (old.lead, pair.within.b)))
    if len(set(sides.at(pair.within))) == 1:
        return parts
    places = pair.with_greeting_apart(hunks(sides.old.text, sides.new.text, pair.within))
    parts += [part for place in places[:_MAX_READ] for part in pair.parts_at(place)]
    worded = [part.places[0] for part in parts if part.shape == Shape.WORDS] + places[_MAX_READ:]
    if places[_MAX_READ:] or pair.is_rewritten(worded):
        return [part for part in parts if part.shape != Shape.WORDS] + [pair.part(Shape.REWRITE, *worded)]
    return parts
