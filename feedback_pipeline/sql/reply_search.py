"""Finding replies for the review pages, among the built weeks and the masked events that no run has built yet."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import duckdb
import polars as pl

from feedback_pipeline.contract.event import REVIEW_ROLE
from feedback_pipeline.schemas import EVENTS
from feedback_pipeline.sql.views.catalog import connect_to_weeks
from feedback_pipeline.sql.views.replies import RELEASE, REPLY_TABLES
from feedback_pipeline.storage.tables import Tables

_COLUMNS = ", ".join(f'"{name}"' for name in EVENTS.columns if name not in ("extra", "from_csv"))
_IDS = "content_hash, event_id, timestamp, user_role"
_EVENTS = f"""
    CREATE TABLE replaced_reviews AS
    SELECT content_hash FROM (SELECT {_IDS} FROM edits UNION ALL SELECT {_IDS} FROM unbuilt)
    WHERE user_role = '{REVIEW_ROLE}' QUALIFY timestamp < max(timestamp) OVER (PARTITION BY event_id);
    CREATE VIEW every_event AS
    SELECT *, user_role IS NOT DISTINCT FROM '{REVIEW_ROLE}' AS is_review
    FROM (SELECT {_COLUMNS}, changes, target, screen_reason FROM edits UNION ALL BY NAME SELECT {_COLUMNS} FROM unbuilt)
    WHERE fault IS DISTINCT FROM 'excluded' AND content_hash NOT IN (FROM replaced_reviews)"""
_ASKED = """[m.content FOR m IN from_json(context, '[{"role": "VARCHAR", "content": "VARCHAR"}]') IF m.role = 'user']"""
# A vote from a wrong clock may be a reply's first event, and mustn't sink it.
_WRITTEN_AT = """coalesce(
    min(timestamp) FILTER (NOT is_review AND feedback_type IN ('shown', 'accepted', 'text_correction')),
    min(replied_at))"""
_SAID = f"concat_ws(' | ', array_to_string(list_concat({_ASKED}, tags), ' | '), original, edited, comment)"
_APOSTROPHES = "’‘ʼ`´＇"
_TEXTS = rf"regexp_replace(regexp_replace(lower({_SAID}), '[{_APOSTROPHES}]', '''', 'g'), '[\s\p{{Z}}]+', ' ', 'g')"
_PHRASE_OR_WORD = re.compile(r'["“”]([^"“”]+)["“”]|([^\s"“”]+)')

STATES = {
    "team": "bool_or(NOT is_review AND list_contains([c.owner FOR c IN changes], 'team'))",
    "unedited": "NOT bool_or(NOT is_review AND feedback_type IN ('text_correction', 'tool_correction'))",
    "corrected": "bool_or(is_review AND feedback_type IN ('text_correction', 'accepted'))",
    "flagged": "bool_or(is_review AND list_contains(tags, 'flagged'))",
    "exemplar": "bool_or(feedback_type = 'exemplar')",
}
"""What `label` can be, besides the kind of a change."""


@dataclass(frozen=True)
class Search:
    """A part that is empty leaves every reply in."""

    words: str = ""
    since: date | None = None
    until: date | None = None
    agent: str = ""
    editors: tuple[str, ...] = ()
    label: str = ""
    pattern: str = ""
    release: str | None = None
    topic: str = ""
    event_ids: tuple[str, ...] | None = None
    content_hash: str = ""


class Found(NamedTuple):
    total: int
    replies: list[list[dict[str, Any]]]
    """Each reply's events in time order, the newest reply first."""


class Choices(NamedTuple):
    agents: list[str]
    editors: list[str]
    releases: list[str]


def _conditions(search: Search) -> Iterator[tuple[str, list[Any]]]:
    for phrase, word in _PHRASE_OR_WORD.findall(search.words):
        wanted = re.sub(f"[{_APOSTROPHES}]", "'", " ".join((phrase or word).lower().split()))
        # Chinese has no spaces to match on, and its keyboards type digits and letters at full width.
        spellings = [wanted, unicodedata.normalize("NFKC", wanted).lower()]
        has = "contains(texts, ?) OR contains(texts, ?) OR ? IN (lower(event_id), lower(message_id), lower(session_id))"
        yield f"bool_or({has})", [*spellings, wanted]
    optional = {
        "min(replied_at)::DATE >= ?": search.since,
        "min(replied_at)::DATE <= ?": search.until,
        "agent_id = ?": search.agent,
        "bool_or(list_contains(?, user_id))": list(search.editors),
        "bool_or(content_hash = ?)": search.content_hash,
        "bool_or(content_hash IN (SELECT content_hash FROM pattern_members WHERE pattern_id = ?))": search.pattern,
        "(agent_id, reply_id) IN (SELECT (agent_id, reply_id) FROM replies WHERE topic = ?)": search.topic,
    }
    yield from ((condition, [value]) for condition, value in optional.items() if value)
    if search.release is not None:
        yield f"max({RELEASE}) FILTER (NOT is_review) = ?", [search.release]
    if search.event_ids is not None:
        yield "bool_or(list_contains(?::VARCHAR[], event_id))", [list(search.event_ids)]
    if search.label in STATES:
        yield STATES[search.label], []
    elif search.label:
        yield "bool_or(list_contains([c.kind FOR c IN changes], ?))", [search.label]


class ReplyIndex:
    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db

    def find(self, search: Search, skip: int, limit: int) -> Found:
        conditions = list(_conditions(search))
        query = f"""
            SELECT agent_id, reply_id, {_WRITTEN_AT} AS at, count(*) OVER () AS total
            FROM (SELECT *, {_TEXTS if search.words else "''"} AS texts FROM every_event) GROUP BY agent_id, reply_id
            HAVING bool_or(NOT is_review AND coalesce(original, original_tool_calls) IS NOT NULL)
                   {"".join(f" AND {condition}" for condition, _ in conditions)}
            ORDER BY "at" DESC, agent_id, reply_id LIMIT ? OFFSET ?"""
        page = self._db.sql(query, params=[*(value for _, values in conditions for value in values), limit, skip]).pl()
        events: dict[tuple[str, str], list[dict[str, Any]]] = {key: [] for key in page["agent_id", "reply_id"].rows()}
        query = "FROM every_event WHERE reply_id IN (SELECT unnest(?::VARCHAR[])) ORDER BY timestamp, content_hash"
        for event in self._db.sql(query, params=[page["reply_id"].to_list()]).pl().iter_rows(named=True):
            events.get((event["agent_id"], event["reply_id"]), []).append(event)
        return Found(page["total"][0] if page.height else 0, list(events.values()))

    def choices(self, most: int) -> Choices:
        """The commonest values of each."""
        served = self._db.sql(f"SELECT agent_id, user_id, {RELEASE} FROM every_event WHERE NOT is_review").pl()
        counts = (column.drop_nulls().value_counts(sort=True, name="n") for column in served)
        return Choices(*(counted.to_series().head(most).to_list() for counted in counts))


@contextmanager
def reply_index(tables: Tables, timezone: str, unbuilt: pl.DataFrame) -> Iterator[ReplyIndex]:
    with connect_to_weeks(tables.stored(REPLY_TABLES), timezone, "replies") as db:
        db.register("unbuilt", unbuilt)
        db.execute(_EVENTS)
        yield ReplyIndex(db)
