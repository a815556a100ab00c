"""Turning a file into numbered rows. A row that can't be read comes out as the reason why."""

import gzip
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa
import pyarrow.parquet as pq

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import sheets
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.options import Options
from feedback_pipeline.events.sheets import MAX_LINE_CHARS, Rows

MAX_JSON_CHARS = 500_000_000
FORMATS = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx")

Documents = Iterator[tuple[int | None, Any]]
"""JSON values, each with its line if it has one to itself."""

_DEFAULTS = Options()
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
_NEXT_LINE = re.compile(r"[ \t]*\n\s*\S")
_NOT_LINES = re.compile(r"\s*(?:\[\s*[{\]]|\{[ \t]*\n)")


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _text(path: Path, options: Options) -> IO[str]:
    return (
        gzip.open(path, "rt", encoding=options.encoding) if _is_packed(path) else path.open(encoding=options.encoding)
    )


def _json_lines(path: Path, options: Options) -> Documents:
    with _text(path, options) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS), ""), start=1):
            if len(line) == MAX_LINE_CHARS and not line.endswith("\n"):
                while line and not line.endswith("\n"):
                    line = file.readline(MAX_LINE_CHARS)
                yield number, BadRow(f"the line is longer than {MAX_LINE_CHARS:,} characters")
            elif line.strip():
                yield number, _json_line(line)


def _json_line(line: str) -> Any:
    try:
        row = json.loads(line.lstrip("\ufeff"))  # files that were joined have a mark at each seam
    except json.JSONDecodeError as error:
        return BadRow(f"the line isn't JSON ({error.msg}, column {error.colno})")
    except (RecursionError, ValueError):
        return BadRow("the line nests too deeply, or holds an overlong number")
    return row if isinstance(row, dict) or (row and _is_objects(row)) else BadRow("the line isn't a JSON object")


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value[:1])


def _json_values(path: Path, options: Options) -> Documents:
    """One JSON value, or several in a row as jq prints them, or JSON Lines under the wrong name."""
    with _text(path, options) as file:
        text = "".join(file.read(1_000_000) for _ in range(MAX_JSON_CHARS // 1_000_000))
        if file.read(1):
            raise UserError(f"{path.name} has more than {MAX_JSON_CHARS:,} characters. Save it as JSON Lines.")
    values: list[Any] = []
    decoder, end = json.JSONDecoder(), 0
    try:
        while start := _NOT_BLANK.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            if not values and text.find("\n", start.start(), end) < 0 and _NEXT_LINE.match(text, end):
                yield from _json_lines(path, options)
                return
            values.append(value)
    except json.JSONDecodeError as error:
        raise UserError(f"{path.name} isn't JSON: {error.msg}, at line {error.lineno}, column {error.colno}.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path.name} nests too deeply, or holds an overlong number.") from None
    yield from ((None, value) for value in values)


def _json(path: Path, options: Options, wrappers: list[dict[str, Any]]) -> Rows:
    """The objects of a file, whatever its name says of its layout: by line, in arrays, or in pages around arrays."""
    with _text(path, options) as file:
        is_lines = format_of(path) != ".json" and not _NOT_LINES.match(file.read(1000))
    count = 0
    for line, value in (_json_lines if is_lines else _json_values)(path, options):
        is_page = isinstance(value, dict) and (line is None or _is_objects(value.get("data")))
        if is_page and not ({"id", "timestamp"} & {options.column(key) or key for key in options.mapped(value)}):
            if len(lists := [inner for inner in value.values() if _is_objects(inner)]) > 1:
                lists = [inner for inner in lists if inner]
            if len(lists) == 1 and "trace" not in value:
                wrappers.append(value)
                value = lists[0]
        for row in value if isinstance(value, list) else [value]:
            count += 1
            yield line or count, row if isinstance(row, dict | BadRow) else BadRow("the item isn't a JSON object")


def _without_padding(value: Any) -> Any:
    """Arrow gives differing objects each other's keys, as nulls."""
    if isinstance(value, dict):
        return {key: _without_padding(inner) for key, inner in value.items() if inner is not None}
    return [_without_padding(inner) for inner in value] if isinstance(value, list) else value


def parquet_rows(source: Any) -> Rows:
    number = 0
    with pq.ParquetFile(source) as file:
        nested = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]
        for batch in file.iter_batches(batch_size=5_000):
            for row in _batch_rows(batch):
                number += 1
                if isinstance(row, dict):
                    row.update({name: _without_padding(row[name]) for name in nested})
                yield number, row


def _batch_rows(batch: Any) -> list[dict[str, Any] | BadRow]:
    try:
        return list(batch.to_pylist(maps_as_pydicts="lossy"))
    except (OverflowError, ValueError):
        if len(batch) == 1:
            return [BadRow("the row holds a time out of range, or text that isn't UTF-8")]
        return _batch_rows(batch[: len(batch) // 2]) + _batch_rows(batch[len(batch) // 2 :])


@contextmanager
def _naming(path: Path, options: Options) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        encoding = options.encoding.removesuffix("-sig").upper()
        raise UserError(
            f"{path.name} isn't {encoding} text. Save it as UTF-8, or pass --encoding with its encoding, "
            "such as gb18030, utf-16 or cp1252."
        ) from None
    except (OSError, EOFError, KeyError, zlib.error, zipfile.BadZipFile, ParseError, pa.ArrowException) as error:
        raise UserError(f"Can't read {path.name}, which may be cut short or damaged: {error}") from None


def read_rows(path: Path, options: Options = _DEFAULTS, wrappers: list[dict[str, Any]] | None = None) -> Rows:
    """`wrappers` gains each object that was around an array of rows, such as an API's page."""
    if not path.is_file():
        raise UserError(f"There is no file at {path}.")
    if (kind := format_of(path)) not in FORMATS:
        raise UserError(f"Can't read {path.name}: its name must end in {', '.join(FORMATS)}, with or without .gz.")
    with _naming(path, options):
        if kind in (".csv", ".tsv"):
            yield from sheets.csv_rows(lambda: _text(path, options), options, path.name)
        elif kind in (".parquet", ".xlsx"):
            with gzip.open(path) if _is_packed(path) else path.open("rb") as file:
                yield from parquet_rows(file) if kind == ".parquet" else sheets.xlsx_rows(file, options, path.name)
        else:
            yield from _json(path, options, [] if wrappers is None else wrappers)


def event_files(folder: Path) -> list[Path]:
    """The readable files under a folder. Hidden ones are other programs' work in progress, and a home is ours."""
    homes = {marker.parent for marker in folder.rglob("home.json") if (marker.parent / "raw").is_dir()}
    return sorted(
        path
        for path in folder.rglob("*")
        if format_of(path) in FORMATS
        and path.is_file()
        and homes.isdisjoint(path.parents)
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )
