"""What PostgreSQL keeps of an erased person, in its statistics and in its files."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from servers import eventually
from services import PASSWORD
from support import at, cli, edit, stored

from feedback_pipeline.events import buffer
from feedback_pipeline.events.normalise import normalise
from feedback_pipeline.home.folder import MARKER, ensure_home
from feedback_pipeline.sql import postgres as database
from feedback_pipeline.sql.records import Alert

SECRET = "zanzibarquux"


class Tenant:
    """A database whose owner is no superuser, as on a managed server. The superuser looks on."""

    def __init__(self, server):
        self._server, self.name = server, f"desk_{uuid4().hex[:8]}"
        self.url = server.url.replace("//feedback", f"//{self.name}").removesuffix("postgres") + self.name
        self.admin = self._engine(server.url)
        self.ask(f"CREATE ROLE {self.name} LOGIN PASSWORD '{PASSWORD}'")
        self.ask(f"CREATE DATABASE {self.name} OWNER {self.name}")
        self.admin = self._engine(server.url.removesuffix("postgres") + self.name)

    @staticmethod
    def _engine(url):
        url = sa.make_url(url).set(drivername="postgresql+psycopg2")
        return sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)

    def ask(self, statement):
        with self.admin.connect() as connection:
            result = connection.execute(sa.text(statement))
            return result.all() if result.returns_rows else None

    def statistics_with(self, text):
        rows = self.ask("SELECT tablename, concat(most_common_vals, histogram_bounds) FROM pg_stats")
        return {table for table, values in rows if text in values or text.encode().hex() in values}

    def files_with(self, text):
        self.ask("CHECKPOINT")
        [(number,)] = self.ask("SELECT oid FROM pg_database WHERE datname = current_database()")
        files = (self._server.folder / "data" / "base" / str(number)).iterdir()
        return [file.name for file in files if text.encode() in file.read_bytes()]


@pytest.fixture
def tenant(hosts, postgres, monkeypatch):
    monkeypatch.setenv("FEEDBACK_DATABASE_URL", (made := Tenant(postgres)).url)
    return made


def collect(home):
    """Two events of the leaver's, and one of another user."""
    events = [edit("Hi.", f"Hi, {SECRET} {n}.", user_id="leaver") for n in range(2)] + [edit("A.", "B.", user_id="u")]
    entries = [buffer.Entry(normalise(event | {"timestamp": at(1)}, None)) for event in events]
    with home.events.buffer.connect() as connection:
        buffer.put(connection, entries)


def test_the_planner_keeps_no_statistics_of_any_text(hosts, tenant):
    collect(home := ensure_home(hosts.fresh()))
    tenant.ask("ANALYZE")
    cli("forget", "leaver", "--yes", home=home)
    assert tenant.statistics_with(SECRET) == set()
    assert not tenant.ask(
        f"""SELECT relname, attname FROM pg_attribute JOIN pg_class ON attrelid = pg_class.oid
            WHERE relnamespace = '{home.database.schema}'::regnamespace AND relkind = 'r'
            AND atttypid IN ('text'::regtype, 'bytea'::regtype) AND attstattarget IS DISTINCT FROM 0"""
    )


def as_release_0_3_left_it(home):
    schema = home.database.schema
    with home.decisions.engine.begin() as connection:
        connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "feedback_pipeline.sql:migrations")
        command.upgrade(config, "home_2")
    (home.root / MARKER).write_text(json.dumps({"format_version": 2, "timezone": "UTC", "root": home.address}))


@pytest.mark.parametrize("owns_database", [True, False])
def test_an_older_homes_statistics_are_cleared_when_it_is_opened(hosts, tenant, owns_database):
    if not owns_database:
        tenant.ask(f"ALTER DATABASE {tenant.name} OWNER TO feedback")
        tenant.ask(f"GRANT CREATE ON DATABASE {tenant.name} TO {tenant.name}")
    as_release_0_3_left_it(home := ensure_home(hosts.fresh()))
    collect(home)
    home.decisions.save(*(Alert("i", "knowledge_gap", "desk", "An axolotl.", "2026", "2026") for _ in range(2)))
    tenant.ask("ANALYZE")
    assert (tenant.statistics_with(SECRET), tenant.statistics_with("axolotl")) == ({"buffer"}, {"alerts"})
    columns = "SELECT table_name, column_name, data_type, collation_name FROM information_schema.columns ORDER BY 1, 2"
    before = tenant.ask(columns)

    home = hosts.home()
    assert tenant.statistics_with(SECRET) == tenant.statistics_with("axolotl") == set()
    tenant.ask("ANALYZE")
    assert tenant.statistics_with(SECRET) == tenant.statistics_with("axolotl") == set()
    older = [column for column in tenant.ask(columns) if column[0] != "triage" and column[:2] != ("reviews", "seen")]
    assert (older, home.events.buffer.waiting(), len(home.decisions.read(Alert))) == (before, 3, 2)

    first_file = tenant.ask(file_of_statistics := "SELECT pg_relation_filenode('pg_statistic')")
    said = cli("forget", "leaver", "--yes", home=home)
    assert (tenant.ask(file_of_statistics) != first_file) == owns_database
    assert ("owner runs VACUUM FULL pg_statistic" in said) != owns_database


def test_erased_rows_leave_the_files_while_another_host_waits_for_a_lock(hosts, tenant):
    other, home, asking = ensure_home(hosts.fresh()), hosts.home(), threading.Event()
    collect(home)
    assert tenant.files_with(SECRET)

    def wait():
        asking.set()
        with other.tables.lock:
            return tenant.files_with(SECRET)

    with ThreadPoolExecutor() as pool, home.tables.lock:
        waiter = pool.submit(wait)
        eventually(asking.is_set)
        time.sleep(0.5)
        said = cli("forget", "leaver", "--yes", home=home)
        assert not waiter.done()
    assert (waiter.result(), "still open" in said, stored(home).height) == ([], False, 1)


def test_a_wait_for_a_lock_outlasts_the_statement_timeout(hosts, tenant):
    home, other = ensure_home(hosts.fresh()), hosts.home()
    tenant.ask(f"ALTER ROLE {tenant.name} SET statement_timeout = '500ms'")
    database.postgres_engine.cache_clear()

    def wait():
        with other.decisions.lock:
            return time.monotonic()

    with ThreadPoolExecutor() as pool, home.decisions.lock:
        waiter = pool.submit(wait)
        time.sleep(1.5)
        released = time.monotonic()
    assert waiter.result() > released


def test_a_transaction_that_still_sees_the_rows_is_named_in_the_receipt(hosts, tenant, monkeypatch):
    monkeypatch.setattr("feedback_pipeline.sql.vacuum.MAX_WAIT_SECONDS", 1)
    collect(home := ensure_home(hosts.fresh()))
    with tenant.admin.connect() as backup:
        backup.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        assert "still open" in cli("forget", "leaver", "--yes", home=home)
        assert tenant.files_with(SECRET)
    assert "still open" not in cli("forget", "leaver", "--yes", home=home)
    assert tenant.files_with(SECRET) == []
