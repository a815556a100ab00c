"""This host's copies of a bucket's objects. fsspec's file cache keeps them, and tells by ETag which are current."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.core import OpenFile, OpenFiles
from fsspec.implementations.cache_mapper import AbstractCacheMapper
from fsspec.implementations.cached import WholeFileCacheFileSystem

_THREADS = 8
_OPEN_AT_ONCE = 100
_FOLDER = "objects"

Download = Callable[[str, Path], None]
"""Puts the object of this name in the place of that file, all at once: another process may be reading it."""


class _Listing(AbstractFileSystem):  # type: ignore[misc]
    """The bucket as one listing showed it. Asking the bucket itself would take a request for each file."""

    cachable = False

    def __init__(self, etags: Mapping[str, str], download: Download) -> None:
        super().__init__()
        self._etags, self._download = etags, download

    def ukey(self, path: str) -> str:
        return self._etags[path]

    def get(self, names: list[str], files: list[str]) -> None:
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(self._download, names, map(Path, files)))


class _SamePaths(AbstractCacheMapper):  # type: ignore[misc]
    """An adapter is a folder whose files need their names."""

    def __call__(self, path: str) -> str:
        return f"{_FOLDER}/{path}"


class Copies:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, name: str) -> Path:
        return self._folder / _FOLDER / name

    def names(self, name: str) -> list[str]:
        """The copy of this name, or those in the folder of this name."""
        files = [self.path(name), *self.path(name).rglob("*")]
        return [file.relative_to(self.path("")).as_posix() for file in files if file.is_file()]

    def update(self, etags: Mapping[str, str], download: Download) -> None:
        """Download those of these objects whose copy is missing or has another ETag."""
        if not (names := list(etags)):
            return
        cache = WholeFileCacheFileSystem(
            fs=_Listing(etags, download),
            cache_storage=str(self._folder),
            cache_mapper=_SamePaths(),
            check_files=True,
            expiry_time=False,
            skip_instance_cache=True,
        )
        for start in range(0, len(names), _OPEN_AT_ONCE):
            batch = [OpenFile(cache, name) for name in names[start : start + _OPEN_AT_ONCE]]
            for file in cache.open_many(OpenFiles(batch, mode="rb", fs=cache)):
                file.close()
