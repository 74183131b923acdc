"""Measurements are written down to a few digits, and simulations must be rounded alike."""

import math

import torch
from torch import Tensor


class Rounding:
    """Rounds `... x m` values to the grids on which the columns of `n x m` observations lie.

    Unrounded simulations fill the gaps between the grid's points, which would count as misfit.
    NaN marks observations that say nothing about the grid.
    """

    def __init__(self, observed: Tensor) -> None:
        self.origin = observed.nanmedian(0).values.nan_to_num()
        self.step = observed.new_tensor([_grid_step(own[~own.isnan()]) for own in observed.T])

    def __call__(self, values: Tensor) -> Tensor:
        if not self.step.any():
            return values
        rounded = ((values - self.origin) / self.step).round() * self.step + self.origin
        return torch.where(self.step > 0, rounded, values)


def _grid_step(column: Tensor) -> float:
    """The spacing of the grid that holds all values: the least gap or a power of ten. Else 0."""
    distinct = column.unique()
    if len(distinct) < 3:
        return 0.0
    offsets, gap = distinct - distinct[0], float(distinct.diff().min())
    if gap < 1e-9 * offsets[-1]:
        return 0.0
    decade = math.floor(math.log10(gap) + 1e-3)
    even = float(offsets[-1] / (offsets[-1] / gap).round())
    for step in (even, *(10.0 ** (decade - finer) for finer in range(4))):
        places = offsets / step
        # The fewer the values, the closer they must lie for it to be no accident.
        if (places - places.round()).abs().max() < min(0.01, 1e-6 ** (1 / (len(distinct) - 2))):
            return step
    return 0.0
