"""The second stage of `calibrate`: from the modes that the search found to the posterior."""

from functools import partial

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import normals, systematic_sample
from botorch_rbi._utils.smc import NUM_GENERATIONS, Population
from botorch_rbi._utils.student_mixture import DEGREES_OF_FREEDOM, StudentMixture
from botorch_rbi.calibration.likelihood import RowLikelihood
from botorch_rbi.calibration.modes import Found, Mode, find_modes
from botorch_rbi.calibration.run import Run

# Two independent samples disagree if a marginal or a set of modes differs by this probability.
TOLERABLE_GAP = 0.3
# The search foresaw the posterior if that is at most so many times narrower, for each parameter.
FORESEEN_SHRINKAGE = 2.0


class Replicate:
    """The posterior, from particles and simulated rows of its own.

    With a Student-t density r_j fitted to each mode, population j is tempered from r_j to
    posterior × r_j / Σ r. Those targets add up to the posterior, even where they overlap, so each
    population counts with its evidence.

    Attributes:
        draws: Its `count` simulated rows.
        weights: The probability of each mode.
    """

    def __init__(
        self, run: Run, likelihood: RowLikelihood, modes: list[Mode], count: int, size: int
    ) -> None:
        self.run, self.likelihood, self.size = run, likelihood, size
        self.draws = run.draws(count)
        self._starts = [StudentMixture(mode.scores, 1) for mode in modes]
        populations, evidences = [], []
        for j, start in enumerate(self._starts):
            z = normals(size, len(run.priors) + DEGREES_OF_FREEDOM, run.next_seed()).to(
                run.observed
            )
            scores = start.transform(z.new_zeros(size), z)
            populations.append(Population(scores, self._bridge(scores, j), run.generator))
            evidences.append(populations[j].temper(partial(self._bridge, mode=j), memory=0.4))
        self.weights = run.observed.new_tensor(evidences).clamp_min(-1e300).softmax(0)
        self._populations = {j: own for j, own in enumerate(populations) if self.weights[j] > 1e-4}

    @property
    def failure(self) -> str | None:
        """Why it is not the posterior, or None."""
        return next((own.failure for own in self._populations.values() if own.failure), None)

    def found(self) -> Found | None:
        """The present particles, unless tempering stalled."""
        rows = self._weighed(
            [torch.cat([p.scores, p.values], -1) for p in self._populations.values()]
        )
        return None if self.failure else Found(rows[:, :-3], rows[:, -1])

    def collect(self) -> Tensor:
        """The scores of several generations, equally weighted."""
        populations = self._populations.items()
        parts = [own.collect(partial(self._bridge, mode=j)) for j, own in populations]
        return self._weighed(parts, NUM_GENERATIONS)

    def log_likelihood(self, scores: Tensor, degree: int = 3) -> Tensor:
        statistic = partial(self.likelihood, draws=self.draws)
        return self.run.evaluate(scores, statistic, self.draws, degree)

    def _bridge(self, scores: Tensor, mode: int) -> Tensor:
        densities = torch.stack([start.log_prob(scores) for start in self._starts])
        prior, values = -scores.square().sum(-1) / 2, self.log_likelihood(scores)
        increment = values + prior - densities.logsumexp(0)
        return torch.stack([densities[mode] - prior, increment, values], dim=-1)

    def _weighed(self, parts: list[Tensor], generations: int = 1) -> Tensor:
        pairs = zip(self._populations, parts, strict=True)
        mass = torch.cat([self.weights[j].expand(len(own)) / len(own) for j, own in pairs])
        return torch.cat(parts)[systematic_sample(mass, generations * self.size, 0.5)]


def foreseen(modes: list[Mode], replicates: list[Replicate]) -> bool:
    """Whether the posterior has no more modes than the search saw, and is not far narrower.

    Otherwise the replicates did some searching of their own, and may have lost a mode.
    """
    found = [own.scores for own in (replicate.found() for replicate in replicates) if own]
    if not found:
        return True
    scores = torch.cat(found)
    labels, dim = find_modes(scores), scores.shape[-1]
    before, after = (
        x.T.cov().view(dim, dim).logdet() for x in (modes[0].scores, scores[labels == 0])
    )
    shrinkage = ((before - after) / (2 * dim)).exp()
    return bool(labels.max() < len(modes) and not shrinkage > FORESEEN_SHRINKAGE)


def disagreement(first: Tensor, second: Tensor, names: list[str]) -> str | None:
    """Why two independent, equally large samples are not of one posterior, if they are not."""
    a, b = (scores.T.contiguous().sort().values for scores in (first, second))
    both = torch.cat([a, b], dim=-1)
    gaps = (torch.searchsorted(a, both) - torch.searchsorted(b, both)).abs().amax(-1) / a.shape[-1]
    labels = find_modes(torch.cat([first, second]))
    counts = [own.bincount(minlength=int(labels.max()) + 1) for own in labels.chunk(2)]
    if gaps.max() > TOLERABLE_GAP:
        subject = repr(names[int(gaps.argmax())])
    elif (counts[0] - counts[1]).abs().sum() / len(labels) > TOLERABLE_GAP:
        subject = "the modes"
    else:
        return None
    return (
        f"independent populations disagree about {subject}; narrow the priors, or raise "
        "`num_particles` and `num_simulations`"
    )
