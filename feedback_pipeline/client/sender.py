"""Getting events to the collector from a background thread, by way of the disk while it is down.

An event may be sent twice, and the collector stores it once.
"""

import atexit
import json
import os
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from feedback_pipeline.client.sources import open_url, status_of
from feedback_pipeline.client.warning import log, warn_once
from feedback_pipeline.contract.event import MAX_BODY_BYTES

MAX_QUEUED = 100_000
MAX_SPOOL_BYTES = 1_000_000_000
_BATCH = 500
_PAUSE_SECONDS, _RETRY_SECONDS = 0.2, 5
_WARNING_SECONDS = 60


class Sender:
    def __init__(self, url: str, token: str | None, spool: Path) -> None:
        self._url, self._token, self._spool = url, token, spool
        self._is_closed = False
        self._start_afresh()
        if hasattr(os, "register_at_fork"):  # a worker that a server forks has no thread, and no need of the queue
            os.register_at_fork(after_in_child=self._start_afresh)
        atexit.register(self.flush)

    def _start_afresh(self) -> None:
        self._queue: deque[dict[str, Any]] = deque()
        self._sending, self._retry_at, self._is_down = threading.Lock(), 0.0, False
        self._keeping = threading.RLock()  # a request may wait for this one, so it is never held over the network
        self.dropped = self._dropped_at_flush = 0
        self._quiet_until: dict[str, float] = {}
        threading.Thread(target=self._work, name="feedback-pipeline", daemon=True).start()

    def put(self, event: dict[str, Any]) -> None:
        self._queue.append(event)
        if len(self._queue) > MAX_QUEUED or self._is_closed:
            with self._keeping:
                self._keep(self._take(), self._spool)

    def _work(self) -> None:
        while not self._is_closed:
            self._deliver()
            time.sleep(_PAUSE_SECONDS)

    def close(self) -> None:
        self._is_closed = True
        atexit.unregister(self.flush)
        self.flush()

    def flush(self) -> bool:
        """Send now. False if anything is left in the spool, or was dropped since the last flush."""
        self._retry_at = 0
        is_sent = self._deliver()
        with self._keeping:
            before, self._dropped_at_flush = self._dropped_at_flush, self.dropped
            return is_sent and self.dropped == before and not _files_in(self._spool)

    def _deliver(self) -> bool:
        with self._sending:
            is_up = time.monotonic() >= self._retry_at and self._send_spooled()
            while self._queue:
                if (lines := self._take()) and not (is_up := is_up and self._send(lines)):
                    self._keep(lines, self._spool)
            return is_up

    def _take(self) -> list[bytes]:
        """The oldest batch. Another thread may be taking one too."""
        events: list[dict[str, Any]] = []
        lines = []
        with suppress(IndexError):
            while len(events) < _BATCH:
                events.append(self._queue.popleft())
        for event in events:
            try:
                lines.append(encoded(event))
            except Exception as error:
                self._drop(1, f"an event can't be written as JSON ({type(error).__name__})")
        return lines

    def _send_spooled(self) -> bool:
        for file in _files_in(self._spool):
            try:
                if not self._send(file.read_bytes().splitlines()):
                    return False
                file.unlink()
            except FileNotFoundError:  # another process has sent it
                continue
            except OSError as error:
                warn_once(f"A file in {self._spool} can't be read or deleted ({error.strerror}).")
        return True

    def _refusal(self, body: bytes) -> str | None:
        """None once it is stored, or why it never will be. Raises at any answer that isn't the collector's own."""
        from urllib.error import HTTPError

        if len(body) > MAX_BODY_BYTES:
            return "it is too large"
        try:
            response = open_url(self._url, self._token, body)
        except HTTPError as error:
            response = error
        with response:
            status, said = response.status, response.read(500).decode(errors="replace")
        if status == 202:
            self._is_down = False
            return None
        if status == 413 or (status in (400, 422) and said.startswith('{"detail"')):  # a proxy may limit sizes too
            return said or status_of(status)
        if status < 300:
            raise OSError(f"{status_of(status)}, not its own 202: check the address, and any proxy")
        raise OSError(status_of(status))

    def _send(self, lines: list[bytes]) -> bool:
        """True once each event is stored, or is set aside as one that never will be."""
        try:
            if (fault := self._refusal(b"[" + b",".join(lines) + b"]")) is None:
                return True
        except Exception as error:
            if not self._is_down:  # once for each outage
                log.warning("The collector isn't taking events (%s). They wait in %s.", error, self._spool)
            self._is_down, self._retry_at = True, time.monotonic() + _RETRY_SECONDS
            return False
        if len(lines) > 1:  # a batch is taken whole or not at all, so find the ones at fault
            return self._send(lines[: len(lines) // 2]) and self._send(lines[len(lines) // 2 :])
        log.warning("The collector refused an event, which is kept in %s: %s", self._spool / "refused", fault)
        self._keep(lines, self._spool / "refused")
        return True

    def _keep(self, lines: list[bytes], folder: Path) -> None:
        if not lines:
            return
        scratch = folder / f"{time.time_ns()}-{uuid4().hex[:8]}.part"
        try:
            for needed in (self._spool, folder):
                needed.mkdir(mode=0o700, parents=True, exist_ok=True)
            if sum(map(_size, _files_in(folder))) > MAX_SPOOL_BYTES:
                raise OSError("it is full")
            scratch.touch(0o600)
            scratch.write_bytes(b"\n".join(lines) + b"\n")
            scratch.replace(scratch.with_suffix(".jsonl"))
        except OSError as error:
            self._drop(len(lines), f"{folder} can't be written to ({error.strerror or error})")
            with suppress(OSError):
                scratch.unlink()

    def _drop(self, count: int, reason: str) -> None:
        with self._keeping:
            self.dropped += count
        if (now := time.monotonic()) >= self._quiet_until.get(reason, 0):
            self._quiet_until[reason] = now + _WARNING_SECONDS
            log.warning("Feedback was lost, since %s. client.dropped is now %d.", reason, self.dropped)


def _files_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.glob("*.jsonl"))
    return []


def _size(file: Path) -> int:
    with suppress(FileNotFoundError):  # it has just been sent
        return file.stat().st_size
    return 0


def encoded(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, default=_plain).encode(errors="replace")


def _plain(value: Any) -> Any:
    return value.model_dump(exclude_none=True) if hasattr(value, "model_dump") else str(value)
