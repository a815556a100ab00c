"""The options that a team has saved for its files, which `ingest` and the inbox both follow."""

import hashlib
import io
from fnmatch import fnmatchcase
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from feedback_pipeline.events.importers import export_source
from feedback_pipeline.events.load import Source, file_source
from feedback_pipeline.events.options import Options, options_of
from feedback_pipeline.events.readers import parquet_rows
from feedback_pipeline.settings import Reading, Settings

_NONE = Reading()


def fits(path: Path, pattern: str) -> bool:
    return path.name == pattern or fnmatchcase(path.name.lower(), pattern.lower())


def reading_for(path: Path, settings: Settings, given: Reading = _NONE) -> Reading:
    """The options of the longest pattern that the file's name fits, under those that are `given`."""
    fitting = [pattern for pattern in settings.imports if fits(path, pattern)]
    saved = settings.imports[max(fitting, key=len)] if fitting else _NONE
    return saved.model_copy(update=given.model_dump(exclude_defaults=True))


def _options_of(reading: Reading, timezone: str) -> Options:
    return options_of(
        reading.timezone or timezone,
        reading.encoding,
        reading.date_order,
        reading.map,
        reading.decimal,
        reading.rating_scale,
    )


def _source_of(paths: list[Path], reading: Reading, timezone: str, is_saved: bool) -> Source:
    """Several paths only for another tool's export."""
    options = _options_of(reading, timezone)
    source = export_source(reading.tool, paths, options) if reading.tool else file_source(paths[0], options)
    source.is_saved = is_saved
    return source


def table_source(name: str, table: pa.Table, settings: Settings) -> Source:
    """A table in memory is read as a Parquet file of that name would be."""
    pq.write_table(table, file := io.BytesIO())
    options, content = _options_of(reading_for(Path(name), settings), settings.timezone), file.getvalue()
    return Source(
        name,
        paths=[],
        options=options,
        rows=lambda: parquet_rows(io.BytesIO(content)),
        variant=hashlib.sha256(content).hexdigest(),
        is_saved=True,
    )


def read_together(paths: list[Path], settings: Settings, given: Reading = _NONE) -> list[list[Path]]:
    """Each file alone, except those of one tool's export."""
    groups: dict[object, list[Path]] = {}
    for at, path in enumerate(paths):
        reading = reading_for(path, settings, given)
        groups.setdefault(reading.model_dump_json() if reading.tool else at, []).append(path)
    return list(groups.values())


def sources_of(paths: list[Path], settings: Settings, given: Reading = _NONE) -> list[Source]:
    return [
        _source_of(group, reading_for(group[0], settings, given), settings.timezone, is_saved=not given.map)
        for group in read_together(paths, settings, given)
    ]
