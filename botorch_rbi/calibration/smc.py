"""Tempered sequential Monte Carlo (transitional MCMC) on standard normal priors.

A population follows prior × exp(base + β · increment) as β rises from 0 to 1. Each rise is as large
as leaves half of the particles effective. The population is then resampled, and moved by
Metropolis steps until it has forgotten where it was.
"""

import math
from collections.abc import Callable

import torch
from scipy.optimize import brentq
from torch import Tensor

from botorch_rbi.calibration.run import CapReached

# Maps `b x p` scores to `b x 2` log-likelihoods, the base and the increment. NaN rules a set out.
Likelihood = Callable[[Tensor], Tensor]

MAX_STAGES, MAX_SWEEPS, MAX_PRIOR_BATCHES = 150, 10, 100
DEGREES_OF_FREEDOM = 6


class Population:
    """Equally weighted particles.

    Attributes:
        scores: `b x p` normal scores of the parameters.
        values: Their `b x 2` log-likelihoods.
        failure: Why the population is not a sample of its target, if it is not.
    """

    def __init__(self, scores: Tensor, values: Tensor, generator: torch.Generator) -> None:
        self.scores, self.values, self.generator = scores, values, generator
        self.failure: str | None = None
        self._step = 2.4 / math.sqrt(scores.shape[-1])
        self._independent_share = 0.8

    @classmethod
    def from_prior(
        cls, draw: Callable[[], Tensor], likelihood: Likelihood, generator: torch.Generator
    ) -> "Population":
        """A population of as many particles as `draw` gives, where the likelihood is not zero."""
        scores, values = [], []
        try:
            for _ in range(MAX_PRIOR_BATCHES):
                batch = draw()
                value = likelihood(batch)
                alive = value.isfinite().all(-1)
                scores.append(batch[alive])
                values.append(value[alive])
                if sum(map(len, scores)) >= len(batch) / 2:
                    break
        except CapReached:
            pass
        found = sum(map(len, scores))
        if found <= 2 * batch.shape[-1] + 2:
            raise RuntimeError(
                f"Only {found} of {len(scores) * len(batch):,} draws from the priors give a finite "
                "distance. Either the simulator returns NaN nearly everywhere, or the distance is "
                "infinite there. Narrow the priors, or use the default distance."
            )
        keep = torch.arange(len(batch)) % found
        return cls(torch.cat(scores)[keep], torch.cat(values)[keep], generator)

    def temper(self, likelihood: Likelihood, memory: float) -> None:
        """Raise β to 1, moving at each stage until the correlation with its start is `memory`."""
        if not self.values.isfinite().all(-1).any():
            self.failure = "no particle has a finite distance"
            return
        beta = 0.0
        for _ in range(MAX_STAGES):
            increments = self.values[:, 1].where(self.values.isfinite().all(-1), -torch.inf)
            rise = _next_rise(increments, 1 - beta)
            beta = 1.0 if rise == 1 - beta else beta + rise
            self._resample((rise * increments).softmax(0))
            self.move(likelihood, memory, beta)
            if beta == 1:
                return
        self.failure = f"tempering stalled at β = {beta:.2g} after {MAX_STAGES} stages"

    def collect(self, likelihood: Likelihood, generations: int) -> Tensor:
        """The scores of this generation and of further ones at β = 1, one after another."""
        history = [self.scores]
        while len(history) < generations and self.failure is None:
            self.move(likelihood, memory=0.6)
            history.append(self.scores)
        if self.failure is None and len(self.scores.unique(dim=0)) < len(self.scores) / 4:
            self.failure = "the particles no longer move, and most are copies of a few"
        return torch.cat(history)

    def move(self, likelihood: Likelihood, memory: float, beta: float = 1.0) -> None:
        start = self.scores - self.scores.mean(0)
        for _ in range(MAX_SWEEPS):
            self._sweep(likelihood, beta)
            now = self.scores - self.scores.mean(0)
            if torch.cosine_similarity(start, now, dim=0, eps=1e-300).mean() <= memory:
                return

    def _resample(self, weights: Tensor) -> None:
        count = len(weights)
        ladder = (torch.arange(count).to(weights) + self._random(torch.rand, 1)) / count
        cumulative = weights.cumsum(0)
        chosen = torch.searchsorted(cumulative / cumulative[-1], ladder.clamp(1e-300, 1))
        self.scores, self.values = self.scores[chosen], self.values[chosen]

    def _sweep(self, likelihood: Likelihood, beta: float) -> None:
        """One Metropolis step each: a fresh draw from a fitted Student-t, or a random walk."""
        (count, dim), nu = self.scores.shape, DEGREES_OF_FREEDOM
        mean, covariance = self.scores.mean(0), self.scores.T.cov().reshape(dim, dim)
        root = torch.linalg.cholesky(covariance + (1e-10 * covariance.diag() + 1e-24).diag())
        white = torch.linalg.solve_triangular(root, (self.scores - mean).T, upper=False).T

        independent = self._random(torch.rand, count) < self._independent_share
        normal = self._random(torch.randn, count, dim)
        fresh = normal * self._random(torch.randn, count, nu).square().mean(-1, True).rsqrt()
        # Steps of many sizes suit a target whose width differs from place to place.
        steps = self._step * (0.6 * self._random(torch.randn, count, 1)).exp()
        moved = torch.where(independent[:, None], fresh, white + steps * normal)
        scores = mean + moved @ root.T
        values = likelihood(scores)

        def log_target(scores: Tensor, values: Tensor, white: Tensor) -> Tensor:
            log_proposal = -(nu + dim) / 2 * (white.square().sum(-1) / nu).log1p()
            log_prior = -scores.square().sum(-1) / 2
            return log_prior + values[:, 0] + beta * values[:, 1] - independent * log_proposal

        ratio = log_target(scores, values, moved) - log_target(self.scores, self.values, white)
        accepted = self._random(torch.rand, count).log() < ratio
        self.scores = torch.where(accepted[:, None], scores, self.scores)
        self.values = torch.where(accepted[:, None], values, self.values)
        self._adapt(independent, accepted, (moved - white).square().sum(-1))

    def _adapt(self, independent: Tensor, accepted: Tensor, jumps: Tensor) -> None:
        """Aim the walk at 25% acceptance, and favour the kind of move that has gone further."""
        if independent.all() or not independent.any():
            return
        self._step *= math.exp(2 * (float(accepted[~independent].double().mean()) - 0.25))
        drawn, walked = (float((accepted * jumps)[k].mean()) for k in (independent, ~independent))
        self._independent_share = min(max(drawn / (drawn + walked + 1e-300), 0.3), 0.9)

    def _random(self, sampler: Callable[..., Tensor], *shape: int) -> Tensor:
        # Drawn on the CPU, so that a seed means the same on every device.
        return sampler(shape, generator=self.generator, dtype=torch.double).to(self.scores.device)


def _next_rise(increments: Tensor, most: float) -> float:
    """The rise in β that halves the effective number of living particles, or `most` if less."""
    living = increments[increments.isfinite()]

    def surplus(log_rise: float) -> float:
        weights = (math.exp(log_rise) * living).softmax(0)
        return float(1 / weights.square().sum()) - len(living) / 2

    if surplus(math.log(most)) >= 0:
        return most
    return math.exp(brentq(surplus, -740, math.log(most), xtol=1e-2))
