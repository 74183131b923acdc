"""Functions of designs or points, on a grid along one or two variables with the rest held fixed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.posterior.climb import deciding_margins
from botorch_rbi.problem.box import Axis, Box
from botorch_rbi.study.study import Study

# Plots zoom to a set that fills less than this share of the box.
_SMALL = 0.02
# A second difference of probabilities beyond this calls for more nodes.
_CURVED = 0.1


class Slice:
    """A grid through the point `through`, along `columns` of `box`.

    Attributes:
        coordinates: For each column, where to draw the values that `drawable` gives.
    """

    def __init__(self, box: Box, through: Tensor, columns: Sequence[int], size: int) -> None:
        self._through, self._columns = through, list(columns)
        self._stepwise = [_is_stepwise(box.axes[j], size) for j in columns]
        self._nodes = [_nodes(box.axes[j], size) for j in columns]
        self.coordinates = [
            _cell_edges(nodes.numpy()) if stepwise else nodes.numpy()
            for nodes, stepwise in zip(self._nodes, self._stepwise, strict=True)
        ]

    def points(self) -> Tensor:
        """The `n x d` points of the grid."""
        grid = torch.stack(torch.meshgrid(*self._nodes, indexing="ij"), dim=-1).flatten(0, -2)
        points = self._through.repeat(len(grid), 1)
        points[:, self._columns] = grid
        return points

    def drawable(self, values: Any) -> np.ndarray:
        """The `n` values at `points()` as matplotlib takes them. An integer fills its cell."""
        grid = torch.as_tensor(values).detach().cpu().numpy().reshape(self._shape)
        for dim in np.flatnonzero(self._stepwise):
            grid = grid.repeat(2, axis=dim)
        return grid.T

    def refined(self, probability: Callable[[Tensor], Tensor], halvings: int = 2) -> np.ndarray:
        """A `drawable` probability, from a coarse grid that is refined only where it bends."""
        points = self.points().view(*self._shape, -1)
        values, known = np.zeros(self._shape), np.zeros(self._shape, dtype=bool)
        # An island between the coarse nodes would be lost, so the one that is sliced is sought.
        pairs = zip(self._nodes, self._through[self._columns], strict=True)
        centre = [int((nodes - value).abs().argmin()) for nodes, value in pairs]
        from_centre = abs(np.moveaxis(np.indices(self._shape), 0, -1) - centre).max(-1)
        coarser = None
        for level in range(halvings, -1, -1):
            grid = tuple(slice(None, None, 1 if s else 2**level) for s in self._stepwise)
            wanted = ~known[grid]
            if coarser is not None:
                zoom = np.divide(wanted.shape, values[coarser].shape)
                values[grid] = ndimage.zoom(values[coarser], zoom, order=1, mode="nearest")
                # Interpolation errs where the coarser grid is curved.
                curved = sum(
                    abs(ndimage.correlate1d(values[coarser], [1, -2, 1], axis, mode="nearest"))
                    for axis in np.flatnonzero(np.logical_not(self._stepwise))
                ) + np.zeros_like(values[coarser])
                bends = ndimage.zoom(curved, zoom, order=1, mode="nearest") > _CURVED
                wanted &= bends | (from_centre[grid] <= 3)
            if wanted.any():
                values[grid][wanted] = probability(points[grid][torch.from_numpy(wanted)]).cpu()
            known[grid] |= wanted
            coarser = grid
        return self.drawable(values.clip(0, 1))

    @property
    def _shape(self) -> list[int]:
        return [len(nodes) for nodes in self._nodes]


def sketch(estimate: Any) -> SetEstimate:
    """`estimate`, or a study's current one, only as precise as a picture needs."""
    if not isinstance(estimate, SetEstimate | Study):
        raise TypeError(
            f"`estimate` must be a SetEstimate or a Study, not {type(estimate).__name__}."
        )
    return (estimate.estimate() if isinstance(estimate, Study) else estimate).coarse()


def anchor(at: Any, names: Sequence[str], default: Callable[[], Tensor]) -> Tensor:
    """The point that slices pass through: `at`, with `default()` for whatever it leaves out."""
    if at is None:
        return default()
    if isinstance(at, Mapping):
        if unknown := [name for name in at if name not in names]:
            raise ValueError(f"`at` names {unknown}, which are not among {list(names)}.")
        if len(at) < len(names):
            at = dict(zip(names, default().tolist(), strict=True)) | dict(at)
    rows = as_rows(at, names, "at")
    if len(rows) != 1:
        raise ValueError(f"`at` must hold one value for each of {list(names)}.")
    return rows[0].detach().cpu()


def telling_design(estimate: SetEstimate) -> Tensor:
    """A design through which slices meet the set, or come nearest to it.

    For a large set it is the one nearest the box's centre that is not of the centre's class, so
    that the boundary passes near.
    """
    if estimate.volume() < _SMALL:
        return estimate.nearest()
    box, survey = estimate.problem.design_box, estimate.survey
    unit = box.to_unit(survey.population.designs[survey.sample()[0]])
    # Multiples of 1/20 of the range are easier to quote.
    unit = ((20 * torch.cat([torch.full_like(unit[:1], 0.5), unit])).round() / 20).unique(dim=0)
    designs = box.from_unit(unit[(unit - 0.5).norm(dim=-1).argsort(stable=True)])
    at_centre = estimate.contains(designs[:1])
    for batch in designs.split(32):
        if (differs := estimate.contains(batch) != at_centre).any():
            return batch[int(differs.byte().argmax())]
    return designs[0] if at_centre else estimate.nearest()


def view(estimate: SetEstimate, through: Tensor, columns: Sequence[int]) -> Box:
    """The design box or, for a small set, the part of it around the set at `through`."""
    box = estimate.problem.design_box
    if not 0 < estimate.volume() < _SMALL:
        return box
    rows, _, p = estimate.survey.sample()
    centre = box.to_unit(through)
    unit = torch.cat(
        [box.to_unit(estimate.survey.population.designs[rows[p >= 0.5]]), centre[None]]
    )
    low, high = unit.aminmax(dim=0)
    if estimate.contains(through[None]):
        # A thin sheet, or one of several far pieces, would vanish in a view of the whole set.
        steps = torch.logspace(-5, 0, 16, dtype=torch.double)
        moves = torch.stack([steps, -steps])[..., None, None] * torch.eye(len(box))[columns]
        trials = (centre + moves).flatten(0, 2)
        problem, survey = estimate.problem, estimate.survey
        # The few scenarios misjudge the margin here as much as at `through`, which is inside.
        designs = box.from_unit(torch.cat([centre[None], trials.clamp(0, 1)]))
        margins = deciding_margins(survey.event, survey.population.pools, designs)
        inside = (margins >= margins[0].clamp_max(0))[1:] & problem.allows(designs[1:])
        inside = (inside & ((trials >= 0) & (trials <= 1)).all(-1)).view(2, len(steps), -1)
        reach = torch.ones_like(centre)
        reach[columns] = 12 * steps[(inside.cumprod(1).sum(1).amax(0)).clamp_max(len(steps) - 1)]
        low, high = low.maximum(centre - reach), high.minimum(centre + reach)
    margin = (high - low) / 2 + 1e-9
    ends = box.from_unit(torch.stack([low - margin, high + margin]).clamp(0, 1)).T.tolist()
    return Box(
        axis if axis.levels is not None else replace(axis, lower=lower, upper=upper)
        for axis, (lower, upper) in zip(box.axes, ends, strict=True)
    )


def weightiest(estimate: SetEstimate, through: Tensor, count: int) -> list[str]:
    """The `count` design variables that change the margin most near `through`, in their order."""
    problem, survey = estimate.problem, estimate.survey
    unit = problem.design_box.to_unit(through)
    steps = 0.05 * torch.eye(len(unit)).to(unit)
    designs = problem.design_box.from_unit(torch.cat([unit + steps, unit - steps]).clamp(0, 1))
    above, below = deciding_margins(survey.event, survey.population.pools, designs).chunk(2)
    middle = deciding_margins(survey.event, survey.population.pools, through[None])
    changes = (above - middle).abs() + (below - middle).abs()
    chosen = changes.argsort(descending=True, stable=True)[:count].sort().values
    return [problem.design_names[j] for j in chosen.tolist()]


def held_fixed(through: Tensor, names: Sequence[str], columns: Sequence[int]) -> str:
    """A caption with the values that some panel of `columns` holds fixed; empty if none does."""
    fixed = [j for j in range(len(names)) if j not in columns or len(columns) > 2]
    values = ", ".join(f"{names[j]}\N{NBSP}=\N{NBSP}{through[j]:.4g}" for j in fixed)
    return values and f"at {values}"


def _is_stepwise(axis: Axis, size: int) -> bool:
    return axis.levels is not None and len(axis.levels) <= size


def _nodes(axis: Axis, size: int) -> Tensor:
    if axis.levels is not None and _is_stepwise(axis, size):
        return axis.levels
    return Box([axis]).from_unit(torch.linspace(0, 1, size, dtype=torch.double)[:, None])[:, 0]


def _cell_edges(levels: np.ndarray) -> np.ndarray:
    """Both edges of each level's cell, drawn in a little, since contours need distinct nodes."""
    halves = 0.499 * np.diff(levels)
    return np.column_stack(
        [levels - np.r_[halves[0], halves], levels + np.r_[halves, halves[-1]]]
    ).ravel()
