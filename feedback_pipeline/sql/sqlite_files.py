"""Looking after a folder of SQLite files that another program keeps."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from feedback_pipeline.errors import StoreError


def _connect(file: Path) -> sa.Connection:
    url = sa.URL.create("sqlite", database=str(file))
    return sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT").connect()


def _is_damaged(file: Path) -> bool:
    try:
        with _connect(file) as connection:
            return bool(connection.exec_driver_sql("PRAGMA quick_check").scalar() != "ok")
    except sa.exc.OperationalError:  # it is locked, or closed to us
        return False
    except sa.exc.DatabaseError:
        return True


@contextmanager
def naming_damaged_file(folder: Path, cure: str) -> Iterator[None]:
    """SQLite's errors name no file."""
    try:
        yield
    except StoreError:
        raise
    except Exception:
        if damaged := next(filter(_is_damaged, sorted(folder.rglob("*.db"))), None):
            raise StoreError(f"{damaged} is damaged. {cure}") from None
        raise


def vacuum_files(folder: Path) -> None:
    """So that no deleted row is left in their free pages, or in a write-ahead log."""
    for file in folder.glob("*.db"):
        with _connect(file) as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
