"""What a blank text means in a sheet, which can't tell an empty text from none. The file's other rows show it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from feedback_pipeline.contract.event import FeedbackType, feedback_type_of
from feedback_pipeline.events import fields
from feedback_pipeline.events.options import contract_name

Row = dict[str, Any]


def _shape(row: Row) -> str | None:
    event = {column: value for name, value in row.items() if (column := contract_name(name))}
    draft, stated = event.get("original"), fields.word(event.pop("feedback_type", ""))
    if stated == FeedbackType.SHOWN:
        if draft:
            return "draft"
        return None if "original_tool_calls" in event else "no draft"
    if stated:
        return None
    if (kind := feedback_type_of(event)) == FeedbackType.SHOWN and draft:
        return "nothing sent"
    if kind == FeedbackType.SHOWN:
        return "no text" if "session_id" in event and event.keys().isdisjoint(("message_id", "context")) else None
    return {FeedbackType.ACCEPTED: "repeated", FeedbackType.SENT: "message"}.get(kind, "pair" if draft else None)


class Blanks:
    """`rows` gives all the rows of the file, if it comes to that."""

    def __init__(self, rows: Callable[[], Iterator[Row]], notes: Counter[str]) -> None:
        self._rows, self._notes = rows, notes

    @cached_property
    def _shapes(self) -> Counter[str | None]:
        return Counter(map(_shape, self._rows()))

    def filled(self, row: Row) -> Row:
        shape = _shape(row)
        if shape == "nothing sent" and self._shapes["repeated"] > self._shapes[shape]:
            self._notes["Unedited rows repeat their draft in `edited`, so a blank there is a discarded draft."] += 1
            return row | {"edited": ""}
        if shape == "no draft" and self._shapes["repeated"] + self._shapes["draft"]:
            self._notes["Unedited drafts have their text in `original`, so a blank there is an empty draft."] += 1
            return row | {"original": ""}
        if shape == "no text" and self._shapes["message"]:  # such as an attachment
            return row | {"edited": ""}
        return row
