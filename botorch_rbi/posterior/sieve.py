"""Sparing the model the scenarios that are far from any limit.

A large pool is needed only to weigh the edge of a design's failure region. So the model is first
asked at a small pilot pool. Polynomials fitted to those margins predict the rest, and a scenario is
settled if its prediction clears the limit by a multiple of the worst miss so far out. Scenarios
stay open where the fit is bad or would have to extrapolate.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi.posterior.event import CERTAIN, FAR, LatentEvent, Margins
from botorch_rbi.posterior.scenarios import Scenarios

_MOST_TERMS, _HIGHEST_DEGREE = 64, 5
_SAFETY, _FEWEST_MISSES = 2.5, 128


class Weighted(NamedTuple):
    """For each of `nx` designs, `k` points with their margins and weights."""

    points: Tensor
    margins: Margins
    weights: Tensor

    def total(self, values: Tensor) -> Tensor:
        return (values * self.weights).sum(-1)

    def of(self, designs: Tensor) -> "Weighted":
        return Weighted(self.points[designs], self.margins.of(designs), self.weights[designs])


class Sieve:
    """Sorts the `ns x k` scenarios of `pool`, given margins at the `m x k` scenarios of `pilot`."""

    def __init__(self, pilot: Tensor, pool: Tensor) -> None:
        centre, spread = pilot.mean(0), pilot.std(0)
        # An input that is constant in the pilot gets any other value far out.
        spread = torch.maximum(spread, 1e-3 * pool.std(0)).clamp_min(1e-300)
        count = min(_MOST_TERMS, len(pilot) // 4)
        known, wanted = (_monomials((s - centre) / spread, count) for s in (pilot, pool))
        _, sizes, axes = torch.linalg.svd(known, full_matrices=False)
        whitening = axes.T / (sizes + 1e-7 * sizes[0])
        self._known, self._wanted = known @ whitening, wanted @ whitening
        # Residuals are studentised, since a fit comes closest to the points of high leverage.
        self._residual_scale = (1 - self._known.square().sum(-1)).clamp_min(1e-12).sqrt()
        # No pilot point has a leverage above one. Beyond that, a polynomial says nothing.
        leverage = self._wanted.square().sum(-1)
        self._doubt = torch.where(leverage < 1, _SAFETY * (1 + leverage).sqrt(), torch.inf)
        # Misses grow outwards. A scenario answers for those up to its own leverage, and some more.
        known_leverage, self._outwards = self._known.square().sum(-1).sort()
        beyond = max(_FEWEST_MISSES, len(pilot) // 32)
        reach = torch.searchsorted(known_leverage, leverage) + beyond
        self._reach = reach.clamp_max(len(pilot) - 1)

    def __call__(self, margins: Margins) -> tuple[Tensor, Tensor]:
        """The `nx x ns` scenarios that surely fail, and those that surely pass each limit."""
        fails = self._surely_positive(-margins.mean - CERTAIN * margins.sd).any(0)
        return fails, self._surely_positive(margins.mean - CERTAIN * margins.sd)

    def _surely_positive(self, values: Tensor) -> Tensor:
        coefficients = values @ self._known
        misses = (values - coefficients @ self._known.T).abs() / self._residual_scale
        worst = misses[..., self._outwards].cummax(-1).values.index_select(-1, self._reach)
        return coefficients @ self._wanted.T > worst.mul_(self._doubt)


def left_open(
    event: LatentEvent, designs: Tensor, pool: Scenarios, fails: Tensor, passes: Tensor
) -> Weighted:
    """Each design's open scenarios, after one that carries the weight of all that fail."""
    design, scenario = (~(fails | passes.all(0))).nonzero(as_tuple=True)
    counts = design.bincount(minlength=len(designs))
    place = 1 + torch.arange(len(design)).to(design) - (counts.cumsum(0) - counts)[design]
    chosen = design.new_zeros(len(designs), 1 + int(counts.max()))
    chosen[design, place] = scenario
    points = event.problem.points(designs, pool.values[chosen])
    weights = points.new_zeros(chosen.shape)
    weights[:, 0] = fails.double() @ pool.weights
    weights[design, place] = pool.weights[scenario]
    shape = (len(event.limits), *chosen.shape)
    margins = Margins(points.new_full(shape, FAR), points.new_ones(shape))
    margins.mean[0, :, 0] = -FAR
    # An output is asked only where one of its own limits is open.
    for k in range(len(event.outputs)):
        own = [j for j, limit in enumerate(event.limits) if limit.output == k]
        asked = ~passes[own].all(0)[design, scenario]
        at = design[asked], place[asked]
        found = event.only([k]).modelled_margins(points[at][None], exact=False)
        for padded, values in zip(margins, found, strict=True):
            padded[own[0] : own[-1] + 1, *at] = values[:, 0]
    return Weighted(points, margins, weights)


def _monomials(values: Tensor, count: int) -> Tensor:
    """Up to `count` products of the columns: lowest degrees first, and of those the powers."""
    columns = values.T.contiguous()
    terms: dict[tuple[int, ...], Tensor] = {(): torch.ones_like(columns[0])}
    for degree in range(1, _HIGHEST_DEGREE + 1):
        if len(terms) < count:
            products = combinations_with_replacement(range(len(columns)), degree)
            for term in sorted(products, key=lambda term: len(set(term)))[: count - len(terms)]:
                terms[term] = terms[term[:-1]] * columns[term[-1]]
    return torch.stack(list(terms.values())).T
