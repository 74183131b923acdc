"""Bect's SUR criterion, a baseline that learns the excursion set in the joint space."""

from typing import Any

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, thin
from botorch_rbi.acquisition.base import Criterion
from botorch_rbi.acquisition.mixture import ExcursionUpdate, Mixture
from botorch_rbi.acquisition.uncertainty import FORMS, indicator_covariance
from botorch_rbi.posterior.failure import Effort, own_scenarios
from botorch_rbi.posterior.population import DesignPopulation, adapt_all, scenario_samplers
from botorch_rbi.problem.problem import Problem

_NUM_DESIGNS, _POOL_SIZE, _NUM_POINTS = 1024, 2**14, 512
_FANTASIES_EACH = 32


class qExcursionSUR(Criterion):
    """The expected reduction of ∫∫ p(1 - p) dx dP(s), with p = P(the event holds at (x, s)).

    This is the closed form of Bect et al. (2012), for batches and for several limits. The design
    box has volume one. With an α for each output, their integrals are added.
    With pending points, the value is that of them and the batch together.

    Args:
        model: A Gaussian model of the outputs at points, in the problem's units.
        problem: The problem.
        design_points: `nx x dx` equally weighted designs to integrate over.
        scenarios: `ns x k` equally weighted scenarios. Unless both are given, the integration
            points are an importance sample.
        X_pending: `p x d` points that are being evaluated.
        posterior_transform: Scalarises the model's outputs into the event's one output.
        observation_noise: Whether new observations carry the model's noise.
        seed: Fixes the integration points.
    """

    _mixture: Mixture | None = None

    @torch.no_grad()
    def __init__(
        self,
        model: Model,
        problem: Problem,
        *,
        design_points: Any = None,
        scenarios: Any = None,
        X_pending: Any = None,
        posterior_transform: PosteriorTransform | None = None,
        observation_noise: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(model, problem, posterior_transform, observation_noise, seed)
        samplers = scenario_samplers(self._event, child_seed(seed, 0))
        if not problem.design_names:
            designs, volumes = problem.bounds.new_empty(1, 0).to(self._event.device), torch.ones(1)
        elif design_points is None:
            population = DesignPopulation(self._event, samplers, _NUM_DESIGNS, child_seed(seed, 2))
            designs, volumes = population.designs.to(self._event.device), population.weights
            self.scale = float(volumes @ (population.margins >= 0).double()) or 1.0
        else:
            designs = self._given_designs(design_points)
            volumes = problem.allows(designs).double() / len(designs)
            if scenarios is None:
                adapt_all(samplers, designs[:256])
        if scenarios is None and not problem.design_names:
            own = own_scenarios(self._event, designs, Effort(_POOL_SIZE, 0, starts=8), seed)
            values, weights = own.scenarios[0].to(designs), own.weights[0]
            self.scale = float(weights @ self._event.failure_probability(own.margins)[0])
        elif scenarios is None:
            pools = [sampler.draw(_POOL_SIZE // len(samplers)) for sampler in samplers]
            values = torch.cat([pool.values for pool in pools])
            weights = torch.cat([pool.weights for pool in pools]) / len(pools)
        else:
            values, weights, _ = self._given_scenarios(scenarios)
        volumes = volumes.to(weights)
        if design_points is not None and scenarios is not None:
            self._points = problem.points(designs, values).flatten(0, 1)
            self._weights = torch.outer(volumes, weights).flatten()
        else:
            self._sample_points(designs, volumes, values, weights)
        self._num_sites = len(self._points)
        self._now = now = [output.sites(self._points) for output in self._event.outputs]
        self._levels: list[list[Tensor]] = [[] for _ in now]
        self._holds = [torch.ones_like(self._weights) for _ in now]
        for k, sign, level in self._event.limits:
            a = (level - now[k].mean) / now[k].variance.sqrt()
            self._levels[k].append(a)
            self._holds[k] = (self._holds[k] - torch.special.ndtr(sign * a)).clamp_min(0)
        if len(members := self._event.members) > 1:
            updates = [ExcursionUpdate(m, self._points, observation_noise) for m in members]
            self._mixture = Mixture(self._event, updates, observation_noise, _FANTASIES_EACH, seed)
        self.set_X_pending(X_pending)

    @property
    def uncertainty(self) -> float:
        """∫∫ p(1 - p) dx dP(s), before any pending point is observed."""
        holds = torch.stack(self._holds)
        p = torch.stack([holds[group.columns].prod(0) for group in self._event.groups])
        return float(self._weights @ (p * (1 - p)).sum(0))

    def promising_points(self) -> Tensor:
        """Points at which a search for the maximum should start."""
        return self._points

    def _sample_points(
        self, designs: Tensor, volumes: Tensor, scenarios: Tensor, weights: Tensor
    ) -> None:
        generator = torch.Generator().manual_seed(child_seed(self.seed, 1))
        # Shuffling pairs two Sobol sequences without the correlation that they have in order.
        design = torch.randperm(_POOL_SIZE, generator=generator).to(designs.device) % len(designs)
        scenario = torch.arange(_POOL_SIZE, device=designs.device) % len(scenarios)
        points = self.problem.points(designs[design], scenarios[scenario, None])
        weights = volumes[design] * weights[scenario]
        weights = weights * volumes.sum() / (weights.sum() + 1e-300)
        importance = torch.zeros_like(weights)
        for group in self._event.groups:
            margins = group.margins(points.transpose(0, 1))
            p, z = group.failure_probability(margins)[0], (margins.mean / margins.sd).amin(0)[0]
            # The second term ranks points when all look certain, so that a study keeps exploring.
            importance += p * (1 - p) + 1e-12 / (1 + z.square())
        index, inverse_chance = thin(weights * importance, _NUM_POINTS, offset=0.5)
        self._points, self._weights = points[index, 0], weights[index] * inverse_chance

    def _prepare(self) -> None:
        self._sites = [a.after_pending(s) for a, s in zip(self._lookaheads, self._now, strict=True)]

    def _score(self, X: Tensor) -> Tensor:
        if self._mixture:
            gains = self._mixture.gains(X, self.X_pending, FORMS["variance"])
            return gains @ self._weights.repeat(len(self._event.groups))
        return torch.stack([self._gain(X, group.columns) for group in self._event.groups]).sum(0)

    def _gain(self, X: Tensor, outputs: list[int]) -> Tensor:
        # Var ∏ p over independent outputs, built up one factor at a time.
        gain, square = X.new_zeros(()), X.new_ones(())
        for k in outputs:
            lookahead, sites, (a, *other) = self._lookaheads[k], self._sites[k], self._levels[k]
            explained = lookahead.slopes(X, sites).square().sum(1)
            explained = explained + lookahead.pending_slopes(sites).square().sum(-1)
            r = explained / self._now[k].variance
            variance = indicator_covariance(a, None, r)
            for b in other:
                variance = (
                    variance + indicator_covariance(b, None, r) - 2 * indicator_covariance(a, b, r)
                )
            gain = gain * (variance + self._holds[k].square()) + square * variance
            square = square * self._holds[k].square()
        return gain @ self._weights
