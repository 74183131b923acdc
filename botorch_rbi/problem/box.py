"""The region in which points are searched, and its map to the unit cube."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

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

    @property
    def frame(self) -> tuple[float, float]:
        """The origin and the unit in which a value enters its scale's log or asinh."""
        return (self.pole, self.lower - self.pole) if self.pole is not None else self.core or (0, 1)

    def rescaled(self, origin: float, width: float) -> "Axis":
        """The same axis for the variable (value - origin) / width."""
        return Axis(
            (self.lower - origin) / width,
            (self.upper - origin) / width,
            None if self.levels is None else (self.levels - origin) / width,
            self.core and ((self.core[0] - origin) / width, self.core[1] / width),
            None if self.pole is None else (self.pole - origin) / width,
        )


class Box:
    """A product of axes. `Box([Axis(0, 1), Axis(2, 5)])` is a plain rectangle."""

    def __init__(self, axes: Iterable[Axis]) -> None:
        self.axes = tuple(axes)
        ends = [(axis.lower, axis.upper) for axis in self.axes]
        self.bounds = torch.tensor(ends, dtype=torch.double).reshape(-1, 2).T
        self._logs = [j for j, axis in enumerate(self.axes) if axis.is_log]
        self._cored = [j for j, axis in enumerate(self.axes) if axis.core and not axis.is_log]
        self._origin, self._width = (
            self.bounds.new_tensor([a.frame for a in self.axes]).view(-1, 2).T
        )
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
        lower, upper = self._ends.to(unit)
        points = torch.lerp(lower, upper, unit)
        if self._logs or self._cored:
            points = _on(_on(points, self._logs, torch.exp), self._cored, torch.sinh)
            points = self._origin.to(unit) + self._width.to(unit) * points
        for j, (levels, marks) in self.levels.items():
            between = (marks[1:] + marks[:-1]).to(unit) / 2
            points[..., j] = levels.to(unit)[torch.bucketize(unit[..., j].contiguous(), between)]
        return points.clamp(*self.bounds.to(unit))

    @cached_property
    def levels(self) -> dict[int, tuple[Tensor, Tensor]]:
        """By column, each discrete input's values, and where they lie in the unit cube."""
        return {
            j: (axis.levels, Box([axis]).to_unit(axis.levels[:, None])[:, 0])
            for j, axis in enumerate(self.axes)
            if axis.levels is not None
        }

    @property
    def discrete(self) -> Tensor:
        """Which inputs have levels."""
        return torch.tensor([axis.levels is not None for axis in self.axes], dtype=torch.bool)

    def from_uniform(self, uniform: Tensor) -> Tensor:
        """Like `from_unit`, but all levels of a discrete input are equally likely."""
        points = self.from_unit(uniform)
        for j, (levels, _) in self.levels.items():
            index = (uniform[..., j] * len(levels)).long().clamp(0, len(levels) - 1)
            points[..., j] = levels.to(uniform)[index]
        return points

    def _to_scale(self, points: Tensor) -> Tensor:
        if not (self._logs or self._cored):
            return points
        points = (points - self._origin.to(points)) / self._width.to(points)
        # A stray point at or beyond a pole is far away, not undefined.
        points = _on(points, self._logs, lambda ratios: ratios.clamp_min(1e-30).log())
        return _on(points, self._cored, torch.asinh)


def _on(points: Tensor, columns: list[int], function: Callable[[Tensor], Tensor]) -> Tensor:
    """`points`, with `function` applied to some of its columns."""
    if not columns:
        return points
    index = torch.tensor(columns, device=points.device)
    return points.index_copy(-1, index, function(points.index_select(-1, index)))
