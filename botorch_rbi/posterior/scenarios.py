"""Weighted scenarios that resolve a problem's α.

For a moderate α these are Sobol points. For a rare event they come from a mixture, in the space
of independent standard normals, of the nominal law, a widened law, and unit normals centred in
the regions where the model says that designs near the boundary fail (the cross-entropy method).
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, spatial_order, systematic_sample, uniforms
from botorch_rbi.posterior.event import LatentEvent

# Below this α or 1 - α, scenarios are importance sampled.
_RARE = 0.04
_NOMINAL_SHARE, _WIDE_SHARE, _NUM_CENTRES = 0.125, 0.25, 12


class Scenarios(NamedTuple):
    """`ns x k` scenarios with weights that sum to one. If `exact`, they are the law itself."""

    values: Tensor
    weights: Tensor
    exact: bool

    def arranged(self, device: torch.device) -> "Scenarios":
        """The same scenarios on `device`, with neighbours next to each other."""
        order = spatial_order(self.values)
        return Scenarios(self.values[order].to(device), self.weights[order].to(device), self.exact)


def upper_rank(margins: Tensor, weights: Tensor, allowed: float | Tensor) -> tuple[Tensor, Tensor]:
    """The order of scenarios from worst to best, and the rank of the one that decides reliability.

    A design is reliable exactly when the deciding scenario's margin is not negative.
    """
    order = margins.argsort(dim=-1)
    cumulative = weights.expand_as(margins).gather(-1, order).cumsum(-1)
    rank = (cumulative <= allowed).sum(-1, keepdim=True)
    return order, rank.clamp_max(margins.shape[-1] - 1)


def deciding_margin(margins: Tensor, weights: Tensor, allowed: float) -> Tensor:
    """The (1 - α)-quantile of `... x ns` margins."""
    order, rank = upper_rank(margins, weights, allowed)
    return margins.gather(-1, order.gather(-1, rank))[..., 0]


class ScenarioSampler:
    """Draws scenarios for one model and problem.

    Attributes:
        dim: The dimensions over which the event's boundary runs, for the Sobol points.
        fewest: The smallest count, a power of two, that roughly resolves α.
    """

    def __init__(self, event: LatentEvent, seed: int) -> None:
        self._event, self._seed = event, seed
        problem = event.problem
        dim = problem.law.dim
        # Rows of a table are ordered along one axis only, so they gain little from even spacing.
        self.dim = 10 * dim if problem.law.num_rows else dim
        self._centres = torch.zeros(1, dim, dtype=torch.double)
        self._sds = self._shares = torch.ones(1, dtype=torch.double)
        # The normal that picks a table's row says little about where that row lies.
        if problem.tail >= _RARE or problem.law.num_rows:
            self.fewest = max(64, 2 ** math.ceil(math.log2(4 / problem.tail)))
        else:
            self.fewest, self.dim = 128, 2 * dim
            self._wide_sd = math.sqrt(1 + NormalDist().inv_cdf(problem.tail) ** 2 / dim)
            self._adapt()

    def draw(self, count: int) -> Scenarios:
        """`count` scenarios, or all of them if there are no more than that."""
        problem, device = self._event.problem, self._event.device
        if atoms := problem.all_scenarios(count):
            return Scenarios(*atoms, exact=True).arranged(device)
        z, weights = self._normals(count, self._seed)
        return Scenarios(problem.scenarios(z), weights, exact=False).arranged(device)

    def _normals(self, count: int, seed: int) -> tuple[Tensor, Tensor]:
        dim = self._centres.shape[1]
        u = uniforms(count, dim + 1, seed)
        component = torch.bucketize(u[:, dim].contiguous(), self._shares.cumsum(0)[:-1])
        z = self._centres[component] + self._sds[component, None] * torch.special.ndtri(u[:, :dim])
        scaled = (z[:, None] - self._centres).square().sum(-1) / self._sds.square()
        log_mixture = (self._shares.log() - dim * self._sds.log() - scaled / 2).logsumexp(-1)
        return z, (-z.square().sum(-1) / 2 - log_mixture).softmax(0)

    def _set_mixture(self, centres: Tensor, shares: Tensor) -> None:
        self._centres = torch.cat([centres.new_zeros(2, centres.shape[1]), centres])
        self._sds = torch.cat([shares.new_tensor([1, self._wide_sd]), torch.ones_like(shares)])
        fixed = shares.new_tensor([_NOMINAL_SHARE, _WIDE_SHARE])
        self._shares = torch.cat([fixed, (1 - fixed.sum()) * shares])
        self._shares /= self._shares.sum()

    def _adapt(self) -> None:
        problem = self._event.problem
        box, allowed = problem.design_box, problem.allowed_failure
        designs = box.from_uniform(uniforms(96, len(box), child_seed(self._seed, 0)))
        self._set_mixture(self._centres[:0], self._shares[:0])
        for stage, (count, kept) in enumerate([(256, 32), (384, 24), (512, 24)], start=1):
            z, weights = self._normals(count, child_seed(self._seed, stage))
            points = problem.points(designs, problem.scenarios(z)).to(self._event.device)
            # Scenarios that may well be in the tail count as if they were.
            margins = self._event.margins(points).worst(-1.0 if allowed < 0.5 else 1.0).cpu()
            nearest = deciding_margin(margins, weights, allowed).abs().argsort()[:kept]
            designs = designs[nearest]
            order, rank = upper_rank(margins[nearest], weights, allowed)
            place = order.argsort(dim=-1)
            mass = weights * (place <= rank if allowed < 0.5 else place >= rank)
            self._set_mixture(*_cluster(z, (mass / mass.sum(-1, keepdim=True)).mean(0)))


def _cluster(z: Tensor, mass: Tensor) -> tuple[Tensor, Tensor]:
    """Centres and shares of a mixture of unit normals, fitted to weighted points by EM."""
    # Square roots keep a minor failure region in the mixture.
    centres = z[systematic_sample(mass.sqrt(), _NUM_CENTRES, offset=0.5)]
    for _ in range(4):
        closeness = -(z[:, None] - centres).square().sum(-1) / 2
        claimed = closeness.softmax(-1) * mass[:, None] + 1e-300
        centres = claimed.T @ z / claimed.sum(0)[:, None]
    shares = claimed.sum(0).sqrt()
    return centres, shares / shares.sum()
