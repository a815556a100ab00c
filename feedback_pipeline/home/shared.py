"""Reaching a home that many hosts share: its bucket, its database, and this host's working folder."""

import os
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path
from upath import UPath

from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest
from feedback_pipeline.sql import postgres
from feedback_pipeline.sql.postgres import Database
from feedback_pipeline.storage.place import Place

SCHEMA_NOTE = "schema.txt"
"""In the home: the name of its schema, so that one database can serve several homes."""
_ADDRESS = re.compile(r"^(\w{2,}):/+([^/]*)/*(.*?)/*$")  # as a path, an address has lost one of its slashes


def is_address(text: str) -> bool:
    return bool(_ADDRESS.match(text))


def root_at(text: str) -> UPath:
    scheme, bucket, path = _ADDRESS.findall(text)[0]
    if scheme != "s3" or not re.fullmatch(r"[\w.-]+", bucket) or "@" in path:
        raise UserError("A home is a folder, or s3://BUCKET/PATH. Credentials go in AWS's variables, not in it.")
    if not all(map(find_spec, ("s3fs", "dvc_s3", "dagster_postgres"))):
        raise UserError('A shared home needs the `shared` extra: pip install ".[pipeline,shared]"')
    return UPath(f"s3://{bucket}/{path}")


@cache
def _connected(address: str, url: postgres.URL, local: Path) -> tuple[Place, Database]:
    """Once for a process, so that a thread which opens the home again still holds its locks."""
    from feedback_pipeline.storage import s3
    from feedback_pipeline.storage.bucket import Bucket

    database = Database(url, address)
    return Bucket(s3.connect(address), local, database), database


def connect(root: UPath) -> tuple[Place, Database]:
    """It creates nothing."""
    address = str(root).rstrip("/")
    if not (text := os.environ.get(postgres.VARIABLE)):
        raise UserError(f"{address} keeps its decisions in PostgreSQL. Set {postgres.VARIABLE}.")
    url = postgres.url_without_password(text)
    folder = Path(os.environ.get("FEEDBACK_CACHE") or user_cache_path("feedback-pipeline") / "homes")
    local = folder / digest(address, os.environ.get("AWS_ENDPOINT_URL"), url)
    return _connected(address, url, local.expanduser().resolve())


def use_noted_schema(place: Place, database: Database) -> None:
    if note := place.read(place.root / SCHEMA_NOTE):
        database.schema = note.decode()


def note_schema(place: Place, database: Database) -> None:
    """A new one, unless the home has one."""
    if not (place.root / SCHEMA_NOTE).exists():
        place.write_text(place.root / SCHEMA_NOTE, postgres.new_schema_name())
    use_noted_schema(place, database)
