"""The measurements, grouped by the conditions under which they were taken."""

import copy
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, as_tensor
from botorch_rbi.calibration.samples import as_observations, column_names


class Observations:
    """Checked measurements.

    Attributes:
        values: `n x m`, with NaN for what is missing.
        names: The names of the columns, if they have any.
        conditions: The `n x c` test conditions. Without any, `c` is zero.
        condition_names: Their names, if they have any.
        distinct: The `G x c` different conditions.
        group: For each row the index of its condition among those.
    """

    def __init__(self, observed: Any, conditions: Any = None, missing: bool = False) -> None:
        self.values, self.names = (
            as_observations(observed, missing).detach(),
            column_names(observed),
        )
        if self.values.ndim != 2 or (~self.values.isnan()).any(-1).sum() < 3:
            raise ValueError(
                "`observed` must be a table with a row for each of at least 3 measurements, but "
                f"its shape is {tuple(self.values.shape)}."
            )
        for j in self.values.isnan().all(0).nonzero()[:, 0].tolist():
            raise ValueError(
                f"Column {self.names[j] if self.names else j!r} of `observed` is empty."
            )
        self.condition_names = column_names(conditions)
        self.conditions = self.distinct = self.values[:, :0]
        self.group = self.values.new_zeros(len(self.values), dtype=torch.long)
        if conditions is None:
            self.distinct = self.values[:1, :0]
        else:
            self.conditions = as_conditions(conditions, self.condition_names, len(self.values))
            self.conditions = self.conditions.to(self.values)
            self.distinct, self.group = self.conditions.unique(dim=0, return_inverse=True)
        self.counts = self.group.bincount()
        order = self.group.argsort(stable=True)
        self._place = order.argsort() - (self.counts.cumsum(0) - self.counts)[self.group]

    def column(self, index: int) -> "Observations":
        """One output alone."""
        single = copy.copy(self)
        single.values, single.names = self.values[:, index, None], None
        return single

    def grouped(self, values: Tensor) -> Tensor:
        """`n x m` values as a `G x m x R` table, in which NaN pads the smaller groups."""
        shape = (len(self.distinct), int(self.counts.max()), values.shape[-1])
        table = values.new_full(shape, torch.nan)
        table[self.group, self._place] = values
        return table.mT.contiguous()

    def ungrouped(self, table: Tensor) -> Tensor:
        """The `n x m` values in a `G x m x R` table."""
        return table.mT[self.group, self._place]


def as_conditions(conditions: Any, names: list[Any] | None, count: int) -> Tensor:
    """`count x c` finite test conditions, matched to `names` if they have names."""
    if names:
        values = as_rows(conditions, names, "conditions")
    else:
        values = as_tensor(conditions, "conditions")
        values = values.unsqueeze(-1) if values.ndim == 1 else values
    if values.ndim != 2 or len(values) != count or not values.shape[-1]:
        raise ValueError(
            f"`conditions` must have one row for each of the {count} specimens, but its shape is "
            f"{tuple(values.shape)}."
        )
    return as_rows(values, names or list(map(str, range(values.shape[-1]))), "conditions")
