"""Finding a person's events, and everything that was made from them."""

from datetime import date

import polars as pl
from pydantic import BaseModel

from feedback_pipeline.datasets import versions
from feedback_pipeline.erasure.declared import borrowing_tables
from feedback_pipeline.events import customers, forgotten
from feedback_pipeline.events.customers import Mark
from feedback_pipeline.frames import collect_column
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rules import store
from feedback_pipeline.schemas import EVENTS, PATTERN_MEMBERS, RUNS, TRAINED_SAMPLES, VERSION_MEMBERS
from feedback_pipeline.schemas.tries import TRIED_ANSWERS


class Plan(BaseModel):
    """Ids and hashes alone."""

    pseudonym: str
    """The user's, or one for the customer."""
    named_by: list[str] = ["user"]
    hashes: list[str]
    """The `content_hash` of each of their events, and of each event about a reply to them."""
    event_ids: list[str]
    borrowers: list[str] = []
    """The `event_id` of each edit of others' whose target or corrected source has a sentence that only they wrote."""
    weeks: list[date]
    versions: list[str]
    runs: dict[str, str]
    """The runs that were trained or evaluated on those versions or on their requests, each with its agent."""
    adapters: list[str]
    """The models that drew one of their samples."""
    patterns: list[str]
    rules: list[str]

    @property
    def is_theirs(self) -> pl.Expr:
        return pl.col("content_hash").is_in(self.hashes)

    @property
    def made_from_theirs(self) -> pl.Expr:
        return _made_from(self.event_ids + self.borrowers)


def _made_from(event_ids: list[str]) -> pl.Expr:
    return pl.col("event_ids").list.eval(pl.element().is_in(event_ids)).list.any()


def name_of(marks: set[Mark]) -> str:
    first = min(marks)
    return first.hash if marks == {Mark("user", first.hash)} else f"c{digest(sorted(marks))}"


def _theirs(home: Home, events: pl.LazyFrame, marks: set[Mark]) -> tuple[pl.DataFrame, list[str]]:
    """The replies to them, and the hashes to erase. The review pages copy a reply into a reviewer's event."""
    found = forgotten.theirs(home.events, events, marks)
    hashes, replies = found.hashes, found.replies
    copies = events.filter(pl.col("extra").str.json_path_match("$.reviewed_event").is_in(hashes))
    return replies, [*hashes, *_distinct(copies, "content_hash")]


def _distinct(rows: pl.LazyFrame, column: str) -> list[str]:
    return collect_column(rows, column).drop_nulls().unique().sort().to_list()


def _borrowed_texts(rows: pl.LazyFrame) -> pl.LazyFrame:
    """The `text` that each edit has from its pattern, which may be in another editor's words."""
    changes = rows.select("content_hash", "changes").explode("changes").unnest("changes")
    lessons = changes.select("content_hash", "lesson").explode("lesson").unnest("lesson").select("content_hash", "text")
    return pl.concat([lessons, changes.select("content_hash", text="source_should_say")]).drop_nulls()


def _borrowers(home: Home, events: pl.LazyFrame, is_theirs: pl.Expr) -> list[str]:
    borrowed = pl.concat(_borrowed_texts(home.tables.scan(table)) for table in borrowing_tables())
    borrowed = borrowed.with_columns(pl.col("text").str.strip_chars()).filter(pl.col("text") != "")
    if not (texts := _distinct(borrowed, "text")):
        return []
    written = events.select(is_theirs=is_theirs, text=pl.col("edited").str.extract_many(texts, overlapping=True))
    theirs = written.explode("text").group_by("text").agg(pl.all("is_theirs")).filter("is_theirs")
    return _distinct(events.filter(~is_theirs).join(borrowed.join(theirs, on="text"), on="content_hash"), "event_id")


def find(home: Home, given: set[Mark]) -> tuple[Plan, set[Mark], pl.DataFrame]:
    """The plan, with the marks and replies to keep out of later imports. An expired week is searched in its tables."""
    raw, events = home.events.scan_stored(home.events.weeks()), home.tables.scan(EVENTS)
    marks = customers.with_conversations(raw, home.events.pseudonym_key(), given)
    replies, in_raw = _theirs(home, raw, marks)
    masked_replies, in_tables = _theirs(home, events, marks)
    hashes = sorted({*in_raw, *in_tables})
    is_theirs = pl.col("content_hash").is_in(hashes)
    event_ids = _distinct(events.filter(is_theirs), "event_id")
    borrowers = _borrowers(home, events, is_theirs)
    holding = _distinct(home.tables.scan(VERSION_MEMBERS).filter(_made_from(event_ids + borrowers)), "dataset_version")
    learned = _distinct(home.tables.scan(TRAINED_SAMPLES).filter(_made_from(event_ids + borrowers)), "run_id")
    runs = home.tables.scan(RUNS)
    used = runs.filter(pl.col("dataset_version").replace(versions.replacements(home.models)).is_in(holding))
    tried = home.tables.scan(TRIED_ANSWERS).filter(is_theirs).drop_nulls("run_id")
    patterns = _distinct(home.tables.scan(PATTERN_MEMBERS).filter(is_theirs), "pattern_id")
    weeks = [
        week
        for week in home.events.weeks()
        for rows in (home.events.scan_stored([week]), home.tables.scan(EVENTS, [week]))
        if _distinct(rows.filter(is_theirs), "content_hash")
    ]
    plan = Plan(
        pseudonym=name_of(given),
        named_by=sorted({mark.kind for mark in given}),
        hashes=hashes,
        event_ids=event_ids,
        borrowers=borrowers,
        weeks=sorted(set(weeks)),
        versions=sorted(versions.known_versions(home.models).keys() & holding),
        runs=dict(pl.concat(rows.select("run_id", "agent_id") for rows in (used, tried)).collect().rows()),
        adapters=_distinct(runs.filter(pl.col("run_id").is_in(learned)), "model_version"),
        patterns=patterns,
        rules=[
            r.rule_id
            for r in store.read(home.decisions)
            if r.pattern_id in patterns or set(r.evidence) & set(event_ids)
        ],
    )
    return plan, marks, pl.concat([replies, masked_replies]).unique()
