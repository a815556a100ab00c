"""The names that an event's own columns give, and who its customer is."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.events import fields
from feedback_pipeline.events.customers import ADDRESS
from feedback_pipeline.frames import update_rows
from feedback_pipeline.hashing import pseudonym
from feedback_pipeline.masking.folding import folded
from feedback_pipeline.masking.latin_names import WORD
from feedback_pipeline.masking.vocabulary import NOBODY, name_value

CUSTOMER = pl.coalesce("customer_key", "session_id", "reply_id").alias("customer")

_MAX_NAME_CHARS = 80
_NO_PART = re.compile("mrs?|ms|dr|prof|jr|sr|van|von|de|der|la|the")
_ABOUT_A_PERSON = re.compile(
    r"(?:requester|customer|client|contact|agent|assignee|editor|author|user|first|last|full)[_.]?name"
    r"|requester|assignee|editor|(?:客户|用户|客服|坐席)?姓名|联系人|(?:客户|客服)名称"
)
_CUSTOMER = "requester|customer|客户"
_A_CUSTOMER = re.compile(rf"(?:{_CUSTOMER})_?(?:id|name|e_?mail|姓名|名称|编号)?")


def _cells(row: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Of the event's own columns, and of those of its reply's first event."""
    return [cell for name in ("extra", "reply_extra") if row[name] for cell in fields.cells_of(json.loads(row[name]))]


def _parts_of(name: str) -> list[str]:
    """Yuki Jones is yuki and jones. A company, an id or “Guest” has none."""
    name = folded(re.sub(r"<[^<>]*>|\([^()]*\)", " ", name[: 4 * _MAX_NAME_CHARS])).text.strip().lower()
    words = re.split(r"[\s,._·-]+", name)
    if len(name) > _MAX_NAME_CHARS or re.search(r"[\d@\[]", name) or any(map(NOBODY.fullmatch, [name, *words])):
        return []
    return [
        name_value(word) if WORD.fullmatch(word) else word
        for word in words
        if len(word) > 1 and not _NO_PART.fullmatch(word)
    ]


def names_in_columns(row: Mapping[str, Any], columns: Sequence[str]) -> Iterator[str]:
    """The parts of the names in these columns, and in those that are called as a person's are."""
    wanted = set(map(fields.word, columns))
    for column, value in [*_cells(row), ("user_id", row["user_id"])]:
        if isinstance(value, str) and (column in wanted or _ABOUT_A_PERSON.fullmatch(column)):
            yield from _parts_of(value)


def with_customer_keys(events: pl.DataFrame, key: bytes) -> pl.DataFrame:
    """Adds `customer_key`, so that one customer's many tickets don't pass for many customers once they are masked."""

    def collect(row: dict[str, Any]) -> None:
        request = chat.request_of(chat.messages_of(row["context"])).lower()[-2000:]
        known = [
            str(value)
            for name, value in _cells(row)
            if _A_CUSTOMER.fullmatch(name) and value and not NOBODY.fullmatch(str(value))
        ]
        if known := known or (re.findall(ADDRESS, request)[-1:] if "@" in request else []):
            row["customer_key"] = pseudonym(key, f"customer\0{known[0].strip().casefold()}")

    is_named = pl.any_horizontal(pl.col("extra", "reply_extra").str.contains(f'(?i)"(?:{_CUSTOMER})'))
    events = events.with_columns(customer_key=pl.lit(None, pl.String))
    columns = ["extra", "reply_extra", "context", "customer_key"]
    return update_rows(events, (is_named | pl.col("context").str.contains("@")).fill_null(False), columns, collect)
