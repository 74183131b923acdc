"""Problems whose inputs are all discrete, in which a study can run out of new points."""

import math
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_rbi.problem.problem import Problem
from botorch_rbi.simulators.outcome import variance_name
from botorch_rbi.study.limits import MAX_POINTS
from botorch_rbi.study.rows import Row, select

# In a larger grid, any search finds a new point by itself.
_LARGEST_GRID = 100 * MAX_POINTS
_SAME = 1e-9


def unrepeated(
    point: Tensor, problem: Problem, taken: Tensor, rows: Sequence[Row]
) -> Tensor | None:
    """`point` or, if it is in `taken`, the nearest point of the grid that is not.

    Once none is left, a noisy simulator gets `point` again. An exact one gets None, since a call
    would teach nothing. Either comes with a warning.
    """
    box = problem.box
    levels = [axis.levels for axis in box.axes if axis.levels is not None]
    if len(levels) < len(box) or math.prod(map(len, levels)) > _LARGEST_GRID:
        return point
    known, unit = box.to_unit(taken), box.to_unit(point)
    if not ((known - unit).abs().amax(-1) < _SAME).any():
        return point
    grid = torch.cartesian_prod(*levels).reshape(-1, len(box)).to(taken)
    grid = grid[problem.allows(grid[:, : len(problem.design_names)])]
    # Only so many of the nearest can have been taken.
    nearest = grid[(box.to_unit(grid) - unit).norm(dim=-1).argsort(stable=True)[: len(taken) + 1]]
    untried = nearest[torch.cdist(box.to_unit(nearest), known, p=math.inf).amin(-1) >= _SAME]
    if len(untried):
        return untried[0]
    noisy = _shows_noise(select(rows, "done"), problem)
    sequel = (
        "Further calls repeat them, to average out the noise."
        if noisy
        else "It proposes no more. If the simulator is noisy, tell a second result for a point."
    )
    warnings.warn(f"The study has tried all {len(grid)} possible points. {sequel}", stacklevel=1)
    return point if noisy else None


def _shows_noise(done: Sequence[Row], problem: Problem) -> bool:
    """Whether a result came with a variance, or a point has given two different results."""
    names = problem.output_names
    if any(row.outputs.get(variance_name(name)) for row in done for name in names):
        return True
    results = {(tuple(row.inputs.values()), tuple(row.outputs[n] for n in names)) for row in done}
    return len(results) > len({point for point, _ in results})
