"""What the stages and the pages ask of the views."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import duckdb
import polars as pl

from feedback_pipeline.schemas import Table
from feedback_pipeline.sql.views.catalog import connect, connect_to_weeks
from feedback_pipeline.sql.views.outcomes import CASE_EDITED, drafts
from feedback_pipeline.sql.views.own_columns import OwnColumn, own_columns_in
from feedback_pipeline.sql.views.replies import RELEASE, REPLY_COLUMNS, REPLY_TABLES, totals_by
from feedback_pipeline.storage.tables import Stored, Tables

SPLIT_COLUMNS = ("language", "model", "topic")
"""What the report can be split by, besides a team's own columns."""
REPORT_TABLES = (
    "edits",
    "amendments",
    "topics",
    "reply_topics",
    "patterns",
    "knowledge_gaps",
    "release_savings",
    "releases",
    "triage",
)
_REPORT = {
    "weeks": "FROM weekly_totals",
    "days": totals_by("week, agent_id, replied_at::DATE AS day"),
    "topics": "FROM topic_totals",
    "arms": f"FROM ({totals_by('week, agent_id, experiment, arm')}) WHERE experiment IS NOT NULL AND arm IS NOT NULL",
    "patterns": "FROM patterns WHERE NOT dismissed",
    "gaps": "FROM knowledge_gaps",
    "savings": """
        FROM release_savings JOIN (
            SELECT agent_id, release_id, min(changed_at) AS began_at, arg_max(stage, changed_at) AS stage
            FROM releases WHERE stage NOT IN ('rule_retired', 'rule_restored') GROUP BY ALL)
        USING (agent_id, release_id) ORDER BY began_at DESC""",
}


def outcomes_of(events: pl.DataFrame) -> pl.DataFrame:
    """As `replies` has them, for events that no table has yet. Each has a hash of its context as `request`."""
    with duckdb.connect() as db:
        db.register("events", events.to_arrow())
        query = drafts("events", CASE_EDITED, "request")
        return pl.DataFrame(db.sql(f"SELECT agent_id, reply_id, outcome, is_step, case_edited FROM ({query})").pl())


def released_replies(edits: Stored, timezone: str, columns: Sequence[str]) -> pl.DataFrame:
    with connect_to_weeks(edits, timezone, "replies") as db:
        return pl.DataFrame(
            db.sql("FROM replies WHERE coalesce(model_version, experiment) IS NOT NULL").select(*columns).pl()
        )


def split_columns(tables: Tables) -> dict[str, OwnColumn]:
    """By their names in lower case."""
    ours = {name: OwnColumn((name,), "VARCHAR") for name in SPLIT_COLUMNS}
    theirs = (column for column in own_columns_in(tables) if column.name.lower() not in REPLY_COLUMNS)
    return ours | {column.name.lower(): column for column in theirs}


def report_tables(stored: Stored, timezone: str, split_by: OwnColumn) -> dict[str, pl.DataFrame]:
    views = "weekly_totals", "topic_totals", "patterns", "knowledge_gaps", "release_savings", "releases"
    by = f"week, agent_id, {split_by.identifier}::VARCHAR AS part"
    sessions = f"SELECT {by}, count(DISTINCT coalesce(session_id, reply_id)) AS sessions FROM replies GROUP BY ALL"
    parts = f"FROM ({totals_by(by)}) LEFT JOIN ({sessions}) USING (week, agent_id, part)"
    with connect_to_weeks(stored, timezone, *views, computed=["replies"], team_columns=[split_by]) as db:
        return {name: db.sql(query).pl() for name, query in (_REPORT | {"parts": parts}).items()}


def edit_row(tables: Tables, week: date, content_hash: str) -> dict[str, Any] | None:
    """As the `edits` view has it, with what later weeks have changed."""
    stored = Stored(tables.stored(["edits"], [week]) | tables.stored(["amendments"]))
    with connect_to_weeks(stored, "UTC") as db:
        return next(db.sql("FROM edits WHERE content_hash = ?", params=[content_hash]).pl().iter_rows(named=True), None)


def totals_by_release(tables: Tables, timezone: str) -> pl.DataFrame:
    with connect_to_weeks(tables.stored(REPLY_TABLES), timezone, "replies") as db:
        return pl.DataFrame(db.sql(f"{totals_by(f'week, agent_id, {RELEASE} AS release')} ORDER BY ALL").pl())


def recent_patterns(tables: Tables, timezone: str) -> pl.DataFrame:
    with connect_to_weeks(tables.stored(["patterns", "rules", "triage"]), timezone, "patterns") as db:
        return pl.DataFrame(
            db.sql("FROM patterns QUALIFY dense_rank() OVER (ORDER BY week DESC) <= 12 ORDER BY week").pl()
        )


def knowledge_gaps(tables: Tables, week: date | None) -> pl.DataFrame:
    """Of one week, with what people have decided."""
    stored = tables.stored(["knowledge_gaps", "triage"], [week] if week else [])
    with connect_to_weeks(stored, "UTC", "knowledge_gaps") as db:
        return pl.DataFrame(db.sql("FROM knowledge_gaps ORDER BY agent_id, rank").pl())


def weeks_of(tables: Tables, timezone: str, table: Table, weeks: Sequence[date]) -> pl.DataFrame:
    """These weeks of the table's view, or of the table if it has none."""
    with connect(tables, timezone) as db:
        if (table.name,) not in db.sql("SHOW TABLES").fetchall():
            return tables.scan(table, weeks).collect()
        return pl.DataFrame(
            db.sql(f"FROM {table.name} WHERE list_contains(?::DATE[], week)", params=[list(weeks)]).pl()
        )
