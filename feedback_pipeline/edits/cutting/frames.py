"""Telling the frame of a reply, which greets, signs and is polite, from what it says. Place counts as well as words."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from feedback_pipeline.edits.cutting.alignment import Sentence, Step
from feedback_pipeline.edits.cutting.hunks import Place, has_words
from feedback_pipeline.edits.cutting.sides import Part, Side, Sides
from feedback_pipeline.edits.roles import HONORIFIC, Roles, as_fitted, has_name, is_short
from feedback_pipeline.text.scripts import EMOJI, HAN, words_only
from feedback_pipeline.text.words import LINK

ONLY_EMOJI = re.compile(rf"[\s{EMOJI}\u200d]*[{EMOJI}]\s*|\s*[:;]-?[)D]\s*")
URL = re.compile(rf"\[URL_\d+\]|{LINK}")

_HEAD, _TAIL = 3, 14  # sentences at each end that may greet, sign or be a footer
_CLAUSE_END = re.compile(r"[,，!！~～:：;；]| [-–—] ")
_ATTACHMENT = re.compile(r"\[cid:[^\]]*\]+|\[image: [^\]]*\]|!\[[^\]]*\]\([^)]*\)+")
_POSTSCRIPT = re.compile(r"P\.? ?S\b|另外|附|注|备注|温馨提示", re.IGNORECASE)
_RULE = re.compile(r"[-_—=*]{2,}")
_BARE_NAME = re.compile(r"[A-Z]\w+( [A-Z]\w*\.?)?")
_HAN_NAME = re.compile(f"(?:^|[ ：])[{HAN}]{{2,3}}$")
_TRAILING_NAME = re.compile(r"(?: (?:[A-ZÀ-Þ][\w'.-]*|\[NAME_\d+\])){1,4},?$")
_ADDRESSED = re.compile(r"[A-ZÀ-Þ]\w+, (?=\w)")
_THANKS = re.compile(r"(?P<name>[A-ZÀ-Þ]\w+, )?(?:[Tt]hank(?:s| you) for |感谢您|谢谢您)[^\d,;:，；：]+[.!。！]")
_MARKER = re.compile(r"[-#=—]{2,}[- ]*[^\W\d].{8,120}[-#=—]{2,}")
_SURE_SIGNATURE = 0.9  # under a sign-off, a line is a signature unless this surely content


class Role(NamedTuple):
    name: str
    certainty: float = 1.0


CONTENT = Role("content")


def _is_prose(text: str) -> bool:
    """A whole sentence may be polite, but it is no greeting or sign-off, and a team may well cut it."""
    return text[-1] in ".?!。？！" and not is_short(text)


def _by_layout(side: Side, sentence: Sentence, edge: str | None, roles: Roles) -> Role:
    """For a line that reads as content. Joy and 春晓 are words too, but a reply doesn't end on them without a stop."""
    text = as_fitted(sentence.text)
    if sentence.lead < sentence.start or not is_short(text) or re.search(r"\d", text):
        return CONTENT
    if edge == "head" and side.text[sentence.end :][:1] == "\n" and text[-1] in ",，":
        return Role("greeting", 0.8)
    if edge == "tail" and sentence == side.sentences[-1] and side.starts_line(sentence) and text[-1].isalnum():
        is_name = _BARE_NAME.fullmatch(text) or _HAN_NAME.search(text)
        return Role("signature", 0.8) if is_name or roles.chances(text)["content"] < _SURE_SIGNATURE else CONTENT
    return CONTENT


def with_greeting_apart(side: Side, run: list[Sentence], roles: Roles) -> list[Sentence]:
    """A reply's first sentence as two, if its first clause greets."""
    lead, start, end, _ = run[0]
    stop = _CLAUSE_END.search(side.text, start, end - 1)
    clause = side.text[start : stop.end()].rstrip() if stop else ""
    if not stop or not is_short(clause) or roles.of(clause, "head")[0] != "greeting":
        return run
    rest = side.text[stop.end() : end].lstrip()
    at = end - len(rest)
    return [Sentence(lead, start, start + len(clause), clause), Sentence(at, at, end, rest), *run[1:]]


def greeting_end(text: str, roles: Roles) -> int:
    """Where a reply's first clause ends, if it greets. Otherwise 0."""
    stop = _CLAUSE_END.search(text.partition("\n")[0])
    clause = text[: stop.end()] if stop else ""
    return len(clause) if clause and is_short(clause) and roles.of(clause, "head")[0] == "greeting" else 0


def _own_role(sentence: Sentence, edge: str | None, roles: Roles) -> Role:
    text = as_fitted(sentence.text)
    if _ATTACHMENT.fullmatch(text):
        return Role("footer")
    if ONLY_EMOJI.fullmatch(text):
        return Role("courtesy")
    if edge == "tail" and _RULE.fullmatch(text):
        return Role("rule")
    if edge == "head" and is_short(text) and (thanks := _THANKS.fullmatch(text)):  # whatever it thanks for
        return Role("greeting" if thanks["name"] else "courtesy", 0.9)
    if edge == "head" and (named := _ADDRESSED.match(text)):
        rest = text[named.end() :]
        if (role := Role(*roles.of(rest[:1].upper() + rest[1:], edge))).name in ("greeting", "courtesy"):
            return Role("greeting", role.certainty)
    is_item = sentence.lead < sentence.start and not (edge == "tail" and _BARE_NAME.fullmatch(text))
    role = CONTENT if is_item or not has_words(text) else Role(*roles.of(text, edge))
    return role._replace(name="courtesy") if role.name in ("greeting", "signature") and _is_prose(text) else role


def roles_of_run(side: Side, run: list[Sentence], edge: str | None, roles: Roles) -> list[Role]:
    """For sentences in a row that were cut, or added."""
    if len(run) > 2 * _TAIL:
        return [CONTENT] * len(run)
    found, is_signed = [], False
    lines = [list(line) for _, line in groupby(run, key=lambda one: side.text.rfind("\n", run[0].start, one.start))]
    for line in lines:
        text = side.text[line[0].lead : line[-1].end]
        is_marker = edge == "head" and _MARKER.fullmatch(text)
        is_footer = edge and len(line) > 1 and side.starts_line(line[0]) and roles.of(text, edge)[0] == "footer"
        is_apart = "\n\n" in side.text[max(0, line[0].lead - 4) : line[0].lead]
        for sentence in line:
            role = Role("footer", 0.9) if is_marker or is_footer else _own_role(sentence, edge, roles)
            if role.name == "footer" and edge == "tail" and not side.starts_line(line[0]) and not URL.search(text):
                role = CONTENT  # software starts a line of its own
            role = _by_layout(side, sentence, edge, roles) if role.name == "content" else role
            # Whatever follows a sign-off is part of it, bar a postscript, or a footer that is set apart.
            is_signed = (is_signed or role.name == "signature") and not _POSTSCRIPT.match(sentence.text)
            is_signed &= not (role.name == "footer" and is_apart)
            found.append(Role("signature", 0.9) if is_signed and role.name not in ("signature", "rule") else role)
    for n in reversed(range(len(run))):
        following = found[n + 1] if n + 1 < len(run) else CONTENT
        # A rule takes after what it sets off, and "Thanks!" or "Stay well," on a line above a name is a sign-off.
        closes = following.name == "signature" and (found[n].name == "courtesy" or run[n].text[-1] in ",，")
        if found[n].name == "rule" or (closes and side.starts_line(run[n]) and not _is_prose(run[n].text)):
            found[n] = following
    return found


def roles_of_all(side: Side, run: list[Sentence], roles: Roles) -> list[Role]:
    """For a text of which nothing was kept."""
    if len(run) < 2:
        return [CONTENT] * len(run)
    return roles_of_run(side, run[:1], "head", roles) + roles_of_run(side, run[1:], "tail", roles)


def edge_of(sides: Sides, before: Step | None, after: Step | None, roles: Roles) -> str | None:
    """Which end of the reply some cut or added sentences are at. Under a greeting or over a signature counts."""
    if not before or not after:
        return "head" if after else "tail" if before else None
    every = sides.new.sentences
    if before.new[-1] in every[: _HEAD - 1] and roles.of(before.new[-1].text, "head")[0] == "greeting":
        return "head"
    is_last = after.new[0] in every[-_TAIL:] and is_short(after.new[0].text)
    return "tail" if is_last and roles.of(after.new[0].text, "tail")[0] in ("signature", "footer") else None


def role_of_clause(sides: Sides, step: Step, place: Place, roles: Roles) -> Role:
    """The role of the clause that a change is in, where that is short and at an end of the reply."""
    removed, added = sides.at(place)
    if has_words(added) or not has_words(removed):
        side, own, start, end, other = sides.new, step.new, place.c, place.d, removed
    else:
        side, own, start, end, other = sides.old, step.old, place.a, place.b, added
    text, first, last = side.text, own[0].start, own[-1].end
    if own[0] in side.sentences[:2] and own[0].lead == first:
        # A word that was only recased is the start of what follows the greeting.
        own_end = max((match.end() for match in _CLAUSE_END.finditer(text, start, end)), default=0)
        stop = _CLAUSE_END.search(text, end, last)
        is_whole = own_end and words_only(text[own_end:end]) in ("", words_only(other))
        clause = text[first : own_end if is_whole else stop.end() if stop else last].strip()
        is_bare = is_short(clause) and not re.search(
            r"\d", as_fitted(text[first:start] + text[end : first + len(clause)])
        )
        is_all = len(side.sentences) == 1 and first + len(clause) >= last  # a reply is more than its greeting
        if is_bare and not is_all and (role := Role(*roles.of(clause, "head"))).name != "content":
            return role
    if len(side.sentences) > 1 and own[0] in side.sentences[-_TAIL:] and is_short(text[first:last]):
        role = _own_role(own[0], "tail" if side.starts_line(own[0]) else None, roles)
        if role.name not in ("content", "rule"):
            return role
    is_appended = not has_words(removed) and own[-1] == side.sentences[-1] and not has_words(text[end:last])
    if is_appended and is_short(added) and _CLAUSE_END.search(text[max(start - 1, 0) : start + 3] + " "):
        role = Role(*roles.of(added.lstrip(",，.。 "), "tail"))
        # After a comma, a name is more often the rest of an address.
        is_listed = role.name == "signature" and (
            role.certainty < _SURE_SIGNATURE or _BARE_NAME.fullmatch(as_fitted(added[2:]))
        )
        return CONTENT if is_listed and added[0] in ",，" else role
    return CONTENT


def apart_from_name(sides: Sides, part: Part) -> Iterator[Part]:
    """Hello → Hi Sam is a greeting that the desk may share, and a name that it can't."""
    old, new, (a, b, c, d) = sides.old.text, sides.new.text, part.places[0]
    while a < b and c < d and old[b - 1] == new[d - 1] and not old[b - 1].isalnum():
        b, d = b - 1, d - 1
    added, is_reworded = new[c:d], has_words(old[a:b])
    if is_reworded and (name := _TRAILING_NAME.search(added)) and name.start():
        yield replace(part, places=[Place(a, b, c, c + name.start())])
        yield replace(part, shape="name", places=[Place(b, b, c + name.start(), d)])
    elif is_reworded and (name := HONORIFIC.match(added)) and has_words(added[name.end() :]):
        end = c + name.end() + (added[name.end()] in ",，")
        yield replace(part, shape="name", places=[Place(a, a, c, end)])
        yield replace(part, places=[Place(a, b, end, d)])
    else:
        is_name = c > sides.new.start and has_name(f"x {added.strip()}")
        yield replace(part, shape="name" if is_name else part.shape, places=[Place(a, b, c, d)])
