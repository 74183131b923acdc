"""Numbers as spreadsheets write them: with a decimal point or comma, and perhaps in groups."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

_SPELLINGS = {
    mark: re.compile(
        rf"(?P<whole>[+-]?(?:\d*|[1-9]\d{{0,2}}(?P<gap>[{group}'’ \xa0\u202f])"
        rf"(?:\d{{2,3}}(?P=gap))*\d{{3}}))"
        rf"(?:[{mark}](?P<fraction>\d*))?(?:[eEdD](?P<power>[+-]?\d{{1,3}}))?",
        re.ASCII,
    )
    for mark, group in [(".", ","), (",", ".")]
}


class Number(NamedTuple):
    """A value, and the size of its last written digit."""

    value: float
    resolution: float


class NumberFormat:
    """Reads the numbers of one table, whose cells together settle what a comma or a point means."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        self._delimiter = delimiter
        self._decimal_marks: set[str] = set()
        self._group_marks: set[str] = set()
        for cell in cells:
            if len(matches := _matches(cell)) == 1:
                [(mark, match)] = matches.items()
                self._decimal_marks.add(mark)
                self._group_marks.add(match["gap"])

    def read(self, cell: str) -> Number | None:
        """The number in `cell`, or None if it holds none. Raises ValueError if it is ambiguous."""
        readings = {mark: _number(match) for mark, match in _matches(cell).items()}
        if len(set(readings.values())) > 1:
            mark = self._decimal_mark_of(cell)
            if mark is None:
                small, large = sorted(number.value for number in readings.values())
                raise ValueError(
                    f"{cell!r} could mean {small:g} or {large:g}. Save the numbers without "
                    "thousands separators, or with other than three decimals"
                )
            return readings[mark]
        number = next(iter(readings.values()), None)
        return number if number and math.isfinite(number.value) else None

    def _decimal_mark_of(self, cell: str) -> str | None:
        """For a cell like 1,234 or 1.234."""
        own, other = (",", ".") if "," in cell else (".", ",")
        if not self._decimal_marks:
            return own if (own == ",") == (self._delimiter == ";") else None
        if self._decimal_marks == {own}:
            return own
        if self._decimal_marks == {other} and own in {*self._group_marks, self._delimiter}:
            return other
        return None


def _matches(cell: str) -> dict[str, re.Match[str]]:
    text = cell.replace("−", "-")
    matches = {mark: spelling.fullmatch(text) for mark, spelling in _SPELLINGS.items()}
    return {
        mark: m for mark, m in matches.items() if m and (m["whole"].strip("+-") or m["fraction"])
    }


def _number(match: re.Match[str]) -> Number:
    whole = match["whole"].replace(match["gap"], "") if match["gap"] else match["whole"]
    fraction, power = match["fraction"] or "", int(match["power"] or 0)
    # The zeros of 40100 may stand for digits that were rounded away.
    places = len(fraction) or (len(whole.rstrip("0")) - len(whole) if whole.strip("+-0") else 0)
    return Number(float(f"{whole}.{fraction}0e{power}"), float(f"1e{power - places}"))
