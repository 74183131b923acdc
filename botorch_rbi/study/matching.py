"""Which pending rows told points answer, and the bounds that they are held against.

`Study.tell` and the command `tell` both come here, so this needs no torch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from botorch_rbi.study.rows import Row

# A told point answers a pending one that it matches, in every input, to this share of the box.
_NEAR = 0.01


def points_of(rows: Sequence[Row], names: Sequence[str]) -> np.ndarray:
    """The `n x d` points of `rows`."""
    points = [[row.inputs[name] for name in names] for row in rows]
    return np.array(points, dtype=float).reshape(len(rows), len(names))


def served_bounds(bounds: Any, rows: Sequence[Row], names: Sequence[str]) -> np.ndarray:
    """The `2 x d` bounds, or NaN, widened to the points that the study has ever asked for."""
    known = np.vstack([bounds, points_of([row for row in rows if row.origin != "told"], names)])
    lower, upper = np.fmin.reduce(known), np.fmax.reduce(known)
    return np.where(lower < upper, [lower, upper], np.nan)


def answered(
    told: np.ndarray,
    pending: np.ndarray,
    to_unit: Callable[[np.ndarray], Any],
    rounding: np.ndarray | float = 0.0,
) -> dict[int, int]:
    """For each told point that answers a pending one, the index of that one. The nearest go first.

    Args:
        told: `n x d` points.
        pending: `p x d` points.
        to_unit: Maps points to the unit cube. Where it gives NaN, `rounding` alone decides.
        rounding: How far each told value may be off because of its last digit.
    """
    unit_told, unit_pending = np.asarray(to_unit(told)), np.asarray(to_unit(pending))
    candidates = []
    for question, (point, unit) in enumerate(zip(pending, unit_pending, strict=True)):
        gaps = abs(unit_told - unit)
        close = ((gaps <= _NEAR) | (abs(told - point) <= rounding)).all(axis=1)
        candidates += [(np.nan_to_num(gaps[i]).max(), i, question) for i in np.flatnonzero(close)]
    pairs: dict[int, int] = {}
    for _, answer, question in sorted(candidates):
        if answer not in pairs and question not in pairs.values():
            pairs[int(answer)] = question
    return pairs
