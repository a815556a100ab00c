"""What a team says about its files: their encoding, time zone, column names, and how they write dates and numbers."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, time
from functools import lru_cache
from typing import Any, Literal
from zoneinfo import available_timezones

from feedback_pipeline.contract.event import ALIASES
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import fields, ratings, usage
from feedback_pipeline.schemas import CONTRACT
from feedback_pipeline.schemas.events import USAGE

DateOrder = Literal["dmy", "mdy"]
Decimal = Literal["point", "comma"]

OWN = "extra"
"""What a team maps a column to when it has one of our names but another meaning."""

_TIME_OF_DAY = re.compile(r"(?:[上下]午 ?)?\d\d?[:：]\d\d.*|\d\d? ?[AaPp][Mm]")
_DATE_AND_TIME = (("date", "time"), ("日期", "时间"))


@lru_cache(maxsize=4096)
def contract_name(name: str) -> str | None:
    key = fields.word(name)
    return key if key in CONTRACT or key == "feedback_data" else ALIASES.get(key)


def _mappable(name: str) -> str | None:
    return contract_name(name) or (fields.word(name) if fields.word(name) in usage.NAMES else None)


@dataclass(frozen=True)
class Options:
    timezone: str = "UTC"
    encoding: str = "utf-8-sig"
    date_order: DateOrder | None = None
    mapping: dict[str, str] = field(default_factory=dict)
    """From the team's name for a column, as `fields.word` spells it, or its position from 1, to the contract's."""
    decimal: Decimal | None = None
    rating_scale: str | None = None

    @property
    def stated(self) -> dict[str, Any]:
        """What an import's id hashes. The last two are left out unless given, so the ids of release 0.2.0 hold."""
        return {name: v for name, v in vars(self).items() if v or name not in ("decimal", "rating_scale")}

    def column(self, name: str) -> str | None:
        column = self.mapping.get(fields.word(name)) or contract_name(name)
        return None if column == OWN else column

    def _renamed(self, name: str) -> str:
        if (column := self.mapping.get(fields.word(name))) not in (None, OWN):
            return str(column)
        is_taken = _mappable(name) and (column == OWN or _mappable(name) in self.mapping.values())
        return f"unmapped_{name}" if is_taken else name

    def mapped(self, row: dict[str, Any]) -> dict[str, Any]:
        """The row under the contract's names. A column that had one of those names is kept under another."""
        if not self.mapping:
            return _with_date_and_time(row)
        renamed = {self._renamed(name): value for name, value in row.items()}
        for path, column in self.mapping.items():
            if "." in path and column != OWN and (value := _inside(row, path)) is not None:
                renamed[column] = value
        if len(stamps := [v for name, v in row.items() if self.mapping.get(fields.word(name)) == "timestamp"]) == 2:
            renamed["timestamp"] = _one_timestamp(*stamps)
        return _with_date_and_time(renamed)


def _is_time_of_day(value: Any) -> bool:
    return isinstance(value, time) or (isinstance(value, str) and bool(_TIME_OF_DAY.fullmatch(value.strip())))


def _one_timestamp(one: Any, other: Any) -> Any:
    """A date and a time of day, in either order. A spreadsheet gives the date a midnight of its own."""
    day, clock = (other, one) if _is_time_of_day(one) else (one, other)
    if clock is None or day is None:
        return clock if day is None else day
    written = f"{day:%Y-%m-%d}" if isinstance(day, date) else re.sub(r"[ T]0?0:00(:00)?$", "", str(day).strip())
    return f"{written} {str(clock).strip()}"


def _with_date_and_time(row: dict[str, Any]) -> dict[str, Any]:
    """Columns called Date and Time are the timestamp of a row that has none."""
    if "timestamp" in row or "timestamp" in (names := {fields.word(name): name for name in row}):
        return row
    for day, clock in _DATE_AND_TIME:
        if day in names and clock in names and _is_time_of_day(row[names[clock]]):
            rest = dict(row)
            stamp = _one_timestamp(rest.pop(names[day]), rest.pop(names[clock]))
            return rest | {"timestamp": stamp}
    return row


def _inside(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = {fields.word(k): v for k, v in value.items()}.get(key) if isinstance(value, dict) else None
    return value


def _pair(given: str) -> tuple[str, str]:
    theirs, _, ours = given.rpartition("=")
    if theirs.strip() and fields.word(ours) == OWN:
        return fields.word(theirs), OWN
    if ours.strip() and not _mappable(ours) and contract_name(theirs):
        raise UserError(f'--map {given} must be YOURS=COLUMN. Did you mean --map "{ours}={theirs}"?')
    if not theirs.strip() or not (column := _mappable(ours)):
        raise UserError(f"--map {given} must be YOURS=COLUMN, where COLUMN is one of {', '.join(CONTRACT | USAGE)}.")
    return fields.word(theirs), column


def options_of(
    timezone: str,
    encoding: str | None,
    date_order: DateOrder | None,
    maps: list[str],
    decimal: Decimal | None = None,
    rating_scale: str | None = None,
) -> Options:
    if timezone not in available_timezones():
        raise UserError(f"--timezone {timezone} is not a time zone. Use a name such as UTC or Asia/Shanghai.")
    try:
        "".encode(codec := codecs.lookup(encoding or "utf-8").name)
    except LookupError:
        raise UserError(f"--encoding {encoding} is not a text encoding. Try gb18030, utf-16 or cp1252.") from None
    if rating_scale and not ratings.scale_of(rating_scale):
        raise UserError(f"--rating-scale {rating_scale} must be the worst and the best rating, such as 0-4 or 1-10.")
    mapping = dict(map(_pair, maps))
    counts = Counter(column for column in mapping.values() if column != OWN)
    if any(count > 1 + (column == "timestamp") for column, count in counts.items()):
        raise UserError("--map gives two of your columns the same name. Only a date and a time can share one.")
    return Options(timezone, "utf-8-sig" if codec == "utf-8" else codec, date_order, mapping, decimal, rating_scale)
