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

from botorch_rbi._utils.proposals import FittedProposal, Proposal
from botorch_rbi._utils.sampling import systematic_sample

# Maps `b x p` scores to `b x 2` log-likelihoods, the base and the increment. NaN rules a set out.
# Further columns travel with their particles.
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

    def __init__(
        self,
        scores: Tensor,
        values: Tensor,
        generator: torch.Generator,
        proposal: Proposal | None = None,
    ) -> None:
        self.scores, self.values, self.generator = scores, values, generator
        self.failure: str | None = None
        self._proposal = proposal or FittedProposal(scores.shape[-1])
        self._slow = False

    def temper(
        self,
        likelihood: Likelihood,
        memory: float,
        log_weights: Tensor | None = None,
        size: int | None = None,
    ) -> float:
        """Raise β to 1, and return the log evidence: the mean of exp(increment) at β = 0.

        Args:
            likelihood: Gives the `values` of new particles.
            memory: Each stage moves until ranks correlate with the old ones by at most this.
            log_weights: Importance weights of the present particles, whose mean is about one.
            size: How many particles to go on with; by default as many as there are.
        """
        size = size or len(self.scores)
        if not self.values.isfinite().all(-1).any():
            self.failure = "no particle has a finite distance"
            return -math.inf
        beta = log_evidence = 0.0
        for _ in range(MAX_STAGES):
            increments = self.values[:, 1].where(self.values.isfinite().all(-1), -torch.inf)
            before = torch.zeros_like(increments) if log_weights is None else log_weights
            rise = _next_rise(before, increments, 1 - beta, size)
            beta = 1.0 if rise == 1 - beta else beta + rise
            after, log_weights = before + rise * increments, None
            log_evidence += float(after.logsumexp(0)) - math.log(len(after))
            self.resample(after.softmax(0), size)
            self.move(likelihood, memory, beta)
            if beta == 1:
                return log_evidence
        self.failure = f"tempering stalled at β = {beta:.2g} after {MAX_STAGES} stages"
        return log_evidence

    def collect(self, likelihood: Likelihood, generations: int = NUM_GENERATIONS) -> Tensor:
        """The scores of this generation and of further ones at β = 1, one after another."""
        history = [self.scores]
        while len(history) < generations and self.failure is None:
            self.move(likelihood, memory=0.6)
            history.append(self.scores)
        if self.failure is None and len(self.scores.unique(dim=0)) < len(self.scores) / 4:
            self.failure = "the particles no longer move, and most are copies of a few"
        return torch.cat(history)

    def move(self, likelihood: Likelihood, memory: float, beta: float = 1.0) -> None:
        start = _centred_ranks(self.scores)
        for sweep in range(MAX_SWEEPS):
            self.sweep(likelihood, beta, slow=sweep >= 2)
            if torch.cosine_similarity(start, _centred_ranks(self.scores), dim=0).mean() <= memory:
                return

    def resample(self, weights: Tensor, size: int | None = None) -> Tensor:
        """Go on with `size` particles drawn in proportion to `weights`. Returns the parents."""
        chosen = systematic_sample(weights, size or len(weights), self.random(torch.rand, 1))
        self.scores, self.values = self.scores[chosen], self.values[chosen]
        self._proposal.restart()
        return chosen

    def sweep(
        self,
        likelihood: Likelihood,
        beta: float = 1.0,
        slow: bool = False,
        free: Tensor | None = None,
    ) -> Tensor:
        """One Metropolis step each; returns which moved. Once `slow`, proposals stay richer.

        With `free`, only those particles move, and the likelihood must be a region's indicator. It
        is then spared the proposals that the prior alone rejects.
        """

        def log_target(scores: Tensor, values: Tensor) -> Tensor:
            return values[:, 0] + beta * values[:, 1] - scores.square().sum(-1) / 2

        self._slow |= slow
        scores, correction = self._proposal.propose(self.scores, self.random, self._slow)
        values = likelihood(scores) if free is None else torch.zeros_like(self.values)
        bar = self.random(torch.rand, len(scores)).log() + log_target(self.scores, self.values)
        if free is not None:
            asked = free & (bar < log_target(scores, values) + correction)
            values[:, 0] = -torch.inf
            if asked.any():
                values[asked] = likelihood(scores[asked])
        accepted = bar < log_target(scores, values) + correction
        self.scores = torch.where(accepted[:, None], scores, self.scores)
        self.values = torch.where(accepted[:, None], values, self.values)
        self._proposal.adapt(accepted)
        return accepted

    def random(self, sampler: Callable[..., Tensor], *shape: int) -> Tensor:
        # Drawn on the CPU, so that a seed means the same on every device.
        return sampler(shape, generator=self.generator, dtype=torch.double).to(self.scores.device)


def _centred_ranks(scores: Tensor) -> Tensor:
    return scores.argsort(dim=0, stable=True).argsort(0).double() - (len(scores) - 1) / 2


def _next_rise(log_weights: Tensor, increments: Tensor, most: float, size: int) -> float:
    """The rise in β that halves the effective number of living particles, or `most` if less."""
    log_weights, living = (values[increments.isfinite()] for values in (log_weights, increments))

    def effective(rise: float) -> float:
        return float(1 / (log_weights + rise * living).softmax(0).square().sum())

    def surplus(log_rise: float) -> float:
        return effective(math.exp(log_rise)) - least

    least = min(effective(0.0), size) / 2
    if surplus(math.log(most)) >= 0:
        return most
    return math.exp(brentq(surplus, -740, math.log(most), xtol=1e-2))
