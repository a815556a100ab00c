"""Finding personal details in one plain text, with no model and with no knowledge of its conversation."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

from feedback_pipeline.masking import addresses, chinese_names, latin_names, numbers, secrets
from feedback_pipeline.masking.finds import BLANK, CUE_CHARS, Find, apart, blanked, without_placeholders
from feedback_pipeline.masking.folding import folded
from feedback_pipeline.masking.json_texts import MAX_REMEMBERED
from feedback_pipeline.text.scripts import has_han

TeamPatterns = tuple[tuple[str, re.Pattern[str]], ...]
Detector = Callable[[str], Iterable[Find]]


def _matches(kind: str, pattern: re.Pattern[str], text: str) -> Iterator[Find]:
    return (
        Find(*match.span(), kind, match[0]) for match in pattern.finditer(text) if match[0] and BLANK not in match[0]
    )


def _names(text: str) -> Iterator[Find]:
    yield from latin_names.cued_names(text)
    if has_han(text):
        yield from chinese_names.names(text)


def _in_turn(detectors: Iterable[Detector], text: str, start: int) -> tuple[list[Find], str]:
    """Each sees the text with what the earlier ones found blanked out. So does the caller."""
    found: list[Find] = []
    for detector in detectors:
        if finds := apart(find for find in detector(text) if find.start >= start):
            found += finds
            text = blanked(text, [(find.start, find.end) for find in finds])
    return found, text


def _details(text: str, patterns: TeamPatterns, cue: str, regions: tuple[str, ...]) -> tuple[Find, ...]:
    text = without_placeholders(text)
    by_pattern, text = _in_turn((partial(_matches, *pair) for pair in patterns), text, 0)
    prefix = f"{cue[-CUE_CHARS:]}: " if cue else ""
    plain = folded(prefix + text)
    start = len(folded(prefix).text)
    detectors: list[Detector] = [numbers.links_and_mail, secrets.keys, partial(numbers.by_form, start)]
    detectors += [secrets.labelled, addresses.addresses, partial(numbers.by_cue, start, regions), _names]
    found = map(plain.restored, _in_turn(detectors, plain.text, start)[0])
    return (*by_pattern, *(find._replace(start=find.start - len(prefix), end=find.end - len(prefix)) for find in found))


_remembered = lru_cache(maxsize=50_000)(_details)  # a system prompt or an earlier turn comes back in event after event


def find_details(text: str, patterns: TeamPatterns, cue: str, regions: tuple[str, ...]) -> tuple[Find, ...]:
    """Every candidate in `text`. None overlap. `cue` is what names it, such as its JSON key."""
    return (_remembered if len(text) < MAX_REMEMBERED else _details)(text, patterns, cue, regions)
