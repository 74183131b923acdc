"""The results in a table: for each row, its point and what became of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from botorch_rbi.cli.files.header import BOOKKEEPING
from botorch_rbi.cli.files.numbers import NO_VALUE, Number
from botorch_rbi.cli.files.tables import Ranges, read_table
from botorch_rbi.simulators.outcome import variance_name
from botorch_rbi.study.limits import MAX_POINTS

# What people and schedulers call a run, as its state or in place of its result.
_FAILED = re.compile(
    r"(fail(ed|ure)?|err(or)?|crash(ed)?|abort(ed)?|diverged|killed|timed?[ _-]?out"
    r"|(not|non|un)[ _-]?converged|out[ _-]of[ _-]memory)(\W.*)?",
    re.IGNORECASE,
)
_DONE = re.compile(
    r"|done|ok|pending|success(ful)?|succeeded|completed?|finished|converged|pass(ed)?", re.I
)
_NO_RESULT = re.compile(r"retracted|incomplete|inapplicable|running|queued|cancell?ed", re.I)


@dataclass
class Line:
    """A row of the file that holds a result or a failure."""

    row: int
    id: int | None
    inputs: dict[str, Number]
    outputs: dict[str, Number]
    failure: str | None


class Results:
    """The results in a table.

    Attributes:
        lines: The rows with a result or a failure.
        num_blank: How many rows have neither yet.
    """

    def __init__(
        self,
        path: Path,
        input_names: Sequence[str],
        output_names: Sequence[str],
        constants: Mapping[str, float],
        ranges: Ranges,
    ) -> None:
        self._inputs, self._outputs, self._constants = input_names, output_names, constants
        self._variances = [variance_name(name) for name in output_names]
        optional = [*input_names, *constants, *self._variances, *BOOKKEEPING]
        self.table = table = read_table(path, output_names, optional, 2 * MAX_POINTS, ranges)
        missing = [name for name in input_names if name not in table.columns]
        if missing and "id" not in table.columns:
            raise ValueError(f"{path}: the header has no column 'id', and lacks {missing}.")
        self._others = [n for n in table.columns if n not in {*optional, *output_names}]
        lines = [self._line(row) for row in table.rows]
        self.lines = [line for line in lines if line]
        self.num_blank = len(lines) - len(self.lines)

    def _line(self, row: int) -> Line | None:
        table, cells = self.table, self.table.rows[row]
        if _NO_RESULT.fullmatch(cells.get("state", "")):
            return None
        failure = self._failure(row)
        if not failure and not any(cells[name] for name in self._outputs):
            return None
        self._check_constants(row)
        if failure and all(table.number_if_any(row, name) for name in self._outputs):
            # A row that has all of its outputs would count as done.
            return Line(row, *self._point(row), {}, failure)

        needed = [] if failure else [*self._outputs, *filter(cells.get, self._variances)]
        outputs = {name: table.number(row, name) for name in needed}
        if negative := [n for n in self._variances if n in outputs and outputs[n].value < 0]:
            raise table.error(row, f"the column {negative[0]!r} is negative")
        for name in [*self._outputs, *self._others]:
            if number := table.number_if_any(row, name):
                outputs[name] = number
        return Line(row, *self._point(row), outputs, failure)

    def _failure(self, row: int) -> str | None:
        """Why the run failed, if it did."""
        cells = self.table.rows[row]
        state, reason = cells.get("state", ""), cells.get("reason", "")
        for name in self._outputs:
            if NO_VALUE.fullmatch(cells[name]) or _FAILED.fullmatch(cells[name]):
                return reason or f"the output {name!r} is {cells[name]}"
        if _FAILED.fullmatch(state):
            return reason or f"told as {state.lower()}"
        has_values = any(cells[name] for name in self._outputs)
        if has_values and not _DONE.fullmatch(state):
            raise self.table.error(
                row,
                f"the state {state[:40]!r} could mean a success or a failure. Write 'done' or "
                "'failed', or rename the column",
            )
        status = next((cells[name] for name in self._others if name.lower() == "status"), "")
        if not _FAILED.fullmatch(status):
            return None
        if has_values:
            raise self.table.error(
                row,
                f"it has a result, but its status is {status[:40]!r}. If the run failed, call that "
                "column 'state'; if the design did, give it any other name",
            )
        return reason or f"told as {status.lower()}"

    def _check_constants(self, row: int) -> None:
        for name, value in self._constants.items():
            if self.table.rows[row].get(name):
                number = self.table.number(row, name)
                if abs(number.value - value) > number.rounding:
                    raise self.table.error(
                        row, f"it has {name} = {number.value:.8g}, but the constant is {value}"
                    )

    def _point(self, row: int) -> tuple[int | None, dict[str, Number]]:
        # Old runs may have labels of their own.
        number = self.table.number_if_any(row, "id")
        id = int(number.value) if number and number.value.is_integer() else None
        cells = self.table.rows[row]
        given = [name for name in self._inputs if cells.get(name) or (name in cells and not id)]
        return id, {name: self.table.number(row, name) for name in given}
