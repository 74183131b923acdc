"""CSV files, read as spreadsheets save them and written so that text stays text."""

import argparse
import csv
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from botorch_rbi.cli.files.numbers import Number, NumberFormat

MAX_BYTES, MAX_ROWS = 20 * 2**20, 200_000
_MOST_TITLE_LINES = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Table:
    """The text of a CSV file.

    Attributes:
        columns: The header. A column that was asked for has the spelling that was asked for.
        wanted: The columns that were asked for. Others have no say in how numbers are read.
        rows: For each row's number in the file, its cells by column.
    """

    path: Path
    columns: list[str]
    wanted: list[str]
    rows: dict[int, dict[str, str]]
    delimiter: str

    def error(self, row: int, cause: str) -> ValueError:
        return ValueError(f"{self.path}, row {row}: {cause}.")

    def number(self, row: int, column: str) -> Number:
        """The number in a cell, which must hold one."""
        cell = self.rows[row][column]
        try:
            number = self._format.read(cell)
        except ValueError as error:
            raise self.error(row, f"in the column {column!r}, {error}") from None
        if number is None:
            found = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
            raise self.error(row, f"the column {column!r} {found}")
        return number

    @cached_property
    def _format(self) -> NumberFormat:
        cells = (row[name] for row in self.rows.values() for name in self.wanted)
        return NumberFormat(cells, self.delimiter)


def read_numbers(path: Path, names: Sequence[str]) -> list[list[float]]:
    """The columns `names` of a CSV file, row by row. Every cell must hold a number."""
    table = read_table(path, names)
    if not table.rows:
        raise ValueError(f"{path} has no rows below its header.")
    return [[table.number(row, name).value for name in names] for row in table.rows]


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), max_rows: int = MAX_ROWS
) -> Table:
    """Reads the table whose header holds the `required` names, in any order and letter case."""
    lines = io.StringIO(read_text(path, MAX_BYTES)).readlines()
    start, delimiter, columns = _find_header(path, lines, required, optional)
    wanted = [name for name in (*required, *optional) if name in columns]
    table = Table(path, [name for name in columns if name], wanted, {}, delimiter)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    row = start
    try:
        for row, raw in enumerate(reader, start + 1):
            cells = [_unescaped(cell.strip()) for cell in raw]
            is_comment = cells and cells[0].startswith("# ") and not any(cells[1:])
            if not any(cells) or is_comment or _named(cells, table.columns) == columns:
                continue
            if any(cells[len(columns) :]):
                raise table.error(
                    row,
                    f"it has {len(cells)} cells, but the header has {len(columns)}. "
                    f"A number or a text that holds a {delimiter!r} needs quotes",
                )
            if len(table.rows) == max_rows:
                raise ValueError(f"{path} has more rows than the limit of {max_rows:,}.")
            cells += [""] * (len(columns) - len(cells))
            table.rows[row] = {n: cell for n, cell in zip(columns, cells, strict=False) if n}
    except csv.Error as error:
        raise table.error(row + 1, f"it is not valid CSV ({error})") from None
    return table


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a UTF-8 file. Other bytes do no harm in a comment or an unused column."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise ValueError(f"{path} could not be read: {error.strerror}.") from None
    if len(text) > max_bytes:
        raise ValueError(f"{path} is larger than the limit of {max_bytes >> 20} MB.")
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text. Save it as plain text or CSV, in UTF-8.")
    return text


def add_output_option(parser: argparse.ArgumentParser) -> None:
    """Adds `--output`, the argument of `table_writer`."""
    parser.add_argument("-o", "--output", type=Path, help="a new CSV file (default: print it)")


@contextmanager
def table_writer(path: Path | None) -> Iterator[Callable[[Iterable[Sequence[Any]]], None]]:
    """Gives a function that writes rows to standard output, or to a file that must be new.

    The file is made first, so that a bad path stops a command before it changes anything.
    """
    if path is None:
        yield lambda rows: _write(sys.stdout, rows)
        return
    if path.exists():
        raise ValueError(f"{path} exists, and may hold results. Remove it or choose another name.")
    with open(path, "x", encoding="utf-8", newline="") as file:
        try:
            yield lambda rows: _write(file, rows)
        except BaseException:
            path.unlink()
            raise


def _write(file: Any, rows: Iterable[Sequence[Any]]) -> None:
    # Quoted, a text stays in one cell even where a spreadsheet splits at semicolons.
    for row in rows:
        risky = any(isinstance(cell, str) and set(cell) & set(";\t\r") for cell in row)
        quoting: Any = csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL
        csv.writer(file, lineterminator="\n", quoting=quoting).writerow(map(_escaped, row))


def _escaped(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip(" \n").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _named(cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """`cells`, respelled wherever one differs from exactly one absent name in case alone."""
    absent = [name for name in names if name not in cells]
    respelled = []
    for cell in cells:
        alike = [name for name in absent if name.casefold() == cell.casefold()]
        respelled.append(alike[0] if len(alike) == 1 and cell not in names else cell)
    return respelled


def _find_header(
    path: Path, lines: Sequence[str], required: Sequence[str], optional: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The header's row number, the delimiter, and the columns."""
    known = [*required, *optional]
    candidates = []
    for row, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        # A single column ties, and so counts as tab-separated, which implies no decimal mark.
        for delimiter in "\t;,|":
            reader = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
            cells = [_unescaped(cell.strip()) for cell in next(reader)]
            candidates.append((row, delimiter, _named(cells, known)))
    row, delimiter, columns = max(
        candidates, key=lambda found: len({*found[2]} & {*known}), default=(1, ",", [])
    )
    if missing := [name for name in required if name not in columns]:
        hint = " Save it as UTF-8." if "\ufffd" in "".join(lines[:_MOST_TITLE_LINES]) else ""
        raise ValueError(
            f"{path}, row {row}: the header lacks the columns {missing}; "
            f"it has {[name[:40] for name in columns[:60]]}.{hint}"
        )
    if twice := [name for name in known if columns.count(name) > 1]:
        raise ValueError(f"{path}, row {row}: the header has the column {twice[0]!r} twice.")
    return row, delimiter, columns
