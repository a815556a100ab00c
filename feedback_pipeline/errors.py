"""The exceptions that commands and pages show as a message instead of a traceback."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

_NO_ROOM = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "database or disk is full", "disk I/O error")


class UserError(Exception):
    """Something the user can put right. The message names the cause, and never quotes users' text."""


class StoreError(UserError):
    """The home can't take this now, whatever the input. The same input will do once the home is put right."""


class Conflict(UserError):
    """Someone has decided otherwise since this person looked, and they haven't seen it."""


def user_error_names(kind: type[Exception] = UserError) -> set[str]:
    """For a log that has only an exception's name."""
    return {kind.__name__}.union(*map(user_error_names, kind.__subclasses__()))


def full_disk_message(error_text: str) -> str | None:
    """polars, DuckDB, SQLite and DVC each report a full disk as an error of their own, and only its text tells."""
    cause = next((text for text in _NO_ROOM if text in error_text), None)
    return cause and f"Can't write: {cause}. Nothing was lost. Free some space, and run this again."


@contextmanager
def reporting_full_disk() -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if message := full_disk_message(f"{error} {error.__cause__}"):
            raise UserError(message) from None
        raise
