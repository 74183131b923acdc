"""The cheapest design that is reliable with a given confidence."""

from collections.abc import Callable
from statistics import NormalDist

import torch
from torch import Tensor

from botorch_rbi.posterior.descent import Descent
from botorch_rbi.posterior.optima import local_optima

_NUM_FINALISTS, _MOST_RETREATS, _NUM_HALVINGS = 3, 8, 6
# More than the search's own scenarios misjudge a margin by, in standard deviations of the output.
_SAMPLING_SLACK = 0.02


def cheapest(
    descent: Descent,
    starts: Tensor,
    probability: Callable[[Tensor], Tensor],
    confidence: float,
    seed: int,
) -> Tensor | None:
    """The cheapest design found whose `probability` reaches `confidence`.

    The search works on its own scenarios and on margins lowered by their doubt, and `probability`
    has the last word. So the search cannot profit from the luck of the scenarios.

    Args:
        descent: The cost, and the margins.
        starts: Where to search from, in the unit cube.
        probability: That `n x dx` designs are reliable.
        confidence: The least probability.
        seed: Seeds the search among levels.
    """

    def is_sure(unit: Tensor) -> bool:
        design = descent.box.from_unit(unit[None])
        return bool(descent.costs(unit[None]).isfinite() and probability(design) >= confidence)

    def cost(unit: Tensor) -> float:
        return float(descent.costs(unit[None]))

    doubt, best = NormalDist().inv_cdf(confidence), None
    for unit in local_optima(descent, starts, doubt, seed)[:_NUM_FINALISTS]:
        hopeless = descent.margins(unit[None], -doubt).min() < -_SAMPLING_SLACK
        if not hopeless and (best is None or cost(unit) < cost(best)):
            found = _to_the_edge(descent, unit, doubt, is_sure, seed)
            if found is not None and (best is None or cost(found) < cost(best)):
                best = found
    best = next(filter(is_sure, starts), None) if best is None else best
    return None if best is None else descent.box.from_unit(best)


def _to_the_edge(
    descent: Descent, unit: Tensor, doubt: float, is_sure: Callable[[Tensor], bool], seed: int
) -> Tensor | None:
    """Follows an optimum, as more or less margin is asked of it, to where it is just sure."""
    was_sure = is_sure(unit)
    here = descent.margins(unit[None], doubt).min()
    step = max(float(descent.margins(unit[None], doubt - 0.5).min() - here), 2e-3)
    for retreat in range(_MOST_RETREATS):
        offset = (-step if was_sure else step) * 2.5**retreat
        other = descent.descend(unit, doubt, offset, free=~descent.discrete, steps=12)
        if torch.dist(other, unit) < 1e-9:
            # Levels or a wall are in the way, or there is no more margin to be had.
            if not was_sure and (descent.discrete.any() or descent.met_a_wall):
                other = local_optima(descent, unit[None], doubt, seed, offset)[0]
            if was_sure or descent.margins(other[None], doubt).min() < offset / 2:
                return unit if was_sure else None
        if is_sure(other) != was_sure:
            break
        if descent.costs(other[None]).isfinite():
            unit = other
    else:
        return unit if was_sure else None
    inside, outside = (unit, other) if was_sure else (other, unit)
    for _ in range(0 if descent.discrete.all() else _NUM_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if is_sure(middle) else (inside, middle)
    return inside
