"""Functions of designs or points, on a grid along one or two variables with the rest held fixed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.problem.box import Axis, Box
from botorch_rbi.study.study import Study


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
        """A `drawable` probability, from a coarse grid that is refined only where it changes."""
        points = self.points().view(*self._shape, -1)
        window = [1 if stepwise else 3 for stepwise in self._stepwise]
        values, known = np.zeros(self._shape), np.zeros(self._shape, dtype=bool)
        coarser = None
        for level in range(halvings, -1, -1):
            grid = tuple(slice(None, None, 1 if s else 2**level) for s in self._stepwise)
            wanted = ~known[grid]
            if coarser is not None:
                zoom = np.divide(wanted.shape, values[coarser].shape)
                values[grid] = ndimage.zoom(values[coarser], zoom, order=1, mode="nearest")
                change = ndimage.morphological_gradient(values[grid], size=window)
                wanted &= change > 0.08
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
    """The design nearest the box's centre that is not of the centre's class, or else the centre.

    The boundary passes near it, whereas slices through the centre often miss a small set.
    """
    box = estimate.problem.design_box
    unit = torch.cat([torch.full((1, len(box)), 0.5), uniforms(512, len(box), seed=0)])
    # Multiples of 1/20 of the range are easier to quote.
    unit = ((20 * unit).round() / 20).unique(dim=0)
    designs = box.from_unit(unit[(unit - 0.5).norm(dim=-1).argsort(stable=True)])
    at_centre = estimate.contains(designs[:1])
    for batch in designs.split(32):
        if (differs := estimate.contains(batch) != at_centre).any():
            return batch[int(differs.byte().argmax())]
    return designs[0]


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
