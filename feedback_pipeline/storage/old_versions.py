"""Deleting what a bucket with versioning keeps of the objects that were replaced or deleted."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

_THREADS = 8

Call = Callable[..., Any]
"""Makes one request to S3, given botocore's name for the operation and its arguments."""


class OldVersion(NamedTuple):
    key: str
    version_id: str
    is_delete_marker: bool


def _pages(call: Call, bucket: str, prefix: str) -> Iterator[Any]:
    page = call("list_object_versions", Bucket=bucket, Prefix=prefix)
    yield page
    while page.get("IsTruncated"):
        after = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker") if page.get(f"Next{name}")}
        page = call("list_object_versions", Bucket=bucket, Prefix=prefix, **after)
        yield page


def listed(call: Call, bucket: str, path: str) -> list[OldVersion]:
    """Of the object at `path`, or of all in that folder. A current version is never among them."""
    found = []
    for page in _pages(call, bucket, path):
        replaced = [entry for entry in page.get("Versions", ()) if not entry["IsLatest"]]
        found += [OldVersion(entry["Key"], entry["VersionId"], False) for entry in replaced]
        found += [OldVersion(entry["Key"], entry["VersionId"], True) for entry in page.get("DeleteMarkers", ())]
    return [version for version in found if f"{version.key}/".startswith(f"{path}/")]


def delete(call: Call, bucket: str, versions: list[OldVersion]) -> None:
    """The markers go last: deleting one brings back any version that is still behind it."""

    def delete_one(version: OldVersion) -> None:
        call("delete_object", Bucket=bucket, Key=version.key, VersionId=version.version_id)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(delete_one, [version for version in versions if not version.is_delete_marker]))
        list(pool.map(delete_one, [version for version in versions if version.is_delete_marker]))
