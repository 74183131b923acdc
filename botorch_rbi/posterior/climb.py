"""Subset simulation of designs on their deciding margin Q, the (1 - α)-quantile of margins."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.special import ndtr

from botorch_rbi._utils.order import ranks
from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi._utils.subset import Strata, subset_simulation
from botorch_rbi.posterior.event import FAR, LatentEvent, Margins
from botorch_rbi.posterior.scenarios import Scenarios, deciding_margin, upper_rank

_RELIABLE_SHARE = 0.1
_NUM_CHECKED, _NUM_TO_PRUNE = 5, 32
# Every forbidden design scores below this.
FORBIDDEN = -1.5 * FAR


def deciding_margins(event: LatentEvent, pools: Sequence[Scenarios], designs: Tensor) -> Tensor:
    """The posterior mean's Q of `n x dx` designs, with one pool of scenarios for each group."""
    quantiles = [
        deciding_margin(
            group.mean_margins(event.problem.points(designs.to(event.device), pool.values)),
            pool.weights,
            group.allowed,
        )
        for group, pool in zip(event.groups, pools, strict=True)
    ]
    return torch.stack(quantiles).amin(0).to(designs)


def margins_at(event: LatentEvent, pools: Sequence[Scenarios], designs: Tensor) -> list[Margins]:
    """Each group's margins at `n x dx` designs under its pool of scenarios."""
    return [
        group.margins(event.problem.points(designs.to(event.device), pool.values))
        for group, pool in zip(event.groups, pools, strict=True)
    ]


def quantile_moments(
    event: LatentEvent, margins: Sequence[Margins], pools: Sequence[Scenarios]
) -> Tensor:
    """`2 x nx` rough means and standard deviations of Q, from moving all margins together."""
    ends = [
        deciding_margin(torch.stack([m.worst(-1.0), m.worst(1.0)]), pool.weights, group.allowed)
        for group, m, pool in zip(event.groups, margins, pools, strict=True)
    ]
    low, high = torch.stack(ends).amin(0)
    return torch.stack([(high + low) / 2, ((high - low) / 2).clamp_min(1e-12)])


class Climb:
    """Climbs Q until a tenth of a level is reliable, or until it has converged below zero.

    Args:
        event: The posterior.
        pools: The few scenarios of each group that the levels run on.
        finer: More scenarios, on which some designs show how far the few mislead.
        with_sds: Whether to find Q's standard deviation too, which costs half as much again.
        ends: The `2 x dx` part of the unit cube to stay in.

    Attributes:
        offset: What the few scenarios take off Q.
    """

    def __init__(
        self,
        event: LatentEvent,
        pools: Sequence[Scenarios],
        finer: Sequence[Scenarios],
        with_sds: bool,
        ends: Tensor,
    ) -> None:
        self._event, self._with_sds, self._ends = event, with_sds, ends
        self._pools, self._pruned, self._finer = pools, pools, finer
        self.offset, self._ranges = 0.0, list[float]()

    def run(self, size: int, seed: int, precise: bool) -> Strata:
        """Points of the unit cube, with their Q and its sd, and weights that are volumes."""
        start = normals(size, self._ends.shape[1], child_seed(seed, 0)).to(self._ends)
        later = 1024 if precise else min(max(size, 128), 256)
        found = subset_simulation(
            self._score, start, self._reached, later, child_seed(seed, 1), precise
        )
        found.values[:, 0] += self.offset
        weights = found.weights * self._ends.diff(dim=0).prod()
        return found._replace(particles=self._uniform(found.particles), weights=weights)

    def _uniform(self, particles: Tensor) -> Tensor:
        return self._ends[0].lerp(self._ends[1], ndtr(particles))

    def _designs(self, particles: Tensor) -> Tensor:
        return self._event.problem.design_box.from_uniform(self._uniform(particles))

    def _score(self, particles: Tensor) -> Tensor:
        """Q and its sd. Below every Q ranks how near a forbidden design is to being allowed."""
        designs, repeats = self._designs(particles).unique(dim=0, return_inverse=True)
        slack = self._event.problem.slack(designs).nan_to_num(-1e300, 1e300, -1e300)
        values = torch.stack([-2 * FAR + slack.asinh(), torch.ones_like(slack)], dim=-1)
        moments = self._moments(designs[slack >= 0])
        values[slack >= 0] = moments.clamp(-FAR, FAR).T
        return values[repeats]

    def _moments(self, designs: Tensor) -> Tensor:
        event, pools = self._event, self._pruned
        if not self._with_sds:
            mean = deciding_margins(event, pools, designs)
            return torch.stack([mean, torch.ones_like(mean)])
        return quantile_moments(event, margins_at(event, pools, designs), pools)

    def _reached(self, particles: Tensor, values: Tensor) -> bool:
        scores = values[:, 0]
        high = float(scores.quantile(1 - _RELIABLE_SHARE, interpolation="lower"))
        if high < -FAR / 2:
            return False
        designs, best = self._designs(particles), float(scores.max())
        self._ranges.append(best - float(scores.median()))
        if high + self.offset + 4 * self._ranges[-1] >= 0:
            checked = (scores - min(high, 0.0)).abs().argsort()[:_NUM_CHECKED]
            fine, few = (
                deciding_margins(self._event, pools, designs[checked])
                for pools in (self._finer, self._pruned)
            )
            gaps = (fine - few).where(scores[checked] > FORBIDDEN, 0.0)
            self.offset = float(gaps.where(gaps.abs() < FAR / 2, 0.0).median())
        # A climb whose steps keep shrinking, and are tiny against what is missing, has converged.
        latest = self._ranges[-3:]
        converged = len(latest) == 3 and latest == sorted(latest, reverse=True)
        if high + self.offset >= 0 or (converged and 30 * latest[-1] < -best - self.offset):
            return True
        self._prune(designs[scores >= scores.median().clamp_min(-FAR / 2)])
        return False

    def _prune(self, designs: Tensor) -> None:
        some = designs[:: max(1, len(designs) // _NUM_TO_PRUNE) | 1]
        self._pruned = [
            _pruned(*pair, some) for pair in zip(self._event.groups, self._pools, strict=True)
        ]


def _pruned(group: LatentEvent, pool: Scenarios, designs: Tensor) -> Scenarios:
    """Fewer scenarios that give the same Q near `designs`, which is most of a level's saving.

    Those that are always clearly better than the deciding one go, and those that are always clearly
    worse merge.
    """
    margins = group.mean_margins(group.problem.points(designs, pool.values))
    order, rank = upper_rank(margins, pool.weights, group.allowed)
    place = ranks(order) - rank
    better, worse = (place > 1).all(0), (place < -1).all(0)
    kept, weights = ~(better | worse), pool.weights.clone()
    if worse.any():
        worst = torch.where(worse, place.amax(0), len(worse)).argmin()
        kept[worst], weights[worst] = True, weights[worse].sum()
    return Scenarios(pool.values[kept], weights[kept], pool.exact)
