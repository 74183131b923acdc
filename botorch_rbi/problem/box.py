"""The region in which points are searched, and its map to the unit cube."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Axis:
    """The range of one input.

    Attributes:
        levels: The sorted values of a discrete input.
        core: Centre and width of the bulk of a heavy-tailed input. Its tails are compressed by
            asinh on the way to the unit cube, where the bulk would otherwise shrink to a point.
    """

    lower: float
    upper: float
    levels: Tensor | None = None
    core: tuple[float, float] | None = None

    def rescaled(self, origin: float, width: float) -> "Axis":
        """The same axis for the variable (value - origin) / width."""
        levels = None if self.levels is None else (self.levels - origin) / width
        core = self.core and ((self.core[0] - origin) / width, self.core[1] / width)
        return Axis((self.lower - origin) / width, (self.upper - origin) / width, levels, core)


class Box:
    """A product of axes. `Box([Axis(0, 1), Axis(2, 5)])` is a plain rectangle."""

    def __init__(self, axes: Iterable[Axis]) -> None:
        self.axes = tuple(axes)
        self.bounds = torch.tensor([(a.lower, a.upper) for a in self.axes], dtype=torch.double).T
        self._ends = self._compressed(self.bounds)

    def __len__(self) -> int:
        return len(self.axes)

    def to_unit(self, points: Tensor) -> Tensor:
        """Map `... x d` points, also those outside the box, smoothly to unit-cube coordinates."""
        lower, upper = self._ends.to(points)
        return (self._compressed(points) - lower) / (upper - lower)

    def from_unit(self, unit: Tensor) -> Tensor:
        """The feasible points for `... x d` coordinates in the unit cube.

        Discrete inputs go to the nearest level.
        """
        lower, upper = self._ends.to(unit)
        columns = list(torch.lerp(lower, upper, unit).unbind(-1))
        for j, axis in enumerate(self.axes):
            if axis.core:
                columns[j] = axis.core[0] + axis.core[1] * columns[j].sinh()
            if axis.levels is not None:
                levels = axis.levels.to(unit)
                cuts = (levels[1:] + levels[:-1]) / 2
                columns[j] = levels[torch.bucketize(columns[j].contiguous(), cuts)]
        return torch.stack(columns, dim=-1).clamp(*self.bounds.to(unit))

    def from_uniform(self, uniform: Tensor) -> Tensor:
        """Like `from_unit`, but all levels of a discrete input are equally likely."""
        points = self.from_unit(uniform)
        for j, axis in enumerate(self.axes):
            if axis.levels is not None:
                count = len(axis.levels)
                index = (uniform[..., j] * count).long().clamp(0, count - 1)
                points[..., j] = axis.levels.to(uniform)[index]
        return points

    def _compressed(self, points: Tensor) -> Tensor:
        if not any(axis.core for axis in self.axes):
            return points
        columns = [
            ((column - axis.core[0]) / axis.core[1]).asinh() if axis.core else column
            for column, axis in zip(points.unbind(-1), self.axes, strict=True)
        ]
        return torch.stack(columns, dim=-1)
