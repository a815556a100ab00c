"""Which events are a forgotten person's, and keeping them out of the log."""

from dataclasses import dataclass

import polars as pl

from feedback_pipeline.contract.event import DEFAULT_AGENT
from feedback_pipeline.events import customers, ids, pseudonym_key
from feedback_pipeline.events.customers import Mark
from feedback_pipeline.events.exclusions import named
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.frames import collect_column
from feedback_pipeline.hashing import pseudonym
from feedback_pipeline.sql.records import ForgottenReply, ForgottenUser
from feedback_pipeline.weeks import end_of

_REPLY = ["agent_id", "message_id"]


@dataclass(frozen=True)
class Theirs:
    hashes: set[str]
    """Of their events, and of every event about a reply that they were given."""
    replies: pl.DataFrame
    """The `agent_id` and `message_id` of those replies, unless other replies have the same."""


def theirs(log: EventLog, events: pl.LazyFrame, marks: set[Mark]) -> Theirs:
    """Among raw or masked events. A reply that a user only reviewed is someone else's."""
    users = {mark.hash for mark in marks if mark.kind == "user"}
    names = [*users, *named(log, events, "user_id", users)] if users else []
    is_users = pl.col("user_id").is_in(names).fill_null(False)
    is_customers = pl.col("content_hash").is_in(customers.marked(events, log.pseudonym_key(), marks))
    their_events = events.filter(is_users | is_customers)
    first_named = pl.col("agent_id").drop_nulls().first().over("message_id")
    about = (
        ids.sharing(events, "message_id", their_events)
        .select("agent_id", *ids.COMPARED, is_users=is_users, is_customers=is_customers)
        .pipe(ids.with_plain_ids)
        .sort("timestamp", "content_hash")
        .with_columns(agent_id=pl.coalesce("agent_id", first_named, pl.lit(DEFAULT_AGENT)))
        .collect()
    )
    suffixes = ids.reply_suffixes(about.lazy(), _REPLY)
    was_given = pl.col("is_users").filter(pl.col("user_id").is_not_null()).first()
    is_theirs = (was_given & pl.coalesce("context", "original").is_not_null().any()) | pl.col("is_customers").any()
    found = about.with_columns(suffix=ids.suffix(suffixes)).filter(is_theirs.over(*_REPLY, "suffix"))
    is_shared = pl.col("content_hash").is_in(list(suffixes)) | pl.col("message_id").str.to_lowercase().is_in(
        ids.STAND_INS
    )
    return Theirs(
        {*collect_column(their_events, "content_hash"), *found["content_hash"]},
        found.filter(~is_shared).select(_REPLY).unique(),
    )


def keep_out(log: EventLog, marks: set[Mark], replies: pl.DataFrame) -> None:
    """Remember people and the replies to them, as keyed hashes."""
    key = log.pseudonym_key()
    pseudonym_key.record_checksum(log.place)
    hashed = (ForgottenReply(pseudonym(key, agent), pseudonym(key, message)) for agent, message in replies.iter_rows())
    log.decisions.save(*(ForgottenUser(str(mark)) for mark in marks), *hashed)


def _about_erased_replies(log: EventLog, events: pl.DataFrame) -> set[str]:
    """A later event about a reply needn't name its agent."""
    key, known = log.pseudonym_key(), {(reply.agent, reply.message) for reply in log.decisions.read(ForgottenReply)}
    messages = named(log, events.lazy(), "message_id", {message for _, message in known})
    rows = events.filter(pl.col("message_id").is_in(messages)).select("content_hash", *_REPLY)
    return {
        content_hash
        for content_hash, agent, message in rows.iter_rows()
        if agent is None
        or any((pseudonym(key, agent), pseudonym(key, m)) in known for m in (message, ids.plain(message)))
    }


def admitted(log: EventLog, events: pl.DataFrame) -> pl.DataFrame:
    """Without the events of forgotten people, and of weeks whose raw events have expired."""
    key = log.pseudonym_key()  # which refuses a wrong one, even while no one has been forgotten
    if expired := log.expired_weeks():
        events = events.filter(pl.col("timestamp") >= end_of(expired[-1], log.timezone))
    if not (known := {customers.mark_of(person.pseudonym) for person in log.decisions.read(ForgottenUser)}):
        return events
    marks = customers.with_conversations(events.lazy(), key, known)
    found = theirs(log, events.lazy(), marks)
    keep_out(log, marks - known, found.replies)  # later events about those may not name them
    return events.filter(~pl.col("content_hash").is_in(found.hashes | _about_erased_replies(log, events)))
