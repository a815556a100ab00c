"""What the stages and the pages ask of the views."""

from collections.abc import Sequence
from datetime import date

import duckdb
import polars as pl

from feedback_pipeline.schemas import Table
from feedback_pipeline.sql.views.catalog import connect, connect_to_weeks
from feedback_pipeline.sql.views.outcomes import CASE_EDITED, drafts
from feedback_pipeline.sql.views.replies import RELEASE, REPLY_TABLES, totals_by
from feedback_pipeline.storage.tables import Stored, Tables

REPORT_TABLES = (
    "edits",
    "amendments",
    "topics",
    "reply_topics",
    "patterns",
    "knowledge_gaps",
    "release_savings",
    "releases",
)
_REPORT = {
    "weeks": "FROM weekly_totals",
    "days": totals_by("week, agent_id, replied_at::DATE AS day"),
    "topics": "FROM topic_totals",
    "patterns": "FROM patterns",
    "gaps": "FROM knowledge_gaps",
    "savings": """
        FROM release_savings JOIN (
            SELECT agent_id, release_id, min(changed_at) AS began_at, arg_max(stage, changed_at) AS stage
            FROM releases WHERE stage != 'rule_retired' GROUP BY ALL) USING (agent_id, release_id)
        ORDER BY began_at DESC""",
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


def report_tables(stored: Stored, timezone: str) -> dict[str, pl.DataFrame]:
    views = "weekly_totals", "topic_totals", "patterns", "knowledge_gaps", "release_savings", "releases"
    with connect_to_weeks(stored, timezone, *views, computed=["replies"]) as db:
        return {name: db.sql(query).pl() for name, query in _REPORT.items()}


def totals_by_release(tables: Tables, timezone: str) -> pl.DataFrame:
    with connect_to_weeks(tables.stored(REPLY_TABLES), timezone, "replies") as db:
        return pl.DataFrame(db.sql(f"{totals_by(f'week, agent_id, {RELEASE} AS release')} ORDER BY ALL").pl())


def recent_patterns(tables: Tables, timezone: str) -> pl.DataFrame:
    with connect_to_weeks(tables.stored(["patterns", "rules"]), timezone, "patterns") as db:
        return pl.DataFrame(
            db.sql("FROM patterns QUALIFY dense_rank() OVER (ORDER BY week DESC) <= 12 ORDER BY week").pl()
        )


def weeks_of(tables: Tables, timezone: str, table: Table, weeks: Sequence[date]) -> pl.DataFrame:
    """These weeks of the table's view, or of the table if it has none."""
    with connect(tables, timezone) as db:
        if (table.name,) not in db.sql("SHOW TABLES").fetchall():
            return tables.scan(table, weeks).collect()
        return pl.DataFrame(
            db.sql(f"FROM {table.name} WHERE list_contains(?::DATE[], week)", params=[list(weeks)]).pl()
        )
