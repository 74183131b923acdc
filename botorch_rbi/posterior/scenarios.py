"""Weighted scenarios that resolve a problem's α.

For a moderate α these are Sobol points. For a rare event they come from a mixture, in the space
of independent standard normals, of the nominal law, a widened law, and unit normals centred in
the regions where the model says that designs near the boundary fail (the cross-entropy method).
"""

import math
from copy import copy
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.order import ascending, ranks
from botorch_rbi._utils.sampling import child_seed, spatial_order, systematic_sample, uniforms
from botorch_rbi.posterior.event import LatentEvent

# Below this α or 1 - α, scenarios are importance sampled.
RARE = 0.04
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
    order = ascending(margins)
    cumulative = weights.expand_as(margins).gather(-1, order).cumsum(-1)
    rank = (cumulative <= allowed).sum(-1, keepdim=True)
    return order, rank.clamp_max(margins.shape[-1] - 1)


def deciding_margin(margins: Tensor, weights: Tensor, allowed: float) -> Tensor:
    """The (1 - α)-quantile of `... x ns` margins."""
    order, rank = upper_rank(margins, weights, allowed)
    return margins.gather(-1, order.gather(-1, rank))[..., 0]


class Mixture(NamedTuple):
    """A mixture of isotropic normals, or a `...` batch of them, to importance sample from."""

    centres: Tensor  # ... x c x dim
    sds: Tensor  # ... x c
    shares: Tensor  # ... x c

    @classmethod
    def nominal(cls, dim: int) -> "Mixture":
        one = torch.ones(1, dtype=torch.double)
        return cls(one.new_zeros(1, dim), one, one)

    @classmethod
    def around(cls, centres: Tensor, shares: Tensor, beta: float | Tensor) -> "Mixture":
        """Unit normals at `centres`, the nominal law, and one widened to the radius `beta`."""
        *batch, _, dim = centres.shape
        one = centres.new_ones(*batch, 1)
        wide = (1 + torch.as_tensor(beta).to(one)[..., None] ** 2 / dim).sqrt()
        rest = (1 - _NOMINAL_SHARE - _WIDE_SHARE) * shares
        shares = torch.cat([_NOMINAL_SHARE * one, _WIDE_SHARE * one, rest], dim=-1)
        return cls(
            torch.cat([centres.new_zeros(*batch, 2, dim), centres], dim=-2),
            torch.cat([one, wide * one, torch.ones_like(rest)], dim=-1),
            shares / shares.sum(-1, keepdim=True),
        )

    def draw(self, count: int, seed: int) -> tuple[Tensor, Tensor]:
        """`... x count x dim` Sobol normals, and their weights under the nominal law."""
        *batch, _, dim = self.centres.shape
        u = uniforms(count, dim + 1, seed)
        lots = u[:, dim].expand(*batch, -1).contiguous()
        component = torch.searchsorted(self.shares.cumsum(-1)[..., :-1].contiguous(), lots)
        centres = self.centres.take_along_dim(component[..., None], dim=-2)
        z = centres + self.sds.gather(-1, component)[..., None] * torch.special.ndtri(u[:, :dim])
        sds, shares = self.sds[..., None, :], self.shares[..., None, :]
        scaled = (torch.cdist(z, self.centres) / sds).square()
        log_mixture = (shares.log() - dim * sds.log() - scaled / 2).logsumexp(-1)
        return z, (-z.square().sum(-1) / 2 - log_mixture).softmax(-1)


class ScenarioSampler:
    """Draws scenarios for one group of limits, which all designs share.

    Attributes:
        dim: The dimensions over which the event's boundary runs, for the Sobol points.
        fewest: The smallest count, a power of two, that roughly resolves α.
        is_rare: Whether scenarios are importance sampled, so that they need to `adapt`.
    """

    def __init__(self, event: LatentEvent, seed: int) -> None:
        self.event, self._seed = event, seed
        law = event.problem.law
        # Rows of a table are ordered along one axis only, so they gain little from even spacing.
        self.dim = 10 * law.dim if law.num_rows else law.dim
        self._mixture, self._pools = Mixture.nominal(law.dim), dict[int, Scenarios]()
        # The normal that picks a table's row says little about where that row lies.
        self.is_rare = event.tail < RARE and not law.num_rows
        self.fewest = max(64, 2 ** math.ceil(math.log2(4 / event.tail)))
        if self.is_rare:
            self.fewest, self.dim = 128, 2 * law.dim

    def draw(self, count: int) -> Scenarios:
        """`count` scenarios, or all of them if there are no more than that."""
        if count not in self._pools:
            problem = self.event.problem
            if atoms := problem.all_scenarios(count):
                pool = Scenarios(*atoms, exact=True)
            else:
                z, weights = self._mixture.draw(count, self._seed)
                pool = Scenarios(problem.scenarios(z), weights, exact=False)
            self._pools[count] = pool.arranged(self.event.device)
        return self._pools[count]

    def reseeded(self, seed: int) -> "ScenarioSampler":
        """The same sampler, with other random numbers."""
        twin = copy(self)
        twin._seed, twin._pools = seed, {}
        return twin

    def adapt(self, designs: Tensor) -> None:
        """Centre the scenarios where those of `designs` that are nearest the boundary fail."""
        if not self.is_rare or not len(designs):
            return
        event, problem, allowed = self.event, self.event.problem, self.event.allowed
        designs = designs.to(event.device)
        beta = NormalDist().inv_cdf(event.tail)
        mixture = Mixture.around(self._mixture.centres[:0], self._mixture.shares[:0], beta)
        for stage, (count, kept) in enumerate([(256, 32), (384, 24), (512, 24)], start=1):
            z, weights = mixture.draw(count, child_seed(self._seed, stage))
            scenarios, z, weights = (v.to(event.device) for v in (problem.scenarios(z), z, weights))
            # Scenarios that may well be in the tail count as if they were.
            margins = event.margins(problem.points(designs, scenarios))
            worst = margins.worst(-1.0 if allowed < 0.5 else 1.0)
            nearest = deciding_margin(worst, weights, allowed).abs().argsort()[:kept]
            designs = designs[nearest]
            order, rank = upper_rank(worst[nearest], weights, allowed)
            place = ranks(order)
            mass = weights * (place <= rank if allowed < 0.5 else place >= rank)
            mass = (mass / mass.sum(-1, keepdim=True)).mean(0)
            centres, shares = _cluster(z, mass)
            mixture = Mixture.around(centres.cpu(), shares.cpu(), beta)
        self._mixture, self._pools = mixture, {}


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
