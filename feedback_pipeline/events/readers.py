"""Turning a file into numbered rows. A row that can't be read comes out as the reason why."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from feedback_pipeline.errors import UserError
from feedback_pipeline.events.fields import BadRow

MAX_LINE_BYTES = 16_000_000

Rows = Iterator[tuple[int, dict[str, Any] | BadRow]]


def _json_lines(path: Path) -> Rows:
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), start=1):
            if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = file.readline(MAX_LINE_BYTES)
                yield number, BadRow(f"the line is longer than {MAX_LINE_BYTES:,} bytes")
            elif line.strip():
                yield number, _json_object(line)


def _json_object(line: bytes) -> dict[str, Any] | BadRow:
    try:
        row = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return BadRow("the line isn't UTF-8; save the file as UTF-8")
    except json.JSONDecodeError as error:
        return BadRow(f"the line isn't JSON ({error.msg}, column {error.colno})")
    except (RecursionError, ValueError):
        return BadRow("the line nests too deeply, or holds an overlong number")
    return row if isinstance(row, dict) else BadRow("the line isn't a JSON object")


def _without_padding(value: Any) -> Any:
    """Arrow gives differing objects each other's keys, as nulls."""
    if isinstance(value, dict):
        return {key: _without_padding(inner) for key, inner in value.items() if inner is not None}
    return [_without_padding(inner) for inner in value] if isinstance(value, list) else value


def _parquet(path: Path) -> Rows:
    number = 0
    with pq.ParquetFile(path) as file:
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


READERS: dict[str, Callable[[Path], Rows]] = {
    ".parquet": _parquet,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}


def read_rows(path: Path) -> Rows:
    if not path.is_file():
        raise UserError(f"There is no file at {path}.")
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise UserError(f"Can't read {path.name}: its name must end in {', '.join(READERS)}.")
    try:
        yield from reader(path)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"Can't read {path.name}: {error}") from None


def event_files(folder: Path) -> list[Path]:
    """The readable files under a folder. Hidden ones are other programs' work in progress."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in READERS
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
