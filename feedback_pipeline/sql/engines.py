"""Connections to SQLite files."""

from functools import cache, partial
from pathlib import Path

import sqlalchemy as sa

from feedback_pipeline.storage.damage import Damaged

Engine = sa.Engine
DatabaseError = sa.exc.DBAPIError


def _engine(url: sa.URL | str, pragmas: str, pool: type[sa.Pool]) -> Engine:
    options = {"timeout": 60, "check_same_thread": False}
    engine = sa.create_engine(url, poolclass=pool, connect_args=options, hide_parameters=True)
    sa.event.listen(engine, "connect", lambda connection, _: connection.executescript(pragmas))
    return engine


def _name_damage(file: Path, context: sa.engine.ExceptionContext) -> None:
    """SQLite takes an empty or a missing file for a database without tables."""
    error = context.original_exception
    is_emptied = str(error).startswith("no such table") and not file.stat().st_size
    if is_emptied or getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        raise Damaged(file) from None


@cache
def sqlite_engine(file: Path) -> Engine:
    """It keeps no connection, so a process may fork. Deleted text is overwritten, and a commit is on disk."""
    url = sa.URL.create("sqlite", database=str(file))
    engine = _engine(url, "PRAGMA secure_delete = ON; PRAGMA synchronous = FULL;", sa.NullPool)
    sa.event.listen(engine, "handle_error", partial(_name_damage, file))
    return engine


def is_sound(file: Path) -> bool:
    try:
        with sqlite_engine(file).connect() as connection:
            return bool(connection.exec_driver_sql("PRAGMA quick_check").scalar() == "ok")
    except Damaged:
        return False


def kept_open(url: str) -> Engine:
    """For a write-ahead log whose last commits may be lost with the power."""
    return _engine(url, "PRAGMA synchronous = NORMAL;", sa.QueuePool)
