"""Values so far from their variable's range that their unit is in doubt. Needs no torch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

# A value is remarked if it lies so many widths beyond its range, or is so many times too small.
_FAR_WIDTHS, _FAR_FACTOR = 3, 10
# Values are refused if they are off by this factor. The usual slip in a unit is 1000.
_ABSURD_FACTOR = 100


def far_outside(points: Any, names: Sequence[str], bounds: Any, source: str) -> str | None:
    """A remark on `n x d` points that lie far outside `2 x d` bounds, or None if none does.

    Args:
        points: The values to look at.
        names: Those of the columns.
        bounds: Lower and upper ends, NaN where they are unknown.
        source: Where the points come from, to start a message with.

    Raises:
        ValueError: A value is far too large for its range, or a whole column far too small.
    """
    columns = np.asarray(points, dtype=float).reshape(len(points), len(names)).T
    remarks = list(_remarks(columns, names, np.asarray(bounds, dtype=float), source))
    return f"{source} has {'; and '.join(remarks)}. Is the unit right?" if remarks else None


def _remarks(columns: Any, names: Sequence[str], bounds: Any, source: str) -> Iterator[str]:
    for name, values, lower, upper in zip(names, columns, *bounds, strict=True):
        # Zero is the same in any unit, and a range around zero has no least size.
        size, least, most = abs(values), max(lower, -upper, 0), max(-lower, upper)
        beyond = np.maximum(lower - values, values - upper)
        far = (beyond > _FAR_WIDTHS * (upper - lower)) | (size > 0) & (size < least / _FAR_FACTOR)
        if not far.any():
            continue
        worst = values[np.where(far, beyond, -np.inf).argmax()]
        remark = f"{name} = {worst:.6g}, far outside its range of {lower:.6g} to {upper:.6g}"
        # One small value may be meant, such as a trial without load.
        all_tiny = len(np.unique(size[size > 0])) > 1 and size.max() < least / _ABSURD_FACTOR
        if all_tiny or size.max() > _ABSURD_FACTOR * most:
            raise ValueError(
                f"{source} has {remark}. Convert it to the problem's unit or, if it is meant, "
                f"widen the range of {name!r} in the problem."
            )
        yield f"{remark} ({far.sum()} of {len(values)} rows)"
