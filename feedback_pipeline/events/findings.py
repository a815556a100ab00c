"""What looks wrong in an import as a whole: wrong clocks, shared ids, outcomes without a reply, unmapped columns."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from feedback_pipeline.events import exclusions, ids, store
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.weeks import (
    CLOCK_SKEW,
    WEEK,
    Calendar,
    calendar_of,
    start_of,
    unfinished_week,
    without_early_strays,
)

_OF_A_REPLY = ("feedback_type", "message_id", "arm", "original", "original_tool_calls", "suggested_prompt")
_SAYING = ("edited", "edit_ops", "rating", "tags", "comment", "preferred", "corrected_tool_calls")
_IS_SENT = pl.col("feedback_type").eq_missing("sent")
_ODD_PAUSE = 26 * WEEK


@dataclass(frozen=True)
class ImportFinding:
    text: str
    events: int
    is_alarming: bool = True
    """False for what later events may put right."""


def _clocks(times: pl.Series, every: pl.LazyFrame, calendar: Calendar, timezone: str) -> Iterator[ImportFinding]:
    traffic = defaultdict(int, every.group_by(store.week_column(timezone)).len().collect().iter_rows())
    usual = without_early_strays(calendar.begun, traffic, _ODD_PAUSE)
    first_built, first_usual = (start_of(min([*weeks, calendar.newest]), timezone) for weeks in (calendar.begun, usual))
    kinds = {
        "in the future, and count for nothing until then": times > datetime.now(UTC) + CLOCK_SKEW,
        "years before the rest, and their weeks aren't built": times < first_built,
        "over half a year before the rest": (times >= first_built) & (times < first_usual),
    }
    for text, is_odd in kinds.items():
        if len(odd := times.filter(is_odd)):
            advice = f"The first is {min(odd):%Y-%m-%d %H:%M} UTC. Is a clock wrong, or --timezone or --date-order?"
            yield ImportFinding(f"Events are stamped {text}. {advice}", len(odd))


def _rounded_ids(imported: pl.DataFrame) -> Iterator[ImportFinding]:
    """Unlike replies, the people and conversations behind such an id can't be told apart again."""
    for column in ("user_id", "session_id"):
        text = f"{column} has ids such as 1.58E+18, which a spreadsheet rounded, so several may count as one."
        yield ImportFinding(f"{text} Export the ids as text.", int(imported[column].str.contains(ids.SCIENTIFIC).sum()))


def _shared_ids(imported: pl.DataFrame, every: pl.LazyFrame) -> list[ImportFinding]:
    found = []
    for column in ("message_id", "event_id"):
        named = imported.lazy().filter(pl.col(column) != pl.col("content_hash"))
        # Texts are read only for ids that several events have.
        repeated = ids.sharing(every, column, named).select(ids.plain_id(column)).filter(pl.col(column).is_duplicated())
        related = ids.with_plain_ids(ids.sharing(every, column, repeated).select("agent_id", *ids.COMPARED))
        if column == "event_id":
            shared = ids.event_suffixes(related)
        else:
            shared = ids.reply_suffixes(related.with_columns(pl.col("agent_id").fill_null("")), ["agent_id", column])
        text = (
            f"Ids collide: different replies share one {column}, which a spreadsheet may have rounded. "
            "All are kept, as replies of their own. Export the ids as text."
        )
        found.append(ImportFinding(text, int(imported["content_hash"].is_in(list(shared)).sum())))
    return found


def _without_reply(imported: pl.DataFrame, every: pl.LazyFrame) -> ImportFinding:
    is_outcome = pl.any_horizontal(pl.col(*_SAYING).is_not_null()) | (
        ~pl.col("feedback_type").fill_null("shown").is_in(["shown", "failed"])
    )
    has_reply = pl.col("original").is_not_null() | pl.col("original_tool_calls").is_not_null() | ~is_outcome
    rows = ids.sharing(every.filter(~_IS_SENT), "message_id", imported.lazy()).select(
        "content_hash", ids.plain_id("message_id"), has_reply=has_reply
    )
    alone = rows.filter(~pl.col("has_reply").any().over("message_id")).collect()["content_hash"]
    text = (
        "Edits or votes found no reply with their message_id. They teach nothing until it is ingested. "
        "If they are a help desk's messages, and that is its own id for each, pass --map message_id=event_id."
    )
    return ImportFinding(text, int(imported["content_hash"].is_in(alone.implode()).sum()), is_alarming=False)


def _without_drafts(imported: pl.DataFrame, every: pl.LazyFrame) -> ImportFinding:
    sessions = ids.sharing(every, "session_id", imported.lazy()).select(
        "content_hash", ids.plain_id("session_id"), is_sent=_IS_SENT
    )
    alone = sessions.filter(pl.col("is_sent").all().over("session_id")).collect()["content_hash"]
    text = "Messages are in tickets that have no draft yet. A draft's `session_id` must be its ticket's id."
    return ImportFinding(text, int(imported["content_hash"].is_in(alone.implode()).sum()), is_alarming=False)


def _unmapped(hashes: pl.Series, every: pl.LazyFrame) -> ImportFinding:
    says_nothing = pl.all_horizontal(pl.col(*_OF_A_REPLY, *_SAYING).is_null())
    imported = every.filter(pl.col("content_hash").is_in(hashes.implode()))
    is_unmapped = imported.select(says_nothing.all() & pl.col("extra").is_not_null().any()).collect().item()
    text = (
        "No event has a reply, an edit or a vote. If their columns have other names, pass --map YOURS=original, or "
        "--from for another tool's export. `exclude --import FILE` sets aside what was read without."
    )
    return ImportFinding(text, len(hashes) if is_unmapped else 0)


def _findings(hashes: pl.Series, every: pl.LazyFrame, calendar: Calendar, timezone: str) -> list[ImportFinding]:
    """About the events with these hashes, among `every` raw event."""
    columns = ("content_hash", "event_id", "timestamp", *ids.JOINING)
    imported = every.select(columns).filter(pl.col("content_hash").is_in(hashes.implode())).collect()
    found = [
        *_clocks(imported["timestamp"], every, calendar, timezone),
        *_shared_ids(imported, every),
        *_rounded_ids(imported),
    ]
    found += [_without_reply(imported, every), _without_drafts(imported, every), _unmapped(hashes, every)]
    return [finding for finding in found if finding.events]


def of_import(log: EventLog, import_id: str) -> list[ImportFinding]:
    hashes = log.place.scan_as_written(exclusions.ledger(log, import_id)).collect()["content_hash"]
    return _findings(hashes, store.scan_raw(log, log.weeks()), store.calendar(log), log.timezone)


def of_file(raw: pl.DataFrame, timezone: str) -> list[ImportFinding]:
    """For events that aren't stored. Their replies may be, so none is missed."""
    traffic = dict(raw.group_by(store.week_column(timezone)).len().iter_rows())
    found = _findings(raw["content_hash"], raw.lazy(), calendar_of(traffic, unfinished_week(timezone)), timezone)
    return [finding for finding in found if finding.is_alarming]
