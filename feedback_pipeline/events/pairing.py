"""Which draft each sent message answers, and which messages are one reply.

An assistant logs its drafts and a help desk its messages, and all that the two share is the ticket.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.event import BOT_ROLES, CUSTOMER_ROLES, EDITOR_ROLES, REVIEW_ROLE, FeedbackType
from feedback_pipeline.events import fields
from feedback_pipeline.events.bubbles import Row, drafted_share, joined, likeness
from feedback_pipeline.text.scripts import without_spaces

IN_A_ROW = timedelta(minutes=5)
"""After a longer pause, an editor's next message is another reply."""
REPLY = ("agent_id", "message_id", "reply_suffix", "stand_in")
"""What names a reply. `stand_in` is the id of its first event, where it has no `message_id`."""

_ALIKE = 0.5  # the share of their words from which two texts are versions of one
_DRAFTED = 0.2  # editors send at least this share of their messages from drafts, and no one else does
_MAX_DRAFTS = 20  # or runs, that one message is compared with
_MINUTE = timedelta(minutes=1)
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


def _follows(last: Row, message: Row) -> bool:
    return bool(last["user_id"] == message["user_id"] and message["timestamp"] - last["timestamp"] <= IN_A_ROW)


def _placed(row: Row, reply: Row, text: str | None) -> Placed:
    names = reply["agent_id"], reply["message_id"], reply["reply_suffix"], reply["stand_in"]
    return Placed(row["content_hash"], *names, None, text)


def _aside(row: Row, reply: Row, fault: str, text: str | None = None) -> Placed:
    return _placed(row, reply, text)._replace(feedback_type=FeedbackType.SENT, fault=fault)


def _as_one_reply(parts: list[Row], draft: Row, messages: int | None = None) -> Iterator[Placed]:
    """The last part holds the whole."""
    parts = sorted(parts, key=lambda part: (part["timestamp"], part["content_hash"]))
    yield from (_aside(part, draft, "superseded", part["edited"]) for part in parts[:-1])
    yield _placed(parts[-1], draft, joined(parts, draft["original"]))._replace(sent_messages=messages)


def _alone(message: Row, agent: str | None) -> Row:
    """A reply of its own, with no draft."""
    ids = {"message_id": None, "reply_suffix": "", "stand_in": message["event_id"]}
    return ids | {"agent_id": message["stated_agent"] or agent}


def _is_message(row: Row) -> bool:
    return bool(row["feedback_type"] == FeedbackType.SENT)


def _in_order(rows: list[Row]) -> list[Row]:
    """A message that is stamped to the minute may follow any draft of that minute. Its words say which."""
    drafts = [row for row in rows if not _is_message(row)]
    times, after = [draft["timestamp"] for draft in drafts], {}
    for row in filter(_is_message, rows):
        if row["edited"] and (when := row["timestamp"]) == when.replace(second=0, microsecond=0):
            start, end = bisect_left(times, when), bisect_left(times, when + _MINUTE)
            if start < end and fields.word(row["user_role"]) not in CUSTOMER_ROLES:
                candidates = [*drafts[start:end][:_MAX_DRAFTS], *drafts[max(0, start - 1) : start]]
                draft = max(candidates, key=lambda candidate: drafted_share(row["edited"], candidate["original"]))
                after[row["content_hash"]] = draft if draft["timestamp"] >= when else None

    def place(row: Row) -> tuple[Any, ...]:
        if not _is_message(row):
            return row["timestamp"], 1, row["content_hash"], 0
        if draft := after.get(row["content_hash"]):
            return draft["timestamp"], 1, draft["content_hash"], 1
        return row["timestamp"], 0 if row["content_hash"] in after else 2, "", 0

    return sorted(rows, key=place)


def _customers(rows: list[Row]) -> set[str]:
    """The ids of customers' messages. An export may not say whose each is, but a draft's request does."""
    requests = {
        without_spaces(chat.request_of(chat.messages_of(row["context"]))): row["timestamp"]
        for row in rows
        if not _is_message(row)
    }
    messages = list(filter(_is_message, rows))
    asking = [
        row
        for row in messages
        if row["edited"] and (drafted_at := requests.get(without_spaces(row["edited"])))
        if row["timestamp"] <= drafted_at and fields.word(row["user_role"]) not in EDITOR_ROLES
    ]
    authors = {row["user_id"] for row in asking} - {None}
    theirs = [row for row in messages if row["user_id"] in authors or fields.word(row["user_role"]) in CUSTOMER_ROLES]
    return {row["event_id"] for row in (*asking, *theirs)}


def _editors_roles(tickets: list[list[Row]]) -> set[str | None]:
    """Desks name their roles as they like. One that we don't know is an editor's if its messages come from drafts."""
    drafted: defaultdict[str | None, list[bool]] = defaultdict(list)
    for rows in tickets:
        draft = None
        for row in rows:
            if not _is_message(row):
                draft = row["original"]
            elif draft and row["edited"] and not row["private"]:
                drafted[row["user_role"]].append(drafted_share(row["edited"], draft) >= _ALIKE)
    roles = {row["user_role"] for rows in tickets for row in rows}
    return {None} | {
        role
        for role in roles
        if fields.word(role) not in BOT_ROLES
        if fields.word(role) in EDITOR_ROLES or sum(drafted[role]) > _DRAFTED * len(drafted[role])
    }


def _with_rest(parts: list[Row], runs: list[list[Row]], draft: str) -> list[Row]:
    """With the later runs that bring more of the draft, as after a customer's "OK" or a long pause."""
    for run in runs[:_MAX_DRAFTS]:
        is_drafted = drafted_share(joined(run, draft), draft) >= _ALIKE
        if is_drafted and likeness(draft, joined(parts + run, draft)) > likeness(draft, joined(parts, draft)):
            parts = parts + run
    return parts


def _answered(drafts: list[Row], runs: list[list[Row]]) -> tuple[Row, list[Row]] | None:
    """The last draft and the first run of messages after it, unless the ids or the texts show otherwise.

    An editor may send an earlier draft after all, or "One moment" well before the reply.
    """
    first = runs[0][0]
    if not (drafts := [draft for draft in drafts if first["stated_agent"] in (None, draft["agent_id"])]):
        return None
    text = joined(runs[0], drafts[-1]["original"])
    named = [draft for draft in drafts if first["message_id"] and draft["message_id"] == first["message_id"]]
    whole = [draft for draft in drafts if without_spaces(draft["original"]) == without_spaces(text)]
    draft = (named or whole or [draft for draft in drafts if likeness(draft["original"], text) >= _ALIKE] or drafts)[-1]
    said = draft["original"]
    choices = _with_rest(runs[0], runs[1:], said), _with_rest([], runs[1:], said)
    return draft, max(choices, key=lambda parts: max(_ALIKE, likeness(said, joined(parts, said))))


def _of_ticket(rows: list[Row], roles: set[str | None], usual_agent: str | None) -> Iterator[Placed]:
    """From its drafts and messages, in order."""
    agent = next((row["agent_id"] for row in rows if not _is_message(row)), usual_agent)
    customers = _customers(rows)
    newest = {row["event_id"]: row for row in sorted(rows, key=lambda row: (row["timestamp"], row["content_hash"]))}
    turns: list[tuple[list[Row], list[list[Row]]]] = [([], [])]  # some drafts, and the runs of messages after them
    last: Row | None = None
    for row in rows:
        if not _is_message(row):
            is_answered = row["edited"] is not None and not row["private"]  # it was logged with what was sent
            if is_answered or turns[-1][1]:
                turns.append(([], []))
            if not is_answered:
                turns[-1][0].append(row)
            last = None
        elif row["event_id"] in customers:
            yield _aside(row, _alone(row, agent), "not_a_reply")
            last = None
        elif row["private"] or row["user_role"] not in roles or not (row["edited"] or "").strip():
            yield _aside(row, _alone(row, agent), "not_a_reply")
        elif newest[row["event_id"]] is not row:
            yield _aside(row, _alone(row, agent), "superseded", row["edited"])
        else:
            if not (last and _follows(last, row)):
                turns[-1][1].append([])
            turns[-1][1][-1].append(last := row)
    for drafts, runs in turns:
        paired = set[str]()
        if runs and (answered := _answered(drafts, runs)):
            draft, parts = answered
            paired = {part["content_hash"] for part in parts}
            yield from _as_one_reply(parts, draft, len(parts))
        for run in (run for run in runs if run[0]["content_hash"] not in paired):
            yield from (_aside(row, _alone(run[0], agent), "no_draft", row["edited"]) for row in run)


def _is_next_part(parts: list[Row], row: Row, draft: str) -> bool:
    """Whether an edit adds to the ones just before it. Otherwise it takes their place."""
    if not _follows(parts[-1], row) or not draft:
        return False
    if row["timestamp"] == parts[-1]["timestamp"] and not (row["edited"] and parts[-1]["edited"]):
        return True  # one export had the ticket before it was answered
    is_new = all(likeness(part["edited"], row["edited"]) < _ALIKE for part in parts)
    whole = joined([*parts, row], draft)
    return is_new and bool(row["edited"]) and likeness(draft, whole) > likeness(draft, row["edited"])


def _of_edits(rows: list[Row]) -> Iterator[Placed]:
    """From one reply's edits, in order, where each message was logged as an edit of the whole draft."""
    draft, runs = rows[0]["original"] or "", [rows[:1]]
    for row in rows[1:]:
        if not _is_next_part(runs[-1], row, draft):
            runs.append([])
        runs[-1].append(row)
    for run in (run for run in runs if len(run) > 1):
        yield from _as_one_reply(run, run[0])


def _grouped(events: pl.DataFrame, key: pl.Expr) -> Iterator[list[Row]]:
    """A draft comes before a message of the same time."""
    rows = events.select(*_READ, key=key).sort("key", "timestamp", _IS_SENT, "content_hash").iter_rows(named=True)
    return (list(group) for _, group in groupby(rows, key=lambda row: row["key"]))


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
    ordered = list(map(_in_order, _grouped(tickets, pl.col("ticket"))))
    roles = _editors_roles(ordered)
    found = [event for rows in ordered for event in _of_ticket(rows, roles, usual_agent)]

    edits = events.with_columns(pl.coalesce("original", pl.col("original").drop_nulls().first().over(reply)))
    edits = edits.filter(_IS_EDIT, pl.col("submitted").ne_missing(False))
    several = edits.filter(~_IS_PRIVATE).filter(pl.len().over(reply) > 1)
    found += [event for rows in _grouped(several, reply) for event in _of_edits(rows)]
    found += [_aside(row, row, "not_a_reply") for row in edits.filter(_IS_PRIVATE).iter_rows(named=True)]
    return pl.DataFrame(found, PLACED, orient="row")
