"""The designs over which the RBI criterion integrates: an importance sample of the population.

A design is reliable when Q, the (1 - α)-quantile of its margins, is not negative. Only designs
whose Q is within a few standard deviations σ of zero contribute, and late in a study they fill so
thin a band that the population misses it. So the band is widened from σ to √(σ² + h²), where h is
how far Q changes between neighbours. Each chosen design stands for its neighbour in the true band:
it moves there by interpolation, its margins are shifted by what that misses, and its weight shrinks
by the ratio of the widths. While the band is wide, h is negligible and nothing moves.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.order import ascending
from botorch_rbi._utils.sampling import thin
from botorch_rbi.posterior.event import FAR, LatentEvent
from botorch_rbi.posterior.population import DesignPopulation

# Designs beyond this many σ are moved here, with the weight that they lose, so that the criterion
# still ranks candidates when every design looks certain.
_FARTHEST = 2.5
# If no design is within this many σ of being reliable, the limit is loosened until one is.
_PLAUSIBLE = 1.0
_NUM_NEIGHBOURS = 12


class WeightedDesigns(NamedTuple):
    """Designs, what each counts for, and the Q / σ that it should have if not its own.

    `scale` is the size of what is sought, such as the set's volume, in the unit of the weights.
    """

    values: Tensor
    weights: Tensor
    standings: Tensor | None = None
    scale: float = 1.0


def choose_designs(event: LatentEvent, population: DesignPopulation, count: int) -> WeightedDesigns:
    """Up to `count` designs that stand for the doubt about the whole set."""
    rows, volumes = population.thinned(finest=256, coarse=64)
    designs, mean, sd = population.designs[rows], population.margins[rows], population.sds[rows]
    scale = float(volumes @ torch.special.ndtr(mean / sd))
    mean = mean - (mean + _PLAUSIBLE * sd).max().clamp(-FAR / 4, 0)
    problem, unit = event.problem, event.problem.design_box.to_unit(designs)
    partner, resolution = _across_the_boundary(unit, mean)
    if problem.design_box.discrete.all():
        resolution = 0 * resolution
    widened = (sd.square() + resolution.square()).sqrt()
    a = mean / widened
    standings = a.clamp(-_FARTHEST, _FARTHEST)
    beyond = ((standings**2 - a**2) / 2).exp() + 5e-6 * scale / (1 + a**2) ** 2
    weights = volumes * (sd / widened * beyond * (mean > -FAR / 2) + 1e-100)
    index, inverse_chance = thin(weights * (-(standings**2) / 2).exp(), count, offset=0.5)

    part = torch.where(resolution > 0, (mean - standings * sd) / (mean - mean[partner]), 0.0)
    moved = problem.design_box.from_unit(unit.lerp(unit[partner], part.clamp(0, 1)[:, None])[index])
    moved = torch.where(problem.allows(moved)[:, None], moved, designs[index])
    return WeightedDesigns(moved, weights[index] * inverse_chance, standings[index], scale)


def _across_the_boundary(unit: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
    """Each design's nearest neighbour of the other class; and h, or zero if there is none."""
    gaps = torch.cdist(unit, unit)
    near = ascending(gaps)[:, : 1 + _NUM_NEIGHBOURS]
    gaps = gaps.gather(-1, near)
    across = ((mean[:, None] >= 0) != (mean[near] >= 0)) & (
        mean[near].minimum(mean[:, None]) > -FAR / 2
    )
    gap, place = gaps.where(across, torch.inf).min(-1, keepdim=True)
    partner = near.gather(-1, place)[:, 0]
    slope = (mean - mean[partner]).abs() / gap[:, 0].clamp_min(1e-12)
    return partner, slope * gaps[:, -1] / _FARTHEST
