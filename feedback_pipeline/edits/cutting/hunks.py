"""The places where two versions of a sentence differ, cut as a person would name them."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from feedback_pipeline.edits.cutting.sending import BLACKED_OUT, VARIABLE
from feedback_pipeline.edits.diff import align
from feedback_pipeline.text.scripts import EMOJI, has_han
from feedback_pipeline.text.words import TOKEN, word_spans

# A range is one value, or 5 to 7 → 3 to 5 would keep the 5.
_UNIT = re.compile(
    rf"{VARIABLE.pattern}|[0-9]{{1,4}}(?:[-/][0-9]{{1,4}}){{2}}"
    rf"|(?<![0-9:.])[0-9]{{1,4}}(?: to | ?[-–~至到] ?)[0-9]{{1,4}}(?![0-9:])"
    rf"|{BLACKED_OUT.pattern}|\*+|(?<!\w)_+|_+(?!\w)|[{EMOJI}\u200d]+|{TOKEN.pattern}"
)
_MEANS_SOMETHING = re.compile(r"[^\W_]|[$€£¥%+<>=]")
_ORNAMENT = re.compile(rf"[*_`~{EMOJI}\u200d]+")
_STOPS = frozenset(".!?。！？:：~～")
_MAX_BRIDGE = 3  # kept words that two changes may be joined across
_MAX_TOKENIZED = 2000


class Place(NamedTuple):
    """`old[a:b]` became `new[c:d]`."""

    a: int
    b: int
    c: int
    d: int


def has_words(text: str) -> bool:
    return _MEANS_SOMETHING.search(text) is not None


def trimmed(old: str, new: str, place: Place) -> Place:
    """Without the spaces that both sides share."""
    a, b, c, d = place
    while a < b and c < d and old[a] == new[c] and old[a].isspace():
        a, c = a + 1, c + 1
    while a < b and c < d and old[b - 1] == new[d - 1] and old[b - 1].isspace():
        b, d = b - 1, d - 1
    return Place(a, b, c, d)


def _size(tokens: list[str]) -> float:
    """In words. Two Chinese characters make one."""
    return sum(0.5 if has_han(token) else 1 for token in tokens if has_words(token))


def _slid(old: list[str], new: list[str], runs: list[Place]) -> list[Place]:
    """A diff may match a repeated word on either side of an insertion. This moves each as far right as it goes."""
    slid = []
    for run, following in pairwise([*runs, Place(len(old), 0, 0, 0)]):
        a, b, c, d = run
        tokens, start, end = (new, c, d) if a == b else (old, a, b)
        steps = 0
        while (a == b or c == d) and b + steps < following.a and tokens[start + steps] == tokens[end + steps]:
            steps += 1
        slid.append(Place(a + steps, b + steps, c + steps, d + steps))
    return slid


def _heads(old: list[str], new: list[str], run: Place) -> tuple[list[str], list[str]]:
    """Enough of both sides to judge a run by, however long it has grown."""
    return old[run.a : min(run.b, run.a + 12)], new[run.c : min(run.d, run.c + 12)]


def _is_figure(old: list[str], new: list[str], run: Place) -> bool:
    sides = _heads(old, new, run)
    return all(sides) and any(token[0].isdigit() for side in sides for token in side[:2])


def _joined(old: list[str], new: list[str], runs: list[Place]) -> list[Place]:
    """A diff cuts a reworded phrase wherever it kept a small word. This joins the pieces again."""
    joined: list[Place] = []
    for run in runs:
        joined.append(run)
        while len(joined) > 1:
            first, second = joined[-2:]
            bridge = old[first.b : second.a]
            sizes = sorted(max(map(_size, _heads(old, new, run))) for run in (first, second))
            width = max(_size(bridge[:20]), 1)
            is_small = width <= min(sizes[0], _MAX_BRIDGE) and width < sizes[1] and all(map(has_words, bridge))
            is_small &= _is_figure(old, new, first) == _is_figure(old, new, second)
            is_small &= not (first.b == 0 and not has_words(new[first.d - 1]))  # a clause put before the rest
            if bridge and not is_small:
                break
            joined[-2:] = [Place(first.a, second.b, first.c, second.d)]
    return joined


def _peeled(old: list[str], new: list[str], run: Place) -> Iterator[Place]:
    """A changed word takes the emphasis or full stop beside it along, but those are other changes."""
    a, b, c, d = run
    tail = []
    if a < b and c < d and old[b - 1] in _STOPS and new[d - 1] in _STOPS and b - a + d - c > 2:
        b, d = b - 1, d - 1
        tail.append(Place(b, b + 1, d, d + 1))
    if _size(old[a:b][:20]) and _size(new[c:d][:20]):
        i, j = (int(bool(_ORNAMENT.fullmatch(token))) for token in (old[a], new[c]))
        if i or j:
            yield Place(a, a + i, c, c + j)
            a, c = a + i, c + j
        i, j = (int(bool(_ORNAMENT.fullmatch(token))) for token in (old[b - 1], new[d - 1]))
        if i or j:
            b, d = b - i, d - j
            tail.insert(0, Place(b, b + i, d, d + j))
    yield Place(a, b, c, d)
    yield from tail


def _inside_words(text: str, start: int, end: int) -> set[int]:
    spans = word_spans(text[start : min(end, start + _MAX_TOKENIZED)])
    return {start + at for a, b in spans if has_han(text[start + a]) for at in range(a + 1, b)}


def _whole_words(old: str, new: str, within: Place, places: list[Place]) -> list[Place]:
    """财富 → 财产 changes a word, not half of one, and 工程师 → 师傅 changes one word, not two halves."""
    inside_old, inside_new = _inside_words(old, within.a, within.b), _inside_words(new, within.c, within.d)
    grown: list[Place] = []
    for (a, b, c, d), following in pairwise([*places, Place(within.b, 0, 0, 0)]):
        floor = grown[-1].b if grown else within.a
        while a > floor and (a in inside_old or c in inside_new) and old[a - 1] == new[c - 1]:
            a, c = a - 1, c - 1
        while b < following.a and (b in inside_old or d in inside_new) and old[b] == new[d]:
            b, d = b + 1, d + 1
        if grown and (grown[-1].b, grown[-1].d) == (a, c) and (a in inside_old or c in inside_new or a == b):
            a, _, c, _ = grown.pop()
        grown.append(Place(a, b, c, d))
    return grown


def hunks(old: str, new: str, within: Place) -> list[Place]:
    """In order. Any of them can be applied without the others. Mere spacing is left out."""
    old_units, new_units = list(_UNIT.finditer(old, within.a, within.b)), list(_UNIT.finditer(new, within.c, within.d))
    old_tokens, new_tokens = ([unit[0] for unit in units] for units in (old_units, new_units))
    old_folded, new_folded = ([token.lower() for token in tokens] for tokens in (old_tokens, new_tokens))
    blocks = align(old_folded, new_folded)
    gaps = [Place(i + n, a, j + n, c) for (i, j, n), (a, c, _) in pairwise([(0, 0, 0), *blocks])]
    runs = _slid(old_folded, new_folded, [gap for gap in gaps if (gap.a, gap.c) != (gap.b, gap.d)])
    runs = [part for run in _joined(old_tokens, new_tokens, runs) for part in _peeled(old_tokens, new_tokens, run)]

    # A word that was only recased goes with the change that moved the sentence's start, or else stands alone.
    complete: list[Place] = []
    i = j = 0
    for run in [*runs, Place(len(old_tokens), -1, len(new_tokens), -1)]:
        for step in range(run.a - i):
            if old_tokens[i + step] != new_tokens[j + step]:
                first = complete.pop() if complete and not step else Place(i + step, 0, j + step, 0)
                complete.append(Place(first.a, i + step + 1, first.c, j + step + 1))
        complete.append(run)
        i, j = run.b, run.d

    places: list[Place] = []
    for run in complete[:-1]:
        a = old_units[run.a - 1].end() if run.a else within.a
        c = new_units[run.c - 1].end() if run.c else within.c
        b = old_units[run.b].start() if run.b < len(old_units) else within.b
        d = new_units[run.d].start() if run.d < len(new_units) else within.d
        if places:
            a, c = max(a, places[-1].b), max(c, places[-1].d)
        places.append(trimmed(old, new, Place(a, max(a, b), c, max(c, d))))
    return _whole_words(old, new, within, places) if has_han(old[within.a : within.b]) else places
