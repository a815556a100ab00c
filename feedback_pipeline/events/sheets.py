"""Rows from CSV and xlsx, wherever in the sheet the header is."""

import csv
import itertools
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

from feedback_pipeline.contract.event import FeedbackType
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import fields
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.options import Options

Rows = Iterator[tuple[int, dict[str, Any] | BadRow]]
Cells = Iterator[tuple[int, Sequence[Any] | BadRow]]

MAX_LINE_CHARS = 16_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
_HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _known(cells: Sequence[Any] | BadRow, options: Options) -> int:
    """How many of the contract's columns a row names."""
    if isinstance(cells, BadRow):
        return 0
    return len({options.column(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200} - {None})


def _names(header: Sequence[Any], options: Options, file: str) -> list[str]:
    names: dict[str, str] = {}
    for position, cell in enumerate(header, start=1):
        name = f"column_{position}" if _is_blank(cell) else str(cell).strip()
        if fields.word(name) in names:
            if column := options.column(name):
                raise UserError(f"{file} has two columns for {column}. Rename or remove one.")
            name = f"{name}_{position}"
        names[fields.word(name)] = name
    return list(names.values())


def _rows(cells: Cells, options: Options, file: str) -> Rows:
    """Nothing, if none of the first rows is a header."""
    top = list(itertools.islice(cells, _HEADER_WITHIN))
    counts = [_known(row, options) for _, row in top]
    if not any(counts):
        return
    header = top[start := counts.index(max(counts))][1]
    assert not isinstance(header, BadRow)
    names = _names(header, options, file)
    kind, edited = (next((n for n in names if options.column(n) == c), None) for c in ("feedback_type", "edited"))
    for number, row in itertools.chain(top[start + 1 :], cells):
        if isinstance(row, BadRow):
            yield number, row
        elif not all(map(_is_blank, row[len(names) :])):
            yield number, BadRow("the row has more cells than the header; a separator in a text needs quotes")
        elif row != header and not all(map(_is_blank, row)):
            # A sheet can't tell an empty text from none. Only a stated correction is one that deleted everything.
            filled = {name: cell for name, cell in zip(names, row, strict=False) if cell not in (None, "")}
            if kind and edited and fields.word(filled.get(kind)) == FeedbackType.TEXT_CORRECTION:
                filled |= {} if any(options.column(n) in ("edited", "edit_ops") for n in filled) else {edited: ""}
            yield number, filled


def _no_header(file: str) -> UserError:
    return UserError(
        f"None of the first {_HEADER_WITHIN} rows of {file} is a header with a column such as timestamp. "
        "Name your columns with --map YOURS=timestamp."
    )


def _lines(file: IO[str], name: str) -> Iterator[str]:
    for line in iter(lambda: file.readline(MAX_LINE_CHARS), ""):
        if len(line) == MAX_LINE_CHARS:
            raise UserError(f"{name} has a line of more than {MAX_LINE_CHARS:,} characters.")
        yield line


def _csv_cells(lines: Iterable[str], separator: str) -> Cells:
    csv.field_size_limit(MAX_LINE_CHARS)
    reader = csv.reader(lines, delimiter=separator, strict=True)
    while True:
        number = reader.line_num + 1
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            taken = f", which takes in lines {number} to {reader.line_num}" * (reader.line_num > number)
            yield number, BadRow(f"the row has a stray or unclosed quote{taken} ({error})")


def csv_rows(opened: Callable[[], IO[str]], options: Options, name: str) -> Rows:
    with opened() as file:
        lines = _lines(file, name)
        top = list(itertools.islice(lines, _HEADER_WITHIN))
        known = {s: max((_known(row, options) for _, row in _csv_cells(top, s)), default=0) for s in _SEPARATORS}
        if not known[separator := max(known, key=known.__getitem__)] and any(map(str.strip, top)):
            raise _no_header(name)
        yield from _rows(_csv_cells(itertools.chain(top, lines), separator), options, name)


def xlsx_rows(file: Any, options: Options, name: str) -> Rows:
    """Every sheet that has a header. Formulas give their last saved values."""
    import openpyxl
    from openpyxl.utils.escape import unescape

    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UserError(f"{name} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV.")
    with warnings.catch_warnings(action="ignore"):  # about styles
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    found = False
    try:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # writers often state them wrongly
            cells = ([unescape(c) if isinstance(c, str) else c for c in row] for row in sheet.values)
            for row in _rows(enumerate(cells, start=1), options, name):
                found = True
                yield row
    finally:
        book.close()
    if not found:
        raise _no_header(name)
