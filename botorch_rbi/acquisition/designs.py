"""The designs over which the RBI criterion integrates, chosen by importance.

A design is reliable when Q, the (1 - α)-quantile of its margins, is not negative. Only designs
whose Q is within a few standard deviations σ of zero contribute, and late in a study they fill so
thin a band that a random pool misses it. So the band is widened from σ to √(σ² + h²), where h is
the resolution of the pool. Each chosen design stands for its neighbour in the true band: its
margins are shifted to put it there, and its weight shrinks by the ratio of the widths. While the
band is wide, h is negligible and nothing is shifted.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, systematic_sample, thin, uniforms
from botorch_rbi.posterior.event import FAR, LatentEvent, Margins
from botorch_rbi.posterior.scenarios import Scenarios, deciding_margin

_POOL_POINTS = 24576
# Designs beyond this many σ are moved here, with the weight that they lose, so that the criterion
# still ranks candidates when every design looks certain.
_FARTHEST = 2.5


class WeightedDesigns(NamedTuple):
    """Designs, the volume that each stands for, and the Q that it should have."""

    values: Tensor
    weights: Tensor
    quantiles: Tensor


def quantile_moments(margins: Margins, scenarios: Scenarios, allowed: float) -> Tensor:
    """`2 x nx` rough means and standard deviations of Q, from moving all margins together."""
    moved = torch.stack([margins.worst(-1.0), margins.worst(1.0)])
    low, high = deciding_margin(moved, scenarios.weights, allowed)
    return torch.stack([(high + low) / 2, ((high - low) / 2).clamp_min(1e-12)])


def choose_designs(
    event: LatentEvent, scenarios: Scenarios, count: int, seed: int
) -> WeightedDesigns:
    """Up to `count` designs, from a uniform pool and a second pool around its best members."""
    problem, box = event.problem, event.problem.design_box
    # A point's cost grows with the square of the training set, so a large model gets fewer.
    pool_points = _POOL_POINTS // (1 + event.outputs[0].width // 800)
    size = min(max(pool_points // len(scenarios.values), 2 * count), 1536)
    num_uniform, num_local = 2 * size // 3, size // 3

    def moments(unit: Tensor) -> Tensor:
        points = problem.points(box.from_uniform(unit).to(event.device), scenarios.values)
        return quantile_moments(event.margins(points), scenarios, problem.allowed_failure).cpu()

    continuous = any(axis.levels is None for axis in box.axes)
    unit = uniforms(num_uniform, len(box), child_seed(seed, 0))
    first = moments(unit)
    importance = _locate(first, count // 4 if continuous else 0)[2]
    centres = unit[systematic_sample(importance, num_local, offset=0.5)]
    reach = (2 / num_uniform) ** (1 / len(box)) / 2
    low, high = (centres - reach).clamp_min(0), (centres + reach).clamp_max(1)
    local = torch.lerp(low, high, uniforms(num_local, len(box), child_seed(seed, 1)))
    unit = torch.cat([unit, local])
    inside = ((low <= unit[:, None]) & (unit[:, None] <= high)).all(-1).double()
    volume = 1 / (num_uniform + inside @ (high - low).prod(-1).reciprocal())

    both = torch.cat([first, moments(local)], dim=1)
    quantiles, share, importance = _locate(both, count // 3 if continuous else 0)
    index, boost = thin(volume * importance, count, offset=0.5)
    chosen = box.from_uniform(unit[index]), (volume * share)[index] * boost, quantiles[index]
    return WeightedDesigns(*(part.to(event.device) for part in chosen))


def _locate(moments: Tensor, num_near: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each design's Q in the true band, the share of its volume that counts, and its importance."""
    mean, sd = moments
    # The widened band holds about `num_near` designs on each side of the boundary.
    sides = [side[(side > 0) & (side < FAR / 2)].sort().values[:num_near] for side in (mean, -mean)]
    resolution = min(float(side[-1]) if len(side) else 0.0 for side in sides) / 2
    widened = (sd.square() + resolution**2).sqrt()
    a = mean / widened
    near = a.clamp(-_FARTHEST, _FARTHEST)
    beyond = ((near.square() - a.square()) / 2).exp() + 1e-6 / (1 + a.square()).square()
    share = sd / widened * beyond * (mean > -FAR / 2) + 1e-100
    return near * sd, share, share * (-near.square() / 2).exp()
