"""The collector's buffer: events are durable here at once, and move to the raw store in bulk.

A move writes the store first and empties the buffer after. If a crash comes between, the next move finds those
events stored already, so each lands exactly once.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import orjson
import polars as pl

from feedback_pipeline.events import store
from feedback_pipeline.events.load import BATCH_ROWS, frame_of
from feedback_pipeline.events.normalise import Event
from feedback_pipeline.home.folder import Home

_RETRY_SECONDS = 7 * 24 * 3600
_TABLES = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS events (number INTEGER PRIMARY KEY AUTOINCREMENT, message_id TEXT, event BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS untimed (key TEXT PRIMARY KEY, received_at REAL NOT NULL) WITHOUT ROWID;
"""


class Entry(NamedTuple):
    event: Event
    retry_key: str | None = None
    """For an event with an id and no time of its own: a retry gets another time, and mustn't count twice."""


def _path(home: Home) -> Path:
    return home.raw / "buffer.sqlite"


def connect(home: Home) -> sqlite3.Connection:
    if not _path(home).exists():  # closing any descriptor of an open database would drop its locks
        _path(home).touch(0o600)
    connection = sqlite3.connect(_path(home), timeout=60, check_same_thread=False)
    connection.executescript(_TABLES)
    return connection


@contextmanager
def _opened(home: Home) -> Iterator[sqlite3.Connection]:
    with closing(connect(home)) as connection:
        yield connection


def put(connection: sqlite3.Connection, entries: list[Entry]) -> None:
    """On disk when this returns."""
    with connection:
        remember = "INSERT OR IGNORE INTO untimed VALUES (?, ?)"
        new = [e for e, key in entries if key is None or connection.execute(remember, (key, time.time())).rowcount]
        rows = [(event.get("message_id"), orjson.dumps(event)) for event in new]
        connection.executemany("INSERT INTO events (message_id, event) VALUES (?, ?)", rows)


def waiting(home: Home) -> int:
    with _opened(home) as connection:
        return int(connection.execute("SELECT count(*) FROM events").fetchone()[0])


def knows_reply(home: Home, message_id: str) -> bool:
    with _opened(home) as connection:
        if connection.execute("SELECT 1 FROM events WHERE message_id = ? LIMIT 1", (message_id,)).fetchone():
            return True
    found = (store.scan_stored(home, [week]).filter(message_id=message_id) for week in reversed(home.weeks()))
    return any(rows.select(pl.len()).collect().item() for rows in found)


def drain(home: Home) -> int:
    """Move what is waiting to the raw store. Returns how many events that was."""
    if not _path(home).exists():
        return 0
    moved = 0
    with home.lock("raw"), _opened(home) as connection:
        end = connection.execute("SELECT coalesce(max(number), 0) FROM events").fetchone()[0]
        query = "SELECT number, event FROM events WHERE number <= ? ORDER BY number LIMIT ?"
        while rows := connection.execute(query, (end, BATCH_ROWS // 2)).fetchall():
            events = [orjson.loads(text) for _, text in rows]
            store.append(home, frame_of([e | {"timestamp": datetime.fromisoformat(e["timestamp"])} for e in events]))
            with connection:
                connection.execute("DELETE FROM events WHERE number <= ?", (rows[-1][0],))
                connection.execute("DELETE FROM untimed WHERE received_at < ?", (time.time() - _RETRY_SECONDS,))
            moved += len(rows)
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the log would keep the text of what was moved
    return moved
