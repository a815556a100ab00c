"""Getting events to the collector from a background thread, by way of the disk while it is down.

An event may be sent twice, and the collector stores it once.
"""

import atexit
import json
import logging
import os
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any
from uuid import uuid4

from feedback_pipeline.client.sources import open_url
from feedback_pipeline.contract.event import MAX_BODY_BYTES

MAX_QUEUED = 100_000
MAX_SPOOL_BYTES = 1_000_000_000
_BATCH = 500
_PAUSE_SECONDS, _RETRY_SECONDS = 0.2, 5

_log = logging.getLogger("feedback_pipeline.client")


class Sender:
    def __init__(self, url: str, token: str | None, spool: Path) -> None:
        self._url, self._token, self._spool = url, token, spool
        self._is_closed = False
        self._start_afresh()
        if hasattr(os, "register_at_fork"):  # a worker that a server forks has no thread, and no need of the queue
            os.register_at_fork(after_in_child=self._start_afresh)
        atexit.register(self.flush)

    def _start_afresh(self) -> None:
        self._queue: deque[dict[str, Any]] = deque(maxlen=MAX_QUEUED)
        self._lock, self._retry_at, self._is_down = threading.Lock(), 0.0, False
        threading.Thread(target=self._work, name="feedback-pipeline", daemon=True).start()

    def put(self, event: dict[str, Any]) -> None:
        self._queue.append(event)

    def _work(self) -> None:
        while not self._is_closed:
            self._deliver()
            time.sleep(_PAUSE_SECONDS)

    def close(self) -> None:
        self._is_closed = True
        atexit.unregister(self.flush)
        self.flush()

    def flush(self) -> bool:
        """Send now. False if anything had to be left in the spool."""
        self._retry_at = 0
        return self._deliver()

    def _deliver(self) -> bool:
        with self._lock:
            try:
                is_up = time.monotonic() >= self._retry_at and self._send_spooled()
                while self._queue:
                    events = [self._queue.popleft() for _ in range(min(_BATCH, len(self._queue)))]
                    lines = [line for line in map(_line, events) if line]
                    if not (is_up := is_up and self._send(lines)):
                        self._keep(lines, self._spool)
                return is_up
            except Exception as error:
                _log.warning("Feedback was lost: %r", error)
                return False

    def _send_spooled(self) -> bool:
        for file in sorted(self._spool.glob("*.jsonl")):
            try:
                lines = file.read_bytes().splitlines()
            except FileNotFoundError:  # another process has sent it
                continue
            if not self._send(lines):
                return False
            file.unlink(missing_ok=True)
        return True

    def _send(self, lines: list[bytes]) -> bool:
        """True once each event is stored, or is set aside as one that never will be."""
        from urllib.error import HTTPError

        try:
            if len(body := b"[" + b",".join(lines) + b"]") <= MAX_BODY_BYTES:
                open_url(self._url, self._token, body).close()
                self._is_down = False
                return True
            fault = "it is too large"
        except Exception as error:
            if not isinstance(error, HTTPError) or error.code not in (400, 413, 422):
                if not self._is_down:  # once for each outage
                    _log.warning("The collector isn't taking events (%s). They wait in %s.", error, self._spool)
                self._is_down, self._retry_at = True, time.monotonic() + _RETRY_SECONDS
                return False
            fault = error.read(500).decode(errors="replace")
        if len(lines) > 1:  # a batch is taken whole or not at all, so find the ones at fault
            return self._send(lines[: len(lines) // 2]) and self._send(lines[len(lines) // 2 :])
        _log.warning("The collector refused an event, which is kept in %s: %s", self._spool / "refused", fault)
        self._keep(lines, self._spool / "refused")
        return True

    def _keep(self, lines: list[bytes], folder: Path) -> None:
        for own in (self._spool, folder):
            own.mkdir(mode=0o700, parents=True, exist_ok=True)
        if sum(file.stat().st_size for file in folder.glob("*.jsonl")) > MAX_SPOOL_BYTES:
            raise OSError(f"{folder} is full")
        scratch = folder / f"{time.time_ns()}-{uuid4().hex[:8]}.part"
        scratch.touch(0o600)
        scratch.write_bytes(b"\n".join(lines) + b"\n")
        scratch.replace(scratch.with_suffix(".jsonl"))


def _line(event: dict[str, Any]) -> bytes | None:
    try:
        return json.dumps(event, ensure_ascii=False, default=_plain).encode(errors="replace")
    except Exception as error:
        _log.warning("An event can't be written as JSON, and is left out: %s", type(error).__name__)
        return None


def _plain(value: Any) -> Any:
    return value.model_dump(exclude_none=True) if hasattr(value, "model_dump") else str(value)
