"""The buffer of a shared home, which every collector and consumer writes to."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sa

from feedback_pipeline.sql.buffer import MAX_TAKEN_BYTES, RETRY_SECONDS, Buffered

_CLAIM = "INSERT INTO untimed SELECT unnest(%s::text[]), %s ON CONFLICT DO NOTHING RETURNING key"
_PUT = "INSERT INTO buffer (message_id, event) SELECT * FROM unnest(%s::bytea[], %s::bytea[])"
_TAKE = f"""
SELECT number, event FROM (
    SELECT *, sum(length(event)) OVER (ORDER BY number) - length(event) AS bytes_before
    FROM (SELECT number, event FROM buffer WHERE number <= %s ORDER BY number LIMIT %s) AS oldest) AS summed
WHERE bytes_before < {MAX_TAKEN_BYTES}"""


@dataclass(frozen=True)
class SharedBuffer:
    engine: sa.Engine

    def connect(self) -> sa.Connection:
        return self.engine.connect()

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self.engine.begin() as connection:
            return list(result) if (result := connection.exec_driver_sql(query, values)).returns_rows else []

    def waiting(self) -> int:
        return int(self._rows("SELECT count(*) FROM buffer")[0][0])

    def has_reply(self, message_id: str) -> bool:
        return bool(self._rows("SELECT 1 FROM buffer WHERE message_id = %s LIMIT 1", message_id.encode()))

    def taken(self, rows: int) -> Iterator[bytes]:
        """Numbers aren't committed in their order, so exactly those that were read are deleted."""
        [(end,)] = self._rows("SELECT coalesce(max(number), 0) FROM buffer")
        while batch := self._rows(_TAKE, end, rows):
            yield b"\n".join(event for _, event in batch)
            self._rows("DELETE FROM buffer WHERE number = ANY(%s)", [number for number, _ in batch])
            self._rows("DELETE FROM untimed WHERE received_at < %s", time.time() - RETRY_SECONDS)


def put(connection: sa.Connection, rows: list[Buffered]) -> None:
    """Of two collectors that get the same retry, the second waits for the first's commit and then leaves it out."""
    with connection.begin():
        keys = sorted(key for key, *_ in rows if key)  # in one order, so that two batches can't deadlock
        claimed = {None, *(connection.exec_driver_sql(_CLAIM, (keys, time.time())).scalars() if keys else ())}
        new = [(message and message.encode(), orjson.dumps(event)) for key, message, event in rows if key in claimed]
        connection.exec_driver_sql(_PUT, ([message for message, _ in new], [event for _, event in new]))
