"""Recognising one customer's events: by a session, a ticket, a column's value, or an address or number in the text.

A customer is known only by marks, which are keyed hashes, so that remembering them keeps none of their details.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import phonenumbers
import polars as pl

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import fields, ids
from feedback_pipeline.hashing import pseudonym

_TICKET_NAME = r"(?:ticket|case|工单)[._ -]?(?:id|no\.?|number|#|编?号)?"
_TICKET = re.compile(rf"(?:.*[._])?{_TICKET_NAME}")
_ID_COLUMNS = ("session_id", "message_id", "event_id")
_TEXTS = (
    *("context", "retrieved", "original", "edited", "edit_ops", "alternative", "comment", "suggested_prompt", "extra"),
    *("original_tool_calls", "corrected_tool_calls", "user_id", "session_id"),
)
ADDRESS = r"[a-z0-9\u00c0-\u024f][a-z0-9\u00c0-\u024f._%+'-]*@(?:[a-z0-9\u00c0-\u024f-]+\.)+[a-z]{2,}"
_NUMBER = r"\+?[0-9](?:[ ().‐‑‒–-]{0,3}[0-9]){6,}"
_PHONE_DIGITS = range(7, 18)


class Mark(NamedTuple):
    kind: str
    """session, ticket, column, email or phone; or user, for someone who has a `user_id`."""
    hash: str

    def __str__(self) -> str:
        """As it is remembered."""
        return self.hash if self.kind == "user" else f"{self.kind}:{self.hash}"


def mark_of(remembered: str) -> Mark:
    kind, _, hashed = remembered.rpartition(":")
    return Mark(kind or "user", hashed)


def _plain(value: Any) -> str:
    return ids.plain(" ".join(unicodedata.normalize("NFKC", fields.text(value)).casefold().split()).removeprefix("#"))


def _mark(key: bytes, kind: str, *values: str) -> Mark:
    """A session's is the pseudonym that the views may show for it."""
    return Mark(kind, pseudonym(key, values[0] if kind == "session" else "\0".join((kind, *values))))


def _national_number(written: str, region: str | None = None) -> str | None:
    with suppress(phonenumbers.NumberParseException):
        if phonenumbers.is_possible_number(parsed := phonenumbers.parse(re.sub("^00", "+", written), region)):
            return str(parsed.national_number)
    return None


def _phone_forms(written: str, regions: Sequence[str | None]) -> set[str]:
    """With and without its country code, and without a trunk prefix."""
    forms = {re.sub(r"\D", "", written).lstrip("0"), *(_national_number(written, region) for region in regions)}
    return {form for form in forms if form and len(form) >= _PHONE_DIGITS.start - 1}


def _phones_in(run: str) -> Iterator[str]:
    """A run of digits may be several numbers in a row, so each stretch of its groups is one that it may hold."""
    groups = re.findall(r"\+?[0-9]+", run)
    for start in range(len(groups)):
        for end in range(start + 1, min(len(groups), start + 8) + 1):
            if len((number := "".join(groups[start:end])).lstrip("+")) in _PHONE_DIGITS:
                yield number.lstrip("+0")
                if number.startswith(("+", "00")) and (national := _national_number(number)):
                    yield national


def marks_of(key: bytes, kind: str, given: str, regions: Sequence[str]) -> set[Mark]:
    """For the value of one of `forget`'s options. Its errors don't repeat the value."""
    name, _, value = given.partition("=") if kind == "column" else ("", "", given)
    if not _plain(value) or re.search(r"\[[A-Z_]+_\d+\]", value) or (kind == "column" and not name.strip()):
        wanted = "NAME=VALUE" if kind == "column" else "a value"
        raise UserError(f"--{kind} needs {wanted}, as it is in your own files and not as it is masked.")
    if kind == "session":
        is_pseudonym = re.fullmatch("u[0-9a-f]{16}", value := ids.plain(value.strip()))
        return {_mark(key, kind, value), *([Mark(kind, value)] if is_pseudonym else [])}
    if kind == "phone":
        written = unicodedata.normalize("NFKC", value).strip()
        if len(re.sub(r"\D", "", written)) not in _PHONE_DIGITS:
            raise UserError("--phone needs a whole phone number, of at least 7 digits.")
        forms = _phone_forms(written, [None, *regions])
        if not written.startswith(("+", "00")):
            codes, national = map(phonenumbers.country_code_for_region, regions), min(forms, key=len, default="")
            forms |= {f"{code}{national}" for code in codes}
        return {_mark(key, kind, form) for form in forms}
    if kind == "email" and not re.fullmatch(ADDRESS, _plain(value)):
        raise UserError("--email needs one whole e-mail address.")
    if kind == "column":
        return {_mark(key, kind, fields.word(name), _plain(value))}
    return {_mark(key, kind, _plain(value))}


def _column_marks(key: bytes, extra: str, kinds: set[str]) -> Iterator[Mark]:
    for name, cell in fields.cells_of(json.loads(extra)):
        value = _plain(cell)
        if "column" in kinds:
            yield _mark(key, "column", name, value)
        if "ticket" in kinds and _TICKET.fullmatch(name):
            yield _mark(key, "ticket", value)


def _searchable() -> pl.Expr:
    """All of an event's text, without JSON's, Markdown's and links' escapes."""
    text = pl.concat_str(*_TEXTS, pl.col("tags").list.join("\n"), separator="\n", ignore_nulls=True)
    text = text.str.normalize("NFKC").str.replace_all(r"\\+u0040|%40", "@").str.replace_all(r"\\+[nrt]", "\n")
    return text.str.replace_all("\\", "", literal=True).str.to_lowercase()


def _with_any(
    events: pl.LazyFrame, values: pl.Expr, marks: set[Mark], marks_in: Callable[[str], Iterable[Mark]]
) -> list[str]:
    """The events that have a value with one of the marks. `values` gives a list, and each is hashed once."""
    pairs = events.select("content_hash", value=values).explode("value").drop_nulls().collect(engine="streaming")
    found = [value for value in pairs["value"].unique() if not marks.isdisjoint(marks_in(value))]
    return pairs.filter(pl.col("value").is_in(found))["content_hash"].to_list()


def marked(events: pl.LazyFrame, key: bytes, marks: set[Mark]) -> set[str]:
    """The `content_hash` of each event, raw or masked, that bears one of the marks."""
    kinds = {mark.kind for mark in marks}

    def of_session(session: str) -> list[Mark]:
        return [
            _mark(key, "session", ids.plain(session)),
            Mark("session", session),
            _mark(key, "ticket", _plain(session)),
        ]

    def of_id(name: str, value: str) -> list[Mark]:
        return [_mark(key, "column", name, _plain(value))]

    searches: list[tuple[set[str], pl.Expr, Callable[[str], Iterable[Mark]]]] = [
        ({"session", "ticket"}, pl.concat_list("session_id"), of_session),
        ({"column", "ticket"}, pl.concat_list("extra"), lambda extra: _column_marks(key, extra, kinds)),
        *(({"column"}, pl.concat_list(name), partial(of_id, name)) for name in _ID_COLUMNS),
        ({"email"}, _searchable().str.extract_all(ADDRESS), lambda address: [_mark(key, "email", address)]),
        (
            {"phone"},
            _searchable().str.extract_all(_NUMBER),
            lambda run: (_mark(key, "phone", n) for n in _phones_in(run)),
        ),
    ]
    return {
        found
        for searched_kinds, values, marks_in in searches
        if searched_kinds & kinds
        for found in _with_any(events, values, marks, marks_in)
    }


def has_tickets(events: pl.LazyFrame) -> bool:
    """A desk that maps its ticket column to `message_id` has none left."""
    return bool(events.select(pl.col("extra").str.contains(f'(?i)["._ -]{_TICKET_NAME}": ').any()).collect().item())


def with_conversations(events: pl.LazyFrame, key: bytes, marks: set[Mark]) -> set[Mark]:
    """With the sessions and tickets in which an address or a number was given: the turns before it don't have it."""
    contacts = {mark for mark in marks if mark.kind in ("email", "phone")}
    if not (found := marked(events, key, contacts)):
        return marks
    rows = events.filter(pl.col("content_hash").is_in(found)).select("session_id", "extra").unique().collect()
    sessions = {_mark(key, "session", ids.plain(session)) for session in rows["session_id"].drop_nulls()}
    tickets = {mark for extra in rows["extra"].drop_nulls() for mark in _column_marks(key, extra, {"ticket"})}
    # A stand-in for no value is many customers'.
    blanks = {_mark(key, kind, blank) for kind in ("session", "ticket") for blank in ids.STAND_INS}
    return marks | ((sessions | tickets) - blanks)
