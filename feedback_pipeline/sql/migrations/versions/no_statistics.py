"""PostgreSQL's planner samples whole values into `pg_stats`, where they outlive their rows. It gets no text."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "no_statistics", "home_2"


def upgrade() -> None:
    if (connection := op.get_bind()).dialect.name != "postgresql":
        return
    found = sa.inspect(connection)
    for table in sorted(found.get_table_names(), reverse=True):  # a collector locks `untimed` before `buffer` too
        for column in found.get_columns(table):
            if isinstance(column["type"], sa.String | sa.LargeBinary):
                name, same_type = column["name"], column["type"].compile(connection.dialect)
                # A target of 0 keeps what was gathered, and only a superuser may delete from `pg_statistic`.
                # Setting a column's type drops its statistics, and rewrites nothing if the type is the same.
                op.execute(f'ALTER TABLE {table} ALTER "{name}" TYPE {same_type}, ALTER "{name}" SET STATISTICS 0')
