"""The initial design: a Latin hypercube that grows around whatever points are already there."""

import math

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, uniforms
from botorch_rbi.problem.problem import Problem

_NUM_TRIALS = 256


def initial_size(problem: Problem) -> int:
    """The number of points in the initial design."""
    return 2 * len(problem.input_names) + 4


def initial_point(problem: Problem, taken: Tensor, seed: int) -> Tensor | None:
    """The next point of the initial design, or None once `taken` spread over every input."""
    box, size = problem.box, initial_size(problem)
    distinct = taken.cpu().unique(dim=0)
    occupied = _occupancy(box.to_unit(distinct), size) > 0
    # A discrete or constrained input may reach only some strata.
    grid = torch.linspace(0, 1, 16 * size, dtype=torch.double)[:, None].expand(-1, len(box))
    grid = box.from_unit(grid)
    counts = [math.inf if axis.levels is None else len(axis.levels) for axis in box.axes]
    if problem.constraints:
        dx, designs = len(problem.design_names), problem.allowed_designs(len(grid))
        grid[:, :dx] = designs
        if math.prod(counts[:dx]) < math.inf:
            counts[:dx] = [len(designs.unique(dim=0))]
    reachable = (_occupancy(box.to_unit(grid), size) > 0).sum(-1)
    combinations = math.prod(counts)
    spread = (occupied.sum(-1) >= 0.6 * reachable).all()
    if spread and len(distinct) >= min(size, combinations) / (1 if combinations > size else 2):
        return None
    return space_filling_point(problem, taken, seed)


def space_filling_point(problem: Problem, taken: Tensor, seed: int) -> Tensor:
    """A point in the emptiest stratum of each input, as far from `taken` as trials find."""
    box, size = problem.box, initial_size(problem)
    unit = box.to_unit(taken.cpu())
    counts = _occupancy(unit, size)
    emptiest = (counts == counts.amin(-1, keepdim=True)).double()
    generator = torch.Generator().manual_seed(child_seed(seed, 0))
    strata = torch.multinomial(emptiest, _NUM_TRIALS, replacement=True, generator=generator).T
    trials = (strata + uniforms(_NUM_TRIALS, len(box), child_seed(seed, 1))) / size
    anywhere = uniforms(_NUM_TRIALS, len(box), child_seed(seed, 2))
    points = torch.where(box.discrete, box.from_uniform(anywhere), box.from_unit(trials))
    if problem.constraints:
        points = _allowed(problem, points, child_seed(seed, 3))
    if not len(taken):
        return points[0]
    # Distance alone would pile the design up in the corners.
    trials = box.to_unit(points)
    room = torch.cdist(trials, unit).amin(-1)
    return points[(room * (0.25 + torch.minimum(trials, 1 - trials).mean(-1))).argmax()]


def _allowed(problem: Problem, points: Tensor, seed: int) -> Tensor:
    """The points whose design is allowed, or if they are few, all with allowed designs instead."""
    dx = len(problem.design_names)
    allowed = problem.allows(points[:, :dx])
    if allowed.sum() >= len(points) / 8:
        return points[allowed]
    return torch.cat([problem.allowed_designs(len(points), seed), points[:, dx:]], dim=1)


def _occupancy(unit: Tensor, size: int) -> Tensor:
    """`d x size` counts of points by input and stratum. Points outside the box count for none."""
    inside = ((unit >= -0.05) & (unit <= 1.05)).all(-1)
    strata = (unit[inside] * size).long().clamp(0, size - 1)
    return torch.nn.functional.one_hot(strata, size).sum(0)
