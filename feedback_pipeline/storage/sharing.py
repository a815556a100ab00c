"""Keeping a shared home's cache and its bucket in step. For a home that is one folder, each of these does nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from feedback_pipeline.storage.mirror import Mirror, is_kept

MIRRORS: dict[Path, Mirror] = {}
"""The shared homes that this process has opened, by the folder that caches each."""
GLANCE_SECONDS = 2
"""How old a listing may be for a reader that holds no lock."""
_READ_UNDER = {"tables": ("tables", "reports", "raw"), "raw": ("raw",), "models": ("datasets",)}


def mirror_of(path: Path) -> Mirror | None:
    found = next((mirror for root, mirror in MIRRORS.items() if path.is_relative_to(root)), None)
    return found if found and is_kept(path.relative_to(found.root).as_posix()) else None


def address_of(path: Path) -> str:
    """Where other hosts, and people, find it."""
    mirror = mirror_of(path)
    return mirror.address + path.as_posix().removeprefix(mirror.root.as_posix()) if mirror else str(path)


def refreshed(folder: Path, within_seconds: float = 0, is_whole: bool = False) -> Path:
    """Of the home's own folder, only the files at its top, unless it is wanted whole."""
    if mirror := mirror_of(folder):
        mirror.refresh(folder, within_seconds, is_deep=is_whole or folder != mirror.root)
    return folder


def fetched(path: Path) -> Path:
    if mirror := mirror_of(path):
        mirror.fetch(path)
    return path


def push(folder: Path) -> None:
    if mirror := mirror_of(folder):
        mirror.push(folder)


def delete_old_versions(path: Path) -> bool:
    """Returns whether it is sure that none is left."""
    mirror = mirror_of(path)
    return mirror.delete_old_versions(path) if mirror else True


@contextmanager
def shared_lock(mirror: Mirror, name: str) -> Iterator[None]:
    """Whoever takes a lock sees all that its last holder wrote."""
    is_new = not mirror.locks.holds(name)
    with mirror.locks.lock(name):
        for folder in _READ_UNDER.get(name, ()) if is_new else ():
            refreshed(mirror.root / folder)
        yield
        if name == "models":  # git and DVC write their own files
            push(mirror.root / "datasets")
