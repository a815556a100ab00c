"""Reading an event's time. Reasons never quote the value: it isn't masked yet."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

from dateutil import parser

from feedback_pipeline.events.fields import BadRow, number
from feedback_pipeline.events.options import DateOrder

_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_LATEST = datetime(2100, 1, 1, tzinfo=UTC)
_EPOCH = re.compile(r"(\d{5}|\d{9,})(\.\d+)?")
_SPREADSHEET_DAYS, _DAY_ZERO = (36_526, 73_051), datetime(1899, 12, 30)  # noqa: DTZ001
_DAY_AND_MONTH = re.compile(r"(\d\d?)[/.-] ?(\d\d?)[/.-] ?(?:\d{4}|\d\d)\b")
_CHINESE = str.maketrans({"年": "-", "月": "-", "日": " ", "：": ":"})


class UnknownOrder(BadRow):
    """A date such as 03/04/2026, in a file whose order of day and month isn't known yet."""


def order_in(values: Iterable[Any]) -> DateOrder | None:
    """The one order that every date allows, if there is only one."""
    pairs = {m.groups() for value in values if isinstance(value, str) and (m := _DAY_AND_MONTH.match(value.strip()))}
    day_first, month_first = (any(int(pair[at]) > 12 for pair in pairs) for at in (0, 1))
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def _written(text: str, order: DateOrder | None) -> datetime:
    """A time as a spreadsheet or a person writes it."""
    if match := _DAY_AND_MONTH.match(text):
        if order is None and int(match[1]) != int(match[2]):
            raise UnknownOrder("could have its day or its month first")
        if int(match[2 if order == "dmy" else 1]) > 12:
            raise ValueError
    if len(text) > 64:
        raise ValueError
    # dateutil reads GMT+8 as POSIX does, as eight hours behind. Nobody else means that.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \(.*\)$", "", text.translate(_CHINESE))
    text = re.sub(r"([上下])午 ?([\d:]+)", lambda found: f"{found[2]} {'AM' if found[1] == '上' else 'PM'}", text)
    with warnings.catch_warnings(action="error"):  # CST is three different zones
        # What the text lacks comes from the default, so two defaults show whether the date is whole.
        one, other = (
            parser.parse(text, default=default, dayfirst=bool(match) and order == "dmy")
            for default in (datetime(2001, 1, 1), datetime(2002, 3, 3))  # noqa: DTZ001
        )
    if one != other:
        raise ValueError
    return one


def _of_text(text: str, order: DateOrder | None) -> datetime | float:
    if _EPOCH.fullmatch(text):
        return float(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return _written(text, order)


def timestamp(value: Any, zone: tzinfo, order: DateOrder | None = None) -> datetime:
    """Text, a spreadsheet's day number, or an epoch in seconds to nanoseconds. A time without a zone is in `zone`."""
    try:
        value = _of_text(value.strip(), order) if isinstance(value, str) else value
        if (
            isinstance(value, int | float) and _SPREADSHEET_DAYS[0] <= value < _SPREADSHEET_DAYS[1]
        ):  # a date cell that lost its format
            value = _DAY_ZERO + timedelta(seconds=round(value * 86_400))
        if isinstance(value, datetime):
            moment = (value if value.tzinfo else value.replace(tzinfo=zone)).astimezone(UTC)
        elif isinstance(value, date):
            moment = datetime.combine(value, time(), zone).astimezone(UTC)
        else:
            # Between 2000 and 2100 the four units don't overlap.
            seconds = number(value)
            while seconds > _LATEST.timestamp():
                seconds /= 1000
            moment = datetime.fromtimestamp(seconds, UTC)
    except UnknownOrder:
        raise
    except (ValueError, OverflowError, OSError, parser.UnknownTimezoneWarning):
        raise BadRow("isn't a whole date and time, such as 2026-09-07T08:30:00Z, or an epoch time") from None
    if not _EARLIEST <= moment < _LATEST:
        raise BadRow("isn't between the years 2000 and 2100")
    return datetime.combine(moment.date(), moment.timetz())  # a plain datetime, to the microsecond
