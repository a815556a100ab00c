"""The collector's buffer. It has a file of its own, since it holds unmasked text."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from feedback_pipeline.sql.engines import sqlite_engine

Buffered = tuple[str | None, str | None, Any]
"""A retry key, a message id and an event."""

MAX_TAKEN_BYTES = 100_000_000
RETRY_SECONDS = 7 * 24 * 3600
_TABLES = (
    "PRAGMA journal_mode = WAL",
    "CREATE TABLE IF NOT EXISTS events (number INTEGER PRIMARY KEY AUTOINCREMENT, message_id TEXT, event BLOB)",
    "CREATE TABLE IF NOT EXISTS untimed (key TEXT PRIMARY KEY, received_at REAL NOT NULL) WITHOUT ROWID",
)
_PUT = """
INSERT INTO events (message_id, event)
SELECT json_extract(value, '$[1]'), CAST(json_extract(value, '$[2]') AS BLOB) FROM json_each(?)
WHERE NOT EXISTS (SELECT 1 FROM untimed WHERE untimed.key = json_extract(value, '$[0]'))"""
_TAKE = f"""
SELECT max(number), CAST(group_concat(event, char(10)) AS BLOB) FROM events WHERE number IN (
    SELECT number FROM (
        SELECT number, sum(size) OVER (ORDER BY number) - size AS bytes_before
        FROM (SELECT number, length(event) AS size FROM events WHERE number <= ? ORDER BY number LIMIT ?))
    WHERE bytes_before < {MAX_TAKEN_BYTES})"""


@dataclass(frozen=True)
class Buffer:
    file: Path

    def connect(self) -> sa.Connection:
        if not self.file.exists():  # closing any descriptor of an open database would drop its locks
            self.file.touch(0o600)
        connection = sqlite_engine(self.file).connect()
        for statement in _TABLES:
            connection.exec_driver_sql(statement)
        return connection

    def _value(self, query: str, *values: object) -> Any:
        with self.connect() as connection:
            return connection.exec_driver_sql(query, values).scalar()

    def waiting(self) -> int:
        return int(self._value("SELECT count(*) FROM events"))

    def has_reply(self, message_id: str) -> bool:
        return bool(self._value("SELECT 1 FROM events WHERE message_id = ? LIMIT 1", message_id))

    def taken(self, rows: int) -> Iterator[bytes]:
        """What is waiting, as batches of JSON Lines. Each is deleted when the next is asked for."""
        if not self.file.exists():
            return
        end = self._value("SELECT coalesce(max(number), 0) FROM events")
        with self.connect() as connection:
            while (batch := connection.exec_driver_sql(_TAKE, (end, rows)).one())[0]:
                yield batch[1]
                connection.exec_driver_sql("DELETE FROM events WHERE number <= ?", (batch[0],))
                connection.exec_driver_sql("DELETE FROM untimed WHERE received_at < ?", (time.time() - RETRY_SECONDS,))
                connection.commit()
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")  # the log would keep the text that was moved


def put(connection: sa.Connection, rows: list[Buffered]) -> None:
    """SQLite gets all at once: a call for each would wait for the GIL."""
    try:
        connection.exec_driver_sql(_PUT, (orjson.dumps(rows).decode(),))
        keys = orjson.dumps([key for key, *_ in rows if key]).decode()
        insert = "INSERT OR IGNORE INTO untimed SELECT value, ? FROM json_each(?)"
        connection.exec_driver_sql(insert, (time.time(), keys))
        connection.commit()
    finally:
        connection.rollback()
