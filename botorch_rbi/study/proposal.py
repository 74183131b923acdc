"""The search for the point that an acquisition function values most."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, uniforms
from botorch_rbi.problem.problem import Problem
from botorch_rbi.study.initial import space_filling_point
from botorch_rbi.surrogate.success import fails, success_of

_NUM_SPREAD, _NUM_CENTRES, _NUM_LOCAL, _NUM_FINALISTS = 256, 8, 128, 24
# Half-widths, in the unit cube, of the rounds of local search.
_RADII = (0.2, 0.08, 0.03)
# Points closer than this in the unit cube are the same point.
_SAME = 1e-5
# With less uncertainty than this left, every other call tests the model where it has no data.
_SETTLED = 5e-5


@torch.no_grad()
def propose(criterion: Any, problem: Problem, taken: Tensor, seed: int) -> Tensor:
    """The best feasible point that a shrinking random search finds, and that is not in `taken`.

    The search needs no gradients, so it serves discrete inputs and any strategy. An acquisition
    function may offer `promising_points()` to start from, and `screen(X)`, a quick approximation
    that guides the search; its own values then choose among the finalists. If its `uncertainty`
    says that the model sees nothing left to learn, the search also explores.
    """
    box, screen = problem.box, getattr(criterion, "screen", None)
    success = success_of(criterion.model)
    known = box.to_unit(taken)

    def score(function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
        """`2 x n` values and the chance that evaluating is of use."""
        values = function(points[:, None]).to(points)
        gaps = torch.cdist(box.to_unit(points), known)
        useful = (gaps > _SAME).all(-1) & values.isfinite()
        chance = success(points) if success else torch.ones_like(values)
        return torch.stack([values, chance * (useful & ~fails(chance))])

    spread = box.from_uniform(uniforms(_NUM_SPREAD, len(box), child_seed(seed, 1))).to(taken)

    def room(X: Tensor) -> Tensor:
        # A part of the set is found by any scenario of its designs, so those count twice.
        unit, dx = box.to_unit(X[:, 0]), len(problem.design_names)
        return torch.cdist(unit, known).amin(-1) * torch.cdist(unit[:, :dx], known[:, :dx]).amin(
            -1
        ).add(0.01)

    if getattr(criterion, "uncertainty", 1.0) < _SETTLED and len(taken) % 2:
        emptiest = _best_apart(box.to_unit(spread), score(room, spread), 1, 0.0)
        if emptiest:
            return spread[emptiest[0]]
    if hasattr(criterion, "promising_points"):
        start = box.from_unit(box.to_unit(criterion.promising_points().to(taken)))
    else:
        start = box.from_uniform(uniforms(8 * _NUM_SPREAD, len(box), child_seed(seed, 2))).to(taken)
    points = torch.cat([start, spread])
    scores = score(screen or criterion, points)
    for step, radius in enumerate(_RADII):
        centres = box.to_unit(
            points[_best_apart(box.to_unit(points), scores, _NUM_CENTRES, radius / 2)]
        )
        if not len(centres):
            return space_filling_point(problem, taken, seed).to(taken)
        offsets = (2 * uniforms(_NUM_LOCAL, len(box), child_seed(seed, 3, step)) - 1).to(taken)
        local = centres[torch.arange(_NUM_LOCAL) % len(centres)] + radius * offsets
        local = box.from_unit(local.clamp(0, 1))
        points, scores = (
            torch.cat([points, local]),
            torch.cat([scores, score(screen or criterion, local)], 1),
        )
    if screen:
        points = points[_best_apart(box.to_unit(points), scores, _NUM_FINALISTS, 0.05)]
        scores = score(criterion, points)
    best = _best_apart(box.to_unit(points), scores, 1, 0.0)
    return points[best[0]] if best else space_filling_point(problem, taken, seed).to(taken)


def _best_apart(unit: Tensor, scores: Tensor, count: int, apart: float) -> list[int]:
    """Up to `count` useful points, best first, no two within `apart` in every input."""
    values, chance = scores
    left = chance > 0
    chosen: list[int] = []
    if left.any():
        # Gains are measured from zero, or from the lowest value if a criterion goes below that.
        merit = (values - values[left].min().clamp_max(0)) * chance
    while left.any() and len(chosen) < count:
        chosen.append(int(torch.where(left, merit, -torch.inf).argmax()))
        left &= (unit - unit[chosen[-1]]).abs().amax(-1) > apart
    return chosen
