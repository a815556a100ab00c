"""A team's own columns: their names and types, and the SQL that brings them out of `extra`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from feedback_pipeline import schemas
from feedback_pipeline.storage.files import write_text
from feedback_pipeline.storage.parquet import scan_files
from feedback_pipeline.storage.tables import Tables

MAX_COLUMNS = 200

# A code such as 007, or one too long for a number to hold exactly, stays text.
_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]{0,14})")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,14})\.[0-9]+(?:[eE][-+]?[0-9]{1,2})?|-?[1-9][eE][-+][0-9]{1,2}")
_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(?:\.\d+)?(Z|[-+]\d\d:\d\d)?)?", re.ASCII)
_NO_VALUE = re.compile(r"(?i:nan|na|#?n/a|null|none|\\n|-)|\[[A-Z_]+_\d+\]")  # the last is a masked one
_WIDER = {frozenset(("BIGINT", "DOUBLE")): "DOUBLE", frozenset(("DATE", "TIMESTAMP")): "TIMESTAMP"}


class OwnColumn(NamedTuple):
    spellings: tuple[str, ...]
    """Its name in each letter case that was used. The first is the one shown."""
    sql_type: str

    @property
    def name(self) -> str:
        return self.spellings[0]

    @property
    def identifier(self) -> str:
        return quoted(self.name, '"')

    def extracted(self, function: str) -> str:
        paths = (quoted("/" + name.replace("~", "~0").replace("/", "~1")) for name in self.spellings)
        return f"coalesce({', '.join(f'{function}(extra, {path})' for path in paths)})"

    def sql(self) -> str:
        return f"TRY_CAST({self.extracted('json_extract_string')} AS {self.sql_type})"


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def extra_sql(team_columns: list[OwnColumn]) -> str:
    """`extra` with each name in lower case too, since `extra ->> 'category'` is null for `Category`."""
    cased = [column for column in team_columns if column.spellings != (column.name.lower(),)]
    twins = ", ".join(f"{quoted(column.name.lower())}, {column.extracted('json_extract')}" for column in cased)
    return f"if(extra IS NULL, NULL, json_merge_patch(extra, json_object({twins}))::VARCHAR)" if cased else "extra"


def _type_of(value: Any, from_csv: bool) -> str | None:
    """None for a value that fits any type. Only CSV's text may be a number: other formats would have said so."""
    if isinstance(value, bool):
        return "BOOLEAN"
    if isinstance(value, int | float):
        return "DOUBLE" if isinstance(value, float) else "BIGINT" if abs(value) < 2**63 else "VARCHAR"
    if not isinstance(value, str):
        return None if value is None else "VARCHAR"
    if not (value := value.strip()) or _NO_VALUE.fullmatch(value):
        return None
    if time := _TIME.fullmatch(value):
        with suppress(ValueError):
            datetime.fromisoformat(value)
            return "TIMESTAMPTZ" if time[2] else "TIMESTAMP" if time[1] else "DATE"
    if from_csv and value.lower() in ("true", "false"):
        return "BOOLEAN"
    if from_csv and (_WHOLE.fullmatch(value) or _DECIMAL.fullmatch(value)):
        return "BIGINT" if _WHOLE.fullmatch(value) else "DOUBLE"
    return "VARCHAR"


def types_in(events: pl.LazyFrame) -> dict[str, list[str]]:
    """The types that each own column's values have."""
    found: defaultdict[str, set[str | None]] = defaultdict(set)
    for extra, from_csv in events.select("extra", "from_csv").drop_nulls("extra").unique().collect().iter_rows():
        for name, value in json.loads(extra).items():
            if "VARCHAR" not in found[name]:
                found[name].add(_type_of(value, from_csv))
    return {name: sorted(filter(None, found[name])) for name in sorted(found)}


def merged(weeks: Iterable[dict[str, list[str]]]) -> list[OwnColumn]:
    """Names that differ only in letter case are one column, of the type that holds all its values."""
    spellings: defaultdict[str, dict[str, None]] = defaultdict(dict)
    types: defaultdict[str, set[str]] = defaultdict(set)
    for name, seen in (pair for week in weeks for pair in week.items()):
        if name and name.isprintable():
            spellings[name.lower()][name] = None
            types[name.lower()].update(seen)
    return [
        OwnColumn(tuple(spellings[key]), min(seen) if len(seen) == 1 else _WIDER.get(frozenset(seen), "VARCHAR"))
        for key, seen in list(types.items())[:MAX_COLUMNS]
    ]


def _cached_types(root: Path, file: Path) -> dict[str, list[str]]:
    """Every connection needs these, so a week is read once for each time that it is written."""
    cache, status = root / "cache" / "own_columns" / f"{file.stem}.json", file.stat()
    stamp = [status.st_size, status.st_mtime_ns, status.st_ino]
    with suppress(FileNotFoundError):
        if (stored := json.loads(cache.read_text(encoding="utf-8")))["stamp"] == stamp:
            return dict(stored["types"])
    types = types_in(scan_files(schemas.EVENTS, [file]))
    with suppress(OSError):  # an analyst may only be able to read the home
        write_text(cache, json.dumps({"stamp": stamp, "types": types}))
    return types


def own_columns_in(tables: Tables) -> list[OwnColumn]:
    files = tables.place.parquet_files(tables.files(schemas.EVENTS))
    return merged(_cached_types(tables.place.local, file) for file in files)
