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

from botorch_rbi._utils.sampling import systematic_sample
from botorch_rbi._utils.student_mixture import DEGREES_OF_FREEDOM, StudentMixture, regular_root

# Maps `b x p` scores to `b x 2` log-likelihoods, the base and the increment. NaN rules a set out.
Likelihood = Callable[[Tensor], Tensor]

MAX_STAGES, MAX_SWEEPS = 150, 10
NUM_GENERATIONS = 4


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
        # Whether moves have been slow, as they are between modes or along a curved ridge.
        self._awkward = False

    def temper(self, likelihood: Likelihood, memory: float) -> None:
        """Raise β to 1, moving at each stage until ranks correlate by at most `memory`."""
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

    def collect(self, likelihood: Likelihood, generations: int = NUM_GENERATIONS) -> Tensor:
        """The scores of this generation and of further ones at β = 1, one after another."""
        history = [self.scores]
        while len(history) < generations and self.failure is None:
            self.move(likelihood, memory=0.6)
            history.append(self.scores)
        if self.failure is None and len(self.scores.unique(dim=0)) < len(self.scores) / 4:
            self.failure = "the particles no longer move, and most are copies of a few"
        return torch.cat(history)

    def best_first(self, likelihood: Likelihood) -> Tensor:
        """The distinct particles by likelihood, with their mean, which is often better than any."""
        mean = self.scores.mean(0, keepdim=True)
        values = torch.cat([self.values, likelihood(mean)]).sum(-1).nan_to_num(-torch.inf)
        ranked = torch.cat([self.scores, mean])[values.argsort(descending=True)]
        return ranked.unique_consecutive(dim=0)

    def move(self, likelihood: Likelihood, memory: float, beta: float = 1.0) -> None:
        start = _centred_ranks(self.scores)
        for sweep in range(MAX_SWEEPS):
            self._awkward |= sweep >= 2
            self._sweep(likelihood, beta)
            if torch.cosine_similarity(start, _centred_ranks(self.scores), dim=0).mean() <= memory:
                return

    def _resample(self, weights: Tensor) -> None:
        chosen = systematic_sample(weights, len(weights), self._random(torch.rand, 1))
        self.scores, self.values = self.scores[chosen], self.values[chosen]

    def _sweep(self, likelihood: Likelihood, beta: float) -> None:
        """One Metropolis step each: a fresh draw from a fitted distribution, or a random walk."""
        count, dim = self.scores.shape
        root = regular_root(self.scores.T.cov().reshape(dim, dim))
        # Steps of many sizes suit a target whose width differs from place to place.
        sizes = self._step * (0.6 * self._random(torch.randn, count, 1)).exp()
        walked = self.scores + sizes * self._random(torch.randn, count, dim) @ root.T
        # Each half draws from a fit to the other. A fit to itself would narrow the population.
        first, second = self.scores.tensor_split(2)
        drawn, correction = map(
            torch.cat, zip(self._redraw(first, second), self._redraw(second, first), strict=True)
        )
        independent = self._random(torch.rand, count) < self._independent_share
        scores = torch.where(independent[:, None], drawn, walked)
        values = likelihood(scores)

        def log_target(scores: Tensor, values: Tensor) -> Tensor:
            return values[:, 0] + beta * values[:, 1] - scores.square().sum(-1) / 2

        ratio = log_target(scores, values) - log_target(self.scores, self.values)
        accepted = self._random(torch.rand, count).log() < ratio + independent * correction
        jumps = torch.linalg.solve_triangular(root, (scores - self.scores).T, upper=False)
        self.scores = torch.where(accepted[:, None], scores, self.scores)
        self.values = torch.where(accepted[:, None], values, self.values)
        self._adapt(independent, accepted, jumps.square().sum(0))

    def _redraw(self, scores: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        """A proposal for each of `scores`, and the log of its Hastings correction."""
        count, dim = scores.shape
        fits = [StudentMixture(others, size) for size in ((1, 4) if self._awkward else (1,))]
        fit = max(fits, key=lambda fit: float(fit.log_prob(scores).sum()))
        drawn = fit.transform(
            self._random(torch.rand, count),
            self._random(torch.randn, count, dim + DEGREES_OF_FREEDOM),
        )
        return drawn, fit.log_prob(scores) - fit.log_prob(drawn)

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


def _centred_ranks(scores: Tensor) -> Tensor:
    return scores.argsort(dim=0, stable=True).argsort(0).double() - (len(scores) - 1) / 2


def _next_rise(increments: Tensor, most: float) -> float:
    """The rise in β that halves the effective number of living particles, or `most` if less."""
    living = increments[increments.isfinite()]

    def surplus(log_rise: float) -> float:
        weights = (math.exp(log_rise) * living).softmax(0)
        return float(1 / weights.square().sum()) - len(living) / 2

    if surplus(math.log(most)) >= 0:
        return most
    return math.exp(brentq(surplus, -740, math.log(most), xtol=1e-2))
