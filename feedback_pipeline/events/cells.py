"""What databases and spreadsheets leave in a file's cells, and what a column means only as a whole.

This is for files alone. A program that posts to the collector has real nulls, and is told of each bad value.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import fields, ratings
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.options import Decimal, Options, contract_name

Row = dict[str, Any]

_NULLS = {"NULL", "null", "Null", "\\N", "None", "nan", "NaN", "NaT", "<NA>", "(null)", "[NULL]", "<null>", "undefined"}
_NO_EDIT = {"N/A", "n/a", "NONE", "none", "nil", "(blank)", "(empty)", "-", "--", "—", "/", "(空白)", "（空）"}
_NO_EDIT_IF_REPEATED = ("NA", "无")  # R's null, and what people type for none. Just once, either may be a reply.
_NO_RATING = {"offered", "unoffered", "unrated", "not rated", "未评价", "无"}
# Each language has its own names for them, such as #WERT! and #¿NOMBRE?.
_ERROR = re.compile(r"#(?:N/[ADB]|NV|Н/Д|[¡¿]?[A-ZА-ЯÀ-Ý/0]{3,12}[!?]|GETTING_DATA)|Err:5\d\d|#{5,}")
_GUARDED = re.compile(r"""'(?=[=+\-@\t\r]|\d+$)|="([^"]*)"$""")
_POINT_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}(?: ?(?:ms|毫秒))?")
_SHOWS_POINT = re.compile(r"\d*\.(?:\d\d?|\d{4,})|(?:0|\d{4,}|\d+,\d{3})\.\d+")
_SHOWS_COMMA = re.compile(r"\d+(?:\.\d{3}){2,}|[\d.]+,\d\d?")
_OPTIONAL = ("dwell_ms", "rating", "tags", "rule_ids")
_OFF_SCALE_SHARE = 0.05


def is_no_value(cell: str) -> bool:
    """Whether it is read as empty in some column."""
    return cell in _NULLS or cell in _NO_EDIT or cell in _NO_EDIT_IF_REPEATED or bool(_ERROR.fullmatch(cell))


class Cells:
    """Cleans the rows of one file. `column` gives all the values of one of its columns, if it comes to that."""

    def __init__(self, file: str, options: Options, notes: Counter[str], column: Callable[[str], Iterator[Any]]):
        self._file, self._notes, self._column = file, notes, column
        self._scale = ratings.scale_of(options.rating_scale or "")
        self._decimal = options.decimal
        self._numbers: Counter[float] = Counter()

    def cleaned(self, row: Row, number: int, from_sheet: bool) -> Row:
        """A team's own columns stay as they are."""
        row = dict(row)
        for name, value in list(row.items()):
            if (column := contract_name(name)) and isinstance(value, str):
                if from_sheet and (guard := _GUARDED.match(value)):
                    row[name] = value = value[1:] if guard[1] is None else guard[1]
                if len(value) < 40 and self._is_empty(column, value.strip()):
                    del row[name]
                    continue
                if column == "dwell_ms":
                    row[name] = self._with_decimal_point(value.strip(), number)
            if column == "rating":
                self._rate(row, name)
        return row

    def _is_empty(self, column: str, value: str) -> bool:
        if _ERROR.fullmatch(value):
            self._notes[f"{column} holds a spreadsheet's error, such as #NAME?, so the cell is read as empty."] += 1
        elif value in _NULLS or (column == "edited" and self._is_no_edit(value)):
            if column in ("edited", "original", "context", "message_id", "user_id"):
                meaning = "no edit" if column == "edited" else "empty"
                self._notes[f"{column} holds a null marker, such as NULL or \\N, which is read as {meaning}."] += 1
        else:
            return column == "rating" and value.lower() in _NO_RATING
        return True

    def _is_no_edit(self, value: str) -> bool:
        return value in _NO_EDIT or (value in _NO_EDIT_IF_REPEATED and self._doubtful_edits[value] > 1)

    @cached_property
    def _doubtful_edits(self) -> Counter[str]:
        values = (value.strip() for value in self._column("edited") if isinstance(value, str))
        return Counter(value for value in values if value in _NO_EDIT_IF_REPEATED)

    def _with_decimal_point(self, value: str, number: int) -> str:
        if self._decimal is None and _POINT_OR_THOUSANDS.fullmatch(value):
            self._decimal = self._decimal_shown(number)
        return value.replace(".", "").replace(",", ".") if self._decimal == "comma" else value

    def _decimal_shown(self, number: int) -> Decimal:
        values = {value.strip() for value in self._column("dwell_ms") if isinstance(value, str)}
        point, comma = (any(map(shows.fullmatch, values)) for shows in (_SHOWS_POINT, _SHOWS_COMMA))
        if point != comma:
            return "point" if point else "comma"
        raise UserError(
            f"dwell_ms in row {number} of {self._file} is ambiguous: a number written like 15.000 is fifteen in some "
            "countries and fifteen thousand in others. Pass --decimal point for fifteen, or --decimal comma."
        )

    def _rate(self, row: Row, name: str) -> None:
        value = ratings.plain_number(row[name])
        stated = next((row[other] for other in row if contract_name(other) == "rating_scale" and row[other]), None)
        if value == 0 and (fields.word(stated) == "vote" if stated else not self._scale) and self._has_minus_one:
            row |= {name: "neutral"} | ({} if stated else {"rating_scale": "vote"})
            self._notes["Ratings of 0 are read as neutral, since the file has -1 for a down vote."] += 1
        if value is None or stated:
            return
        if self._scale is None:
            self._numbers[value] += 1
            return
        try:
            row |= {name: self._scale.stars(value), "rating_scale": "stars"}
        except BadRow:
            row["unread_rating"] = row.pop(name)
            self._notes["rating is outside the scale. The row is kept, with that value as `unread_rating`."] += 1

    @cached_property
    def _has_minus_one(self) -> bool:
        values = (value.strip("'=\"") if isinstance(value, str) else value for value in self._column("rating"))
        return -1 in map(ratings.plain_number, values)

    def without_unreadable(self, row: Row, error: BadRow) -> Row | None:
        """The row with an optional cell moved aside, if an edit would otherwise be lost over that cell."""
        columns = {name: contract_name(name) for name in row}
        is_edit = any(column in ("edited", "edit_ops") and row[name] is not None for name, column in columns.items())
        is_all_it_says = error.field in ("rating", "tags") and not is_edit
        if error.field not in _OPTIONAL or error.field not in columns.values() or is_all_it_says:
            return None
        self._notes[f"{error}. The row is kept, with that value as `unread_{error.field}`."] += 1
        return {f"unread_{error.field}" if columns[name] == error.field else name: row[name] for name in row}

    def check_ratings(self) -> None:
        """Once every row is read: refuses numbers that are neither votes nor 1 to 5 stars."""
        numbers = self._numbers
        off_scale = sum(count for value, count in numbers.items() if value not in (0, -1) and not 1 <= value <= 5)
        has_zero_stars = 0 in numbers and any(1 < value <= 5 for value in numbers)
        if has_zero_stars or off_scale > max(1, _OFF_SCALE_SHARE * numbers.total()):
            low, high = (fields.text(max(-1000.0, min(1000.0, end))) for end in (min(numbers), max(numbers)))
            raise UserError(
                f"The ratings in {self._file} run from {low} to {high}, so they are neither votes nor 1 to 5 stars. "
                f"What is their scale? Pass its worst and best, as in --rating-scale={low}-{high}. "
                "A value outside it, such as a 0 for unrated, is no rating. Nothing was read."
            )
