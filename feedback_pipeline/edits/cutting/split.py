"""From a reply and its sent text to changes, with the owner and label of each that rules can settle."""

import re
from collections.abc import Iterator

from feedback_pipeline.edits.changes import Change, Patch, labelled
from feedback_pipeline.edits.context import Context
from feedback_pipeline.edits.cutting import sending
from feedback_pipeline.edits.cutting.forms import Plain, plain
from feedback_pipeline.edits.cutting.frames import greeting_end
from feedback_pipeline.edits.cutting.hunks import Place, has_words
from feedback_pipeline.edits.cutting.parts import Identity, identity_of, parts_of
from feedback_pipeline.edits.cutting.sides import Part
from feedback_pipeline.edits.diff import Span
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.kinds import ChangeKind, LabelledBy, Owner, Shape
from feedback_pipeline.edits.roles import Roles, is_short
from feedback_pipeline.hashing import digest
from feedback_pipeline.text.scripts import has_han, without_spaces

_SOFTWARE = {
    Shape.FORM: "Only the form of characters or spaces differs",
    Shape.REASONING: "A reasoning block that the editor never saw",
    Shape.THREAD: "The earlier mail, quoted on sending",
    Shape.FOOTER: "Added by the help desk on sending",
    Shape.LINK_MARKUP: "A link written another way",
    Shape.VARIABLE: "A variable filled in on sending",
    Shape.REDACTION: "Blacked out by the help desk",
    Shape.TRANSLATION: "Translated on sending",
    Shape.LENGTH: "Cut at a length limit",
}
_PERSONAL = {
    Shape.GREETING: "A greeting",
    Shape.SIGNATURE: "A sign-off or signature",
    Shape.NAME: "A person's name",
    Shape.COURTESY: "A courtesy of this editor's",
}
_DESK_STYLE = re.compile(r"[!！~～*_`#•\U0001f000-\U0001faff\u2600-\u27bf]")
_STRAIGHT = str.maketrans("‘’“”", "''\"\"")
_NUMBER = re.compile(r"[0-9]+(?:[.,:][0-9]+)*")


def _stripped(text: str, start: int, end: int) -> tuple[int, int]:
    stretch = text[start:end]
    if not stretch.strip():
        return start, end
    return start + len(stretch) - len(stretch.lstrip()), start + len(stretch.rstrip())


def _change(original: str, edited: str, shape: Shape, place: Place) -> Change:
    """Not yet labelled. The place is in the raw texts."""
    (a, b), (c, d) = _stripped(original, place.a, place.b), _stripped(edited, place.c, place.d)
    return Change(
        number=0,
        owner=Owner.TEAM,
        kind=None,
        signal=None,
        edit_type=None,
        confidence=0.0,
        reason="",
        labelled_by="",
        shape=shape,
        removed=original[a:b],
        added=edited[c:d],
        original_start=a,
        original_end=b,
        edited_start=c,
        edited_end=d,
        sentence_start=a,
        sentence_end=b,
        patches=[],
        lesson=None,
        change_key=digest(shape),
        new_values=[],
        source=None,
        source_says=None,
        source_should_say=None,
        claim_key=None,
        source_verdict=None,
    )


def _by_rule(change: Change, certainty: float) -> Change:
    shape, removed, added = change["shape"], change["removed"], change["added"]
    is_cut = not has_words(added) and (has_words(removed) or not added)
    if sending.BLACKED_OUT.search(added) and not sending.BLACKED_OUT.search(removed):
        shape = Shape.REDACTION
        change = change | {"shape": shape}
    if shape in _SOFTWARE and not (shape == Shape.FOOTER and is_cut):
        return labelled(change, ChangeKind.SOFTWARE, LabelledBy.RULE, certainty, _SOFTWARE[shape])
    if shape == Shape.GREETING or (
        shape in _PERSONAL and not is_cut and not (shape == Shape.COURTESY and has_words(removed))
    ):
        return labelled(change, ChangeKind.PERSONAL, LabelledBy.RULE, certainty, _PERSONAL[shape])
    if shape in _PERSONAL or shape == Shape.FOOTER:
        return labelled(
            change, ChangeKind.WORDING, LabelledBy.RULE, certainty, f"{'Cuts' if is_cut else 'Rewords'} a courtesy"
        )
    if shape in (Shape.VALUE, Shape.LINK):
        return labelled(
            change,
            ChangeKind.FACTUAL,
            LabelledBy.RULE,
            0.97,
            f"Corrects a {'figure' if shape == Shape.VALUE else 'link'}",
        )
    if shape == Shape.NOTATION:
        return labelled(change, ChangeKind.GRAMMAR, LabelledBy.RULE, why="Writes the same figure another way")
    if shape == Shape.MOVE:
        return labelled(change, ChangeKind.WORDING, LabelledBy.RULE, why="Moves a sentence")
    is_layout = change["original_start"] == change["sentence_start"] and not re.search(r"[^\W\d]", removed + added)
    if shape == Shape.LINE_BREAK or (shape == Shape.FORMAT and (is_layout or _DESK_STYLE.search(removed + added))):
        return labelled(change | {"shape": Shape.FORMAT}, ChangeKind.WORDING, LabelledBy.RULE, why="Changes the format")
    return labelled(change, ChangeKind.GRAMMAR, LabelledBy.RULE) if shape in (Shape.FORMAT, Shape.SPELLING) else change


def _of_part(original: str, edited: str, old: Plain, new: Plain, key: Identity, part: Part) -> Change:
    first, last = part.places[0], part.places[-1]
    if part.shape == Shape.MOVE:
        first = Place(first.a, first.b, last.c, last.d)
    elif part.shape == Shape.REWRITE and first.a <= last.a and first.c <= last.c:
        first = Place(first.a, last.b, first.c, last.d)
    raw = Place(old.raw(first.a), old.raw(first.b), new.raw(first.c), new.raw(first.d))
    change = _change(original, edited, part.shape, raw)
    change["sentence_start"], change["sentence_end"] = map(old.raw, part.sentence)
    keeps_curls = has_han(original[:500]) or original != original.translate(_STRAIGHT)
    for a, b, c, d in part.places:
        text = new.text[c:d].replace("\u00a0", " ")
        text = text if keeps_curls else text.translate(_STRAIGHT)
        if a == 0 < min(b, c) and old.text[0].isupper():  # it followed a greeting, which the target won't have
            text = text[:1].upper() + text[1:]
        change["patches"].append(Patch(start=old.raw(a), end=old.raw(b), text=text, edited_start=new.raw(c)))
    change["change_key"] = digest(key)
    return _by_rule(change, part.certainty)


def _translated(old: Plain, new: Plain, within: Place) -> Iterator[Part]:
    """The one figure that an editor changed before the reply was translated."""
    sides = [list(_NUMBER.finditer(old.text, within.a, within.b)), list(_NUMBER.finditer(new.text, within.c, within.d))]
    values = [set(figures(old.text[within.a : within.b])), set(figures(new.text[within.c : within.d]))]
    digits = [{re.sub(r"\D", "", match[0]) for match in side} for side in sides]
    lost, gained = (
        [m for m in sides[n] if re.sub(r"\D", "", m[0]) not in digits[1 - n] | values[1 - n]] for n in (0, 1)
    )
    if len(lost) == len(gained) == 1 and values[0] - values[1] and values[1] - values[0]:
        yield Part(Shape.VALUE, [Place(*lost[0].span(), *gained[0].span())], (within.a, within.b))
    yield Part(Shape.TRANSLATION, [within], (within.a, within.b))


def _as_greeting(change: Change, original: str, roles: Roles) -> Change:
    """Whatever few words take the place of the draft's greeting are one, even if the model doesn't know them."""
    is_swap = has_words(change["removed"]) and has_words(change["added"]) and len(change["patches"]) == 1
    is_open = is_swap and change["owner"] == Owner.TEAM and change["original_start"] == 0
    if is_open and is_short(change["added"]) and change["original_end"] <= greeting_end(original[:80], roles):
        return _by_rule(change | {"shape": Shape.GREETING}, 0.8)
    return change


def _owned_together(changes: list[Change]) -> Iterator[Change]:
    """A sign-off that makes way for another is personal, and a line break matters only beside a team change."""
    is_signed = any(change["owner"] == Owner.PERSONAL and change["shape"] == Shape.SIGNATURE for change in changes)
    has_team = any(c["owner"] == Owner.TEAM and (c["removed"] + c["added"]).strip() for c in changes)
    reworded = {change["sentence_start"] for change in changes if not change["labelled_by"]}
    for change in changes:
        if (
            change["kind"] == ChangeKind.GRAMMAR
            and change["shape"] == Shape.FORMAT
            and change["sentence_start"] in reworded
        ):
            yield labelled(change, ChangeKind.WORDING, LabelledBy.RULE, 0.8, "Follows from the sentence's new words")
        elif is_signed and change["shape"] == Shape.SIGNATURE:
            yield labelled(
                change, ChangeKind.PERSONAL, LabelledBy.RULE, change["confidence"], _PERSONAL[change["shape"]]
            )
        elif not has_team and not (change["removed"] + change["added"]).strip():
            yield _by_rule(change | {"shape": Shape.FORM}, 1.0)
        else:
            yield change


def _is_form(span: Span) -> bool:
    old, new = (without_spaces(plain(side).compared) for side in (span.removed, span.added))
    return old == new and bool((span.removed + span.added).strip(" \n"))


def changes_of(original: str, edited: str, spans: list[Span], context: Context, roles: Roles) -> list[Change]:
    """In the reply's order, and never none. One that needs the classifier has no `labelled_by` yet."""
    old, new = plain(original), plain(edited)
    a, b, c, d = sending.unseen_reasoning(old.text, new.text), len(old.text), 0, len(new.text)
    trims = [Part(Shape.REASONING, [Place(0, a, 0, 0)], (0, a))] if a else []
    if (end := sending.quoted_thread(old.text, new.text, context.said)) < d:
        trims.append(Part(Shape.THREAD, [Place(b, b, end, d)], (b, b)))
        d = end
    if cut := sending.length_cut(old.compared[a:], new.compared[:d]):
        trims.append(Part(Shape.LENGTH, [Place(a + cut[0], b, cut[1], d)], (a + cut[0], b)))
        b, d = a + cut[0], cut[1]
    within, found = Place(a, b, c, d), []
    if sending.is_translation(old.text[a:b], new.text[c:d]):
        trims += _translated(old, new, within)
    elif without_spaces(old.compared[a:b]) != without_spaces(new.compared[c:d]):
        found = parts_of(old.compared, new.compared, within, roles, context.said)
    for part in trims:
        found.append((identity_of(part, old.text, new.text) if part.shape == Shape.VALUE else (part.shape,), part))
    made = [_of_part(original, edited, old, new, *pair) for pair in found]
    changes = list(_owned_together([_as_greeting(change, original, roles) for change in made]))

    # One change stands for all the differences of form.
    rest = next((span for span in spans[:200] if not changes or _is_form(span) or span.added == "\\"), None)
    if rest and all(change["shape"] != Shape.FORM for change in changes):
        changes.append(_by_rule(_change(original, edited, Shape.FORM, Place(*rest[1:5])), 1.0))
    changes.sort(key=lambda change: (change["original_start"], change["edited_start"]))
    return [change | {"number": number} for number, change in enumerate(changes, start=1)]
