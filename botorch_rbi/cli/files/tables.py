"""Tables, read as people and spreadsheets save them and written so that text stays text."""

import argparse
import csv
import io
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from botorch_rbi.cli.files.header import Header, is_unit, respelled, without_units
from botorch_rbi.cli.files.numbers import NO_VALUE, Number, NumberFormat
from botorch_rbi.cli.files.records import FORMULA_STARTS, Records, read_records
from botorch_rbi.cli.files.summaries import label_of, summary_rows

MAX_ROWS = 200_000

Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Table:
    """The text of a table.

    Attributes:
        columns: The header. A column that was asked for has the spelling that was asked for.
        wanted: The columns that were asked for. Others have no say in how numbers are read.
        rows: For each row's number in the file, its cells by column.
        ranges: Where the values of some columns are expected.
    """

    path: Path
    columns: list[str]
    wanted: list[str]
    rows: dict[int, dict[str, str]]
    delimiter: str
    ranges: Ranges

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

    def number_if_any(self, row: int, column: str) -> Number | None:
        """The number in a cell that may as well hold a note, a date or nothing."""
        with suppress(KeyError, ValueError):
            return self._format.read(self.rows[row][column])
        return None

    @cached_property
    def _format(self) -> NumberFormat:
        cells = (row[name] for row in self.rows.values() for name in self.wanted)
        numbers = NumberFormat(cells, self.delimiter)
        for name in filter(self.ranges.__contains__, self.wanted):
            numbers.consult_range((row[name] for row in self.rows.values()), *self.ranges[name])
        return numbers


def read_numbers(
    path: Path, names: Sequence[str], missing: bool = False, ranges: Ranges | None = None
) -> list[list[float]]:
    """The columns `names` of a table, row by row.

    Args:
        path: A text file or a workbook.
        names: The columns to read.
        missing: Whether a cell may be empty, or say `NaN`, `n/a`, `-` or the like. It then gives
            NaN, and a row of such cells is left out.
        ranges: Where some columns' values are expected, which can tell 2.125 from 2125.
    """
    table = read_table(path, names, ranges=ranges)

    def value(row: int, name: str) -> float:
        cell = table.rows[row][name]
        is_gap = missing and (not cell.strip("-–—") or NO_VALUE.fullmatch(cell))
        return math.nan if is_gap and "inf" not in cell.lower() else table.number(row, name).value

    rows = [[value(row, name) for name in names] for row in table.rows]
    if not (rows := [row for row in rows if not all(map(math.isnan, row))]):
        raise ValueError(f"{path} has no rows below its header.")
    return rows


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    max_rows: int = MAX_ROWS,
    ranges: Ranges | None = None,
) -> Table:
    """The rows of data under the header that holds the `required` names, in any order."""
    names = [*required, *optional]
    header, records = read_records(path, required, names)
    if missing := [name for name in required if name not in header.columns]:
        hint = "" if "".join(header.columns).isascii() else " If letters are garbled, use UTF-8."
        raise ValueError(
            f"{path}, row {header.row}: the header lacks the columns {missing}; "
            f"it has {[name[:40] for name in header.columns[:60]]}.{hint}"
        )
    if twice := [name for name in names if header.columns.count(name) > 1]:
        raise ValueError(f"{path}, row {header.row}: the header has the column {twice[0]!r} twice.")
    columns = without_units(header.columns, names)
    wanted = [name for name in names if name in columns]
    table = Table(path, [*filter(None, columns)], wanted, {}, header.delimiter, ranges or {})
    _fill(table, header, columns, records, max_rows)
    return table


def _fill(
    table: Table, header: Header, columns: Sequence[str], records: Records, max_rows: int
) -> None:
    """Gives `table` the records that are data."""
    labels: dict[int, str] = {}
    set_apart: set[int] = set()
    last_row, last_was_text = header.row, False
    for row, cells in records:
        if _is_remark(cells) or _repeats(header, cells, table.wanted):
            continue
        named = dict.fromkeys(table.columns, "") | dict(zip(columns, cells, strict=False))
        named.pop("", None)
        if row <= header.row + 2 and not table.rows and _are_units(named, table.wanted):
            continue
        if label := label_of([cell for cell in cells if cell != named.get("reason")]):
            labels[row] = label
        _check_length(table, row, cells, len(columns))
        if len(table.rows) == max_rows:
            raise ValueError(f"{table.path} has more rows than the limit of {max_rows:,}.")
        table.rows[row] = named
        is_text = cells[0][:1].isalpha()
        if row > last_row + 1 or (is_text and not last_was_text):
            set_apart.add(row)
        last_row, last_was_text = row, is_text
    if summaries := summary_rows(table, labels, set_apart):
        warnings.warn(f"{table.path}: left out the rows {summaries}, a summary.", stacklevel=1)
    for row in summaries:
        del table.rows[row]


def _is_remark(cells: Sequence[str]) -> bool:
    """Whether a row is empty, a comment, or the fence of a block of code."""
    if not any(cells):
        return True
    has_numbers = any(re.match(r"[+-]?[.,]?\d", cell) for cell in cells[1:])
    return bool(re.match(r"#+( |$)(?<!###)|```", cells[0])) and not has_numbers


def _repeats(header: Header, cells: Sequence[str], names: Sequence[str]) -> bool:
    first = header.columns.index(names[0])
    could = len(cells) > first and not cells[first][:1].isdigit() and cells[first][:1] != "-"
    return could and respelled(cells, names) == header.columns


def _are_units(cells: Mapping[str, str], names: Sequence[str]) -> bool:
    given = [cells[name] for name in names if cells[name]]
    return bool(given) and all(is_unit(cell) and not NO_VALUE.fullmatch(cell) for cell in given)


def _check_length(table: Table, row: int, cells: Sequence[str], length: int) -> None:
    count = f"it has {len(cells)} cells, but the header has {length}"
    if table.delimiter == " " and len(cells) != length:
        raise table.error(row, f"{count}. Between spaces, each cell must be one word")
    if any(cells[length:]):
        raise table.error(
            row, f"{count}. A number or a text that holds a {table.delimiter!r} needs quotes"
        )


def add_output_option(parser: argparse.ArgumentParser) -> None:
    """Adds `--output`, the argument of `table_writer`."""
    parser.add_argument("-o", "--output", type=Path, help="a new CSV file (default: print it)")


@contextmanager
def table_writer(path: Path | None) -> Iterator[Callable[[Iterable[Sequence[Any]]], None]]:
    """Gives a function that writes rows to standard output, or to a file that must be new.

    The file is made first, so that a bad path stops a command before it changes anything.
    """
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Any name must survive `> points.csv`.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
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
    is_formula = isinstance(cell, str) and cell.lstrip(" \n").startswith(FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
