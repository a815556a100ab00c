"""Where a home's files lie, and the ways to read and change them that are the same in a folder and in a bucket."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from fnmatch import fnmatchcase
from pathlib import Path

import polars as pl
from filelock import FileLock
from upath import UPath

from feedback_pipeline.schemas import Table
from feedback_pipeline.storage import damage, files, parquet
from feedback_pipeline.storage.files import Lock

PRIVATE = 0o600
"""The mode of a file with unmasked text."""


class Place(ABC):
    """Read a path under `root` as any `UPath`. Change it through these methods, which keep to the locks."""

    root: UPath
    local: Path
    """For what is one host's: caches, scratch files and Dagster's folder. In a folder home it is `root`."""

    @property
    def address(self) -> str:
        """What `--home` takes."""
        return str(self.root).rstrip("/")

    @property
    def uri(self) -> str:
        return self.root.as_uri().rstrip("/")

    def name_of(self, path: UPath) -> str:
        return path.relative_to(self.root).as_posix()

    def resolve(self, path: str | None) -> Path | None:
        """A path from the settings, on this host's disk."""
        if not path:
            return None
        given = Path(path).expanduser()
        if given.is_absolute() or ".." in given.parts:
            return self.local / given
        return self.on_disk(self.root / given.as_posix())

    @abstractmethod
    def lock(self, name: str) -> Lock:
        """Held by one thread on one host, which may take it again. Any name will do that a file could have.

        To hold several, take them in this order: any other, home, tables, decisions, models, raw.
        """

    @abstractmethod
    def is_locked(self, name: str) -> bool:
        """By any process, this one included."""

    def glancing(self) -> AbstractContextManager[None]:
        """For speed, round many reads: a bucket is listed once, until this thread writes or takes a lock."""
        return nullcontext()

    def has(self, file: UPath) -> bool:
        return file.is_file()

    @abstractmethod
    def walk(self, folder: UPath) -> list[UPath]:
        """Every file in it, however deep, in order."""

    @abstractmethod
    def glob(self, folder: UPath, pattern: str) -> list[UPath]:
        """The files that match, in order."""

    @abstractmethod
    def read(self, file: UPath) -> bytes | None:
        """None if it isn't there."""

    @abstractmethod
    def on_disk(self, path: UPath) -> Path:
        """A file or a folder, for a library that reads only this host's disk. It exists if `path` does."""

    @abstractmethod
    def all_on_disk(self, paths: Sequence[UPath]) -> list[Path]:
        """Files that lie near each other."""

    @abstractmethod
    def replacing(self, path: UPath, mode: int | None = None) -> AbstractContextManager[Path]:
        """Yield a scratch file, and store it as `path` if the block succeeds. A reader never sees half of it."""

    @abstractmethod
    def move(self, source: Path, path: UPath) -> None:
        """Store a whole file from `local`, whose folder's mode it takes along."""

    @abstractmethod
    def store_folder(self, folder: UPath) -> None:
        """Store what a library has written into `on_disk(folder)`."""

    @abstractmethod
    def remove(self, path: UPath) -> None:
        """A file or a folder, if it is there."""

    @abstractmethod
    def drop_stale_copies(self) -> None:
        """So that what another host has erased leaves this one, even if nothing here reads that file again."""

    @abstractmethod
    def remove_half_written(self) -> None:
        """What a killed process on this host left of the events and tables that it was writing."""

    @abstractmethod
    def delete_old_versions(self, path: UPath) -> bool:
        """Of a file, or of all in a folder. Returns whether it is sure that none is left."""

    def write_text(self, path: UPath, text: str, mode: int | None = None) -> None:
        with self.replacing(path, mode) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def write_file(self, source: Path, path: UPath, mode: int | None = None) -> None:
        with self.replacing(path, mode) as scratch:
            shutil.copyfile(source, scratch)

    def write_parquet(self, frame: pl.DataFrame | pl.LazyFrame, path: UPath, mode: int | None = None) -> None:
        with self.replacing(path, mode) as scratch:
            parquet.sink(frame, scratch)

    def parquet_files(self, paths: Sequence[UPath]) -> list[Path]:
        """For polars or DuckDB."""
        found = self.all_on_disk(paths)
        for file in found:
            if not damage.has_footer(file):
                raise damage.Damaged(next(path for path in paths if file.as_posix().endswith(self.name_of(path))))
        return found

    def scan(self, table: Table, paths: Sequence[UPath]) -> pl.LazyFrame:
        return parquet.scan_files(table, self.parquet_files(paths))

    def scan_as_written(self, path: UPath) -> pl.LazyFrame:
        """With the file's own columns."""
        return pl.scan_parquet(self.parquet_files([path]), glob=False, hive_partitioning=False)


def matches(name: str, pattern: str) -> bool:
    """As in a glob, where `*` stops at a slash."""
    return name.count("/") == pattern.count("/") and fnmatchcase(name, pattern)


class Folder(Place):
    def __init__(self, folder: Path) -> None:
        self.root, self.local = UPath(folder), folder

    def _lock_file(self, name: str) -> Path:
        return self.local / "locks" / f"{name}.lock"

    def lock(self, name: str) -> Lock:
        return FileLock(self._lock_file(name), is_singleton=True)

    def is_locked(self, name: str) -> bool:
        try:
            with FileLock(self._lock_file(name), blocking=False):
                return False
        except TimeoutError:
            return True

    def walk(self, folder: UPath) -> list[UPath]:
        return [UPath(file) for file in sorted(self.on_disk(folder).rglob("*")) if file.is_file()]

    def glob(self, folder: UPath, pattern: str) -> list[UPath]:
        return sorted(folder.glob(pattern), key=str)

    def read(self, file: UPath) -> bytes | None:
        try:
            return file.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def on_disk(self, path: UPath) -> Path:
        return Path(str(path))

    def all_on_disk(self, paths: Sequence[UPath]) -> list[Path]:
        return [self.on_disk(path) for path in paths]

    def replacing(self, path: UPath, mode: int | None = None) -> AbstractContextManager[Path]:
        if mode == PRIVATE:
            self.on_disk(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return files.replacing(self.on_disk(path), mode)

    def move(self, source: Path, path: UPath) -> None:
        target = self.on_disk(path)
        target.parent.mkdir(mode=source.parent.stat().st_mode, exist_ok=True)
        source.replace(target)
        files.sync_folder(target.parent)

    def store_folder(self, folder: UPath) -> None:
        """It was written in its place."""

    def remove(self, path: UPath) -> None:
        if path.is_dir():
            shutil.rmtree(self.on_disk(path))
        path.unlink(missing_ok=True)

    def drop_stale_copies(self) -> None:
        """It has none."""

    def remove_half_written(self) -> None:
        for folder in ("raw", "tables"):
            for file in (self.local / folder).rglob(files.HALF_WRITTEN):
                file.unlink(missing_ok=True)

    def delete_old_versions(self, path: UPath) -> bool:
        return True
