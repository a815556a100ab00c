"""A folder home's dataset versions, in a git and DVC repository of its own. Hold the store's lock to change it.

Each version is a git tag on a commit in which `AGENT/samples.parquet` holds its rows, so plain
`dvc get HOME/datasets AGENT/samples.parquet --rev VERSION` opens it too.
"""

import os
import re
import subprocess
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path
from typing import Any

from feedback_pipeline.datasets import remote
from feedback_pipeline.errors import UserError
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.storage.files import HALF_WRITTEN, replacing, write_text

FILE = "samples.parquet"


def git(repository: Path, *arguments: str) -> str:
    # The user's git settings, hooks and GIT_DIR are for their own repositories.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=feedback-pipeline", "-c", "user.email=feedback-pipeline@localhost"]
    command = ["git", "--git-dir=.git", *identity, *arguments]
    try:
        done = subprocess.run(command, cwd=repository, env=environment, capture_output=True, text=True)
    except FileNotFoundError:
        raise UserError("Dataset versions need git. Install it, and run this again.") from None
    if done.returncode:
        raise UserError(f"git {arguments[0]} failed in {repository}: {done.stderr.strip()}")
    return done.stdout


def tagged_versions(repository: Path) -> dict[str, str]:
    lines = git(repository, "tag", "--list", "--format=%(refname:short) %(contents:subject)").splitlines()
    return dict(line.split(" ", 1) for line in lines if re.match(r"ds-\w+ ", line))


def tagged_pointer(repository: Path, version: str, folder: str) -> str:
    return git(repository, "show", f"{version}:{folder}/{FILE}.dvc")


class GitRepository:
    def __init__(self, models: ModelStore) -> None:
        self._models, self._root = models, models.place.on_disk(models.repository)

    def _exists(self) -> bool:
        return (self._root / ".dvc" / "config").exists()

    def _prepare(self) -> None:
        """Create it, or clear away what a process that was killed in it has left."""
        for pattern in (".git/**/*.lock", ".dvc/tmp/rwlock", f"*/{HALF_WRITTEN}"):
            for leftover in list(self._root.glob(pattern)):
                leftover.unlink()
        if not self._exists():
            write_text(self._root / ".dvc" / ".gitignore", "/config.local\n/tmp\n/cache\n")
            git(self._root, "init", "--quiet", "--initial-branch=main")
            write_text(self._root / ".dvc" / "config", "[core]\n    analytics = false\n    check_update = false\n")

    def _config(self) -> dict[str, Any]:
        return remote.dvc_config(self._models, self._models.place.local / "cache" / "dvc")

    def dvc(self) -> Any:
        from dvc.repo import Repo

        self._prepare()
        return Repo(str(self._root), config=self._config())

    def known(self) -> dict[str, str]:
        return tagged_versions(self._root) if self._exists() else {}

    def pointer(self, version: str, folder: str) -> str:
        return tagged_pointer(self._root, version, folder)

    def add(self, version: str, folder: str, write: Callable[[Path], object]) -> None:
        with self.dvc() as dvc:
            with replacing(path := self._root / folder / FILE) as scratch:
                write(scratch)
            dvc.add(str(path))
        git(self._root, "add", "--all")
        git(self._root, "commit", "--quiet", "--allow-empty", "--message", f"Add {version} for {folder}")
        git(self._root, "tag", "--annotate", version, "--message", folder)

    def read(self, version: str, folder: str) -> bytes:
        from dvc.api import DVCFileSystem

        try:
            files = DVCFileSystem(str(self._root), rev=version, config=self._config())
            with closing(files), files.open(f"{folder}/{FILE}", cache=True) as file:
                return bytes(file.read())
        except Exception as error:  # DVC and each kind of remote have their own
            raise UserError(f"Can't read {version} from {self._root} or storage.remote: {error}") from None

    def transfer(self, version: str, folder: str, upload: bool) -> int:
        with remote.reporting_failure(self._models), self.dvc() as dvc:
            move = dvc.push if upload else dvc.fetch
            return int(move(f"{folder}/{FILE}.dvc", revs=[version], workspace=False))

    def remove(self, version: str, folder: str) -> None:
        git(self._root, "tag", "--delete", version)

    def keep_only(self, object_ids: Collection[str]) -> None:
        cached = (file for file in self._root.glob(".dvc/cache/**/*") if file.parent.name + file.name not in object_ids)
        for file in [*cached, *self._root.glob(f"*/{FILE}")]:
            if file.is_file():
                file.unlink()
