"""Ids that a spreadsheet or a logger spoiled: 1001.0 for 1001, and one id for many replies.

Raw events keep their ids as written, so this applies to those stored by any release.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.event import REVIEW_ROLE

Row = dict[str, Any]
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

JOINING = ("message_id", "session_id", "user_id")
COMPARED = (
    *("timestamp", "content_hash", "event_id", *JOINING, "feedback_type", "user_role", "context", "original", "edited"),
)
"""The columns that tell replies apart."""

STAND_INS = ("", "0", "-", "-1", "na", "n/a", "nan", "none", "null", "\\n", "unknown", "default", "true", "false")
"""What loggers write for no id, in lower case."""

_AS_FLOAT = r"^([0-9]+)\.0+$"
SCIENTIFIC = r"^\d(?:[.,]\d+)?[Ee]\+\d+$"
_ROUNDED = re.compile(rf"{SCIENTIFIC}|\d{{15}}0+")  # a spreadsheet keeps 15 digits
OF_AN_IMPORTER = r"^(?:langfuse|open-webui|label-studio):"
REDRAFT = "~"
_TOO_MANY_TEXTS = 3  # two may be one reply, as Markdown and as HTML


def plain(value: str) -> str:
    return re.sub(_AS_FLOAT, r"\1", unicodedata.normalize("NFC", value))


def plain_id(column: str) -> pl.Expr:
    return pl.col(column).str.normalize("NFC").str.replace(_AS_FLOAT, "${1}")


def with_plain_ids(events: Frame) -> Frame:
    return events.with_columns(*map(plain_id, JOINING))


def sharing(others: pl.LazyFrame, column: str, events: pl.LazyFrame) -> pl.LazyFrame:
    """The `others` with one of these events' ids. It reads the ids first, since most have none and texts are heavy."""
    wanted = events.select(plain_id(column)).drop_nulls().unique()
    found = others.select(written=column).with_columns(plain_id("written").alias(column)).join(wanted, column, "semi")
    return others.filter(pl.col(column).is_in(found.collect()["written"].implode()))


def _groups(events: pl.LazyFrame, key: list[str], varies: pl.Expr) -> Iterator[list[Row]]:
    """The events of each id for which `varies` holds, in time order.

    Another tool's own ids are sound, and a reviewer's event repeats its reply's texts as they were masked.
    """
    doubtful = events.drop_nulls(key[-1]).filter(
        ~pl.col("event_id").str.contains(OF_AN_IMPORTER), pl.col("user_role").ne_missing(REVIEW_ROLE)
    )
    suspects = (
        doubtful.filter(pl.len().over(key) > 1).filter(varies.over(key)).sort("timestamp", "content_hash").collect()
    )
    groups: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in suspects.iter_rows(named=True):
        row["request"] = chat.request_of(chat.messages_of(row.pop("context"))).strip() or None
        groups[tuple(row[name] for name in key)].append(row)
    yield from groups.values()


def _distinct(column: str) -> pl.Expr:
    return pl.col(column).drop_nulls().n_unique()


def _are_several_replies(rows: list[Row], name: str) -> bool:
    """A second edit may give the first one's text as its original."""
    edits = {row["edited"] for row in rows if row["edited"] != row["original"]}
    texts = {row["original"] for row in rows} - edits - {None}
    requests = {row["request"] for row in rows} - {None}
    return len(texts) > 1 and (len(requests) > 1 or len(texts) >= _TOO_MANY_TEXTS or bool(_ROUNDED.fullmatch(name)))


def _is_redrafted(rows: list[Row]) -> bool:
    """Whether the assistant drafted one reply again, and logged each draft under the same id."""
    requests, sessions = ({row[name] for row in rows} - {None} for name in ("request", "session_id"))
    shown = {row["original"] for row in rows if row["feedback_type"] == "shown"} - {None}
    is_said = any(row["feedback_type"] == "regenerated" for row in rows)
    return max(len(requests), len(sessions)) < 2 and (is_said or (len(shown) > 1 and bool(requests or sessions)))


def _replies(rows: list[Row]) -> dict[str, str]:
    """For each event, the event that stands for its reply. One that fits several replies stands alone."""
    # By text, request, user and session. None stands for any, and "" for a reply without a session.
    fitting: defaultdict[tuple[Any, ...], set[str]] = defaultdict(set)
    found = {}
    for row in sorted(rows, key=lambda row: (row["original"] is None, row["request"] is None)):
        said, asked, session = row["original"], row["request"], row["session_id"]
        stated = (said, asked, None) if said is not None or asked or session else (None, None, row["user_id"])
        fits = fitting.get((*stated, session)) or (fitting.get((*stated, "")) if any(stated) else None)
        if fits and len(fits) == 1 and (any(stated) or session):
            [found[row["content_hash"]]] = fits
            continue
        found[row["content_hash"]] = reply = row["content_hash"]
        if said is not None:
            views = {(said, asked, None), (said, None, None), (None, asked, None), (None, None, None)}
            for view in views | {(None, None, row["user_id"])}:
                fitting[*view, None].add(reply)
                fitting[*view, session or ""].add(reply)
    return found


def reply_suffixes(events: pl.LazyFrame, key: list[str]) -> dict[str, str]:
    """By `content_hash`, for the events of each `message_id` that several replies share. The first reply has none."""
    suffixes: dict[str, str] = {}
    for rows in _groups(events, key, _distinct("original") > 1):
        if _are_several_replies(rows, rows[0]["message_id"]) and not _is_redrafted(rows):
            replies = _replies(rows)
            first = next(replies[row["content_hash"]] for row in rows if row["original"] is not None)
            suffixes |= {event: "" if reply == first else f"#{reply[:8]}" for event, reply in replies.items()}
    return suffixes


def draft_suffixes(events: pl.LazyFrame, key: list[str]) -> dict[str, str]:
    """The same for the later drafts of one reply. An event without a text is about the last draft before it."""
    suffixes: dict[str, str] = {}
    for rows in filter(_is_redrafted, _groups(events, key, _distinct("original") > 1)):
        drafts: dict[str, str] = {}
        latest = ""
        for row in rows:
            if (text := row["original"]) is not None:
                latest = drafts.setdefault(text, f"{REDRAFT}{row['content_hash'][:8]}" if drafts else "")
            suffixes[row["content_hash"]] = latest
    return suffixes


def event_suffixes(events: pl.LazyFrame) -> dict[str, str]:
    """The same for each `event_id` whose events are about different replies, and so don't replace each other."""
    suffixes: dict[str, str] = {}
    for rows in _groups(events, ["event_id"], (_distinct("original") > 1) | (_distinct("message_id") > 1)):
        if len({row["message_id"] for row in rows} - {None}) > 1 or _are_several_replies(rows, rows[0]["event_id"]):
            suffixes |= {row["content_hash"]: f"#{row['content_hash'][:8]}" if n else "" for n, row in enumerate(rows)}
    return suffixes


def suffix(suffixes: dict[str, str]) -> pl.Expr:
    return (
        pl.col("content_hash").replace_strict(suffixes, default="", return_dtype=pl.String) if suffixes else pl.lit("")
    )
