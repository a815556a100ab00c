"""Which draft each sent message answers, and which messages are one reply.

An assistant logs its drafts and a help desk its messages, and all that the two share is the ticket.
"""

import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import polars as pl
from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.event import BOT_ROLES, CUSTOMER_ROLES, REVIEW_ROLE, FeedbackType
from feedback_pipeline.events import fields
from feedback_pipeline.text.scripts import has_han, without_spaces
from feedback_pipeline.text.words import TOKEN

Row = dict[str, Any]

IN_A_ROW = timedelta(minutes=5)
"""After a longer pause, an editor's next message is another reply."""
REPLY = ("agent_id", "message_id", "reply_suffix", "stand_in")
"""What names a reply. `stand_in` is the id of its first event, where it has no `message_id`."""

_ALIKE = 0.5  # the share of their words from which two texts are versions of one
_EDGE_CHARS = 12  # of a message, to find its place in the draft
_READ = (
    *("content_hash", "event_id", "timestamp", *REPLY, "stated_agent", "feedback_type", "user_id", "user_role"),
    *("private", "context", "original", "edited"),
)
_IS_SENT = pl.col("feedback_type").eq_missing(FeedbackType.SENT)
_IS_PRIVATE = pl.col("private").fill_null(False)
_IS_USERS = (pl.col("source").fill_null("human") == "human") & pl.col("user_role").ne_missing(REVIEW_ROLE)
_IS_EDIT = (
    pl.col("feedback_type").fill_null("accepted").is_in(["accepted", "text_correction"])
    & pl.col("edited").is_not_null()
    & _IS_USERS
)


class Placed(NamedTuple):
    """What an event turns out to be."""

    content_hash: str
    agent_id: str | None
    message_id: str | None
    reply_suffix: str
    stand_in: str | None
    feedback_type: str | None
    """None for a reply, whose kind its text implies."""
    edited: str | None
    fault: str | None = None
    sent_messages: int | None = None


PLACED = pl.Schema(dict.fromkeys(Placed._fields, pl.String()) | {"sent_messages": pl.Int64()})


def _likeness(one: str, other: str) -> float:
    return float(Indel.normalized_similarity(TOKEN.findall(one.lower()), TOKEN.findall(other.lower())))


def _in_order(parts: list[Row], draft: str) -> list[Row]:
    """An export may stamp them to the minute. Then the desk's numbers give their order, or else the draft does."""
    is_numbered = all(
        part["event_id"] != part["content_hash"] and re.fullmatch(r"\D*\d+", part["event_id"]) for part in parts
    )

    def place(part: Row) -> tuple[int, str]:
        if is_numbered:
            return len(part["event_id"]), part["event_id"]
        found = fuzz.partial_ratio_alignment(part["edited"][:200], draft)
        return found.dest_start if found else 0, ""

    return sorted(parts, key=lambda part: (part["timestamp"], place(part)))


def _seam(before: str, after: str, draft: str) -> str:
    """What the draft has between the two, so that sending them apart is no change of format."""
    end, start = (re.escape(text) for text in (before[-_EDGE_CHARS:], after[:_EDGE_CHARS]))
    if found := re.search(rf"{end}(\s*){start}", draft):
        return found[1]
    if found := re.search(rf"(?<=\S)(\s+){start}", draft) or re.search(rf"{end}(\s+)\S", draft):
        return found[1]
    if has_han(before[-_EDGE_CHARS:]) and not before[-1].isalnum():
        return ""
    return "\n\n" if "\n\n" in draft else " "


def joined(parts: list[Row], draft: str) -> str:
    """A message that was logged twice is read once."""
    texts = list(dict.fromkeys(filter(None, (part["edited"].strip() for part in _in_order(parts, draft)))))
    seams = (_seam(before, after, draft) for before, after in pairwise(texts))
    return "".join([*texts[:1], *(seam + text for seam, text in zip(seams, texts[1:], strict=True))])


def _follows(last: Row, message: Row) -> bool:
    return bool(last["user_id"] == message["user_id"] and message["timestamp"] - last["timestamp"] <= IN_A_ROW)


def _placed(row: Row, reply: Row, text: str | None) -> Placed:
    names = reply["agent_id"], reply["message_id"], reply["reply_suffix"], reply["stand_in"]
    return Placed(row["content_hash"], *names, None, text)


def _aside(row: Row, reply: Row, fault: str, text: str | None = None) -> Placed:
    return _placed(row, reply, text)._replace(feedback_type=FeedbackType.SENT, fault=fault)


def _as_one_reply(parts: list[Row], draft: Row, messages: int | None = None) -> Iterator[Placed]:
    """The last part holds the whole."""
    yield from (_aside(part, draft, "superseded", part["edited"]) for part in parts[:-1])
    yield _placed(parts[-1], draft, joined(parts, draft["original"]))._replace(sent_messages=messages)


def _alone(message: Row, agent: str | None) -> Row:
    """A reply of its own, with no draft."""
    own = {"message_id": None, "reply_suffix": "", "stand_in": message["event_id"]}
    return own | {"agent_id": message["stated_agent"] or agent}


def _customers(rows: list[Row]) -> set[str]:
    """The hashes of customers' messages. An export may not say whose each is, but a draft's request does."""
    messages = [row for row in rows if row["feedback_type"] == FeedbackType.SENT]
    asking = [
        message
        for message, draft in pairwise(rows)
        if message["feedback_type"] == FeedbackType.SENT and draft["original"] and message["edited"]
        if without_spaces(message["edited"]) == without_spaces(chat.request_of(chat.messages_of(draft["context"])))
    ]
    authors = {message["user_id"] for message in asking} - {None}
    theirs = [row for row in messages if row["user_id"] in authors or fields.word(row["user_role"]) in CUSTOMER_ROLES]
    return {row["content_hash"] for row in (*asking, *theirs)}


def _answered(drafts: list[Row], runs: list[list[Row]]) -> tuple[Row, list[Row]] | None:
    """The last draft and the first run of messages after it, unless the ids or the texts show otherwise.

    An editor may send an earlier draft after all, or "One moment" well before the reply.
    """
    first = runs[0][0]
    if not (drafts := [draft for draft in drafts if first["stated_agent"] in (None, draft["agent_id"])]):
        return None
    named = [draft for draft in drafts if first["message_id"] and draft["message_id"] == first["message_id"]]
    text = without_spaces(joined(runs[0], drafts[-1]["original"]))
    draft = (named or [draft for draft in drafts if without_spaces(draft["original"]) == text] or drafts)[-1]
    nearness = [max(_ALIKE, _likeness(draft["original"], joined(run, draft["original"]))) for run in runs]
    return draft, runs[nearness.index(max(nearness))]


def _of_ticket(rows: list[Row], usual_agent: str | None) -> Iterator[Placed]:
    """From its drafts and messages, in order."""
    agent = next((row["agent_id"] for row in rows if row["feedback_type"] != FeedbackType.SENT), usual_agent)
    customers, newest = _customers(rows), {row["event_id"]: row["content_hash"] for row in rows}
    turns: list[tuple[list[Row], list[list[Row]]]] = [([], [])]  # some drafts, and the runs of messages after them
    last: Row | None = None
    for row in rows:
        drafts, runs = turns[-1]
        if row["feedback_type"] != FeedbackType.SENT:
            if row["edited"] is None or row["private"]:
                turns += [([], [])] * bool(runs)
                turns[-1][0].append(row)
            else:  # it was logged with what was sent
                turns.append(([], []))
            last = None
        elif (is_customers := row["content_hash"] in customers) or not _is_reply(row):
            yield _aside(row, _alone(row, agent), "not_a_reply")
            last = None if is_customers else last
        elif newest[row["event_id"]] != row["content_hash"]:
            yield _aside(row, _alone(row, agent), "superseded", row["edited"])
        else:
            runs += [] if last and _follows(last, row) else [[]]
            runs[-1].append(last := row)
    for drafts, runs in turns:
        answered = _answered(drafts, runs) if runs else None
        for run in runs:
            if answered and run is answered[1]:
                yield from _as_one_reply(run, answered[0], len(run))
            else:
                yield from (_aside(row, _alone(run[0], agent), "no_draft", row["edited"]) for row in run)


def _is_reply(message: Row) -> bool:
    is_bots = fields.word(message["user_role"]) in BOT_ROLES
    return bool((message["edited"] or "").strip() and not message["private"] and not is_bots)


def _is_next_part(parts: list[Row], row: Row, draft: str) -> bool:
    """Whether an edit adds to the ones just before it. Otherwise it takes their place."""
    if not _follows(parts[-1], row) or not draft:
        return False
    if row["timestamp"] == parts[-1]["timestamp"] and not (row["edited"] and parts[-1]["edited"]):
        return True  # one export had the ticket before it was answered
    is_new = all(_likeness(part["edited"], row["edited"]) < _ALIKE for part in parts)
    whole = joined([*parts, row], draft)
    return is_new and bool(row["edited"]) and _likeness(draft, whole) > _likeness(draft, row["edited"])


def _of_edits(rows: list[Row]) -> Iterator[Placed]:
    """From one reply's edits, in order, where each message was logged as an edit of the whole draft."""
    draft, runs = rows[0]["original"] or "", [rows[:1]]
    for row in rows[1:]:
        runs += [] if _is_next_part(runs[-1], row, draft) else [[]]
        runs[-1].append(row)
    for run in (run for run in runs if len(run) > 1):
        yield from _as_one_reply(run, run[0])


def _grouped(events: pl.DataFrame, key: pl.Expr) -> Iterator[list[Row]]:
    """A draft comes before a message of the same time."""
    rows = events.select(*_READ, key=key).sort("key", "timestamp", _IS_SENT, "content_hash").iter_rows(named=True)
    return (list(own) for _, own in groupby(rows, key=lambda row: row["key"]))


def placed(events: pl.DataFrame, is_shown: pl.Expr, usual_agent: str | None) -> pl.DataFrame:
    """`PLACED` for each message, and for each edit that is a note or one of several messages."""
    reply = pl.struct(*REPLY)
    ticket = pl.coalesce(
        "session_id",
        pl.when(pl.col("message_id").is_not_null()).then(pl.col("session_id").drop_nulls().first().over(reply)),
        pl.lit("message:") + pl.col("message_id"),
    )
    is_draft = (is_shown | _IS_EDIT) & (pl.col("original").str.strip_chars() != "")
    tickets = events.with_columns(ticket=ticket).filter(_IS_SENT | is_draft, _IS_SENT.any().over("ticket"))
    found = [own for rows in _grouped(tickets, pl.col("ticket")) for own in _of_ticket(rows, usual_agent)]

    edits = events.with_columns(pl.coalesce("original", pl.col("original").drop_nulls().first().over(reply)))
    edits = edits.filter(_IS_EDIT, pl.col("submitted").ne_missing(False))
    several = edits.filter(~_IS_PRIVATE).filter(pl.len().over(reply) > 1)
    found += [own for rows in _grouped(several, reply) for own in _of_edits(rows)]
    found += [_aside(row, row, "not_a_reply") for row in edits.filter(_IS_PRIVATE).iter_rows(named=True)]
    return pl.DataFrame(found, PLACED, orient="row")
