"""What a reply took: its model, tokens and cost, and the time spent editing it.

Teams logged these as columns of their own before the contract had them. So they are hashed as own columns are, and a
value that can't be read stays an own column instead of costing the row: an old file is still a duplicate of itself.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from feedback_pipeline.events import fields
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.schemas.events import USAGE

_MAX = 10**12
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:\.\d+)?)")
_CACHED = ("cache_read_input_tokens", "cache_creation_input_tokens")  # Anthropic's `input_tokens` leaves these out
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+")


class Reported(dict[str, Any]):
    """Usage that an importer found in an export. It is no part of the event's hash."""


def _amount(value: Any) -> float:
    if (result := fields.duration(value)) > _MAX:
        raise BadRow("is too large")
    return result


def _tokens(value: Any) -> int:
    if isinstance(value, str) and _GROUPED.fullmatch(value.strip()):  # a count has no decimals
        value = value.replace(".", "")
    if not (result := _amount(value)).is_integer():
        raise BadRow("must be a whole number")
    return int(result)


def _money(value: Any) -> float:
    if isinstance(value, str):
        value = re.sub(r"^0,(?=\d+$)", "0.", value.strip("$€£¥￥元 \u00a0"))  # 0,004 isn't four
    return _amount(value)


def _time(unit_seconds: float) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        if isinstance(value, str) and (clock := _CLOCK.fullmatch(value.strip())):
            hours, minutes, seconds = (float(part or 0) for part in clock.groups())
            return 3600 * hours + 60 * minutes + seconds
        if unit_seconds < 1 and isinstance(value, str) and _GROUPED.fullmatch(value.strip()):
            raise BadRow("is ambiguous, with a point before three digits")
        return _amount(value) * unit_seconds

    return read


# Each name's column and reader. Of two names for one column, the earlier wins.
NAMES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "model": ("model", fields.identifier),
    **dict.fromkeys(("input_tokens", "prompt_tokens"), ("input_tokens", _tokens)),
    **dict.fromkeys(("output_tokens", "completion_tokens"), ("output_tokens", _tokens)),
    **dict.fromkeys(("cost", "cost_usd"), ("cost", _money)),
    "edit_seconds": ("edit_seconds", _time(1)),
    "edit_ms": ("edit_seconds", _time(0.001)),
    "edit_minutes": ("edit_seconds", _time(60)),
}
_MAY_HOLD_USAGE = '(?i)"\\s*(usage|' + "|".join(name.replace("_", "[\\s_-]+") for name in NAMES) + ')\\s*":'


def with_parts(count: Any, parts: Iterable[Any]) -> Any:
    """A count of tokens, with those that were counted apart. A part that can't be read adds nothing."""
    for part in parts:
        with suppress(BadRow):
            count = _tokens(count) + _tokens(part)
    return count


def _named(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name in NAMES:
        if (value := values.get(name)) is not None:
            yield name, with_parts(value, map(values.get, _CACHED)) if name == "input_tokens" else value


def _candidates(columns: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The values under one of `NAMES`: a row's own, and then those in its `usage` object."""
    named = {fields.word(name): value for name, value in columns.items()}
    yield from _named(named)
    if "usage" in named:
        with suppress(BadRow):
            yield from _named(fields.single_object(named["usage"]))


def read(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The usage columns that these own columns fill."""
    found: dict[str, Any] = {}
    for name, value in _candidates(columns):
        column, reader = NAMES[name]
        with suppress(BadRow):
            found.setdefault(column, reader(value))
    return found


def faults(columns: Mapping[str, Any]) -> Iterator[str]:
    """What `read` passes over, and why."""
    for name, value in _candidates(columns):
        try:
            NAMES[name][1](value)
        except BadRow as error:
            if not fields.is_missing(value):
                yield f"{name} {error}. The row is kept, with that value only in `extra`."


def with_usage(events: pl.DataFrame) -> pl.DataFrame:
    """Fill the usage columns of raw events that were stored before there were any."""
    is_old = pl.all_horizontal(pl.col(*USAGE).is_null()) & pl.col("extra").str.contains(_MAY_HOLD_USAGE)
    old = events.with_row_index("row").filter(is_old).select("row", "extra")
    if old.is_empty():
        return events
    rows = [read(json.loads(extra)) | {"row": row} for row, extra in old.iter_rows()]
    found = pl.from_dicts(rows, schema={"row": old.schema["row"]} | {name: events.schema[name] for name in USAGE})
    return events.with_row_index("row").update(found, on="row").drop("row")
