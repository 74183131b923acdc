"""Numbers as spreadsheets write them: with a decimal point or comma, and perhaps in groups."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

_SPELLINGS = {
    mark: re.compile(
        rf"(?P<whole>[+-]?(?:\d*|[1-9]\d{{0,2}}(?P<gap>[{group}'’ \xa0\u202f])"
        rf"(?:\d{{2,3}}(?P=gap))*\d{{3}}))"
        rf"(?:[{mark}](?P<fraction>\d*))?"
        # Nobody groups digits before an exponent. Fortran drops its letter if it has three digits.
        r"(?(gap)|(?:(?:[eEdD]|(?(fraction)(?=[+-]\d{3})|(?!)))(?P<power>[+-]?\d{1,3}))?)",
        re.ASCII,
    )
    for mark, group in [(".", ","), (",", ".")]
}
# What people, programs and spreadsheets write where there is no value. Errors such as #REF! and
# #NAME? are not among them: those are mistakes in a formula.
NO_VALUE = re.compile(
    r"[+-]?(nan|inf|infinity)|n[/.]?a\.?|<na>|none|null|#(n/a|nv|div/0!|num!|zahl!)", re.IGNORECASE
)


class StoredNumber(str):
    """A workbook's numeric cell, whose point is a decimal point in any language."""


class Number(NamedTuple):
    """A value, and the size of its last written digit."""

    value: float
    resolution: float

    @property
    def rounding(self) -> float:
        """How far another value may lie and be the same. They must agree to three digits."""
        return min(0.501 * self.resolution, 5e-3 * abs(self.value)) + 1e-14 * abs(self.value)


class NumberFormat:
    """Reads the numbers of one table, whose cells together settle what a comma or a point means."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        self._delimiter = delimiter
        self._decimal_marks: set[str] = set()
        self._group_marks: set[str] = set()
        for cell in cells:
            if not isinstance(cell, StoredNumber) and len(matches := _matches(cell)) == 1:
                [(mark, match)] = matches.items()
                self._decimal_marks.add(mark)
                self._group_marks.add(match["gap"])

    def consult_range(self, cells: Iterable[str], lower: float, upper: float) -> None:
        """Lets a column's range settle an open case: in 1 to 4, the cell 2.125 is no 2125."""
        for cell in () if self._decimal_marks else cells:
            readings = {mark: _number(match).value for mark, match in _matches(cell).items()}
            mark = "," if "," in cell else "."
            fits = len(set(readings.values())) > 1 and lower <= readings[mark] <= upper
            if fits and max(map(abs, readings.values())) > 10 * max(-lower, upper):
                self._decimal_marks.add(mark)

    def read(self, cell: str) -> Number | None:
        """The number in `cell`, or None if it holds none. Raises ValueError if it is ambiguous."""
        readings = {mark: _number(match) for mark, match in _matches(cell).items()}
        if len(set(readings.values())) > 1:
            mark = self._decimal_mark_of(cell)
            if mark is None:
                small, large = sorted(number.value for number in readings.values())
                raise ValueError(
                    f"{cell!r} could mean {small:g} or {large:g}. Save the numbers without "
                    f"thousands separators or, if it is {small:g}, write it as {cell}0"
                )
            return readings[mark]
        number = next(iter(readings.values()), None)
        return number if number and math.isfinite(number.value) else None

    def _decimal_mark_of(self, cell: str) -> str | None:
        """For a cell like 1,234 or 1.234."""
        own, other = (",", ".") if "," in cell else (".", ",")
        if not self._decimal_marks:
            return own if (self._delimiter, own) in [(",", "."), (";", ",")] else None
        if self._decimal_marks == {own}:
            return own
        if self._decimal_marks == {other} and own in {*self._group_marks, self._delimiter}:
            return other
        return None


def _matches(cell: str) -> dict[str, re.Match[str]]:
    text = cell.replace("−", "-")
    marks = "." if isinstance(cell, StoredNumber) else ".,"
    matches = {mark: _SPELLINGS[mark].fullmatch(text) for mark in marks}
    return {
        mark: m for mark, m in matches.items() if m and (m["whole"].strip("+-") or m["fraction"])
    }


def _number(match: re.Match[str]) -> Number:
    whole = match["whole"].replace(match["gap"], "") if match["gap"] else match["whole"]
    fraction, power = match["fraction"] or "", int(match["power"] or 0)
    # The zeros of 40100 may stand for digits that were rounded away.
    places = len(fraction) or (len(whole.rstrip("0")) - len(whole) if whole.strip("+-0") else 0)
    return Number(float(f"{whole}.{fraction}0e{power}"), float(f"1e{power - places}"))
