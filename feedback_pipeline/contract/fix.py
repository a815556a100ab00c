"""Fixes: the rewrites that code applies to a reply. Every text in them is literal. docs/fixes.md explains each."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, TypeAdapter, model_validator

NUMBER_SLOT = re.compile(r"\{([1-3])\}")
"""In a replacement, {1}, {2} and {3} each stand for a number."""

MAX_PHRASE_CHARS = 200
Phrase = Annotated[str, StringConstraints(min_length=1, max_length=MAX_PHRASE_CHARS, pattern=r"^[^\n\r\uFFFC]*$")]
Phrases = Annotated[tuple[Phrase, ...], Field(max_length=30)]
Place = Literal["anywhere", "sentence_start", "clause_end", "reply_start", "reply_end"]
CutPlace = Literal["anywhere", "first_sentence", "last_sentence", "first_clause", "last_clause"]
Style = Literal[
    "no_bold",
    "no_italics",
    "no_headings",
    "no_emoji",
    "no_blank_lines",
    "full_width_punctuation",
    "space_around_latin",
    "no_space_around_latin",
]
ListMark = Literal["-", "*", "•", "·", "–", "1.", "1)", "(1)", "1、", ""]


class _Operation(BaseModel, frozen=True, extra="forbid"):
    pass


class Cut(_Operation, frozen=True):
    """Takes out each sentence, clause or aside in brackets that starts with one phrase, or has one."""

    op: Literal["cut"] = "cut"
    part: Literal["sentence", "clause", "brackets"] = "sentence"
    starts: Phrases = ()
    has: Phrases = ()
    where: CutPlace = "anywhere"
    instead: Phrase | Literal[""] = ""
    """A sentence to put in the place of the first that is cut."""

    @model_validator(mode="after")
    def _names_what_to_cut(self) -> Self:
        if not self.starts and not self.has and self.part != "brackets":
            raise ValueError("a cut needs `starts` or `has`")
        if (self.instead and self.part != "sentence") or (self.where.endswith("clause") and self.part != "clause"):
            raise ValueError("`instead` is only for a sentence, and first_clause and last_clause only for a clause")
        return self


class Add(_Operation, frozen=True):
    """Adds a sentence, once, to a reply that doesn't say it yet."""

    op: Literal["add"] = "add"
    text: Phrase
    when: Phrases = ()
    """One sentence of the reply must have all of these."""
    unless: Phrases = ()
    """A reply with any of these says it already."""
    where: Literal["reply_end", "reply_start", "after_sentence"] = "reply_end"
    own_paragraph: bool = False


class Replace(_Operation, frozen=True):
    """Swaps whole words, or marks. An empty `new` removes them."""

    op: Literal["replace"] = "replace"
    old: Phrases = Field(min_length=1)
    new: Phrase | Literal[""]
    where: Place = "anywhere"
    about: Phrases = ()
    """It applies only where the text is about one of these."""
    unless_in: Phrases = ()
    """Longer phrases that stay as they are."""
    plurals: bool = False
    exact_case: bool = False
    """Otherwise, a phrase that starts in lower case also stands for itself with a capital."""

    @model_validator(mode="after")
    def _keeps_its_numbers(self) -> Self:
        for old in self.old:
            slots = NUMBER_SLOT.findall(old)
            if not old.strip() or len(slots) > len(set(slots)) or set(NUMBER_SLOT.findall(self.new)) - set(slots):
                raise ValueError("each of `old` needs some text, and once each the {1}, {2} or {3} that `new` uses")
        return self


class ListMarks(_Operation, frozen=True):
    op: Literal["list_marks"] = "list_marks"
    old: Literal["numbers", "bullets"]
    new: ListMark


class Format(_Operation, frozen=True):
    op: Literal["format"] = "format"
    style: Style


Fix = Annotated[Cut | Add | Replace | ListMarks | Format, Field(discriminator="op")]
read_fix = TypeAdapter[Fix](Fix).validate_json


def written_by(fix: Fix) -> str:
    """The words that it puts into a reply."""
    match fix:
        case Replace():
            return fix.new
        case Add():
            return fix.text
        case Cut():
            return fix.instead
    return ""
