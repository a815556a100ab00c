"""Bringing the databases of an older or a moved home up to date."""

from pathlib import Path

import sqlalchemy as sa

from feedback_pipeline.errors import UserError
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.engines import sqlite_engine

HEAD = "triage"
"""The newest revision. A home's marker has it, so that opening a home tells whether to migrate without Alembic."""
_ARTIFACTS = "/mlflow/artifacts"
_MLFLOW_PATHS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "model_versions": ("source", "storage_location"),
}


def upgrade(decisions: Decisions, old_root: Path) -> None:
    """In one transaction, so a kill leaves the database as it was."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    with decisions.engine.begin() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver itself begins none for a change of tables
        config = Config(attributes={"connection": connection, "old_root": old_root})
        config.set_main_option("script_location", "feedback_pipeline.sql:migrations")
        try:
            command.upgrade(config, HEAD)
        except CommandError as error:
            raise UserError(f"A newer release migrated this home ({error}). Upgrade feedback-pipeline.") from None


def point_mlflow_at(root_uri: str, engine: sa.Engine) -> None:
    """MLflow stores full paths, and has no call that changes them."""
    with engine.begin() as connection:
        for table in _MLFLOW_PATHS.keys() & sa.inspect(connection).get_table_names():
            for path in _MLFLOW_PATHS[table]:
                change = sa.text(f"UPDATE {table} SET {path} = :new WHERE {path} = :old")
                for old in connection.scalars(sa.text(f"SELECT DISTINCT {path} FROM {table}")).all():
                    if old and _ARTIFACTS in old:
                        connection.execute(change, {"old": old, "new": root_uri + old[old.rindex(_ARTIFACTS) :]})


def logged_root(root: Path) -> Path | None:
    """The home's path, as the last adapter in a release log of format 1 has it."""
    query = """SELECT json_extract(entry, '$.candidate.release.adapter.location') AS folder FROM release_log
               WHERE folder LIKE '/%/models/%' ORDER BY number DESC"""
    with sqlite_engine(root / "state.sqlite").connect() as connection:
        folder = connection.scalar(sa.text(query)) if sa.inspect(connection).has_table("release_log") else None
    return Path(folder).parents[1] if folder else None
