"""The DuckDB views that analysts query. They read the Parquet tables in place."""

import glob
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from functools import cache, partial
from pathlib import Path

import duckdb
import polars as pl
from polars.datatypes import DataTypeClass

from feedback_pipeline import schemas
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import Table
from feedback_pipeline.schemas.events import USAGE
from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
from feedback_pipeline.schemas.patterns import TRIAGE
from feedback_pipeline.schemas.report import RELEASE_SAVINGS
from feedback_pipeline.schemas.table import CURRENT_WEEK
from feedback_pipeline.schemas.tries import TRIED_ANSWERS, TRIES
from feedback_pipeline.sql.views import edits as edit_views
from feedback_pipeline.sql.views import own_columns
from feedback_pipeline.sql.views import patterns as pattern_views
from feedback_pipeline.sql.views import replies as reply_views
from feedback_pipeline.sql.views.own_columns import OwnColumn, quoted
from feedback_pipeline.storage.files import replacing, write_text
from feedback_pipeline.storage.place import Folder
from feedback_pipeline.storage.tables import Stored, Tables

QueryError = duckdb.Error
DATABASE = "feedback.duckdb"
SCRIPT = "tables/views.sql"
_MOVED = "This home was moved or copied. Run `feedback-pipeline status --home` on it once, and attach it again."
_SQL_TYPES: dict[DataTypeClass, str] = {
    pl.String: "VARCHAR",
    pl.Float64: "DOUBLE",
    pl.Int64: "BIGINT",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMPTZ",
}


def is_failure_to_read(error: BaseException) -> bool:
    """DuckDB has no one error for a damaged file, but it has its own for each mistake in a query."""
    mistakes = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException, duckdb.ConversionException)
    return isinstance(error, duckdb.Error) and not isinstance(error, mistakes)


def _sql_type(dtype: pl.DataType | DataTypeClass) -> str:
    if isinstance(dtype, pl.List):
        return f"{_sql_type(dtype.inner)}[]"
    if isinstance(dtype, pl.Struct):
        fields = (f'"{field.name}" {_sql_type(field.dtype)}' for field in dtype.fields)
        return f"STRUCT({', '.join(fields)})"
    return _SQL_TYPES[dtype.base_type()]


def _union(table: Table, files: str | None, condition: str = "true") -> str:
    """Every declared column, with nulls where an older release's file lacks one."""
    nulls = ", ".join(f'NULL::{_sql_type(dtype)} AS "{name}"' for name, dtype in table.schema.items())
    stored = f"read_parquet({files}, hive_partitioning = false, union_by_name = true) WHERE {condition}"
    return f"(SELECT {nulls} WHERE false{f' UNION ALL BY NAME FROM {stored}' if files else ''})"


def _in_folder(folder: Path, built: Collection[str], table: Table) -> str:
    # A view can't ask where its file lies, except that DuckDB keeps temporary files beside it.
    spill, suffix = "current_setting('temp_directory')", f"/{DATABASE}.tmp"
    is_opened, as_made = f"ends_with({spill}, '{suffix}')", quoted(glob.escape(str(folder)))
    root = rf"if({is_opened}, regexp_replace({spill}[: -{len(suffix) + 1}], '[*?[]', '[\0]', 'g'), {as_made})"
    is_original = f"{quoted(str(folder / DATABASE))} IN (SELECT path FROM duckdb_databases())"
    condition = f"CASE WHEN {is_opened} OR {is_original} THEN true ELSE error({quoted(_MOVED)}) END"
    return _union(table, f"{root} || '/tables/{table.name}/*.parquet'" if table.name in built else None, condition)


def _in_bucket(address: str, built: Collection[str], table: Table) -> str:
    files = quoted(f"{glob.escape(address)}/tables/{table.name}/*.parquet")
    return _union(table, files if table.name in built else None)


def _listed(stored: Stored) -> Callable[[Table], str]:
    @cache
    def files_of(name: str) -> str:
        return ", ".join(quoted(glob.escape(str(file))) for file in stored[name].on_disk()) if name in stored else ""

    return lambda table: _union(table, files_of(table.name) and f"[{files_of(table.name)}]")


def _with_own(query: str, taken: Collection[str], team_columns: list[OwnColumn]) -> str:
    """The query with the team's own columns, unless it has one of that name."""
    added = "".join(f", {c.sql()} AS {c.identifier}" for c in team_columns if c.name.lower() not in taken)
    # A table that an older release wrote has these in `extra`.
    moved = "".join(
        f", coalesce({name}, {column._replace(sql_type=_sql_type(USAGE[name][0])).sql()}) AS {name}"
        for column in team_columns
        if (name := column.name.lower()) in USAGE
    )
    return f"SELECT * REPLACE ({own_columns.extra_sql(team_columns)} AS extra{moved}){added} FROM ({query})"


def _definitions(source: Callable[[Table], str], team_columns: list[OwnColumn]) -> dict[str, str]:
    plain = (
        *(schemas.SAMPLES, schemas.PATTERN_MEMBERS, schemas.RULES, schemas.REVIEWS, schemas.RUNS, schemas.DECISIONS),
        *(schemas.VERSION_MEMBERS, schemas.TRAINED_SAMPLES, schemas.RELEASES, RELEASE_SAVINGS),
        *(TRIES, TRIED_ANSWERS, TRIAGE),
    )
    of_edits = edit_views.definitions(source)
    in_edits = (*schemas.EDITS.columns, "pattern_id", "resolved_by", "resolved")
    of_edits["edits"] = _with_own(of_edits["edits"], in_edits, team_columns)
    return {table.name: f"FROM {source(table)}" for table in plain} | {
        "rejected": f"SELECT DISTINCT * FROM {source(schemas.REJECTED)}",  # a growing file is read again
        "events": _with_own(f"FROM {source(schemas.EVENTS)}", schemas.EVENTS.columns, team_columns),
        "patterns": pattern_views.patterns(source(schemas.PATTERNS)),
        "knowledge_gaps": pattern_views.knowledge_gaps(source(KNOWLEDGE_GAPS)),
        **of_edits,
        **reply_views.definitions(source, team_columns),
        "current_samples": f"""
            FROM samples SEMI JOIN (
                SELECT agent_id,
                    coalesce(max(week) FILTER (week <= (FROM {source(CURRENT_WEEK)})), max(week)) AS week
                FROM samples GROUP BY agent_id)
            USING (agent_id, week)""",
        "set_aside_samples": f"""
            SELECT * EXCLUDE (split) FROM {source(schemas.SPLITS)} WHERE drop_reason IS NOT NULL""",
    }


def _script(views: dict[str, str], timezone: str, computed: Collection[str] = ()) -> str:
    made = (
        f"CREATE OR REPLACE {'TABLE' if name in computed else 'VIEW'} {name} AS {q};\n" for name, q in views.items()
    )
    return f"SET TimeZone = {quoted(timezone)};\n{''.join(made)}"


@contextmanager
def _connected(script: str, database: str = ":memory:") -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(database, config={"autoinstall_known_extensions": False}) as connection:
        connection.execute(script)
        yield connection


def connect(tables: Tables, timezone: str) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
    views = _definitions(_listed(tables.stored(tables.names())), own_columns.own_columns_in(tables))
    return _connected(_script(views, timezone))


def connect_to_weeks(
    stored: Stored, timezone: str, *names: str, computed: Collection[str] = (), team_columns: Sequence[OwnColumn] = ()
) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
    """The named views and `edits`, over the weeks that a stage was given. Those read often can be `computed` once."""
    wanted = {"pattern_members", "rules", "triage", "edits", *names, *computed}
    views = {name: query for name, query in _definitions(_listed(stored), [*team_columns]).items() if name in wanted}
    return _connected(_script(views, timezone, computed))


def note_current_week(tables: Tables, week: date) -> None:
    if tables.scan(CURRENT_WEEK).collect().rows() != [(week,)]:
        tables.write(CURRENT_WEEK, pl.DataFrame({"week": [week]}))


def publish(tables: Tables, timezone: str) -> None:
    """Replace `feedback.duckdb` if its views have changed. That works while an analyst holds the old file open.

    A shared home gets a script instead, which makes the same views over the bucket.
    """
    place, built, team_columns = tables.place, tables.names(), own_columns.own_columns_in(tables)
    if not isinstance(place, Folder):
        script = _script(_definitions(partial(_in_bucket, place.address, built), team_columns), timezone)
        if place.read(place.root / SCRIPT) != script.encode():
            place.write_text(place.root / SCRIPT, script)
        return
    views = _definitions(partial(_in_folder, place.local, built), team_columns)
    file, note = place.local / DATABASE, place.local / "cache" / "views.txt"
    if not (file.exists() and note.exists() and note.read_text() == digest(views)):
        with replacing(file) as scratch, _connected(_script(views, timezone), str(scratch)):
            pass
        write_text(note, digest(views))
