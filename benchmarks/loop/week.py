"""A week of the desk as events, and what the product's own commands make of it."""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl
from loop.editors import Desk
from loop.serving import context_of, retrieved_for

from feedback_pipeline.datasets.stages import current_versions
from feedback_pipeline.datasets.versions import verified
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.schemas import SAMPLES

Event = dict[str, Any]

_START = datetime(2026, 9, 7, tzinfo=UTC)


def events_of(requests: list[str], replies: list[str], desk: Desk, seed: int, edited_every: int) -> list[Event]:
    """One reply in `edited_every` is edited, or none with 0. Each other one gets a vote, on whether it has a fault."""
    events = []
    for number, (request, reply) in enumerate(zip(requests, replies, strict=True)):
        editor, sent = desk.send(request, reply, random.Random(f"{seed}-{request}"))
        time = _START + timedelta(days=5 * number / len(requests))
        event = {"event_id": f"n{number}", "timestamp": time.isoformat(), "agent_id": "airline", "user_id": editor}
        event |= {"context": context_of(request), "retrieved": retrieved_for(request), "original": reply}
        if edited_every and number % edited_every == 0:
            events.append(event | {"edited": sent})
        else:
            events.append(event | {"rating": "down" if any(desk.faults(request, reply).values()) else "up"})
    return events


def command(*arguments: str | Path) -> str:
    program = [sys.executable, "-m", "feedback_pipeline.cli", *map(str, arguments)]
    return subprocess.run(program, check=True, stdout=subprocess.PIPE, text=True).stdout


def _write(events: list[Event], file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(event) + "\n" for event in events))
    return file


def dataset_of(events: list[Event], folder: Path) -> pl.DataFrame:
    """The dataset version that a home with the default settings makes of the events, as its trainer is given it."""
    root, file = folder / "home", folder / "samples.parquet"
    if not file.exists():
        command("ingest", _write(events, folder / "events.jsonl"), "--home", root)
        print(command("run", "--until", "datasets", "--home", root), file=sys.stderr)
        home = open_home(root)
        [version] = current_versions(home.tables.scan(SAMPLES), home.calendar().current).values()
        verified(home.models, version, home.masker()).write_parquet(file)
    return pl.read_parquet(file)


def fixed(requests: list[str], replies: list[str], folder: Path) -> list[str]:
    """The replies after the fixes that the folder's home has drafted."""
    given, output = folder / "unfixed.jsonl", folder / "fixed.parquet"
    if not output.exists():
        events = [
            {"event_id": f"n{number:05}", "timestamp": _START.isoformat(), "agent_id": "airline"}
            | {"context": context_of(request), "original": reply}
            for number, (request, reply) in enumerate(zip(requests, replies, strict=True))
        ]
        command("rules", "backtest", _write(events, given), "--drafts", "--output", output, "--home", folder / "home")
    return pl.read_parquet(output).sort("event_id")["fixed"].to_list()
