"""The home's own git and DVC repository, and its remote. Hold the store's lock to change it."""

import logging
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from feedback_pipeline.errors import UserError
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.storage import old_versions
from feedback_pipeline.storage.files import write_text

_REMOTE = "storage"


def git(models: ModelStore, *arguments: str) -> str:
    # The user's git settings, hooks and GIT_DIR are for their own repositories.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=feedback-pipeline", "-c", "user.email=feedback-pipeline@localhost"]
    command = ["git", "--git-dir=.git", *identity, *arguments]
    try:
        done = subprocess.run(command, cwd=models.repository, env=environment, capture_output=True, text=True)
    except FileNotFoundError:
        raise UserError("Dataset versions need git. Install it, and run this again.") from None
    if done.returncode:
        raise UserError(f"git {arguments[0]} failed in {models.repository}: {done.stderr.strip()}")
    return done.stdout


def exists(models: ModelStore) -> bool:
    return (models.repository / ".dvc" / "config").exists()


def prepare(models: ModelStore) -> None:
    """Create it, or clear away what a process that was killed in it has left."""
    root = models.repository
    for leftover in [*root.glob(".git/**/*.lock"), *root.glob(".dvc/tmp/rwlock"), *root.glob("*/.*.part")]:
        leftover.unlink()
    if not exists(models):
        write_text(root / ".dvc" / ".gitignore", "/config.local\n/tmp\n/cache\n")
        git(models, "init", "--quiet", "--initial-branch=main")
        write_text(root / ".dvc" / "config", "[core]\n    analytics = false\n    check_update = false\n")


def config(models: ModelStore) -> dict[str, Any]:
    """The remote comes from the settings each time, so that its options, which may be secret, are never committed."""
    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    core = {"analytics": "false", "check_update": False, "site_cache_dir": str(models.root / "cache" / "dvc")}
    remote = {_REMOTE: {"url": models.remote_url, **models.settings.remote_options}}
    return {"core": core | {"remote": _REMOTE}, "remote": remote} if models.remote_url else {"core": core}


def dvc(models: ModelStore) -> Any:
    from dvc.repo import Repo

    return Repo(str(models.repository), config=config(models))


@contextmanager
def with_remote(models: ModelStore) -> Iterator[Any]:
    if not models.remote_url:
        raise UserError("There is no remote. Set storage.remote in settings.toml.")
    try:
        with dvc(models) as repo:
            yield repo
    except Exception as error:  # each kind of remote has its own
        advice = "Check storage.remote, its options and your credentials, and run this again."
        raise UserError(f"The remote failed: {str(error).strip().rstrip('.')}. {advice}") from error


def _delete_old_versions(s3: Any, path: str) -> None:
    """`s3` is an s3fs file system. A bucket shows that it has versions in its answer to the deletion."""
    bucket, key, _ = s3.split_path(path)
    if "VersionId" not in s3.call_s3("delete_object", Bucket=bucket, Key=key):
        return
    try:
        old_versions.delete(s3.call_s3, bucket, old_versions.listed(s3.call_s3, bucket, key))
    except PermissionError:
        rights = "s3:ListBucketVersions and s3:DeleteObjectVersion"
        raise UserError(f"the bucket {bucket} keeps old versions, and deleting them takes {rights}") from None


def delete_from_remote(models: ModelStore, object_id: str) -> None:
    """This one object: `dvc gc --cloud` would also take whatever else shares the remote."""
    with with_remote(models) as repo:
        if (remote := repo.cloud.get_remote_odb()).exists(object_id):
            remote.delete(object_id)
        if remote.fs.protocol == "s3":
            _delete_old_versions(remote.fs.fs, remote.oid_to_path(object_id))
