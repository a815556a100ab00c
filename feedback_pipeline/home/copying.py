"""Copying a home to a new place: a folder to a shared home, or back."""

import shutil
from fnmatch import fnmatchcase

from upath import UPath

from feedback_pipeline.datasets import versions
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer
from feedback_pipeline.events.log import require_no_unfinished_erasure
from feedback_pipeline.home import folder, shared, upgrade
from feedback_pipeline.home.folder import MARKER, UNFINISHED_COPY, Home
from feedback_pipeline.home.shared import SCHEMA_NOTE
from feedback_pipeline.sql.copying import copy_rows
from feedback_pipeline.sql.mlflow_store import mlflow_engine, mlflow_uri
from feedback_pipeline.storage.place import PRIVATE, Place
from feedback_pipeline.training.tracking import client_at

_OF_ONE_HOST = (
    *("cache/*", "locks/*", "dagster/*", "feedback.duckdb*", "ui.log", ".gitignore", "mlflow/port.txt", "*.part"),
    *("raw/scratch/*", "raw/staging/*", "*.sqlite", "*.sqlite-*", "mlflow/mlflow.db*"),
)
_OF_ONE_PLACE = {MARKER, SCHEMA_NOTE, UNFINISHED_COPY, "tables/views.sql"}


def _files(place: Place) -> list[str]:
    """The team's data, without the databases and a host's working files."""
    names = map(place.name_of, place.walk(place.root))
    return [name for name in names if not any(fnmatchcase(name, pattern) for pattern in _OF_ONE_HOST)]


def _start(target: Home) -> None:
    """An unfinished copy is started afresh."""
    place, root = target.place, target.root
    if (found := _files(place)) and (UNFINISHED_COPY not in found or MARKER in found):
        raise UserError(f"{place.address} isn't empty. Name a new place.")
    for name in set(found) - {UNFINISHED_COPY, SCHEMA_NOTE}:
        place.remove(root / name)
    if found:
        shutil.rmtree(place.local / "datasets", ignore_errors=True)
        for database in (*place.local.glob("state.sqlite*"), *place.local.glob("mlflow/mlflow.db*")):
            database.unlink()
    place.write_text(root / UNFINISHED_COPY, "A copy to here has begun. If it was cut short, run it again.\n")
    folder.prepare_working_folder(place)
    if target.database:
        shared.note_schema(place, target.database)


def _copy_files(source: Place, target: Place) -> None:
    for name in _files(source):
        if name not in _OF_ONE_PLACE and not name.startswith("datasets/"):
            with target.replacing(target.root / name, PRIVATE if name.startswith("raw/") else None) as scratch:
                source.root.fs.get_file((source.root / name).path, str(scratch))


def _copy_runs(source: Home, target: Home) -> None:
    if runs := mlflow_engine(source.place, source.database):
        (target.place.local / "mlflow").mkdir(exist_ok=True)
        client_at(mlflow_uri(target.place, target.database)).search_experiments()  # which makes its tables
        made = mlflow_engine(target.place, target.database)
        assert made
        copy_rows(runs, made)


def copy_home(source: Home, root: UPath) -> Home:
    """The target is no home until the last step. Dagster's history stays behind, which costs a rebuild."""
    target = Home(*folder.reach(root), source.settings)
    if f"{target.address}/".startswith(f"{source.address}/"):
        raise UserError(f"{target.address} is inside the home. Name a place outside it.")
    with target.lock("home"):
        _start(target)
        with source.tables.lock, source.decisions.lock, source.models.lock, source.events.lock:
            require_no_unfinished_erasure(source.place)
            buffer.drain(source.events)
            _copy_files(source.place, target.place)
            versions.copy_all(source.models, target.models)
            upgrade.create_tables(target.decisions)
            copy_rows(source.decisions.engine, target.decisions.engine)
            _copy_runs(source, target)
        folder.bring_up_to_date(target, {"format_version": folder.FORMAT_VERSION})
        target.place.remove(target.root / UNFINISHED_COPY)
    return target
