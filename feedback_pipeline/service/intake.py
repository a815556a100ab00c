"""Making events durable: many requests share one commit, and a thread moves the buffer to the raw store."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from feedback_pipeline.events import buffer
from feedback_pipeline.events.buffer import Entry
from feedback_pipeline.home.folder import Home

_log = logging.getLogger("feedback_pipeline.service")


class Intake:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._pending: list[tuple[list[Entry], asyncio.Future[None]]] = []
        self._has_work = asyncio.Event()
        self.faults: dict[str, str] = {}
        """What is failing now, for the health check."""
        self.registry = registry = CollectorRegistry()
        self.accepted = Counter("feedback_events_accepted", "Events that were acknowledged.", registry=registry)
        self.refused = Counter(
            "feedback_requests_refused", "Requests that were refused.", ["status"], registry=registry
        )
        self._stored = Counter("feedback_events_stored", "Events moved to the raw store.", registry=registry)
        self._commits = Histogram("feedback_commit_seconds", "The time that a commit takes.", registry=registry)
        waiting = Gauge("feedback_events_buffered", "Events that wait in the buffer.", registry=registry)
        waiting.set_function(home.events.buffer.waiting)

    async def accept(self, entries: list[Entry]) -> None:
        """Returns once the events are on disk."""
        done = asyncio.get_running_loop().create_future()
        self._pending.append((entries, done))
        self._has_work.set()
        await done
        self.accepted.inc(len(entries))

    async def _commit_forever(self) -> None:
        with self._home.events.buffer.connect() as connection:
            while await self._has_work.wait():
                self._has_work.clear()
                group, self._pending, failure = self._pending, [], None
                try:
                    with self._commits.time():
                        await asyncio.to_thread(buffer.put, connection, [e for entries, _ in group for e in entries])
                    self.faults.pop("buffer", None)
                except Exception as error:
                    failure, self.faults["buffer"] = error, str(error)
                for _, done in group:
                    if not done.done():  # its caller may have hung up
                        done.set_exception(failure) if failure else done.set_result(None)

    async def drain(self) -> None:
        try:
            self._stored.inc(await asyncio.to_thread(buffer.drain, self._home.events))
            self.faults.pop("raw_store", None)
        except Exception as error:  # the events are safe in the buffer, and the next try may work
            self.faults["raw_store"] = type(error).__name__
            _log.warning("Events are waiting in the buffer. %s", buffer.why_not_drained(error))

    async def _drain_forever(self) -> None:
        while True:
            await self.drain()
            if self.faults.keys() == {"buffer"} and self._home.database:
                with suppress(Exception):  # PostgreSQL is back, and a load balancer sends nothing until that shows
                    await self.accept([])
            await asyncio.sleep(buffer.DRAIN_SECONDS)

    @asynccontextmanager
    async def running(self, _app: object) -> AsyncIterator[None]:
        self._home.events.buffer.connect().close()
        tasks = [asyncio.create_task(work()) for work in (self._commit_forever, self._drain_forever)]
        yield
        for task in tasks:
            task.cancel()
        await self.drain()
