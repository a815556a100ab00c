"""Replacing personal details with placeholders, consistently across the texts of one event."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any
from urllib.parse import unquote

import polars as pl

from feedback_pipeline.frames import update_rows
from feedback_pipeline.masking.chinese_names import is_chinese
from feedback_pipeline.masking.detect import find_details
from feedback_pipeline.masking.finds import PLACEHOLDER, Cue, Find, apart
from feedback_pipeline.masking.json_texts import pieces_of, rewrite
from feedback_pipeline.masking.known import Known
from feedback_pipeline.masking.numbers import digits_of
from feedback_pipeline.masking.vocabulary import is_everyday
from feedback_pipeline.schemas.checks import Check, CheckName
from feedback_pipeline.settings import Masking

_MAX_PASSES = 10
_NOTHING = Known({})
_IDENTIFIER = re.compile("[a-z_]+")


class Masker:
    """It masks what a text gives away by itself, and what it is told of the text's conversation."""

    def __init__(self, settings: Masking, readable: Iterable[str] = ()) -> None:
        """`readable` has the values that belong to the desk or to the public, as `Find.value` spells them."""
        self._patterns = tuple((name.upper(), re.compile(pattern)) for name, pattern in settings.patterns.items())
        self._allowed = {_bare(entry) for entry in settings.allow}
        self._allowed |= {part for entry in settings.allow if " " in entry for part in entry.lower().split()}
        self._allowed_numbers = {digits_of(e) for e in settings.allow if re.fullmatch(r"[\d\s()+.-]+", e)}
        self._readable, self._regions = frozenset(readable), tuple(settings.phone_regions)

    def finds(self, text: str, cue: str = "") -> list[Find]:
        """In a plain text, but for what the settings allow."""
        return [find for find in find_details(text, self._patterns, cue, self._regions) if not self.allows(find)]

    def left_readable(self, texts: Iterable[str]) -> list[str]:
        return sorted({find.value for text in texts for find in self.finds(text)} & self._readable)

    def mask_one(self, text: str) -> str:
        return self.mask([text])[0]

    def mask(self, texts: Sequence[str], known: Known = _NOTHING, passages: Collection[str] = ()) -> list[str]:
        """Mask the texts of one event. Placeholders are numbered as they first appear.

        A `known` value goes even if it is readable, except from the `passages`: a customer may be called as a plan is.
        """
        current = list(texts)
        # A placeholder can bring a number within reach of the word that names it, so go on until none does.
        for _ in range(_MAX_PASSES):
            masked = self._mask_once(current, known, passages)
            if masked == current:
                break
            current = masked
        return current

    def _stays(self, find: Find, known: Known, is_passage: bool) -> bool:
        return find.value in self._readable and (is_passage or find.value not in known.kinds)

    def _personal(self, text: str, cue: str, known: Known, is_passage: bool) -> list[Find]:
        # Whether someone who is only spoken of is masked depends on the task, so `known` says that.
        found = [find for find in self.finds(text, cue) if (find.kind, find.cue) != ("NAME", Cue.MENTION)]
        return [find for find in found if not self._stays(find, known, is_passage)]

    def _mask_once(self, texts: list[str], known: Known, passages: Collection[str]) -> list[str]:
        pieces = list(map(pieces_of, texts))
        finds = {pair: self._personal(*pair, known, pair[0] in passages) for of_text in pieces for pair in of_text}
        kinds: dict[str, str] = {}
        for find in (find for found in finds.values() for find in found if find.sure):
            kinds.setdefault(find.value, find.kind)
        if not kinds and not known.kinds:
            return texts

        searches = (known, Known({value: kind for value, kind in kinds.items() if value not in known.kinds}))
        for (text, cue), found in finds.items():
            found[:] = [find._replace(kind=kinds[find.value]) for find in found if find.value in kinds]
            found[:] = [find for find in found if not (find.kind == "NAME" and is_chinese(find.value))]  # by its parts
            if not _is_structure(text, cue):
                for search in searches:
                    found += [
                        place for place in search.places(text, found) if not self._stays(place, known, text in passages)
                    ]

        used: Counter[str] = Counter()
        for kind, number in (pair for text in texts for pair in PLACEHOLDER.findall(text)):
            used[kind] = max(used[kind], int(number))
        placeholders: dict[str, str] = {}

        def replace(text: str, cue: str) -> str:
            parts, position = [], 0
            for find in apart(finds[text, cue]):
                if find.value not in placeholders:
                    used[find.kind] += 1
                    placeholders[find.value] = f"[{find.kind}_{used[find.kind]}]"
                parts += [text[position : find.start], placeholders[find.value]]
                position = find.end
            return "".join(parts) + text[position:]

        has_finds = (any(finds[pair] for pair in of_text) for of_text in pieces)
        return [rewrite(text, replace) if is_needed else text for text, is_needed in zip(texts, has_finds, strict=True)]

    def is_own(self, detail: str) -> bool:
        """Whether this address or number is one of the team's own."""
        value = _bare(detail) if "@" in detail else digits_of(detail)
        return value in self._allowed | self._allowed_numbers | self._readable

    def allows(self, find: Find) -> bool:
        value = _bare(find.value)
        if value in self._allowed or find.value in self._allowed_numbers:
            return True
        if find.kind == "ADDRESS":
            return any(value in entry for entry in self._allowed)
        if find.kind != "URL":
            return False
        host = re.split("[/?#]", value)[0]
        listed = any(
            host == entry or host.endswith(f".{entry}") or value.startswith((f"{entry}/", f"{entry}?"))
            for entry in self._allowed
        )
        return listed and not self.carries_details(find.value)

    def carries_details(self, link: str) -> bool:
        """Whether it has a password, or someone's details in its path or query."""
        host, *path = re.split("[/?#&]", _bare(link))
        return "@" in host or any(find.sure for find in find_details(unquote(" ".join(path)), (), "", self._regions))


def _bare(entry: str) -> str:
    return re.sub(r"^[a-z+]+://", "", entry.strip().lower()).removeprefix("www.").rstrip("/")


def _is_structure(text: str, cue: str) -> bool:
    """A key or a role, such as "content", must stay whatever a customer is called."""
    is_identifier = cue not in ("content", "text") and _IDENTIFIER.fullmatch(text) is not None
    return is_identifier and all(map(is_everyday, filter(None, text.split("_"))))


def mask_row(row: dict[str, Any], mask: Callable[[list[str]], list[str]], columns: Sequence[str]) -> None:
    """Mask the texts and lists of texts in these columns together, in that order."""
    filled = [name for name in columns if row[name]]
    masked = iter(
        mask([text for name in filled for text in ([row[name]] if isinstance(row[name], str) else row[name])])
    )
    for name in filled:
        row[name] = next(masked) if isinstance(row[name], str) else [next(masked) for _ in row[name]]


def masked_rows(frame: pl.DataFrame, masker: Masker, columns: Sequence[str]) -> pl.DataFrame:
    return update_rows(frame, pl.lit(True), list(columns), lambda row: mask_row(row, masker.mask, columns))


def readable_in(events: pl.LazyFrame) -> list[str]:
    return events.select(pl.col("readable").explode().drop_nulls().unique()).collect().to_series().to_list()


def masker_of(settings: Masking, events: pl.LazyFrame) -> Masker:
    """For texts that were made from these masked events: what stayed readable there stays."""
    return Masker(settings, readable_in(events))


def no_personal_details(frame: pl.DataFrame | pl.LazyFrame, columns: Iterable[str], masker: Masker) -> Check:
    """Passes when the masker finds nothing in these text columns."""
    rows, leaks = frame.lazy(), []
    for column in columns:
        texts = rows.select(column).explode(column) if rows.collect_schema()[column] == pl.List else rows.select(column)
        distinct = texts.drop_nulls().unique().collect().to_series()
        if count := sum(masker.mask_one(text) != text for text in distinct):
            leaks.append(f"{count:,} unmasked in {column}")
    height = rows.select(pl.len()).collect().item()
    return Check(CheckName.NO_PERSONAL_DETAILS, not leaks, "; ".join(leaks) or f"none in {height:,} rows")
