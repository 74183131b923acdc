"""Rows such as `Mean` and `Total`, which people put below their data and which are no data.

A label alone does not settle it, since a run may be called "mean" or a design "max". So the row's
numbers are compared with the statistic of the other rows.
"""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from botorch_rbi.cli.files.header import BOOKKEEPING

if TYPE_CHECKING:
    from botorch_rbi.cli.files.tables import Table

_WORDS = {
    "mean": r"mean|average|avg|mittel(wert)?|durchschnitt|moyenne|media|promedio",
    "median": r"m[eé]diane?",
    "sum": r"totals?|subtotal|sum|summe|gesamt|somme|suma",
    "sd": r"s ?d|std?(andard)? ?(dev(iation)?|abw(eichung)?)( ?[aps])?|std|sigma|[eé]cart type",
    "variance": r"var|variance|varianz",
    "count": r"count|anzahl|nombre|number of \w+",
    # These are as likely to be the names of cases.
    "min": r"min|minimum",
    "max": r"max|maximum",
    "n": r"n",
    "other": r"range|co?v|skew(ness)?|kurtosis|\d+ ?%",
}
_DOUBTFUL = ("min", "max", "n", "other")
_LABEL = re.compile(
    "(?:(?:grand|overall|sample) )?(?:"
    + "|".join(f"(?P<{statistic}>{words})" for statistic, words in _WORDS.items())
    + r")(?: values?| of .*| ?[(\[].*)?"
)
# So many of the last rows are checked even without a label that we know.
_LAST_ROWS = 12


def label_of(cells: Sequence[str]) -> str | None:
    """The statistic that one of `cells` names, if any does."""
    for cell in cells:
        if len(cell) < 40 and (cell[:1].isalpha() or cell[-1:] == "%"):
            words = " ".join(re.split(r"[\s.:=_-]+", cell.lower())).strip()
            if match := _LABEL.fullmatch(words):
                return match.lastgroup
    return None


def summary_rows(table: "Table", labels: dict[int, str], set_apart: set[int]) -> list[int]:
    """The rows at the end of `table` that summarise it.

    Args:
        table: All rows.
        labels: The statistic that a row names, for those that name one.
        set_apart: Rows that stand out by their place or their first cell.

    Raises:
        ValueError: A row may be a summary or data.
    """
    data = list(table.rows)
    summaries: list[int] = []
    while data and data[-1] in labels:
        summaries.insert(0, data.pop())
    if not data:
        return []
    summaries_sure = any(
        label_of([table.rows[row][name] for name in _numeric(table)])
        or _restates(table, row, data, [labels[row]])
        for row in summaries[-_LAST_ROWS:]
    )
    if not summaries_sure:
        # A label that several rows share is a category.
        named = list(labels.values())
        for row in summaries[-_LAST_ROWS:]:
            if labels[row] not in _DOUBTFUL and named.count(labels[row]) == 1:
                raise _doubt(table, row, labels[row])
        data, summaries = data + summaries, []

    first = {label: row for row, label in reversed(labels.items()) if row not in summaries}
    for label, row in first.items():
        above = [other for other in data if other < row and other not in labels]
        others = above or [other for other in data if other not in labels]
        if label not in _DOUBTFUL and len(others) > 2 and _restates(table, row, others, [label]):
            raise _doubt(table, row, label)
    for row in sorted(set_apart.intersection(data[-_LAST_ROWS:])):
        above = [other for other in data if other < row]
        if len(above) > 2 and _restates(table, row, above, ["mean", "sum", "sd"]):
            raise _doubt(table, row, "mean, sum or standard deviation")
    return summaries


def _restates(table: "Table", row: int, data: Sequence[int], statistics: Sequence[str]) -> bool:
    """Whether each number in `row` is one of the `statistics` of its column, up to rounding."""
    import numpy as np

    formulas: dict[str, Callable[[Any], list[Any]]] = {
        "mean": lambda x: [x.mean()],
        "median": lambda x: [np.median(x)],
        "sum": lambda x: [x.sum()],
        "sd": lambda x: [x.std(), x.std(ddof=min(1, len(x) - 1))],
        "variance": lambda x: [x.var(), x.var(ddof=min(1, len(x) - 1))],
        "count": lambda x: [len(x)],
        "n": lambda x: [len(x)],
        "min": lambda x: [x.min()],
        "max": lambda x: [x.max()],
        "other": lambda x: [],
    }
    compared = False
    for name in _numeric(table):
        if (stated := table.number_if_any(row, name)) is None:
            continue
        numbers = filter(None, (table.number_if_any(other, name) for other in data))
        if not len(column := np.array([number.value for number in numbers])):
            return False
        # The data may be shown rounded too, while the statistic comes from all their digits.
        slack = min(0.51 * stated.resolution, 0.05 * abs(stated.value)) + 1e-3 * column.std()
        values = [value for statistic in statistics for value in formulas[statistic](column)]
        if not np.isclose(values, stated.value, rtol=1e-9, atol=slack).any():
            return False
        compared = True
    return compared


def _numeric(table: "Table") -> list[str]:
    return [name for name in table.wanted if name not in BOOKKEEPING]


def _doubt(table: "Table", row: int, statistic: str) -> ValueError:
    return table.error(
        row,
        f"it may be the {statistic} of other rows, and no data. Delete it or, if it is data, "
        "label and place it like the others",
    )
