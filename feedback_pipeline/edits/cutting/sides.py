"""The two texts of an edit, and the parts that they are cut into."""

from dataclasses import dataclass

from feedback_pipeline.edits.cutting.alignment import Sentence
from feedback_pipeline.edits.cutting.hunks import Place
from feedback_pipeline.edits.kinds import Shape

MAX_SCATTERED = 3
"""More changes than this to one sentence's words, or more sentences in a row, count as one."""


@dataclass(frozen=True)
class Side:
    text: str
    sentences: list[Sentence]

    @property
    def start(self) -> int:
        return self.sentences[0].lead if self.sentences else 0

    def starts_line(self, sentence: Sentence) -> bool:
        return self.text[max(0, sentence.lead - 8) : sentence.lead].rstrip(" ")[-1:] == "\n"


@dataclass(frozen=True)
class Sides:
    old: Side
    new: Side

    def at(self, place: Place) -> tuple[str, str]:
        return self.old.text[place.a : place.b].strip(), self.new.text[place.c : place.d].strip()


@dataclass(frozen=True)
class Part:
    shape: Shape
    places: list[Place]
    sentence: tuple[int, int]
    """The stretch of the reply that it is read in."""
    certainty: float = 1.0
