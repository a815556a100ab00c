"""The PostgreSQL database of a shared home: its connections, its schemas and its locks."""

import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import sqlalchemy as sa

from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest

URL = sa.URL
VARIABLE = "FEEDBACK_DATABASE_URL"
PARTS = ("", "_dagster", "_mlflow")
"""The endings of its schemas' names. Dagster and MLflow each get one, since their tables' names collide."""

# Each end notices within a minute that the other has gone, so that a dead host's locks are freed.
_KEEPALIVES = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.005, 0.2
_LOCKS_HELD = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory' AND granted"


def url_without_password(text: str) -> sa.URL:
    """The password goes to PGPASSWORD, where the driver finds it, so no URL that a library logs or stores has it."""
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if not url or url.get_backend_name() not in ("postgresql", "postgres") or "@" in f"{url.host}{url.database}":
        raise UserError(f"{VARIABLE} must be postgresql://USER:PASSWORD@HOST/DATABASE, with any @ in it as %40.")
    if password := url.password or url.query.get("password"):
        os.environ["PGPASSWORD"] = str(password)
    query = url.difference_update_query(["password"]).query
    return sa.URL.create("postgresql+psycopg2", url.username, None, url.host, url.port, url.database, query)


def new_schema_name() -> str:
    return f"feedback_{secrets.token_hex(4)}"


def _with_options(url: sa.URL, options: str) -> sa.URL:
    return url.update_query_dict({"options": f"{url.query.get('options', '')} {options}".strip()})


def _explain(context: sa.engine.ExceptionContext) -> None:
    if not context.is_pre_ping and (context.is_disconnect or context.connection is None):
        cause = str(context.original_exception).strip().partition("\n")[0]
        raise UserError(f"PostgreSQL can't be reached: {cause}. Check {VARIABLE} and the server; try again.") from None


@cache
def postgres_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(
        _with_options(url, " ".join(f"-ctcp_{name}={value}" for name, value in _KEEPALIVES.items())),
        connect_args={"connect_timeout": 10, **_KEEPALIVES},
        pool_pre_ping=True,
        max_overflow=-1,  # each held lock takes a connection
        hide_parameters=True,
    )
    sa.event.listen(engine, "handle_error", _explain)
    return engine


class _OfThisThread(threading.local):
    def __init__(self) -> None:
        self.held: dict[str, sa.Connection] = {}


class Database:
    def __init__(self, url: sa.URL, address: str) -> None:
        self._url, self._address, self._thread = url, address, _OfThisThread()
        self.schema = "public"
        """The one that the home's note names, once it has one."""

    @property
    def held(self) -> dict[str, sa.Connection]:
        """This thread's locks, each with the connection that it lasts as long as."""
        return self._thread.held

    def url(self, part: str = "") -> sa.URL:
        return _with_options(self._url, f"-csearch_path={self.schema}{part}")

    @property
    def engine(self) -> sa.Engine:
        return postgres_engine(self.url())

    def create_schemas(self) -> None:
        with self.engine.begin() as connection:
            for part in PARTS:
                connection.execute(sa.schema.CreateSchema(self.schema + part, if_not_exists=True))

    def require_schema(self) -> None:
        if not sa.inspect(self.engine).has_schema(self.schema):
            raise UserError(f"{VARIABLE} isn't the database of {self._address}: it has no schema {self.schema}.")

    def _key(self, name: str) -> int:
        return int(digest(self._address, name, length=15), 16)

    def holds(self, name: str) -> bool:
        return name in self.held

    def is_taken(self, name: str) -> bool:
        """By any host."""
        with self.engine.begin() as connection:
            return not connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(self._key(name))))

    def _take(self, name: str, connection: sa.Connection) -> None:
        """A statement that waited would time out, and its snapshot would keep erased rows from being vacuumed."""
        wait = _FIRST_WAIT_SECONDS
        while True:
            with connection.begin():
                if connection.scalar(sa.select(sa.func.pg_try_advisory_lock(self._key(name)))):
                    return
            time.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        if self.holds(name):
            yield
            return
        with self.engine.connect() as connection:
            try:
                self._take(name, connection)
                self.held[name] = connection
                yield
            finally:
                self.held.pop(name, None)
                with suppress(UserError):  # the lock went with the connection
                    connection.rollback()
                    connection.execute(sa.select(sa.func.pg_advisory_unlock_all()))

    def confirm(self) -> None:
        for connection in self.held.values():
            with connection.begin():
                if not connection.exec_driver_sql(_LOCKS_HELD).scalar():
                    raise UserError("The connection to PostgreSQL broke, and a lock went with it. Try again.")
