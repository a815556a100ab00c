"""Reading one event: which details it has, and what it shows of whose they are."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from feedback_pipeline.contract import chat
from feedback_pipeline.masking import secrets
from feedback_pipeline.masking.answers import answers
from feedback_pipeline.masking.finds import BLANK, CUE_CHARS, PLACEHOLDER, Cue, Find, apart, blanked, regex
from feedback_pipeline.masking.folding import folded
from feedback_pipeline.masking.known import Known
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.masking.people import names_in_columns
from feedback_pipeline.masking.tagger import guessed
from feedback_pipeline.masking.tasks import has_reader, is_about_a_text
from feedback_pipeline.masking.vocabulary import is_everyday, is_name
from feedback_pipeline.masking.voices import PASSAGES, Event, Piece, Voice, pieces_in, words_of
from feedback_pipeline.settings import Masking


class Standing(StrEnum):
    NAMED = auto()
    """The customer's name, beyond doubt."""
    GIVEN = auto()
    """It came from the customer or from their record."""
    SENT = auto()
    """The desk wrote it."""
    RETRIEVED = auto()
    """A source has it, and may be about this customer."""
    PROMPTED = auto()
    """The system prompt has it, and may be written for this customer."""
    PUBLISHED = auto()
    """A source or the system prompt has it, and is about no one."""
    PUBLIC = auto()
    """A product, a public place, or someone that the task is about."""


class Mention(NamedTuple):
    kind: str
    value: str
    standing: Standing


@dataclass
class _Words:
    """Sets of words as one, since a long system prompt's is too large to copy for each event."""

    sets: list[Collection[str]]
    but: Collection[str] = ()

    def __contains__(self, word: object) -> bool:
        return word not in self.but and any(word in words for words in self.sets)


Found = dict[Piece, list[Find]]

_THEIRS = regex(
    r"(?:\b(?:customer|user|caller|client|their|his|her)\b|客户|用户|顾客|来电)"
    r"(?!\ (?:service|support|care)|服务)[^.。\n]*$"
)
_LONGEST_NAME = 4  # words


def _plain(piece: Piece, finds: list[Find]) -> str:
    text = blanked(piece.text, [(find.start, find.end) for find in apart(finds) if find.kind != "NAME" and find.end])
    return folded(PLACEHOLDER.sub(BLANK, text)).text


def _names_in(found: Found, voices: Collection[Voice] = tuple(Voice)) -> set[str]:
    return {
        find.value for piece, finds in found.items() if piece.voice in voices for find in finds if find.kind == "NAME"
    }


def _is_read(piece: Piece, finds: list[Find]) -> bool:
    """A short cell with an everyday word, or of one word, is a label of the team's own, such as a product's name."""
    if piece.voice is Voice.RECORD and len(words := piece.text.split(maxsplit=_LONGEST_NAME)) <= _LONGEST_NAME:
        return len(words) > 1 and all(is_name(word) or not is_everyday(word) for word in words)
    return piece.voice is not Voice.SOURCE or _has_details(finds)


def _with_guesses(found: Found, voices: Collection[Voice], settled: _Words, model: str) -> None:
    for piece, finds in found.items():
        if piece.voice in voices and _is_read(piece, finds):
            guesses = list(guessed(_plain(piece, finds), model, settled))
            if guesses:
                settled.sets.append({find.value for find in guesses})
            finds += guesses


def _with_what_the_talk_shows(found: Found, voices: Collection[Voice], answered: set[str]) -> None:
    """The rest of a name that is known in part, and values of the kinds that the conversation speaks of."""
    names = Known(dict.fromkeys(_names_in(found, voices) | answered, "NAME"))
    talk = {piece: _plain(piece, finds) for piece, finds in found.items() if piece.voice in voices}
    has_figures = any(piece.voice is Voice.CUSTOMER and re.search("[0-9]", text) for piece, text in talk.items())
    said = [text for piece, text in talk.items() if has_figures and piece.voice is not Voice.RECORD]
    kinds = {kind for text in said for kind in secrets.topics(text)}
    for piece, text in talk.items():
        more = list(names.fuller_names(text))
        more += secrets.look_alikes(text, kinds) if piece.voice is Voice.CUSTOMER else ()
        found[piece] += [find._replace(start=0, end=0) for find in more]


def _has_details(finds: list[Find]) -> bool:
    return any(find.kind not in ("NAME", "URL") for find in finds)


def _in_passage(piece: Piece, finds: list[Find], masker: Masker) -> Iterator[Mention]:
    """A source may speak of people. One that also gives their details may be a customer's record."""
    is_record = piece.voice is Voice.SYSTEM_PROMPT or _has_details(finds)
    people = {find for find in finds if find.kind == "NAME" and (is_record or find.cue is not Cue.MENTION)}
    in_doubt = Standing.PROMPTED if piece.voice is Voice.SYSTEM_PROMPT else Standing.RETRIEVED
    for find in finds:
        if find.kind == "NAME":
            standing = in_doubt if find in people else Standing.PUBLIC
        else:
            standing = in_doubt if people or _is_theirs(find, piece, masker) else Standing.PUBLISHED
        yield Mention(find.kind, find.value, standing)


def _is_theirs(find: Find, piece: Piece, masker: Masker) -> bool:
    if _THEIRS.search(piece.text[max(0, find.start - CUE_CHARS) : find.start]):
        return True
    return find.kind == "URL" and masker.carries_details(find.value)


def _standing(find: Find, voice: Voice, talking: Collection[Voice], published: _Words) -> Standing:
    if find.kind == "NAME":
        if find.cue in (Cue.LABEL, Cue.SPEAKER if voice is Voice.CUSTOMER else Cue.ADDRESSEE):
            return Standing.NAMED
        if find.value in published:
            return Standing.PUBLIC
    is_spoken_of = find.cue is Cue.MENTION or find.kind == "BIRTH"
    if is_spoken_of and (voice not in talking or (find.kind, voice) == ("ADDRESS", Voice.DESK)):
        return Standing.PUBLIC
    return Standing.SENT if voice is Voice.DESK else Standing.GIVEN


def mentions_in(event: Event, masker: Masker, settings: Masking) -> list[Mention]:
    pieces, messages, model = pieces_in(event), chat.messages_of(event["context"]), settings.names_model
    found = {piece: [find for find in masker.finds(piece.text, piece.cue) if find.sure] for piece in pieces}
    mentions = [Mention("NAME", part, Standing.NAMED) for part in names_in_columns(event, settings.name_columns)]
    for find in answers(messages, masker, model):
        mentions.append(Mention(find.kind, find.value, Standing.NAMED if find.kind == "NAME" else Standing.GIVEN))
    stated = {mention.value for mention in mentions if mention.kind == "NAME"}

    # Those who are only spoken of are masked where these voices speak of them.
    talking: list[Voice] = []
    if not is_about_a_text(messages):
        talking = [Voice.CUSTOMER, Voice.RECORD, *([Voice.DESK] if has_reader(event) else [])]
        _with_guesses(found, PASSAGES, _Words([]), model)
    in_doubt = _names_in({piece: finds for piece, finds in found.items() if _is_read(piece, finds)}, PASSAGES)
    published = _Words([words_of(piece.text) for piece in pieces if piece.voice in PASSAGES], in_doubt)
    _with_guesses(found, talking, _Words([*published.sets, stated, _names_in(found)]), model)
    _with_what_the_talk_shows(found, talking, stated)

    for piece, finds in found.items():
        if piece.voice in PASSAGES:
            mentions += _in_passage(piece, finds, masker)
        else:
            mentions += [
                Mention(find.kind, find.value, _standing(find, piece.voice, talking, published)) for find in finds
            ]
    return [
        mention for mention in dict.fromkeys(mentions) if not masker.allows(Find(0, 0, mention.kind, mention.value))
    ]
