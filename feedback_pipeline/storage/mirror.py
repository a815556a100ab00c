"""A shared home's files: the bucket holds them, and a local folder caches them under the same paths.

A write reaches the bucket before the folder, as one whole object, so the folder never has anything to lose.
"""

import math
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from shutil import copyfileobj
from typing import Any, Protocol
from uuid import uuid4

from filelock import FileLock

from feedback_pipeline.errors import StoreError
from feedback_pipeline.storage import old_versions

_OF_ONE_HOST = (
    *("cache/*", "locks/*", "dagster/*", "feedback.duckdb*", "ui.log", ".gitignore", "mlflow/port.txt", "*.part"),
    *("raw/scratch/*", "raw/staging/*", "*.sqlite", "*.sqlite-*", "mlflow/mlflow.db*"),
    *("datasets/.dvc/tmp/*", "datasets/.git/hooks/*", "datasets/.git/*.lock", "datasets/*/samples.parquet"),
)
_KEEPS_HISTORY = "raw/pseudonym.key"
"""It has no one's text, and an old version may be the only way to restore it."""
_REFUSALS = ("AccessDenied", "NotImplemented", "MethodNotAllowed", "InvalidRequest")
_THREADS = 8
_NANOSECONDS = 10**9


class Locks(Protocol):
    def lock(self, name: str) -> AbstractContextManager[None]: ...

    def holds(self, name: str) -> bool: ...

    def confirm(self) -> None:
        """Raises if this thread has lost a lock that it took."""


def is_kept(name: str) -> bool:
    """Whether the file at this path inside a home is the team's data, and not one host's working file."""
    return not any(fnmatchcase(name, pattern) for pattern in _OF_ONE_HOST)


def _mark(etag: str) -> int:
    """A cached file carries its object's ETag in the nanoseconds of its time, so no index can fall out of step."""
    return zlib.crc32(etag.encode()) % _NANOSECONDS


def _stamp(file: Path, seconds: float, etag: str) -> None:
    os.utime(file, ns=(marked := int(seconds) * _NANOSECONDS + _mark(etag), marked))


@dataclass
class Mirror:
    bucket: str
    prefix: str
    """Empty, or ending in a slash."""
    root: Path
    locks: Locks
    _etags: dict[str, str] = field(default_factory=dict)
    _listed_at: dict[str, float] = field(default_factory=dict)
    _has_versions: bool = False
    """Whether an answer has shown that. Asking the bucket would take a right that few users have."""

    @property
    def address(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")

    @cached_property
    def _client(self) -> Any:
        import botocore.config
        import botocore.session

        # Checksums beyond the required ones are refused by some stores that aren't Amazon's.
        checksums = dict.fromkeys(("request_checksum_calculation", "response_checksum_validation"), "when_required")
        config = botocore.config.Config(connect_timeout=10, retries={"mode": "standard"}, **checksums)
        return botocore.session.get_session().create_client("s3", config=config)

    @contextmanager
    def _using(self, name: str) -> Iterator[None]:
        """One at a time on this host, or a listing could undo a later write. No error is quoted, lest it hold a key."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            with FileLock(self.root / "locks" / "mirror.lock", is_singleton=True):
                yield
        except (BotoCoreError, ClientError) as error:
            cause = error.response["Error"]["Code"] if isinstance(error, ClientError) else type(error).__name__
            advice = "Check the bucket, AWS_ENDPOINT_URL and your AWS credentials"
            advice = "Another host changed it meanwhile" if cause == "PreconditionFailed" else advice
            raise StoreError(f"Object storage gave {cause} for {self.address}/{name}. {advice}; try again.") from None

    def _call(self, operation: str, **arguments: Any) -> Any:
        answer = getattr(self._client, operation)(**arguments)
        self._has_versions |= answer.get("VersionId", "null") != "null"
        return answer

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _folder_name(self, folder: Path) -> str:
        return "" if folder == self.root else f"{self._name(folder)}/"

    def _cached(self, folder: Path, is_deep: bool = True) -> list[str]:
        files = (folder.rglob if is_deep else folder.glob)("*")
        return [name for file in files if is_kept(name := self._name(file)) and file.is_file()]

    def _is_current(self, name: str, etag: str | None) -> bool:
        file = self.root / name
        return etag is not None and file.is_file() and file.stat().st_mtime_ns % _NANOSECONDS == _mark(etag)

    def _list(self, start: str, is_deep: bool) -> dict[str, str]:
        where = {"Bucket": self.bucket, "Prefix": self.prefix + start} | ({} if is_deep else {"Delimiter": "/"})
        pages = self._client.get_paginator("list_objects_v2").paginate(**where)
        found = {
            own["Key"].removeprefix(self.prefix): own["ETag"] for page in pages for own in page.get("Contents", ())
        }
        # A key may be a console's marker for a folder, or lead out of the cache.
        return {name: etag for name, etag in found.items() if is_kept(name) and not {"", ".."} & set(name.split("/"))}

    def _download(self, name: str) -> None:
        (target := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        scratch = target.with_name(f".{uuid4().hex}.part")
        try:
            answer = self._call("get_object", Bucket=self.bucket, Key=self.prefix + name)
            with scratch.open("wb") as file:
                copyfileobj(answer["Body"], file)
                file.flush()
                os.fsync(file.fileno())
            _stamp(scratch, answer["LastModified"].timestamp(), answer["ETag"])
            scratch.replace(target)
            self._etags[name] = answer["ETag"]
        except self._client.exceptions.NoSuchKey:  # deleted since it was listed
            target.unlink(missing_ok=True)
        finally:
            scratch.unlink(missing_ok=True)

    def _download_changed(self, listed: dict[str, str]) -> None:
        self._etags |= listed
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(self._download, [name for name, etag in listed.items() if not self._is_current(name, etag)]))

    def refresh(self, folder: Path, within_seconds: float = 0, is_deep: bool = True) -> None:
        """Make the cached folder what the bucket has, unless that was done so lately."""
        start = self._folder_name(folder)
        if time.monotonic() - self._listed_at.get(start, -math.inf) < within_seconds:
            return
        with self._using(start):
            listed_at, listed = time.monotonic(), self._list(start, is_deep)
            for name in set(self._cached(folder, is_deep)) - listed.keys():
                (self.root / name).unlink(missing_ok=True)
            for name in [name for name in self._etags if is_deep and name.startswith(start) and name not in listed]:
                del self._etags[name]
            self._download_changed(listed)
            self._listed_at[start] = listed_at

    def fetch(self, path: Path) -> None:
        """Bring a file or a folder into the cache, and leave alone what is being made there."""
        with self._using(name := self._name(path)):
            listed = self._list(name, is_deep=True).items()
            self._download_changed({own: etag for own, etag in listed if f"{own}/".startswith(f"{name}/")})

    def _upload(self, source: Path, name: str) -> None:
        # Raw files grow in place, so a host that lost the lock mid-write mustn't replace what the next one added.
        known, only_if = self._etags.get(name), {}
        if name.startswith("raw/") and self.locks.holds("raw"):
            only_if = {"IfMatch": known} if known else {"IfNoneMatch": "*"}
        self.locks.confirm()
        with source.open("rb") as file:
            etag = self._call("put_object", Bucket=self.bucket, Key=self.prefix + name, Body=file, **only_if)["ETag"]
        _stamp(source, time.time(), etag)
        self._etags[name] = etag

    def put(self, source: Path, path: Path) -> None:
        """Store a local file under `path`, and move it there."""
        with self._using(name := self._name(path)):
            self._upload(source, name)
            source.replace(path)
            self._delete_old_versions_if_raw(name)

    def _delete(self, names: Iterable[str]) -> None:
        for name in names:
            self.locks.confirm()
            self._call("delete_object", Bucket=self.bucket, Key=self.prefix + name)
            self._etags.pop(name, None)
            (self.root / name).unlink(missing_ok=True)

    def delete(self, path: Path) -> None:
        """A file, or all that a folder has."""
        with self._using(name := self._name(path)):
            self._delete([own for own in self._list(name, is_deep=True) if f"{own}/".startswith(f"{name}/")])
            self._delete_old_versions_if_raw(name)

    def _delete_old_versions_if_raw(self, name: str) -> None:
        if self._has_versions and name.startswith("raw/"):
            self.delete_old_versions(self.root / name)

    def delete_old_versions(self, path: Path) -> bool:
        """Of a file, or of all in a folder. False if the store won't list versions, and has shown none."""
        from botocore.exceptions import ClientError

        with self._using(name := self._name(path)):
            try:
                found = old_versions.listed(self._call, self.bucket, self.prefix + name)
                self._has_versions |= bool(found)
                self.locks.confirm()
                old_versions.delete(
                    self._call, self.bucket, [v for v in found if v.key != self.prefix + _KEEPS_HISTORY]
                )
            except ClientError as error:
                if (cause := error.response["Error"]["Code"]) not in _REFUSALS:
                    raise
                if not self._has_versions:
                    return False
                raise StoreError(
                    f"The bucket {self.bucket} keeps old versions of {self.address}/{name}, and gave {cause} when "
                    "asked to list or delete them. Allow s3:ListBucketVersions and s3:DeleteObjectVersion, or move the "
                    "home to a bucket without versioning or Object Lock; try again."
                ) from None
        return True

    def push(self, folder: Path) -> None:
        """Store what another program made of a folder since `refresh` or `fetch`."""
        with self._using(start := self._folder_name(folder)):
            cached = self._cached(folder)
            changed = (name for name in cached if not self._is_current(name, self._etags.get(name)))
            # What names other files goes after them: git's references, and the file that marks a DVC repository.
            for name in sorted(changed, key=lambda name: (name.endswith(".dvc/config"), "/.git/refs/" in name)):
                self._upload(self.root / name, name)
            gone = {name for name in self._etags if name.startswith(start)} - set(cached)
            self._delete(sorted(gone, key=lambda name: "/.git/refs/" not in name))
