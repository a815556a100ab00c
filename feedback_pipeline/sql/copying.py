"""Copying every row from one database to another of the same tables, between SQLite and PostgreSQL."""

import sqlalchemy as sa

_LEFT_BEHIND = {"alembic_version", "buffer", "untimed"}
_ROWS = 5000


def copy_rows(source: sa.Engine, target: sa.Engine) -> None:
    """In one transaction, in place of whatever the target's tables were made with."""
    read, written = sa.MetaData(), sa.MetaData()
    read.reflect(source)
    written.reflect(target)
    tables = [table for table in written.sorted_tables if table.name in read.tables.keys() - _LEFT_BEHIND]
    with source.connect() as reading, target.begin() as writing:
        if writing.dialect.name == "postgresql":  # the release log refuses a DELETE
            writing.exec_driver_sql(f"TRUNCATE {', '.join(table.name for table in tables)} CASCADE")
        else:
            for table in reversed(tables):
                writing.execute(table.delete())
        for table in tables:
            stored = read.tables[table.name]
            query = sa.select(*(column for column in stored.columns if column.name in table.columns))
            for rows in reading.execute(query).mappings().partitions(_ROWS):
                writing.execute(table.insert(), [dict(row) for row in rows])
            if writing.dialect.name == "postgresql" and (counter := table.autoincrement_column) is not None:
                following = sa.func.coalesce(sa.func.max(counter), 0) + 1
                sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
                writing.execute(sa.select(sa.func.setval(sequence, following, False)))
