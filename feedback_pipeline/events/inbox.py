"""Ingesting the folder that a team delivers files to. The files stay where they are."""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from feedback_pipeline.errors import StoreError, UserError
from feedback_pipeline.events import findings, saved
from feedback_pipeline.events.load import Doubt, Source, commonest_rejection
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.events.readers import event_files
from feedback_pipeline.events.store import Ingested, ingest_source
from feedback_pipeline.hashing import digest
from feedback_pipeline.settings import Settings

STILL_SECONDS = 10
"""A file that changed more recently may still be being written."""

Stamp = list[int | str]
"""A file's size and time. The ledger adds a hash of the options with which it couldn't be read."""


class Trouble(NamedTuple):
    """What an alert is raised for."""

    kind: str
    subject: str
    message: str


def _ledger(log: EventLog) -> dict[str, Stamp]:
    return dict(json.loads(log.place.read(log.root / "inbox.json") or "{}"))


def new_files(log: EventLog, folder: Path, settings: Settings) -> dict[str, Stamp]:
    """Each file that is new or has changed, or that failed under other options than it has now."""
    seen, found = _ledger(log), {}
    for path in event_files(folder):
        status, options = path.stat(), digest(saved.reading_for(path, settings).model_dump())
        stamp: Stamp = [status.st_size, status.st_mtime_ns, options]
        if abs(time.time() - status.st_mtime) >= STILL_SECONDS and seen.get(str(path)) not in (stamp, stamp[:2]):
            found[str(path)] = stamp
    return found


def troubles_of(log: EventLog, source: Source, done: Ingested, mask: Callable[[str], str]) -> list[Trouble]:
    name = mask(source.name)
    found = []
    if done.rejections:
        said = f"Rows of {name} were rejected, and are in the `rejected` view: {commonest_rejection(source)}."
        found.append(Trouble("rejected_rows", name, said))
    doubts = [f"{note} ({count:,})" for note, count in source.notes.items() if isinstance(note, Doubt)]
    doubts += [
        f"{finding.text} ({finding.events:,})"
        for finding in findings.of_import(log, done.import_id)
        if finding.is_alarming
    ]
    if doubts:
        found.append(Trouble("suspect_events", name, f"{name}: {' '.join(doubts)}"))
    return found


def _ingest(
    log: EventLog, files: dict[str, Stamp], settings: Settings, mask: Callable[[str], str]
) -> Iterator[Trouble]:
    """Files that are read as one. If they can't be, each is tried alone, so that one holds up no other."""
    paths = list(map(Path, files))
    try:
        [source] = saved.sources_of(paths, settings)
        yield from troubles_of(log, source, ingest_source(log, source, mask), mask)
        files = {path: stamp[:2] for path, stamp in files.items()}
    except StoreError:
        raise  # the files aren't at fault, and are tried again
    except UserError as error:
        if len(files) > 1:
            for path, stamp in files.items():
                yield from _ingest(log, {path: stamp}, settings, mask)
            return
        advice = " To give the inbox options, pass them once to `ingest` with --save." if "--" in str(error) else ""
        yield Trouble("unreadable_file", mask(paths[0].name), f"{error}{advice}")
    log.place.write_text(log.root / "inbox.json", json.dumps(_ledger(log) | files))


def ingest_inbox(log: EventLog, folder: Path, settings: Settings, mask: Callable[[str], str]) -> Iterator[Trouble]:
    if not folder.is_dir():
        yield Trouble("unreadable_file", "inbox", f"schedule.inbox is {folder}, which isn't a folder.")
    files = new_files(log, folder, settings)
    for paths in saved.read_together(list(map(Path, files)), settings):
        yield from _ingest(log, {str(path): files[str(path)] for path in paths}, settings, mask)
