"""Rows from CSV and xlsx, wherever in the sheet the header is."""

import csv
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import IO, Any

from feedback_pipeline.contract.event import FeedbackType
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import fields
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.options import Options

Rows = Iterator[tuple[int, dict[str, Any] | BadRow]]
Cells = Iterator[tuple[int, Sequence[Any] | BadRow]]
Top = list[tuple[int, Sequence[Any] | BadRow]]
Header = tuple[Sequence[Any], int]
"""Its cells, and where among the first rows the events start."""

MAX_LINE_CHARS = 16_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
_HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"
_LIKE_A_TIME = re.compile(r"\d[-/.:年]\d+[-/.:月]\d|\d:\d\d|^\d{5}|\d,? \d{4}|\d[ -][A-Za-z]{3,9}[ -]\d")


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _known(cells: Sequence[Any] | BadRow, options: Options) -> int:
    """How many of the contract's columns a row names."""
    if isinstance(cells, BadRow):
        return 0
    return len({options.column(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200} - {None})


def _names(header: Sequence[Any], positions: Collection[int], options: Options, file: str) -> list[str]:
    names: dict[str, str] = {}
    for position, cell in enumerate(header, start=1):
        name = f"column_{position}" if _is_blank(cell) else str(cell).strip()
        name = str(position) if position in positions else name
        if fields.word(name) in names:
            if column := options.column(name):
                raise UserError(f"{file} has two columns for {column}. Rename or remove one.")
            name = f"{name}_{position}"
        names[fields.word(name)] = name
    return list(names.values())


def _positions(top: Top, options: Options) -> dict[int, str]:
    """The columns that --map names by position. pandas calls columns 0, 1 and 2, and then those are names."""
    numbers = {name: column for name, column in options.mapping.items() if re.fullmatch("[0-9]{1,3}", name)}
    first = next((list(map(str, row)) for _, row in top if not isinstance(row, BadRow) and any(row)), [])
    if numbers.keys() <= set(first) and not any(map(_LIKE_A_TIME.search, first)):
        return {}
    return {int(name): column for name, column in numbers.items() if int(name)}


def _header_above_times(rows: list[Sequence[Any]], at: int, width: int) -> Header | None:
    """With the times in column `at`, from 0. A file without a header gets one of blanks."""
    filled = [(n, str(row[at])) for n, row in enumerate(rows) if len(row) > max(at, width > 1) and row[at]]
    if (first_time := next((n for n, cell in filled if _LIKE_A_TIME.search(cell)), None)) is None:
        return None
    # A title fills one cell. A row with a digit where its time should be is a bad row, and is reported.
    above = [(n, cell) for n, cell in filled if n < first_time and len(rows[n]) >= len(rows[first_time])]
    if named := [n for n, cell in above if not re.search(r"\d", cell)]:
        start = max(named, key=lambda n: sum(not _is_blank(cell) for cell in rows[n]))
        return rows[start], start + 1
    return [None] * max(width, len(rows[first_time])), above[0][0] if above else first_time


def _header(top: Top, positions: dict[int, str], options: Options) -> Header | None:
    rows = [() if isinstance(row, BadRow) else row for _, row in top]
    if at := next((position for position, column in positions.items() if column == "timestamp"), None):
        return _header_above_times(rows, at - 1, max(positions))
    counts = [_known(row, options) for row in rows]
    return (rows[start := counts.index(max(counts))], start + 1) if any(counts) else None


def _rows(cells: Cells, options: Options, file: str) -> Rows:
    """Nothing, if none of the first rows is a header."""
    top = list(itertools.islice(cells, _HEADER_WITHIN))
    if not (found := _header(top, positions := _positions(top, options), options)):
        return
    header, start = found
    names = _names(header, positions, options, file)
    kind, edited = (next((n for n in names if options.column(n) == c), None) for c in ("feedback_type", "edited"))
    for number, row in itertools.chain(top[start:], cells):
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
        "Name your columns with --map YOURS=timestamp or, where there is no header, by position: --map 1=timestamp."
    )


def _lines(file: IO[str], name: str) -> Iterator[str]:
    for line in iter(lambda: file.readline(MAX_LINE_CHARS), ""):
        if len(line) == MAX_LINE_CHARS:
            raise UserError(f"{name} has a line of more than {MAX_LINE_CHARS:,} characters.")
        yield line


def _csv_cells(lines: Iterable[str], separator: str) -> Cells:
    """A separator that ends with a space stands for itself and any spaces after it."""
    csv.field_size_limit(MAX_LINE_CHARS)
    reader = csv.reader(lines, delimiter=separator[0], skipinitialspace=len(separator) > 1, strict=True)
    while True:
        number = reader.line_num + 1
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            taken = f", which takes in lines {number} to {reader.line_num}" if reader.line_num > number else ""
            yield number, BadRow(f"the row has a stray or unclosed quote{taken} ({error})")


def _separator(top: list[str], options: Options) -> str | None:
    """The one that shows the most known columns, or else cuts the most rows to one width."""
    fits = {}
    for separator in _SEPARATORS:
        rows = list(_csv_cells(top, separator))
        if found := _header(rows, positions := _positions(rows, options), options):
            header, start = found
            sample = [row for _, row in rows[start:] if not isinstance(row, BadRow) and len(row) == len(header)]
            shown = sample[0] if all(map(_is_blank, header)) and sample else header
            cells = [cell for cell in shown[1:] if cell]
            is_spaced = bool(cells) and all(cell.startswith(" ") for cell in cells)
            is_timed = "timestamp" in positions.values()
            written = f"{separator} " if is_spaced else separator
            fits[written] = len(sample) if is_timed else _known(header, options), len(header)
    return max(fits, key=fits.__getitem__, default=None)


def csv_rows(opened: Callable[[], IO[str]], options: Options, name: str) -> Rows:
    with opened() as file:
        lines = _lines(file, name)
        top = list(itertools.islice(lines, _HEADER_WITHIN))
        if separator := _separator(top, options):
            yield from _rows(_csv_cells(itertools.chain(top, lines), separator), options, name)
        elif any(map(str.strip, top)):
            raise _no_header(name)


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
            top: Top = list(itertools.islice(numbered := enumerate(cells, start=1), _HEADER_WITHIN))
            found |= _header(top, _positions(top, options), options) is not None
            yield from _rows(itertools.chain(top, numbered), options, name)
    finally:
        book.close()
    if not found:
        raise _no_header(name)
