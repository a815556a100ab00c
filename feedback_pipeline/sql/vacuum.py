"""Writing a home's databases afresh, so that their files keep no deleted row."""

import time
from pathlib import Path

import sqlalchemy as sa

from feedback_pipeline.sql.decisions import FILE, Decisions
from feedback_pipeline.sql.engines import sqlite_engine
from feedback_pipeline.sql.postgres import Database

MAX_WAIT_SECONDS = 30
_POLL_SECONDS = 0.1
# A writer in any database holds the horizon back. A reader does so only in its own, and a replica names none.
_OLDER_TRANSACTIONS = sa.text("""
SELECT count(*) FROM pg_stat_activity WHERE pid != pg_backend_pid() AND (
    age(backend_xid) > age(CAST(:now AS xid))
    OR age(backend_xmin) > age(CAST(:now AS xid)) AND coalesce(datname = current_database(), true))""")
_OWNS_DATABASE = "SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database()"

_STILL_SEEN = (
    "Deleted rows in PostgreSQL's files, since an older transaction is still open. Repeat this `forget` after it ends."
)
_NOT_THE_OWNER = "Old statistics in PostgreSQL's files, until the database's owner runs VACUUM FULL pg_statistic"


def _outlast_older_transactions(connection: sa.Connection) -> bool:
    """`VACUUM FULL` keeps any row that one of them might still see."""
    now = connection.exec_driver_sql("SELECT pg_current_xact_id()::xid").scalar()
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while connection.scalar(_OLDER_TRANSACTIONS, {"now": now}):
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _vacuum_postgres(database: Database) -> list[str]:
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        tables = sa.inspect(connection).get_table_names()
        connection.detach()  # so that the pool gets no connection without its timeout
        connection.exec_driver_sql("SET statement_timeout = 0")
        left = [] if _outlast_older_transactions(connection) else [_STILL_SEEN]
        if connection.exec_driver_sql(_OWNS_DATABASE).scalar():
            tables.append("pg_catalog.pg_statistic")
        else:
            left.append(_NOT_THE_OWNER)
        connection.exec_driver_sql(f"VACUUM FULL {', '.join(tables)}")
    return left


def vacuum_file(file: Path) -> None:
    with sqlite_engine(file).connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def vacuum(decisions: Decisions) -> list[str]:
    """The decisions and the collector's buffer beside them. Returns what may be left, for the receipt."""
    if decisions.database:
        return _vacuum_postgres(decisions.database)
    root = decisions.place.local
    for file in filter(Path.exists, (root / FILE, root / "raw" / "buffer.sqlite")):
        vacuum_file(file)
    return []
