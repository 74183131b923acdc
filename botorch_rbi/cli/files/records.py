"""A text file or a workbook as a header and the rows of cells below it."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from botorch_rbi.cli.files.header import Header, best_header
from botorch_rbi.cli.files.numbers import StoredNumber

MAX_BYTES, _MAX_CELLS = 20 * 2**20, 5_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MOST_TITLE_LINES = 100
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Among more encodings, a table has too few letters to choose. Latin-1 takes any bytes.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]

Records = Iterable[tuple[int, list[str]]]


def read_records(
    path: Path, required: Sequence[str], names: Sequence[str]
) -> tuple[Header, Records]:
    """The row that holds the most of `names`, and the later rows with their numbers."""
    if path.suffix.lower() in _WORKBOOKS:
        return _from_workbook(path, required, names)
    return _from_text(path, names)


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, with plain line ends."""
    from charset_normalizer import from_bytes

    data = _read_bytes(path, max_bytes)
    readings = from_bytes(data, threshold=math.inf, cp_isolation=_ENCODINGS)
    # The library's own ranking may prefer garbled Latin letters to valid UTF-8 in Chinese.
    best = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    text = io.StringIO(str(best or ""), newline=None).read()
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    if "\0" in text:
        raise ValueError(f"{path} is not text. Save it as CSV, or name a workbook by its suffix.")
    return text


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise ValueError(f"{path} could not be read: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise ValueError(f"{path} is larger than the limit of {max_bytes >> 20} MB.")
    return data


def _from_workbook(
    path: Path, required: Sequence[str], names: Sequence[str]
) -> tuple[Header, Records]:
    sheets = _read_sheets(path)
    headers = {
        sheet: best_header(
            (Header(row, "", cells) for row, cells in enumerate(rows[:_MOST_TITLE_LINES], 1)), names
        )
        for sheet, rows in sheets.items()
    }
    if len(fitting := [s for s in sheets if {*required} <= {*headers[s].columns}]) > 1:
        raise ValueError(f"{path}: the sheets {fitting} all have the columns. Hide all but one.")
    sheet = max(fitting or sheets, key=lambda s: len({*names} & {*headers[s].columns}))
    start = headers[sheet].row
    return headers[sheet], enumerate(sheets[sheet][start:], start + 1)


def _read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible worksheet. A formula gives the value that was saved with it."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(_read_bytes(path, MAX_BYTES))) as book:
            sheets = [
                book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
    except CalamineError as error:
        raise ValueError(f"{path} could not be read as a workbook: {error}.") from None
    if not sheets:
        raise ValueError(f"{path} has no visible worksheet.")
    if sum((sheet.total_height + 1) * (sheet.total_width + 1) for sheet in sheets) > _MAX_CELLS:
        raise ValueError(f"{path} spans more than the limit of {_MAX_CELLS:,} cells.")
    return {
        sheet.name: [
            list(map(_text, row))
            for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
        ]
        for sheet in sheets
    }


def _text(cell: Any) -> str:
    if type(cell) in (int, float):
        return StoredNumber(repr(cell).removesuffix(".0"))
    return str(getattr(cell, "value", cell)).strip()  # An error has a value such as #REF!.


def _from_text(path: Path, names: Sequence[str]) -> tuple[Header, Records]:
    lines = io.StringIO(read_text(path, MAX_BYTES)).readlines()
    # A single column ties, and so counts as tab-separated, which implies no decimal mark.
    header = best_header(
        (
            Header(row, delimiter, next(_split([line[:100_000]], delimiter, is_header=True)))
            for row, line in enumerate(lines[:_MOST_TITLE_LINES], 1)
            for delimiter in "\t;,| "
        ),
        names,
    )

    def records() -> Records:
        row = header.row
        try:
            for cells in _split(lines[header.row :], header.delimiter):
                row += 1
                yield row, cells
        except csv.Error as error:
            raise ValueError(f"{path}, row {row + 1}: it is not valid CSV ({error}).") from None

    return header, records()


def _split(lines: Iterable[str], delimiter: str, is_header: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (_single_spaced(line, is_header) for line in lines)
    for cells in csv.reader(
        lines, delimiter=delimiter, skipinitialspace=True, strict=not is_header
    ):
        yield [_unescaped(cell.strip()) for cell in cells]


def _single_spaced(line: str, is_header: bool) -> str:
    """A header loses its `#` and keeps each unit with its name. Other comments become empty."""
    line = " ".join(line.split())
    if is_header:
        return re.sub(r" (?=[\[(])", "", line.lstrip("#% "))
    return re.sub("^#( .*)?$", "", line)


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
