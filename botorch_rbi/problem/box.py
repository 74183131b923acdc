"""The region in which points are searched, and its map to the unit cube."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Axis:
    """The range of one input, and the scale on which distances and volumes are measured.

    Attributes:
        levels: The sorted values of a discrete input.
        core: Centre and width of the bulk of a heavy-tailed input. Its tails are compressed by
            asinh on the way to the unit cube, where the bulk would otherwise shrink to a point.
        pole: For a logarithmic scale, which measures log(value - pole). It is 0 in physical units.
    """

    lower: float
    upper: float
    levels: Tensor | None = None
    core: tuple[float, float] | None = None
    pole: float | None = None

    @property
    def is_log(self) -> bool:
        return self.pole is not None

    def rescaled(self, origin: float, width: float) -> "Axis":
        """The same axis for the variable (value - origin) / width."""
        return Axis(
            (self.lower - origin) / width,
            (self.upper - origin) / width,
            None if self.levels is None else (self.levels - origin) / width,
            self.core and ((self.core[0] - origin) / width, self.core[1] / width),
            None if self.pole is None else (self.pole - origin) / width,
        )

    def to_scale(self, values: Tensor) -> Tensor:
        if self.pole is not None:
            # A stray point at or beyond the pole is far away, not undefined.
            return ((values - self.pole) / (self.lower - self.pole)).clamp_min(1e-30).log()
        return ((values - self.core[0]) / self.core[1]).asinh() if self.core else values

    def from_scale(self, positions: Tensor) -> Tensor:
        """The inverse of `to_scale`, or the nearest level of a discrete input."""
        if self.levels is not None:
            levels = self.levels.to(positions)
            marks = self.to_scale(levels)
            return levels[torch.bucketize(positions.contiguous(), (marks[1:] + marks[:-1]) / 2)]
        if self.pole is not None:
            return self.pole + (self.lower - self.pole) * positions.exp()
        return self.core[0] + self.core[1] * positions.sinh() if self.core else positions


class Box:
    """A product of axes. `Box([Axis(0, 1), Axis(2, 5)])` is a plain rectangle."""

    def __init__(self, axes: Iterable[Axis]) -> None:
        self.axes = tuple(axes)
        ends = [(axis.lower, axis.upper) for axis in self.axes]
        self.bounds = torch.tensor(ends, dtype=torch.double).reshape(-1, 2).T
        self._ends = self._to_scale(self.bounds)

    def __len__(self) -> int:
        return len(self.axes)

    def to_unit(self, points: Tensor) -> Tensor:
        """Map `... x d` points, also those outside the box, smoothly to unit-cube coordinates."""
        lower, upper = self._ends.to(points)
        return (self._to_scale(points) - lower) / (upper - lower)

    def from_unit(self, unit: Tensor) -> Tensor:
        """The points of the box for `... x d` coordinates in the unit cube.

        Discrete inputs go to the nearest level.
        """
        if not self.axes:
            return unit
        lower, upper = self._ends.to(unit)
        columns = map(Axis.from_scale, self.axes, torch.lerp(lower, upper, unit).unbind(-1))
        return torch.stack(list(columns), dim=-1).clamp(*self.bounds.to(unit))

    def from_uniform(self, uniform: Tensor) -> Tensor:
        """Like `from_unit`, but all levels of a discrete input are equally likely."""
        points = self.from_unit(uniform)
        for j, axis in enumerate(self.axes):
            if axis.levels is not None:
                count = len(axis.levels)
                index = (uniform[..., j] * count).long().clamp(0, count - 1)
                points[..., j] = axis.levels.to(uniform)[index]
        return points

    def _to_scale(self, points: Tensor) -> Tensor:
        if not any(axis.core or axis.is_log for axis in self.axes):
            return points
        pairs = zip(self.axes, points.unbind(-1), strict=True)
        return torch.stack([axis.to_scale(column) for axis, column in pairs], dim=-1)
