"""Telling a study the results in a CSV file: all of them or none, and each only once."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from botorch_rbi.cli.files.numbers import Number
from botorch_rbi.cli.files.study_file import BOOKKEEPING
from botorch_rbi.cli.files.tables import Table, read_table
from botorch_rbi.simulators.outcome import Outcome, variance_name
from botorch_rbi.study.limits import MAX_POINTS
from botorch_rbi.study.rows import Row
from botorch_rbi.study.storage import Store

# What people, programs and spreadsheets write in place of the result of a run that failed.
_FAILURE = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|none|null|fail(ed)?|error|#[\w/]+[!?]?", re.I)
# Without an id to go by, values are the same only if they agree to three digits or more.
_COARSEST_ROUNDING = 5e-3


@dataclass
class Line:
    """A row of the file that holds a result or a failure."""

    row: int
    id: int | None
    inputs: dict[str, Number]
    outputs: dict[str, Number]
    failure: str | None


class Results:
    """The results in a CSV file.

    Attributes:
        lines: The rows with a result or a failure.
        num_blank: How many rows have neither yet.
    """

    def __init__(self, path: Path, input_names: Sequence[str], output_names: Sequence[str]) -> None:
        self._inputs, self._outputs = input_names, output_names
        self._variances = [variance_name(name) for name in output_names]
        optional = [*input_names, *self._variances, *BOOKKEEPING]
        self._table = table = read_table(path, output_names, optional, max_rows=2 * MAX_POINTS)
        missing = [name for name in input_names if name not in table.columns]
        if missing and "id" not in table.columns:
            raise ValueError(f"{path}: the header has no column 'id', and lacks {missing}.")
        self._others = [n for n in table.columns if n not in {*optional, *output_names}]
        lines = [self._line(table, row) for row in table.rows]
        self.lines = [line for line in lines if line]
        self.num_blank = len(lines) - len(self.lines)

    def tell(self, store: Store) -> list[Line]:
        """Commits the lines that the study does not hold yet, and returns them."""
        with store.transaction():
            rows = store.rows()
            asked = {line.row: self._asked_row(line, rows) for line in self.lines}
            finished = _Finder([row for row in rows if row.finished], self._inputs, self._outputs)
            pending = _Finder([row for row in rows if row.state == "pending"], self._inputs, [])
            new = [line for line in self.lines if not finished.take(line)]
            # A second line with an id is a replicate, if the file also holds the first result.
            restated = self._ids_except(new)
            for line in new:
                row = asked[line.row]
                self._refuse_doubtful(line, row, rows, restated)
                row = row or pending.take(line)
                inputs = row.inputs if row else _values(line.inputs)
                outcome = Outcome(_values(line.outputs), line.failure)
                store.finish(row.id if row else None, inputs, outcome)
        return new

    def _ids_except(self, lines: Sequence[Line]) -> set[int | None]:
        excluded = {line.row for line in lines}
        return {line.id for line in self.lines if line.row not in excluded}

    def _line(self, table: Table, row: int) -> Line | None:
        cells = table.rows[row]
        state, reason = cells.get("state", "").lower(), cells.get("reason", "")
        failed = [name for name in self._outputs if _FAILURE.fullmatch(cells[name])]
        failure = None
        if failed:
            failure = reason or f"the output {failed[0]!r} is {cells[failed[0]]}"
        elif state == "failed" and not all(cells[name] for name in self._outputs):
            failure = reason or "told as failed"
        elif state == "failed":
            return Line(row, *self._point(table, row), {}, reason or "told as failed")
        if state in ("retracted", "incomplete"):
            return None
        if not failure and not any(cells[name] for name in self._outputs):
            return None

        needed = [] if failure else [*self._outputs, *filter(cells.get, self._variances)]
        outputs = {name: table.number(row, name) for name in needed}
        if negative := [n for n in self._variances if n in outputs and outputs[n].value < 0]:
            raise table.error(row, f"the column {negative[0]!r} is negative")
        for name in [*self._outputs, *self._others]:
            with suppress(ValueError):  # Notes, dates and the like.
                outputs[name] = table.number(row, name)
        return Line(row, *self._point(table, row), outputs, failure)

    def _point(self, table: Table, row: int) -> tuple[int | None, dict[str, Number]]:
        id = None
        with suppress(KeyError, ValueError):  # Old runs may have labels of their own.
            if (value := table.number(row, "id").value).is_integer():
                id = int(value)
        cells = table.rows[row]
        given = [name for name in self._inputs if cells.get(name) or (name in cells and not id)]
        return id, {name: table.number(row, name) for name in given}

    def _asked_row(self, line: Line, rows: Sequence[Row]) -> Row | None:
        """The row that the line's id and inputs point to, whose exact inputs it then takes."""
        row = _row_with_id(line, rows)
        if row and not _differences(line, row):
            line.inputs = {name: Number(value, 0.0) for name, value in row.inputs.items()}
            return row
        if row is None and len(line.inputs) < len(self._inputs):
            id = self._table.rows[line.row]["id"]
            raise self._table.error(line.row, f"no point has the id {id!r}, and inputs are missing")
        if row and len(line.inputs) < len(self._inputs):
            raise self._mismatch(line, row)
        return None

    def _refuse_doubtful(
        self, line: Line, row: Row | None, rows: Sequence[Row], restated: set[int | None]
    ) -> None:
        namesake = _row_with_id(line, rows)
        if row is None and namesake and namesake.origin != "told":
            raise self._mismatch(line, namesake)
        if row and row.state == "done" and row.id not in restated:
            held = {name: row.outputs[name] for name in self._outputs}
            raise self._table.error(
                line.row,
                f"the id {row.id} already has the result {held}. For a replicate, leave the id "
                f"empty; for a correction, retract {row.id} first",
            )

    def _mismatch(self, line: Line, row: Row) -> ValueError:
        name = _differences(line, row)[0]
        return self._table.error(
            line.row,
            f"the id {row.id} has {name} = {row.inputs[name]:.8g}, not "
            f"{line.inputs[name].value:.8g}. If this is another point, leave the id empty",
        )


class _Finder:
    """Hands out each of some rows once, to a line that restates it up to rounding."""

    def __init__(self, rows: Sequence[Row], inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self._rows, self._names = rows, [*inputs, *outputs]
        cells = [[{**r.inputs, **r.outputs}.get(n, np.nan) for n in self._names] for r in rows]
        self._values = np.array(cells, dtype=float).reshape(len(rows), len(self._names))
        self._free = np.ones(len(rows), dtype=bool)

    def take(self, line: Line) -> Row | None:
        numbers = {**line.inputs, **line.outputs}
        value, resolution = np.array([numbers.get(n, (np.nan, 0.0)) for n in self._names]).T
        slack = np.minimum(0.501 * resolution, _COARSEST_ROUNDING * abs(value)) + 1e-14 * abs(value)
        gap = abs(self._values - value)
        same = (gap <= slack) | (np.isnan(self._values) & np.isnan(value))
        found = np.flatnonzero(self._free & same.all(axis=1))
        if not len(found):
            return None
        closest = found[np.nansum(gap[found] / (slack + 1e-300), axis=1).argmin()]
        self._free[closest] = False
        return self._rows[closest]


def _row_with_id(line: Line, rows: Sequence[Row]) -> Row | None:
    return rows[line.id - 1] if line.id and 0 < line.id <= len(rows) else None


def _differences(line: Line, row: Row) -> list[str]:
    """The inputs in which `line` departs from `row` by more than rounding can explain."""
    return [
        name
        for name, (value, resolution) in line.inputs.items()
        if abs(value - row.inputs[name]) > 0.999 * resolution + 1e-6 * abs(value)
    ]


def _values(numbers: dict[str, Number]) -> dict[str, float]:
    return {name: number.value for name, number in numbers.items()}
