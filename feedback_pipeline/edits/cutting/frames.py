"""Telling the frame of a reply, which greets, signs and is polite, from what it says. Place counts as well as words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from feedback_pipeline.edits.cutting.alignment import Sentence, SentenceGroup
from feedback_pipeline.edits.cutting.hunks import Place, has_words
from feedback_pipeline.edits.cutting.sides import Part, Side, Sides
from feedback_pipeline.edits.kinds import Shape
from feedback_pipeline.edits.roles import HONORIFIC, Edge, LineRole, Roles, as_fitted, has_name, is_short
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


@dataclass(frozen=True)
class Role:
    name: LineRole
    certainty: float = 1.0


CONTENT = Role(LineRole.CONTENT)


def _is_prose(text: str) -> bool:
    """A whole sentence may be polite, but it is no greeting or sign-off, and a team may well cut it."""
    return text[-1] in ".?!。？！" and not is_short(text)


def _by_layout(side: Side, sentence: Sentence, edge: Edge | None, roles: Roles) -> Role:
    """For a line that reads as content. Joy and 春晓 are words too, but a reply doesn't end on them without a stop."""
    text = as_fitted(sentence.text)
    if sentence.lead < sentence.start or not is_short(text) or re.search(r"\d", text):
        return CONTENT
    if edge == Edge.HEAD and side.text[sentence.end :][:1] == "\n" and text[-1] in ",，":
        return Role(LineRole.GREETING, 0.8)
    if edge == Edge.TAIL and sentence == side.sentences[-1] and side.starts_line(sentence) and text[-1].isalnum():
        is_name = _BARE_NAME.fullmatch(text) or _HAN_NAME.search(text)
        return (
            Role(LineRole.SIGNATURE, 0.8)
            if is_name or roles.probabilities(text)[LineRole.CONTENT] < _SURE_SIGNATURE
            else CONTENT
        )
    return CONTENT


def with_greeting_apart(side: Side, run: list[Sentence], roles: Roles) -> list[Sentence]:
    """A reply's first sentence as two, if its first clause greets."""
    lead, start, end, _ = run[0]
    stop = _CLAUSE_END.search(side.text, start, end - 1)
    clause = side.text[start : stop.end()].rstrip() if stop else ""
    if not stop or not is_short(clause) or roles.of(clause, Edge.HEAD)[0] != LineRole.GREETING:
        return run
    rest = side.text[stop.end() : end].lstrip()
    at = end - len(rest)
    return [Sentence(lead, start, start + len(clause), clause), Sentence(at, at, end, rest), *run[1:]]


def greeting_end(text: str, roles: Roles) -> int:
    """Where a reply's first clause ends, if it greets. Otherwise 0."""
    stop = _CLAUSE_END.search(text.partition("\n")[0])
    clause = text[: stop.end()] if stop else ""
    return len(clause) if clause and is_short(clause) and roles.of(clause, Edge.HEAD)[0] == LineRole.GREETING else 0


def _role_of_sentence(sentence: Sentence, edge: Edge | None, roles: Roles) -> Role:
    text = as_fitted(sentence.text)
    if _ATTACHMENT.fullmatch(text):
        return Role(LineRole.FOOTER)
    if ONLY_EMOJI.fullmatch(text):
        return Role(LineRole.COURTESY)
    if edge == Edge.TAIL and _RULE.fullmatch(text):
        return Role(LineRole.RULE)
    if edge == Edge.HEAD and is_short(text) and (thanks := _THANKS.fullmatch(text)):  # whatever it thanks for
        return Role(LineRole.GREETING if thanks["name"] else LineRole.COURTESY, 0.9)
    if edge == Edge.HEAD and (named := _ADDRESSED.match(text)):
        rest = text[named.end() :]
        if (role := Role(*roles.of(rest[:1].upper() + rest[1:], edge))).name in (LineRole.GREETING, LineRole.COURTESY):
            return Role(LineRole.GREETING, role.certainty)
    is_item = sentence.lead < sentence.start and not (edge == Edge.TAIL and _BARE_NAME.fullmatch(text))
    role = CONTENT if is_item or not has_words(text) else Role(*roles.of(text, edge))
    return (
        replace(role, name=LineRole.COURTESY)
        if role.name in (LineRole.GREETING, LineRole.SIGNATURE) and _is_prose(text)
        else role
    )


def roles_of_run(side: Side, run: list[Sentence], edge: Edge | None, roles: Roles) -> list[Role]:
    """For sentences in a row that were cut, or added."""
    if len(run) > 2 * _TAIL:
        return [CONTENT] * len(run)
    found, is_signed = [], False
    lines = [list(line) for _, line in groupby(run, key=lambda one: side.text.rfind("\n", run[0].start, one.start))]
    for line in lines:
        text = side.text[line[0].lead : line[-1].end]
        is_marker = edge == Edge.HEAD and _MARKER.fullmatch(text)
        is_footer = edge and len(line) > 1 and side.starts_line(line[0]) and roles.of(text, edge)[0] == LineRole.FOOTER
        is_apart = "\n\n" in side.text[max(0, line[0].lead - 4) : line[0].lead]
        for sentence in line:
            role = Role(LineRole.FOOTER, 0.9) if is_marker or is_footer else _role_of_sentence(sentence, edge, roles)
            if (
                role.name == LineRole.FOOTER
                and edge == Edge.TAIL
                and not side.starts_line(line[0])
                and not URL.search(text)
            ):
                role = CONTENT  # software starts a line of its own
            role = _by_layout(side, sentence, edge, roles) if role.name == LineRole.CONTENT else role
            # Whatever follows a sign-off is part of it, bar a postscript, or a footer that is set apart.
            is_signed = (is_signed or role.name == LineRole.SIGNATURE) and not _POSTSCRIPT.match(sentence.text)
            is_signed &= not (role.name == LineRole.FOOTER and is_apart)
            found.append(
                Role(LineRole.SIGNATURE, 0.9)
                if is_signed and role.name not in (LineRole.SIGNATURE, LineRole.RULE)
                else role
            )
    for n in reversed(range(len(run))):
        following = found[n + 1] if n + 1 < len(run) else CONTENT
        # A rule takes after what it sets off, and "Thanks!" or "Stay well," on a line above a name is a sign-off.
        closes = following.name == LineRole.SIGNATURE and (
            found[n].name == LineRole.COURTESY or run[n].text[-1] in ",，"
        )
        if found[n].name == LineRole.RULE or (closes and side.starts_line(run[n]) and not _is_prose(run[n].text)):
            found[n] = following
    return found


def roles_of_all(side: Side, run: list[Sentence], roles: Roles) -> list[Role]:
    """For a text of which nothing was kept."""
    if len(run) < 2:
        return [CONTENT] * len(run)
    return roles_of_run(side, run[:1], Edge.HEAD, roles) + roles_of_run(side, run[1:], Edge.TAIL, roles)


def edge_of(sides: Sides, before: SentenceGroup | None, after: SentenceGroup | None, roles: Roles) -> Edge | None:
    """Which end of the reply some cut or added sentences are at. Under a greeting or over a signature counts."""
    if not before or not after:
        if after:
            return Edge.HEAD
        return Edge.TAIL if before else None
    every = sides.new.sentences
    if before.new[-1] in every[: _HEAD - 1] and roles.of(before.new[-1].text, Edge.HEAD)[0] == LineRole.GREETING:
        return Edge.HEAD
    is_last = after.new[0] in every[-_TAIL:] and is_short(after.new[0].text)
    return (
        Edge.TAIL
        if is_last and roles.of(after.new[0].text, Edge.TAIL)[0] in (LineRole.SIGNATURE, LineRole.FOOTER)
        else None
    )


def role_of_clause(sides: Sides, aligned: SentenceGroup, place: Place, roles: Roles) -> Role:
    """The role of the clause that a change is in, where that is short and at an end of the reply."""
    removed, added = sides.at(place)
    if has_words(added) or not has_words(removed):
        side, sentences, start, end, other = sides.new, aligned.new, place.c, place.d, removed
    else:
        side, sentences, start, end, other = sides.old, aligned.old, place.a, place.b, added
    text, first, last = side.text, sentences[0].start, sentences[-1].end
    if sentences[0] in side.sentences[:2] and sentences[0].lead == first:
        # A word that was only recased is the start of what follows the greeting.
        last_stop = max((match.end() for match in _CLAUSE_END.finditer(text, start, end)), default=0)
        stop = _CLAUSE_END.search(text, end, last)
        is_whole = last_stop and words_only(text[last_stop:end]) in ("", words_only(other))
        clause = text[first : last_stop if is_whole else stop.end() if stop else last].strip()
        unchanged = text[first:start] + text[end : first + len(clause)]
        is_bare = is_short(clause) and not re.search(r"\d", as_fitted(unchanged))
        is_all = len(side.sentences) == 1 and first + len(clause) >= last  # a reply is more than its greeting
        if is_bare and not is_all and (role := Role(*roles.of(clause, Edge.HEAD))).name != LineRole.CONTENT:
            return role
    if len(side.sentences) > 1 and sentences[0] in side.sentences[-_TAIL:] and is_short(text[first:last]):
        role = _role_of_sentence(sentences[0], Edge.TAIL if side.starts_line(sentences[0]) else None, roles)
        if role.name not in (LineRole.CONTENT, LineRole.RULE):
            return role
    is_appended = not has_words(removed) and sentences[-1] == side.sentences[-1] and not has_words(text[end:last])
    if is_appended and is_short(added) and _CLAUSE_END.search(text[max(start - 1, 0) : start + 3] + " "):
        role = Role(*roles.of(added.lstrip(",，.。 "), Edge.TAIL))
        # After a comma, a name is more often the rest of an address.
        is_listed = role.name == LineRole.SIGNATURE and (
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
        yield replace(part, shape=Shape.NAME, places=[Place(b, b, c + name.start(), d)])
    elif is_reworded and (name := HONORIFIC.match(added)) and has_words(added[name.end() :]):
        end = c + name.end() + (added[name.end()] in ",，")
        yield replace(part, shape=Shape.NAME, places=[Place(a, a, c, end)])
        yield replace(part, places=[Place(a, b, end, d)])
    else:
        is_name = c > sides.new.start and has_name(f"x {added.strip()}")
        yield replace(part, shape=Shape.NAME if is_name else part.shape, places=[Place(a, b, c, d)])
