"""Saying what fixes do, as an instruction that a person or a model could follow without seeing them."""

from collections.abc import Sequence

from feedback_pipeline.contract.fix import NUMBER_SLOT, Add, Cut, Fix, Format, ListMarks, Replace, Style
from feedback_pipeline.text.scripts import has_han

_STYLES: dict[Style, str] = {
    "no_bold": "Don't use bold: write plain text, without Markdown's ** marks.",
    "no_italics": "Don't use italics: write plain text, without Markdown's * marks.",
    "no_headings": "Don't use Markdown's # headings.",
    "no_emoji": "Don't use emoji.",
    "no_blank_lines": "Leave no blank lines between paragraphs.",
    "full_width_punctuation": "In Chinese text, use full-width punctuation (，。；：！？), not half-width (,.;:!?).",
    "space_around_latin": "Put a space between Chinese characters and Latin letters or digits.",
    "no_space_around_latin": "Put no space between Chinese characters and Latin letters or digits.",
}
_MARKS = {"!": "an exclamation mark", "！": "an exclamation mark", ";": "a semicolon", "；": "a semicolon"}
_MARKS |= {"—": "a dash", "~": "a tilde", "～": "a tilde", "…": "an ellipsis", "...": "an ellipsis"}
_PLACES = {
    "anywhere": "",
    "sentence_start": " at the start of a sentence",
    "clause_end": " at the end of a clause",
    "reply_start": " at the start of the reply",
    "reply_end": " at the end of the reply",
    "after_sentence": " right after that sentence",
}
_PARTS = {"sentence": "sentence", "clause": "clause", "brackets": "aside in brackets"}


def _quoted(phrases: Sequence[str], joiner: str = "or") -> str:
    shown = [NUMBER_SLOT.sub(lambda slot: "NMK"[int(slot[1]) - 1], phrase).strip() for phrase in phrases]
    *others, last = (f"{_MARKS[text]} (“{text}”)" if text in _MARKS else f"“{text}”" for text in dict.fromkeys(shown))
    return f"{', '.join(others)} {joiner} {last}" if others else last


def _of_replace(fix: Replace) -> str:
    where = _PLACES[fix.where] + (f", except in {_quoted(fix.unless_in)}" if fix.unless_in else "")
    if any("{1}" in old for old in fix.old):
        where += ", where N is any number"
    if fix.new:
        said = f"write {_quoted([fix.new])}, not {_quoted(fix.old)}{where}."
    else:
        is_particle = fix.where.endswith("end") and all(len(old) == 1 and has_han(old) for old in fix.old)
        if is_particle:
            kind = "the particle "
        elif fix.where.endswith("start"):
            kind = "the lead-in "
        else:
            kind = ""
        said = f"leave out {kind}{_quoted(fix.old)}{where}."
    return f"About {_quoted(fix.about)}: {said}" if fix.about else said[0].upper() + said[1:]


def _of_cut(fix: Cut) -> str:
    cues = [
        f"{verb} {_quoted(phrases)}" for verb, phrases in (("starts with", fix.starts), ("says", fix.has)) if phrases
    ]
    which = f" that {' or '.join(cues)}" if cues else ""
    instead = f" Write “{fix.instead}” instead." if fix.instead else ""
    if fix.where.endswith(fix.part):
        verb = "open" if fix.where.startswith("first") else "close"
        return f"Don't {verb} the reply with a {fix.part}{which}.{instead}"
    place = "" if fix.where == "anywhere" else f", in the {fix.where.replace('_', ' ')}"
    return f"Leave out any {_PARTS[fix.part]}{which}{place}.{instead}"


def _of_add(fix: Add) -> str:
    when = f"When a sentence of the reply has {_quoted(fix.when, 'and')}, add" if fix.when else "Add"
    unless = f", unless the reply mentions {_quoted(fix.unless)}" if fix.unless else ""
    return f"{when} “{fix.text}”{_PLACES[fix.where]}{unless}."


def _of_list(fix: ListMarks) -> str:
    if "1" in fix.new:
        new = f"numbers such as “{fix.new}”"
    elif fix.new:
        new = f"“{fix.new}” bullets"
    else:
        new = "no mark"
    return f"In a {'numbered' if fix.old == 'numbers' else 'bulleted'} list, start each item with {new} instead."


def described(fix: Fix) -> str:
    match fix:
        case Replace():
            return _of_replace(fix)
        case Cut():
            return _of_cut(fix)
        case Add():
            return _of_add(fix)
        case ListMarks():
            return _of_list(fix)
        case Format():
            return _STYLES[fix.style]
