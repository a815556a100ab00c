"""Finding the damaged file behind a library's error, which seldom names it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError
from upath import UPath

from feedback_pipeline.home.folder import reach
from feedback_pipeline.sql import engines
from feedback_pipeline.sql.views.catalog import is_failure_to_read
from feedback_pipeline.storage import damage
from feedback_pipeline.storage.place import Place

_PARQUET = (("tables", "*/*.parquet"), ("raw", "*/*.parquet"))
_JSON = (("tables", "outcomes/*/*.json"), ("releases", "*.json"), ("raw", "*.json"), ("raw", "*/*.json"))
_SQLITE = ("state.sqlite", "raw/buffer.sqlite", "mlflow/mlflow.db", "dagster/**/*.db")


def _files(place: Place, patterns: tuple[tuple[str, str], ...]) -> Iterator[UPath]:
    for folder, pattern in patterns:
        yield from place.glob(place.root / folder, pattern)


def _is_json(file: UPath) -> bool:
    try:
        json.loads(file.read_bytes())
    except ValueError:
        return False
    return True


def _damaged(root: Path | UPath, error: BaseException) -> Iterator[Path | UPath]:
    """Among the files whose damage would give an error of this kind."""
    is_from_polars = isinstance(error, damage.PARQUET_ERRORS) or (type(error) is OSError and error.errno is None)
    if is_from_polars or is_failure_to_read(error):
        place, _ = reach(root)
        yield from (file for file in _files(place, _PARQUET) if not damage.has_rows(place.on_disk(file)))
    elif isinstance(error, json.JSONDecodeError | UnicodeDecodeError | ValidationError):
        place, _ = reach(root)
        yield from (file for file in _files(place, _JSON) if not _is_json(file))
    elif isinstance(error, engines.DatabaseError):
        place, _ = reach(root)
        files = (file for pattern in _SQLITE for file in sorted(place.local.glob(pattern)))
        yield from (file for file in files if not engines.is_sound(file))


def raise_if_damaged(root: Path | UPath, error: BaseException) -> None:
    """`error` came while the home at `root` was in use."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, damage.Damaged):
        for file in _damaged(root, cause):
            raise damage.Damaged(file) from None
        cause = cause.__cause__


@contextmanager
def reporting_damage(root: Path | UPath) -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # a panic in polars is no Exception
        raise_if_damaged(root, error)
        raise
