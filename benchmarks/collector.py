"""Events a second through a real collector, with the load generator on the same cores; and what capture adds.

The baseline is the plain collector: the same route, with one SQLite commit for each request and no validation.

Every acknowledged event is counted in the raw store afterwards. For capture, the baseline is the bare function.
"""

import asyncio
import itertools
import json
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import uvicorn
from fastapi import FastAPI, Request, Response

from feedback_pipeline.client import Client

SECONDS = 15
EVENT = {"user_id": "u1", "context": "这个台灯多久内能退？" * 5, "original": "You can return it within 30 days. " * 5}


def plain_collector(folder: str, port: int) -> None:
    app, db = FastAPI(), sqlite3.connect(f"{folder}.sqlite")
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events (event)")

    @app.post("/feedback")
    async def feedback(request: Request) -> Response:
        with db:
            db.executemany("INSERT INTO events VALUES (?)", [(json.dumps(event),) for event in await request.json()])
        return Response("{}", 202)

    uvicorn.run(app, port=port, log_level="warning")


@contextmanager
def serving(*command: object) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, *map(str, command), str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()


async def load(port: int, batch: int, connections: int) -> tuple[int, float]:
    """The events that were acknowledged, and the seconds that took."""
    numbers, started, template = itertools.count(), time.perf_counter(), json.dumps(EVENT | {"event_id": "%d"})

    async def send() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        sent = 0
        while time.perf_counter() < started + SECONDS:
            body = f"[{','.join(template % next(numbers) for _ in range(batch))}]".encode()
            writer.write(b"POST /feedback HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            sent += batch * head.startswith(b"HTTP/1.1 202")
        writer.close()
        return sent

    return sum(await asyncio.gather(*(send() for _ in range(connections)))), time.perf_counter() - started


def throughput(scratch: Path, batch: int, connections: int, mark: int) -> None:
    home, rates = scratch / f"home{batch}", []
    for command in (["-m", "feedback_pipeline.cli", "serve", "--home", home, "--port"], [__file__, home]):
        with serving(*command) as port:
            rates.append(asyncio.run(load(port, batch, connections)))
    stored = pl.scan_parquet(home / "raw" / "2*" / "*.parquet").select(pl.len()).collect().item()
    assert stored == rates[0][0], f"{rates[0][0]:,} events were acknowledged, and {stored:,} stored"
    cells = " | ".join(f"{count / seconds:,.0f}" for count, seconds in rates)
    print(f"| Events a second, {batch} a request on {connections} connections | {mark:,} | {cells} |", flush=True)


def capture(scratch: Path) -> None:
    def answer(request: str, user_id: str) -> str:
        return EVENT["original"]

    with serving("-m", "feedback_pipeline.cli", "serve", "--home", scratch / "captured", "--port") as port:
        client, cells = Client(f"http://127.0.0.1:{port}", spool=scratch / "spool"), []
        for function in (client.capture(answer), answer):
            times = []
            for _ in range(3000):
                started = time.perf_counter()
                function(EVENT["context"], user_id="u1")
                times.append(1000 * (time.perf_counter() - started))
                time.sleep(0.001)
            cells.append(f"{np.quantile(times, 0.99):.3f} ms")
        client.close()
    print(f"| A captured call, p99 | 1 ms | {' | '.join(cells)} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(plain_collector(sys.argv[1], int(sys.argv[2])))
    print("| measure | mark | figure | baseline |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        throughput(Path(folder), 1, 32, 1_000)
        throughput(Path(folder), 500, 4, 10_000)
        capture(Path(folder))
