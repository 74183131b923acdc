"""The search for the point that an acquisition function values most."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, uniforms
from botorch_rbi._utils.search import best_apart, local_search
from botorch_rbi.problem.problem import Problem
from botorch_rbi.study.initial import space_filling_point
from botorch_rbi.surrogate.success import fails, success_of

_NUM_SPREAD, _NUM_CENTRES, _NUM_LOCAL, _NUM_FINALISTS = 256, 8, 128, 24
# Half-widths, in the unit cube, of the rounds of local search.
_RADII = (0.2, 0.08, 0.03)
# Points closer than this in the unit cube are the same point.
_SAME = 1e-5
# With less uncertainty than this share of what is sought, every other call tests the model where
# it has no data. So it does while there seems to be nothing to find.
_SETTLED = 2.5e-4


@torch.no_grad()
def propose(criterion: Any, problem: Problem, taken: Tensor, seed: int) -> Tensor:
    """The best allowed point that a local search finds, and that is not in `taken`.

    An acquisition function may offer `promising_points()` to start from, and `screen(X)`, a quick
    approximation that guides the search; its own values then choose among the finalists. If its
    `uncertainty` says that the model sees nothing left to learn, every other call explores; so
    it does among `untested_points`, if there are any.
    """
    box, dx = problem.box, len(problem.design_names)
    success, known = success_of(criterion.model), box.to_unit(taken)

    def merit(function: Callable[[Tensor], Tensor], unit: Tensor) -> Tensor:
        points = box.from_unit(unit)
        values = function(points[:, None]).to(points)
        chance = success(points) if success else torch.ones_like(values)
        is_new = (torch.cdist(box.to_unit(points), known) > _SAME).all(-1)
        useful = is_new & values.isfinite() & ~fails(chance) & problem.allows(points[:, :dx])
        # A criterion may be negative, and a doubtful call must then rank lower too.
        return torch.where(useful, values - values.abs() * (1 - chance), -torch.inf)

    def spread(count: int, stream: int) -> Tensor:
        points = box.from_uniform(uniforms(count, len(box), child_seed(seed, stream)))
        if problem.constraints:
            points[:, :dx] = problem.allowed_designs(count, child_seed(seed, stream, 1))
        return box.to_unit(points).to(taken)

    def room(X: Tensor) -> Tensor:
        # A part of the set is found by any scenario of its designs, so those count twice.
        unit = box.to_unit(X[:, 0])
        between_designs = torch.cdist(unit[:, :dx], known[:, :dx]).amin(-1)
        return torch.cdist(unit, known).amin(-1) * (between_designs + 0.01)

    unit = spread(_NUM_SPREAD, 1)
    untested = getattr(criterion, "untested_points", None)
    if (untested is not None or _is_settled(criterion)) and len(taken) % 2:
        unit = unit if untested is None else box.to_unit(untested.to(taken)).clamp(0, 1)
        merits = merit(room, unit)
    else:
        if hasattr(criterion, "promising_points"):
            start = box.to_unit(criterion.promising_points().to(taken)).clamp(0, 1)
        else:
            start = spread(8 * _NUM_SPREAD, 2)
        guide = partial(merit, getattr(criterion, "screen", criterion))
        unit, merits = local_search(
            guide, torch.cat([start, unit]), _RADII, _NUM_LOCAL, _NUM_CENTRES, child_seed(seed, 3)
        )
        if hasattr(criterion, "screen") and merits.isfinite().any():
            unit = unit[best_apart(unit, merits, _NUM_FINALISTS, 0.05)]
            merits = merit(criterion, unit)
    if not merits.isfinite().any():
        return space_filling_point(problem, taken, seed).to(taken)
    return box.from_unit(unit[merits.argmax()])


def _is_settled(criterion: Any) -> bool:
    if not hasattr(criterion, "uncertainty"):
        return False
    scale = getattr(criterion, "scale", 1.0)
    return not _SETTLED * scale <= criterion.uncertainty <= scale / _SETTLED
