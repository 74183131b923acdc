"""Telling a study the results in a table: all of them or none, and each only once."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from botorch_rbi._utils.ranges import far_outside
from botorch_rbi.cli.files.numbers import Number
from botorch_rbi.cli.files.results import Line, Results
from botorch_rbi.cli.files.tables import Table
from botorch_rbi.simulators.outcome import Outcome
from botorch_rbi.study.matching import answered, points_of, served_bounds
from botorch_rbi.study.rows import Row, select
from botorch_rbi.study.storage import Store


@dataclass
class Told:
    """What a table changed: the lines that were new, and the rows that gained further outputs."""

    added: list[Line]
    amended: list[int] = field(default_factory=list)


def tell(results: Results, store: Store) -> Told:
    """Commits what the study does not hold yet."""
    table, names = results.table, store.input_names
    with store.transaction():
        rows = store.rows()
        asked = {line.row: _asked_row(table, line, rows, names) for line in results.lines}
        lines = [_at(line, asked[line.row], names) for line in results.lines]
        finished = _Finder(select(rows, "done", "failed", "incomplete"), store)
        held = {line.row: row for line in lines if (row := finished.take(line))}
        told = Told([line for line in lines if line.row not in held])
        for line in lines:
            if line.row in held and _amend(table, store, line, held[line.row]):
                told.amended.append(held[line.row].id)

        restated = {row.id for row in held.values()}
        # A second line with an id is a replicate, if the file also holds the first result.
        restated_ids = {line.id for line in lines if line.row in held}
        for line in told.added:
            _refuse_doubtful(table, line, asked[line.row], rows, restated_ids)
        _review_retracted(table, told.added, store, [r for r in rows if r.id not in restated])

        ranges = [table.ranges.get(name, (np.nan, np.nan)) for name in names]
        bounds = served_bounds(np.transpose(ranges), rows, names)
        unasked = [line for line in told.added if not asked[line.row]]
        claimed = {row.id for row in asked.values() if row}
        pending = [row for row in select(rows, "pending") if row.id not in claimed]
        asked |= _answers(unasked, pending, names, bounds)
        for line in told.added:
            row = asked[line.row]
            exact = _at(line, row, names) if row and not _differences(line, row) else line
            outcome = Outcome(_values(line.outputs), line.failure)
            store.finish(row.id if row else None, _values(exact.inputs), outcome)
        if remark := far_outside(_cells(unasked, names)[0], names, bounds, str(table.path)):
            warnings.warn(remark, stacklevel=1)
    return told


def _asked_row(table: Table, line: Line, rows: Sequence[Row], names: Sequence[str]) -> Row | None:
    """The row that the line's id and inputs point to."""
    row = _row_with_id(line, rows)
    if row and not _differences(line, row):
        return row
    if row is None and len(line.inputs) < len(names):
        id = table.rows[line.row]["id"]
        raise table.error(line.row, f"no point has the id {id!r}, and inputs are missing")
    if row and len(line.inputs) < len(names):
        raise _mismatch(table, line, row)
    return None


def _at(line: Line, row: Row | None, names: Sequence[str]) -> Line:
    """`line` with the exact inputs of `row`."""
    return replace(line, inputs={n: Number(row.inputs[n], 0.0) for n in names}) if row else line


def _answers(
    lines: Sequence[Line], pending: Sequence[Row], names: Sequence[str], bounds: np.ndarray
) -> dict[int, Row]:
    (points, rounding), (lower, upper) = _cells(lines, names), bounds
    pairs = answered(
        points, points_of(pending, names), lambda x: (x - lower) / (upper - lower), rounding
    )
    return {lines[answer].row: pending[question] for answer, question in pairs.items()}


def _amend(table: Table, store: Store, line: Line, row: Row) -> bool:
    """Gives `row` the outputs that only its line has, and says whether there were any."""
    for name in line.outputs.keys() & row.outputs.keys():
        if abs(line.outputs[name].value - row.outputs[name]) > line.outputs[name].rounding:
            warnings.warn(
                f"{table.path}: the column {name!r} differs from what was told before, which "
                "stays. To correct rows, retract them first.",
                stacklevel=1,
            )
    if further := {n: number.value for n, number in line.outputs.items() if n not in row.outputs}:
        store.amend(row.id, further)
    return bool(further)


def _refuse_doubtful(
    table: Table, line: Line, row: Row | None, rows: Sequence[Row], restated: set[int | None]
) -> None:
    namesake = _row_with_id(line, rows)
    if row is None and namesake and namesake.origin != "told":
        raise _mismatch(table, line, namesake)
    if row and row.state == "inapplicable":
        raise table.error(line.row, f"the id {row.id} belongs to other constants: {row.reason}")
    if row and row.state == "done" and row.id not in restated:
        held = {name: value for name, value in row.outputs.items() if name in table.wanted}
        raise table.error(
            line.row,
            f"the id {row.id} already has the result {held}. For a replicate, leave the id "
            f"empty; for a correction, retract {row.id} first",
        )


def _review_retracted(
    table: Table, lines: Sequence[Line], store: Store, rows: Sequence[Row]
) -> None:
    """A retracted result counts again if it is told again, unless it has been corrected since."""
    retracted = _Finder([row for row in select(rows, "retracted") if row.finished], store)
    revived = {line.row: old for line in lines if (old := retracted.take(line))}
    for number, old in revived.items():
        if later := [
            r.id for r in select(rows, "done") if r.inputs == old.inputs and r.id > old.id
        ]:
            raise table.error(
                number,
                f"this result was retracted as the id {old.id}, and the id {later[0]} has another. "
                "Delete the row, or give it the state 'retracted'",
            )
    if revived:
        warnings.warn(
            f"{table.path}: the rows {list(revived)} had been retracted, and now count again. "
            "To leave a row out, give it the state 'retracted'.",
            stacklevel=1,
        )


def _mismatch(table: Table, line: Line, row: Row) -> ValueError:
    name = _differences(line, row)[0]
    return table.error(
        line.row,
        f"the id {row.id} has {name} = {row.inputs[name]:.8g}, not "
        f"{line.inputs[name].value:.8g}. If this is another point, leave the id empty",
    )


class _Finder:
    """Hands out each of some rows once, to a line that restates it up to rounding."""

    def __init__(self, rows: Sequence[Row], store: Store) -> None:
        self._rows, self._names = rows, [*store.input_names, *store.output_names]
        cells = [[{**r.outputs, **r.inputs}.get(n, np.nan) for n in self._names] for r in rows]
        self._values = np.array(cells, dtype=float).reshape(len(rows), len(self._names))
        # An incomplete row lacks outputs that a line may bring.
        incomplete = np.array([row.state == "incomplete" for row in rows], dtype=bool)
        self._open = np.isnan(self._values) & incomplete[:, None]
        self._free = np.ones(len(rows), dtype=bool)

    def take(self, line: Line) -> Row | None:
        [value], [slack] = _cells([line], self._names)
        gap = abs(self._values - value)
        same = (gap <= slack) | (np.isnan(self._values) & np.isnan(value)) | self._open
        found = np.flatnonzero(self._free & same.all(axis=1))
        if not len(found):
            return None
        closest = found[np.nansum(gap[found] / (slack + 1e-300), axis=1).argmin()]
        self._free[closest] = False
        return self._rows[closest]


def _cells(lines: Sequence[Line], names: Sequence[str]) -> np.ndarray:
    """`2 x lines x names` values and their rounding, with NaN where a line has none."""
    absent = Number(np.nan, np.nan)
    numbers = [(line.inputs | line.outputs).get(n, absent) for line in lines for n in names]
    cells = [[number.value for number in numbers], [number.rounding for number in numbers]]
    return np.reshape(cells, (2, len(lines), len(names)))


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
