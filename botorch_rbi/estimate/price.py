"""The price of reliability: the least cost as more or less reliability is asked for."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed
from botorch_rbi.estimate.survey import Survey
from botorch_rbi.posterior.descent import ROUGHLY, Descent
from botorch_rbi.posterior.optima import least_cost, local_optima, starting_points
from botorch_rbi.posterior.population import adapt_all, scenario_samplers
from botorch_rbi.problem.cost import Cost


class Price(NamedTuple):
    """For each β, the least cost: at best, as expected, and for sure. It is infinite if none."""

    beta: Tensor
    hopeful: Tensor
    expected: Tensor
    sure: Tensor


def price(
    survey: Survey, cost: Cost, betas: Sequence[float], confidence: float, seed: int
) -> Price:
    """The costs where the strictest α is Φ(β), and any other's β moves by as much."""
    event, doubt = survey.event, NormalDist().inv_cdf(confidence)
    descent = Descent(event, survey.other_pools(seed, 256), cost, ROUGHLY)
    starts = local_optima(descent, starting_points(descent, survey.population, 6), 0.0, seed)[:2]
    own = -NormalDist().inv_cdf(min(group.allowed for group in event.groups))
    rows = []
    for beta in betas:
        stricter = event.stricter(beta - own)
        samplers = scenario_samplers(stricter, child_seed(seed, 1))
        adapt_all(samplers, descent.box.from_unit(starts))
        descent = Descent(stricter, [s.draw(max(512, s.fewest)) for s in samplers], cost, ROUGHLY)
        expected = local_optima(descent, starts, 0.0, seed)[:1]
        rows.append([least_cost(descent, expected, k, seed) for k in (-doubt, 0.0, doubt)])
    # A design that is sure is also hopeful, should one search have done worse than another.
    costs = torch.tensor(rows, dtype=torch.double).flip(-1).cummin(-1).values.flip(-1)
    return Price(torch.tensor(betas, dtype=torch.double), *costs.T)


def cost_gap(survey: Survey, cost: Cost, confidence: float, seed: int) -> float:
    """How much cheaper than the sure optimum the true one may be, as a share of its cost."""
    descent = Descent(survey.event, survey.other_pools(seed, 512), cost, ROUGHLY)
    doubt, starts = NormalDist().inv_cdf(confidence), starting_points(descent, survey.population, 4)
    optima = local_optima(descent, starts, -doubt, seed, steps=20)
    hopeful = least_cost(descent, optima[:1], -doubt, seed)
    sure = least_cost(descent, torch.cat([optima[:2], starts[:1]]), doubt, seed)
    if sure == float("inf"):
        return float(survey.probability_of_any()) if hopeful == sure else 1.0
    return max(sure - hopeful, 0.0) / (abs(sure) or 1.0)
