"""The SQLite database of what people and gates decided. No rerun overwrites it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from feedback_pipeline.home.folder import Home

_TABLES = """
CREATE TABLE IF NOT EXISTS patterns (
    number INTEGER PRIMARY KEY AUTOINCREMENT, agent_id TEXT NOT NULL, encoder TEXT NOT NULL,
    first_week TEXT NOT NULL, centre BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS release_log (
    number INTEGER PRIMARY KEY AUTOINCREMENT, agent_id TEXT NOT NULL, entry TEXT NOT NULL);
CREATE TRIGGER IF NOT EXISTS release_log_keeps_entries BEFORE UPDATE ON release_log
    BEGIN SELECT RAISE(ABORT, 'the release log is append-only'); END;
CREATE TRIGGER IF NOT EXISTS release_log_keeps_rows BEFORE DELETE ON release_log
    BEGIN SELECT RAISE(ABORT, 'the release log is append-only'); END;
CREATE TABLE IF NOT EXISTS alerts (
    number INTEGER PRIMARY KEY AUTOINCREMENT, incident TEXT NOT NULL, kind TEXT NOT NULL, agent_id TEXT,
    message TEXT NOT NULL, raised_at TEXT NOT NULL, seen_at TEXT NOT NULL, delivered INTEGER NOT NULL DEFAULT 0);
"""


@contextmanager
def transaction(home: Home) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(home.root / "state.sqlite", timeout=60)) as connection:
        connection.executescript(_TABLES)
        with connection:
            yield connection
