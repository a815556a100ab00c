"""Decisions on gaps and patterns get a table, and 0.3.0's reviews and rules get what they lack."""

import json

import sqlalchemy as sa
from alembic import op

from feedback_pipeline.sql.migrations.versions import no_statistics

revision, down_revision = "triage", "no_statistics"


def upgrade() -> None:
    texts = (sa.Column(name, sa.Text, nullable=False) for name in ("subject", "week", "status", "actor", "decided_at"))
    optional = (sa.Column(name, sa.Text) for name in ("wording", "reason"))
    op.create_table("triage", sa.Column("number", sa.Integer, primary_key=True), *texts, *optional)
    op.add_column("reviews", sa.Column("seen", sa.Text))
    no_statistics.upgrade()
    connection = op.get_bind()
    # A row that was relabelled and left set aside had no `keep`, and so was taught.
    relabelled = "SELECT content_hash, proposed FROM reviews WHERE keep IS NULL AND change_kinds IS NOT NULL"
    for content_hash, proposed in connection.execute(sa.text(relabelled)).all():
        if proposed and not json.loads(proposed)["keep"]:
            connection.execute(sa.text("UPDATE reviews SET keep = 0 WHERE content_hash = :key"), {"key": content_hash})
    for number, stored in connection.execute(sa.text("SELECT number, rule FROM rules")).all():
        rule = json.loads(stored)
        if (rule["history"][0].get("reason") or "").startswith("Merges "):
            merge = json.dumps(rule | {"made_from": dict.fromkeys(rule["replaces"])}, ensure_ascii=False)
            change = sa.text("UPDATE rules SET rule = :rule WHERE number = :number")
            connection.execute(change, {"rule": merge, "number": number})
