"""Subset simulation (Au and Beck 2001): a weighted sample that resolves where a score is highest.

Each level keeps the best quarter of the particles, and moves copies of them within the region that
they span. A particle that is left behind stands for its share of that level's probability. So the
sample covers the whole standard normal law, the more finely the higher the score.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.proposals import CrankNicolsonProposal, FittedProposal, fitted_mixture
from botorch_rbi._utils.sampling import normals
from botorch_rbi._utils.smc import Population
from botorch_rbi._utils.student_mixture import DEGREES_OF_FREEDOM

# Maps `n x p` particles to `n x c` values. The first column is the score.
Score = Callable[[Tensor], Tensor]

_KEPT, _LEAST_PROBABILITY, _MOST_SWEEPS = 0.25, 1e-11, 8
# So many particles of a level are worth one independent draw, given their common ancestors.
_COPIES = 8


class Strata(NamedTuple):
    """Particles from all levels.

    Attributes:
        particles: `n x p` points.
        values: Their `n x c` values.
        weights: The probability that each stands for. They sum to one.
        levels: The level at which each was left behind.
        error: The relative standard error of the last level's probability.
    """

    particles: Tensor
    values: Tensor
    weights: Tensor
    levels: Tensor
    error: float


def subset_simulation(
    score: Score,
    start: Tensor,
    reached: Callable[[Tensor, Tensor], bool],
    size: int,
    seed: int,
    precise: bool = False,
) -> Strata:
    """Climb the score, level by level.

    Args:
        score: The function to climb.
        start: `n x p` standard normal particles, the first level.
        reached: Says from a level's particles and values whether that level is the last.
        size: The number of particles in each later level.
        seed: Seeds the moves.
        precise: Whether the probabilities matter too, and not only where the particles lie.
    """
    particles, values = start, score(start)
    population = confined(start, _carried(values), seed)
    strata, shares, variance, threshold = [], list[float](), 0.0, -math.inf
    families = torch.arange(len(start), device=start.device)

    def within(particles: Tensor) -> Tensor:
        return _carried(score(particles), threshold)

    while not reached(particles, values) and math.prod(shares) > _LEAST_PROBABILITY:
        kept = _best_share(values[:, 0])
        if not kept.any():
            break
        strata.append((particles[~kept], values[~kept]))
        shares.append(float(kept.double().mean()))
        variance += _relative_variance(kept, families)
        threshold = float(values[kept, 0].min())
        families = population.resample(kept.double(), size)
        mix(population, within, staying=0.2 if precise else 0.4)
        particles, values = population.scores, population.values[:, 2:]

    probabilities = start.new_tensor([1.0, *shares]).cumprod(0)
    if precise and shares:
        for _ in range(2):
            mix(population, within, staying=0.3)
            particles = torch.cat([particles, population.scores])
            values = torch.cat([values, population.values[:, 2:]])
        # The levels' errors add up. Where the last region has a simple shape, it is measured anew.
        direct, direct_variance = _importance_sample(
            particles, within, probabilities[-1], 2 * size, seed
        )
        trust = variance / (variance + direct_variance)
        correction = (direct / probabilities[-1]) ** trust if trust else 1.0
        probabilities *= correction ** torch.linspace(
            0, 1, len(probabilities), dtype=torch.double
        ).to(start)
        variance *= 1 - trust
    strata.append((particles, values))
    counts = torch.tensor([len(part) for part, _ in strata], device=start.device)
    masses = -probabilities.diff(append=probabilities.new_zeros(1))
    return Strata(
        torch.cat([part for part, _ in strata]),
        torch.cat([part for _, part in strata]),
        (masses / counts).repeat_interleave(counts),
        torch.arange(len(counts)).to(counts).repeat_interleave(counts),
        math.sqrt(variance),
    )


def confined(particles: Tensor, values: Tensor, seed: int) -> Population:
    """A population that `mix` can move."""
    proposal = FittedProposal(particles.shape[1], _COPIES)
    return Population(particles, values, torch.Generator().manual_seed(seed), proposal)


def mix(
    population: Population,
    within: Callable[[Tensor], Tensor],
    staying: float,
    free: Tensor | None = None,
) -> None:
    """Move the `free` particles, or all, within a region until only the share `staying` is left."""
    count, dim = population.scores.shape
    # A handful of distinct particles has no shape to fit a proposal to.
    if len(population.scores.unique(dim=0)) < min(2 * dim + 4, count):
        unfitted = Population(
            population.scores, population.values, population.generator, CrankNicolsonProposal()
        )
        unfitted.move(within, memory=0.0, beta=0.0)
        population.scores, population.values = unfitted.scores, unfitted.values
    free = population.scores.new_ones(count, dtype=torch.bool) if free is None else free
    stayed = free.clone()
    for _ in range(_MOST_SWEEPS):
        stayed &= ~population.sweep(within, beta=0.0, slow=True, free=free)
        if stayed.sum() <= staying * free.sum():
            return


def _carried(values: Tensor, threshold: float = -math.inf) -> Tensor:
    """Values behind the two log-likelihoods of a `Population` that is confined by `threshold`."""
    base = torch.where(values[:, :1] >= threshold, 0.0, -torch.inf)
    return torch.cat([base, torch.zeros_like(base), values], dim=-1)


def _best_share(scores: Tensor) -> Tensor:
    """The best quarter with whatever ties with it; but a plateau at the bottom is left behind."""
    threshold = scores.quantile(1 - _KEPT, interpolation="higher")
    return (scores >= threshold) & (scores > scores.min())


def _relative_variance(kept: Tensor, families: Tensor) -> float:
    """That of the share of `kept`, given that the copies of one particle resemble each other."""
    excess = families.bincount(kept.double() - kept.double().mean())
    return float(excess.square().sum() / kept.sum() ** 2)


def _importance_sample(
    particles: Tensor, within: Callable[[Tensor], Tensor], guess: Tensor, count: int, seed: int
) -> tuple[float, float]:
    """The probability of the region that `particles` fill, and its relative variance."""
    dim = particles.shape[1]
    first, second = particles.tensor_split(2)
    fit = fitted_mixture(first, second, True, _COPIES)
    white = normals(count, 1 + dim + DEGREES_OF_FREEDOM, seed).to(particles)
    drawn = fit.transform(torch.special.ndtr(white[:, 0]), white[:, 1:])

    def ratios(points: Tensor) -> Tensor:
        log_prior = -(points.square().sum(-1) + dim * math.log(2 * math.pi)) / 2
        return (log_prior - fit.log_prob(points)).exp()

    probability = float((ratios(drawn) * within(drawn)[:, 0].exp()).mean())
    if not probability:
        return 0.0, math.inf
    # The particles show large ratios that the draws missed, and `guess` shows a lucky hit.
    second_moment = float(ratios(particles).mean()) / min(probability, float(guess))
    return probability, max(second_moment - 1, 1.0) / count
