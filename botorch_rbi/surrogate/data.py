"""The observations of one output, as a fit sees them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from botorch_rbi.surrogate.warp import Warp


@dataclass
class Data:
    """Unit-cube inputs, outputs, known noise variances, and the range that a warp must cover."""

    unit: Tensor
    y: Tensor
    known_noise: Tensor
    unknown: Tensor
    low: float
    high: float
    limits: Sequence[float] = ()
    rows: Tensor | slice = field(default_factory=lambda: slice(None))

    @classmethod
    def of(cls, unit: Tensor, y: Tensor, noise: Tensor, limits: Sequence[float]) -> "Data":
        """From noise variances that are NaN where unknown, and values that a warp must reach."""
        covered = [float(y.min()), float(y.max()), *filter(math.isfinite, limits)]
        low, high = min(covered), max(covered)
        high = high if high > low else low + (abs(low) or 1.0)
        return cls(unit, y, noise.nan_to_num(0.0), noise.isnan(), low, high, limits)

    @property
    def is_whole(self) -> bool:
        """Whether the likelihood takes in every row but the copies."""
        return len(self.y[self.rows]) >= int((~self.copies).sum())

    def take(self, rows: Tensor | slice | list[int]) -> "Data":
        """Some of the rows, with the same range."""
        columns = self.unit, self.y, self.known_noise, self.unknown
        unit, y, known_noise, unknown = (column[rows] for column in columns)
        return Data(unit, y, known_noise, unknown, self.low, self.high, self.limits)

    @cached_property
    def copies(self) -> Tensor:
        """Whether each row is an earlier one over again, which says nothing about jitter."""
        rows = torch.column_stack([self.unit, self.y]).cpu().numpy()
        first = {row.tobytes(): index for index, row in reversed([*enumerate(rows)])}
        return self.unknown.index_fill(0, self.y.new_tensor([*first.values()]).long(), False)

    def subset(self, most: int) -> "Data":
        """The same data, with the likelihood restricted to `most` scattered rows and no copies."""
        rows = (~self.copies).nonzero()[:, 0]
        if len(rows) <= most:
            return replace(self, rows=rows)
        # Unlike a fixed stride, the golden ratio falls in step with no grid or Sobol sequence.
        lots = rows.double() * (math.sqrt(5) - 1) / 2 % 1
        return replace(self, rows=rows[lots.topk(most).indices])

    @cached_property
    def least_gaps(self) -> dict[str, float]:
        """For each warp, how near its centre may come to the data; infinite if it is ruled out.

        Stretching a plateau of equal values would raise the likelihood without bound. So beside
        one, the scale gets no finer than it takes to tell the plateau from the nearest limit.
        """
        gaps = {"none": 0.0}
        for kind, extreme in ("floor", self.y.min()), ("ceiling", self.y.max()):
            is_plateau = len(self.unit[self.y == extreme].unique(dim=0)) >= 3
            to_limit = min((abs(limit - float(extreme)) for limit in self.limits), default=math.inf)
            gaps[kind] = (to_limit / 2 or math.inf) if is_plateau else 0.0
        return gaps

    def warp(self, kind: str, gap: float) -> Warp:
        """The warp that standardises these outputs, with any centre `gap` beyond their range."""
        width, centre = self.high - self.low, float(self.y.mean())
        if kind != "none":
            centre, width = self.low - gap if kind == "floor" else self.high + gap, gap / 4
        t = (self.y - centre) / width
        t = t if kind == "none" else t.asinh()
        return Warp(
            centre, width, float(t.mean()), float(t.std(correction=0)) or 1.0, kind != "none"
        )
