"""Storing a queue's messages: each is a body that `POST /feedback` would take."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from feedback_pipeline.events import bodies, buffer
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import REJECTED

BATCH_MESSAGES = 200
PAUSE_SECONDS = 0.2
"""A batch that isn't full is stored once no message has come for this long."""


class Message(NamedTuple):
    body: bytes
    name: str | None
    """The broker's or the publisher's id for it, which a second delivery has too."""
    sent_at: float | None


class BrokerDown(Exception):
    """Connecting again may help. The message holds no credential."""


Store = Callable[[list[Message], Callable[[float], None]], set[int]]
"""Returns, once all is stored, the positions of the messages that had something unreadable.

Between tries it calls the function, which waits so many seconds and keeps the connection alive.
"""


@dataclass
class Receiver:
    log: EventLog
    queue: str
    stored: int = 0
    rejected: int = 0

    def _read(self, message: Message) -> tuple[list[buffer.Entry], list[tuple[str, int, str]]]:
        name = digest(self.queue, message.name, message.body.hex())
        source, now = f"{self.queue}, message {name}", datetime.now(UTC)
        if message.sent_at and 0 < message.sent_at < now.timestamp():  # so that a backlog keeps its times
            now = datetime.fromtimestamp(message.sent_at, UTC)
        try:
            rows = bodies.rows_of(bodies.parse(message.body))
        except bodies.BadBody as error:
            return [], [(source, 1, str(error))]
        entries, rejections = [], []
        for number, row in enumerate(rows, 1):
            try:
                event, key = bodies.entry_of(row, ZoneInfo(self.log.timezone), now)
                entries.append(buffer.Entry(event, key or (f"{name} {number}" if event["timestamp"] is now else None)))
            except BadRow as error:
                rejections.append((source, number, str(error)))
        return entries, rejections

    def store(self, messages: list[Message]) -> set[int]:
        read = [self._read(message) for message in messages]
        with self.log.buffer.connect() as connection:
            buffer.put(connection, entries := [entry for accepted, _ in read for entry in accepted])
        if rejections := [rejection for _, rejected in read for rejection in rejected]:
            frame = pl.DataFrame(rejections, schema=REJECTED.schema, orient="row")
            self.log.rejected.write(REJECTED, frame, f"queue-{digest(rejections)}")
        self.stored, self.rejected = self.stored + len(entries), self.rejected + len(rejections)
        return {position for position, (_, rejected) in enumerate(read) if rejected}
