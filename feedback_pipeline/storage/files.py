"""Writing files on this host's disk so that they survive a crash and another process."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from uuid import uuid4

Lock = AbstractContextManager[object]
HALF_WRITTEN = ".*.part"
_HOME = '"${FEEDBACK_HOME}/'


def sync_folder(folder: Path) -> None:
    """A rename survives a power cut only once its folder is on disk."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A name for a new file, which is gone after the block."""
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / HALF_WRITTEN.replace("*", uuid4().hex)
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[Path]:
    """Yield a scratch path, and rename it to `path` if the block succeeds. A reader never sees half of it."""
    with scratch_in(path.parent) as scratch:
        yield scratch
        if mode:
            scratch.chmod(mode)
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
        sync_folder(path.parent)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _opening(root: Path | str) -> str:
    return json.dumps(f"{root}/", ensure_ascii=False)[:-1]


def portable(stored_json: str, root: Path | str) -> str:
    """With each path inside the home made relative to it."""
    return stored_json.replace(_opening(root), _HOME)


def rooted(stored_json: str, root: Path | str) -> str:
    return stored_json.replace(_HOME, _opening(root))
