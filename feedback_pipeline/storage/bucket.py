"""A shared home's files, as objects in a bucket. Its locks are a database's."""

import math
import os
import posixpath
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from filelock import FileLock
from upath import UPath

from feedback_pipeline.errors import StoreError
from feedback_pipeline.storage import files, old_versions
from feedback_pipeline.storage.copies import Copies
from feedback_pipeline.storage.damage import Damaged
from feedback_pipeline.storage.place import Place, matches
from feedback_pipeline.storage.s3 import BucketError

_ERASED_FOLDERS = ("raw", "tables")
"""Those with copies on hosts that `forget` changes."""
_GLANCED_FOLDERS = (*_ERASED_FOLDERS, "reports")
_TIDY_SECONDS = 2
_KEEPS_HISTORY = "raw/pseudonym.key"
"""It has no one's text, and an old version may be the only way to restore it."""
_REFUSALS = ("AccessDenied", "NotImplemented", "MethodNotAllowed", "InvalidRequest")


class Locks(Protocol):
    def lock(self, name: str) -> AbstractContextManager[None]: ...

    def holds(self, name: str) -> bool: ...

    def is_taken(self, name: str) -> bool: ...

    def confirm(self) -> None:
        """Raises if this thread has lost a lock that it took."""


class Object(NamedTuple):
    etag: str
    modified_at: float


Listing = dict[str, Object]
"""By name inside the home."""


def _is_read_often(name: str) -> bool:
    is_rows = name.endswith(".parquet") and name.partition("/")[0] in _ERASED_FOLDERS
    return is_rows or name.startswith("tables/outcomes/")


class _Glance(threading.local):
    """What this thread has seen of each folder since it began `glancing`, wrote or took a lock."""

    def __init__(self) -> None:
        self.is_on = False
        self.listings: dict[str, Listing] = {}
        self.copied: set[str] = set()

    def forget(self) -> None:
        self.listings, self.copied = {}, set()


class Bucket(Place):
    def __init__(self, root: UPath, local: Path, locks: Locks) -> None:
        self.root, self.local, self._locks = root, local, locks
        self._bucket, _, path = self.address.removeprefix("s3://").partition("/")
        self._prefix = path and f"{path}/"
        self._copies = Copies(local / "copies")
        self._raw_etags: dict[str, str] = {}
        """As they were when the raw lock was taken, with its holder's own writes."""
        self._has_versions = False
        """Whether an answer has shown that. Asking the bucket would take a right that few users have."""
        self._tidied_at = -math.inf
        self._glance = _Glance()

    def name_of(self, path: UPath) -> str:
        return str(path).removeprefix(self.address).strip("/")

    def _call(self, operation: str, **arguments: Any) -> Any:
        answer = self.root.fs.call_s3(operation, **arguments)
        self._has_versions |= answer.get("VersionId", "null") != "null"
        return answer

    def _list(self, name: str, is_folder: bool = False) -> Listing:
        """The object of this name, or all in the folder of this name."""
        start = f"{name}/" if name and is_folder else name
        found = self.root.fs.find(self._bucket, prefix=self._prefix + start, detail=True)
        listing = {}
        for key, details in found.items():
            inner = key.removeprefix(f"{self._bucket}/{self._prefix}")
            is_plain = not {"", ".."} & set(inner.split("/"))  # a console's marker for a folder isn't
            if is_plain and (not name or f"{inner}/".startswith(f"{name}/")):
                listing[inner] = Object(details["ETag"], details["LastModified"].timestamp())
        return listing

    @contextmanager
    def glancing(self) -> Iterator[None]:
        was_on, self._glance.is_on = self._glance.is_on, True
        try:
            yield
        finally:
            self._glance.is_on = was_on
            if not was_on:
                self._glance.forget()

    def _glanced(self, name: str) -> Listing | None:
        """Of the whole folder that has this name in it."""
        glance, folder = self._glance, name.partition("/")[0]
        if not glance.is_on or folder not in _GLANCED_FOLDERS:
            return None
        if folder not in glance.listings:
            glance.listings[folder] = self._list(folder, is_folder=True)
        return glance.listings[folder]

    def _is_copied_by_glance(self, name: str) -> bool:
        """The first such file to be read brings its whole folder to this host."""
        glance, folder = self._glance, name.partition("/")[0]
        if not (glance.is_on and _is_read_often(name)):
            return False
        if folder not in glance.copied:
            glance.listings[folder] = self._update_copies(folder, _is_read_often, is_folder=True)
            glance.copied.add(folder)
        return True

    def _names_in(self, folder: UPath) -> list[str]:
        """From that folder on."""
        start = self.name_of(folder)
        if (listing := self._glanced(start)) is None:
            listing = self._list(start, is_folder=True)
        prefix = start and f"{start}/"
        return sorted(name.removeprefix(prefix) for name in listing if name.startswith(prefix))

    def walk(self, folder: UPath) -> list[UPath]:
        return [folder / name for name in self._names_in(folder)]

    def glob(self, folder: UPath, pattern: str) -> list[UPath]:
        return [folder / name for name in self._names_in(folder) if matches(name, pattern)]

    def has(self, file: UPath) -> bool:
        listing = self._glanced(name := self.name_of(file))
        return name in (self._list(name) if listing is None else listing)

    def read(self, file: UPath) -> bytes | None:
        try:
            if self._is_copied_by_glance(name := self.name_of(file)):
                return self._copies.path(name).read_bytes()
            return bytes(self.root.fs.cat_file(file.path))
        except FileNotFoundError:
            return None

    def _changing_copies(self) -> FileLock:
        """One at a time on this host, from the listing on, or an older listing could undo a write."""
        self.local.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.local / "locks" / "copies.lock", is_singleton=True)

    def _download(self, listing: Listing, name: str, file: Path) -> None:
        with files.replacing(file) as scratch:
            self.root.fs.get_file(f"{self._bucket}/{self._prefix}{name}", str(scratch))
            os.utime(scratch, (listing[name].modified_at,) * 2)  # the same on every host

    def _update_copies(self, name: str, is_wanted: Callable[[str], bool], is_folder: bool = False) -> Listing:
        """Copy the wanted objects under this name. No stale copy stays beside them."""
        with self._changing_copies():
            while True:
                listing, held = self._list(name, is_folder), set(self._copies.names(name))
                for gone in held - listing.keys():
                    self._copies.path(gone).unlink(missing_ok=True)
                etags = {inner: found.etag for inner, found in listing.items() if inner in held or is_wanted(inner)}
                try:
                    self._copies.update(etags, partial(self._download, listing))
                except FileNotFoundError:  # start again if that object was deleted since it was listed
                    if self._list(name, is_folder).keys() >= etags.keys():
                        raise
                else:
                    return listing

    def on_disk(self, path: UPath) -> Path:
        if not self._is_copied_by_glance(name := self.name_of(path)):
            self._update_copies(name, lambda _: True)
        return self._copies.path(name)

    def all_on_disk(self, paths: Sequence[UPath]) -> list[Path]:
        names = [self.name_of(path) for path in paths]
        if not all(map(self._is_copied_by_glance, names)):
            wanted = set(names)
            self._update_copies(posixpath.commonpath(names), wanted.__contains__, is_folder=len(wanted) > 1)
        return [file for file in map(self._copies.path, names) if file.exists()]

    def parquet_files(self, paths: Sequence[UPath]) -> list[Path]:
        try:
            return super().parquet_files(paths)
        except Damaged:  # it may be only this host's copy
            for path in paths:
                self._copies.path(self.name_of(path)).unlink(missing_ok=True)
            self._glance.forget()
            return super().parquet_files(paths)

    def _tidy(self, folders: Sequence[str]) -> None:
        for folder in folders:
            if self._copies.names(folder):
                self._update_copies(folder, lambda _: False, is_folder=True)

    def _delete_mirror(self) -> None:
        """Release 0.3.0 kept its copies at the top of the working folder, where no erasure would reach them now."""
        if (marker := self.local / "home.json").exists():
            for folder in ("raw", "tables", "reports", "datasets", "models", "releases", "mlflow/artifacts"):
                shutil.rmtree(self.local / folder, ignore_errors=True)
            marker.unlink(missing_ok=True)

    def drop_stale_copies(self) -> None:
        self._delete_mirror()
        if time.monotonic() - self._tidied_at >= _TIDY_SECONDS:
            self._tidy(_ERASED_FOLDERS)
            self._tidied_at = time.monotonic()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        is_new = not self._locks.holds(name)
        self.local.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locks.lock(name):
            self._glance.forget()
            if is_new and name == "tables":
                self._tidy(_ERASED_FOLDERS)
            if is_new and name == "raw":
                self._tidy(["raw"])
                self._raw_etags = {inner: found.etag for inner, found in self._list("raw", is_folder=True).items()}
            yield

    def is_locked(self, name: str) -> bool:
        return self._locks.is_taken(name)

    def _upload(self, source: Path, name: str) -> str:
        """Returns its ETag."""
        # Raw files grow in place, so a host that lost the lock mid-write mustn't replace what the next one added.
        is_conditional, only_if = name.startswith("raw/") and self._locks.holds("raw"), {}
        if is_conditional:
            only_if = {"IfMatch": self._raw_etags[name]} if name in self._raw_etags else {"IfNoneMatch": "*"}
        self._locks.confirm()
        self._glance.forget()
        with source.open("rb") as file:
            answer = self._call("put_object", Bucket=self._bucket, Key=self._prefix + name, Body=file, **only_if)
        if is_conditional:
            self._raw_etags[name] = answer["ETag"]
        return str(answer["ETag"])

    def _keep_copy(self, source: Path, name: str, etag: str) -> None:
        def take(_: str, file: Path) -> None:
            with files.replacing(file) as scratch:
                source.replace(scratch)

        self._copies.update({name: etag}, take)

    def move(self, source: Path, path: UPath) -> None:
        name = self.name_of(path)
        with self._changing_copies():
            etag = self._upload(source, name)
            if _is_read_often(name) or self._copies.path(name).exists():
                self._keep_copy(source, name, etag)
        source.unlink(missing_ok=True)
        self._delete_old_versions_if_raw(path)

    @contextmanager
    def replacing(self, path: UPath, mode: int | None = None) -> Iterator[Path]:
        self.local.mkdir(mode=0o700, parents=True, exist_ok=True)
        with files.scratch_in(self.local / "uploads") as scratch:
            yield scratch
            self.move(scratch, path)

    def store_folder(self, folder: UPath) -> None:
        with self._changing_copies():
            for name in self._copies.names(self.name_of(folder)):
                self._keep_copy(self._copies.path(name), name, self._upload(self._copies.path(name), name))

    def remove(self, path: UPath) -> None:
        for name in self._list(self.name_of(path)):
            self._locks.confirm()
            self._glance.forget()
            self._call("delete_object", Bucket=self._bucket, Key=self._prefix + name)
            self._raw_etags.pop(name, None)
            self._copies.path(name).unlink(missing_ok=True)
        self._delete_old_versions_if_raw(path)

    def remove_half_written(self) -> None:
        shutil.rmtree(self.local / "uploads", ignore_errors=True)
        self._tidy(_ERASED_FOLDERS)

    def _delete_old_versions_if_raw(self, path: UPath) -> None:
        if self._has_versions and self.name_of(path).startswith("raw/"):
            self.delete_old_versions(path)

    def delete_old_versions(self, path: UPath) -> bool:
        """False if the store won't list versions, and has shown none."""
        try:
            found = old_versions.listed(self._call, self._bucket, self._prefix + self.name_of(path))
            self._has_versions |= bool(found)
            self._locks.confirm()
            unwanted = [version for version in found if version.key != self._prefix + _KEEPS_HISTORY]
            old_versions.delete(self._call, self._bucket, unwanted)
        except BucketError as error:
            if error.code not in _REFUSALS:
                raise
            if not self._has_versions:
                return False
            raise StoreError(
                f"The bucket {self._bucket} keeps old versions of {path}, and gave {error.code} when asked to list or "
                "delete them. Allow s3:ListBucketVersions and s3:DeleteObjectVersion, or move the home to a bucket "
                "without versioning or Object Lock; try again."
            ) from None
        return True
