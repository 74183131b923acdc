"""The cheapest design that is reliable with a given confidence."""

import math
from collections.abc import Callable
from statistics import NormalDist

import torch
from scipy.special import ndtri, stdtrit
from torch import Tensor

from botorch_rbi.estimate.survey import Survey
from botorch_rbi.posterior.deciding import on_deciding_outputs
from botorch_rbi.posterior.descent import ROUGHLY, Descent
from botorch_rbi.posterior.optima import local_optima, starting_points
from botorch_rbi.problem.cost import Cost

_NUM_STARTS, _NUM_FINALISTS, _MOST_RETREATS, _NUM_HALVINGS = 6, 3, 8, 4
# More than the search's own scenarios misjudge a margin by, in standard deviations of the output.
_SAMPLING_SLACK = 0.02
_DEGREES_OF_FREEDOM = 4


def cheapest(survey: Survey, cost: Cost, confidence: float, seed: int) -> Tensor | None:
    """The cheapest design found whose probability of being reliable reaches `confidence`.

    The search works on its own scenarios and on margins lowered by their doubt, and the survey's
    probability has the last word. So the search cannot profit from the luck of the scenarios.
    """
    if confidence >= 0.5 and survey.smaller.looks_empty() and survey.looks_empty():
        return None
    # The search lands where the surrogate is most hopeful, in any of dx + 1 directions.
    directions = 1 + len(survey.event.problem.design_names)
    strict = max(confidence, min(1 - (1 - confidence) / directions, 0.995))
    # A surrogate's errors have heavier tails than it believes.
    heavier = (
        stdtrit(_DEGREES_OF_FREEDOM, confidence) / ndtri(confidence) if confidence > 0.5 else 1.0
    )
    found = _cheapest(survey.warier(heavier), cost, strict, seed)
    return _cheapest(survey, cost, confidence, seed) if found is None else found


def _optima(survey: Survey, cost: Cost, doubt: float, seed: int) -> tuple[Descent, Tensor, Tensor]:
    """A descent on the limits that matter, its starts, and its best `local_optima`."""
    event = survey.event
    whole = Descent(event, survey.smaller.population.pools, cost)
    starts = starting_points(whole, survey.smaller.population, _NUM_STARTS)

    def descent_on(outputs: list[int], count: int, precision: float) -> Descent:
        pairs = zip(event.groups, survey.other_pools(seed, count), strict=True)
        pools = [pool for group, pool in pairs if set(group.columns) & set(outputs)]
        return Descent(event.keeping(outputs), pools, cost, precision)

    def search(outputs: list[int]) -> tuple[Tensor, tuple[Descent, Tensor, Tensor]]:
        rough, fine = descent_on(outputs, 256, ROUGHLY), descent_on(outputs, 1024, ROUGHLY / 10)
        finalists = local_optima(rough, starts, doubt, seed)[:_NUM_FINALISTS]
        optima = local_optima(fine, finalists, doubt, seed, steps=20)
        return whole.box.from_unit(optima), (fine, starts, optima)

    tried = event.tried_designs(_NUM_STARTS).cpu()
    return on_deciding_outputs(search, event, torch.cat([whole.box.from_unit(starts), tried]), seed)


def _cheapest(survey: Survey, cost: Cost, confidence: float, seed: int) -> Tensor | None:
    doubt, best = NormalDist().inv_cdf(confidence), None
    descent, starts, optima = _optima(survey, cost, doubt, seed)

    def is_sure(unit: Tensor) -> bool:
        design = descent.box.from_unit(unit[None])
        return cost_of(unit) < math.inf and bool(survey.probability(design) >= confidence)

    def cost_of(unit: Tensor) -> float:
        return float(descent.costs(unit[None]))

    for unit in optima:
        hopeless = descent.margins(unit[None], -doubt).min() < -_SAMPLING_SLACK
        if not hopeless and (best is None or cost_of(unit) < cost_of(best)):
            found = _to_the_edge(descent, unit, doubt, is_sure, seed)
            if found is not None and (best is None or cost_of(found) < cost_of(best)):
                best = found
    best = next(filter(is_sure, starts), None) if best is None else best
    return None if best is None else descent.box.from_unit(best)


def _to_the_edge(
    descent: Descent, unit: Tensor, doubt: float, is_sure: Callable[[Tensor], bool], seed: int
) -> Tensor | None:
    """Follows an optimum, as more or less margin is asked of it, to where it is just sure."""
    was_sure = is_sure(unit)
    way = -1 if was_sure else 1
    for retreat in range(_MOST_RETREATS):
        # Doubt tightens the limits that are least known, and the offset outgrows sampling error.
        doubt, offset = doubt + way / 2, way * 2e-3 * 2.5**retreat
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
