"""A shared home's dataset versions. Hold the store's lock to change them.

`HOME/datasets` is a DVC remote. Beside its objects, `AGENT/VERSION.parquet.dvc` names each version. That file is
written last, so a version that was cut short isn't one.
"""

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from upath import UPath

from feedback_pipeline.datasets import remote
from feedback_pipeline.errors import StoreError, UserError
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.storage.files import write_text

_HOME = "home"
_POINTER = ".parquet.dvc"


def object_id(pointer: str) -> str:
    """`pointer` is the text of a `.dvc` file."""
    return str(yaml.safe_load(pointer)["outs"][0]["md5"])


def object_name(pointer: str) -> str:
    """In any DVC remote or cache."""
    md5 = object_id(pointer)
    return f"files/md5/{md5[:2]}/{md5[2:]}"


class SharedRepository:
    def __init__(self, models: ModelStore) -> None:
        self._models, self._place, self._root = models, models.place, models.repository
        self._workspace = models.place.local / "datasets"

    @contextmanager
    def dvc(self) -> Iterator[Any]:
        """A project without git that lasts as long as the block, so that no host keeps a version's rows."""
        from dvc.repo import Repo

        shutil.rmtree(self._workspace, ignore_errors=True)
        try:
            write_text(self._workspace / ".dvc" / "config", "[core]\n    no_scm = true\n")
            config = remote.dvc_config(self._models, self._workspace / ".dvc" / "site")
            config["remote"][_HOME] = {"url": str(self._root)}
            with Repo(str(self._workspace), config=config) as dvc:
                yield dvc
        finally:
            shutil.rmtree(self._workspace, ignore_errors=True)

    def _with_home(self, move: Callable[..., int], pointer: Path) -> int:
        """DVC's error isn't quoted, lest it hold a key."""
        assert self._models.database
        self._models.database.confirm()
        try:
            return move(str(pointer), remote=_HOME)
        except Exception as error:
            advice = "Check the bucket, AWS_ENDPOINT_URL and your AWS credentials; try again."
            raise StoreError(f"DVC gave {type(error).__name__} for {self._root}. {advice}") from None

    def pointer_file(self, version: str, folder: str) -> UPath:
        return self._root / folder / f"{version}{_POINTER}"

    def known(self) -> dict[str, str]:
        pointers = self._place.glob(self._root, f"*/ds-*{_POINTER}")
        return dict(sorted((file.name.removesuffix(_POINTER), file.parent.name) for file in pointers))

    def pointer(self, version: str, folder: str) -> str:
        return self.pointer_file(version, folder).read_text(encoding="utf-8")

    def add(self, version: str, folder: str, write: Callable[[Path], object]) -> None:
        with self.dvc() as dvc:
            write(file := self._workspace / f"{version}.parquet")
            dvc.add(str(file))
            self._with_home(dvc.push, pointer := self._workspace / f"{version}{_POINTER}")
            self._place.write_file(pointer, self.pointer_file(version, folder))

    def read(self, version: str, folder: str) -> bytes:
        stored = self._root / object_name(self.pointer(version, folder))
        if self._models.remote_url and not stored.exists():
            self.transfer(version, folder, upload=False)
        if (data := self._place.read(stored)) is None:
            raise UserError(f"Can't read {version}: {stored} is missing. Restore it from a backup.")
        return data

    def transfer(self, version: str, folder: str, upload: bool) -> int:
        """Between the home and `storage.remote`, by way of the project's cache."""
        text = self.pointer(version, folder)
        is_in_home = (self._root / object_name(text)).exists()
        with self.dvc() as dvc:
            write_text(pointer := self._workspace / f"{version}{_POINTER}", text)
            if is_in_home:
                self._with_home(dvc.fetch, pointer)
            with remote.reporting_failure(self._models):
                moved = (dvc.push if upload else dvc.fetch)(str(pointer), remote=remote.NAME)
            if moved and not upload:
                self._with_home(dvc.push, pointer)
        return int(moved)

    def remove(self, version: str, folder: str) -> None:
        self._place.remove(self.pointer_file(version, folder))

    def keep_only(self, object_ids: Collection[str]) -> None:
        shutil.rmtree(self._workspace, ignore_errors=True)
        for file in self._place.walk(self._root / "files" / "md5"):
            if file.parent.name + file.name not in object_ids:
                self._place.remove(file)
