"""The DVC remote that `storage.remote` names."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feedback_pipeline.errors import UserError
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.storage import old_versions

NAME = "storage"


def dvc_config(models: ModelStore, site_cache: Path) -> dict[str, Any]:
    """The remote comes from the settings each time, so that its options, which may be secret, are never committed."""
    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    core = {"analytics": "false", "check_update": False, "site_cache_dir": str(site_cache)}
    if not models.remote_url:
        return {"core": core, "remote": {}}
    remote = {"url": models.remote_url, **models.settings.remote_options}
    return {"core": core | {"remote": NAME}, "remote": {NAME: remote}}


@contextmanager
def reporting_failure(models: ModelStore) -> Iterator[None]:
    if not models.remote_url:
        raise UserError("There is no remote. Set storage.remote in settings.toml.")
    try:
        yield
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


def delete(dvc: Any, object_id: str) -> None:
    """This one object: `dvc gc --cloud` would also take whatever else shares the remote."""
    if (remote := dvc.cloud.get_remote_odb(NAME)).exists(object_id):
        remote.delete(object_id)
    if remote.fs.protocol == "s3":
        _delete_old_versions(remote.fs.fs, remote.oid_to_path(object_id))
