"""The second stage of `calibrate`: from the modes that the search found to the posterior."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import normals, systematic_sample, uniforms
from botorch_rbi._utils.smc import Population
from botorch_rbi._utils.student_mixture import DEGREES_OF_FREEDOM, StudentMixture
from botorch_rbi.calibration.draws import Draws
from botorch_rbi.calibration.likelihood import RowLikelihood
from botorch_rbi.calibration.run import Run

NUM_GENERATIONS = 4
# Two independent samples disagree if their distribution functions differ by more than this.
TOLERABLE_GAP = 0.3


@dataclass
class Replicate:
    """One sample of the posterior, from particles and simulated rows of its own.

    Attributes:
        scores: Equally weighted parameter sets.
        weights: The probability of each mode.
        failure: Why it is no such sample, or None.
    """

    scores: Tensor
    weights: Tensor
    failure: str | None


def refine(
    run: Run, likelihood: RowLikelihood, modes: list[Tensor], draws: Draws, size: int
) -> Replicate:
    """Give each mode a population, and weigh the populations by their evidence.

    With a Student-t density r_j fitted to each mode, population j is tempered from r_j to
    posterior × r_j / Σ r. Those targets add up to the posterior, even where they overlap.
    """

    def bridge(scores: Tensor, mode: int) -> Tensor:
        densities = torch.stack([start.log_prob(scores) for start in starts])
        prior = -scores.square().sum(-1) / 2
        values = run.evaluate(scores, partial(likelihood, draws=draws), draws)
        return torch.stack([densities[mode] - prior, values + prior - densities.logsumexp(0)], -1)

    starts, dim = [StudentMixture(mode, 1) for mode in modes], len(run.priors)
    populations, evidences = [], []
    for mode, start in enumerate(starts):
        picks, shapes = (
            uniforms(size, 1, 0)[:, 0],
            normals(size, dim + DEGREES_OF_FREEDOM, run.next_seed()),
        )
        scores = start.transform(picks.to(modes[0]), shapes.to(modes[0]))
        populations.append(Population(scores, bridge(scores, mode), run.generator))
        evidences.append(populations[-1].temper(partial(bridge, mode=mode), memory=0.4))
    weights = modes[0].new_tensor(evidences).softmax(0)
    if weights.isnan().any():
        return Replicate(populations[0].scores, weights, populations[0].failure)
    kept = (weights * size * NUM_GENERATIONS > 0.1).nonzero()[:, 0].tolist()
    samples = [populations[j].collect(partial(bridge, mode=j), NUM_GENERATIONS) for j in kept]
    mass = torch.cat(
        [weights[j].expand(len(own)) / len(own) for j, own in zip(kept, samples, strict=True)]
    )
    chosen = systematic_sample(mass, size * NUM_GENERATIONS, 0.5)
    failure = next((populations[j].failure for j in kept if populations[j].failure), None)
    return Replicate(torch.cat(samples)[chosen], weights, failure)


def disagreement(first: Replicate, second: Replicate, names: list[str]) -> str | None:
    """Why two independent samples are not of one posterior, if they are not."""
    if failure := first.failure or second.failure:
        return failure
    a, b = (replicate.scores.T.contiguous().sort().values for replicate in (first, second))
    both = torch.cat([a, b], dim=-1)
    gaps = (torch.searchsorted(a, both) - torch.searchsorted(b, both)).abs().amax(-1) / a.shape[-1]
    if gaps.max() <= TOLERABLE_GAP:
        return None
    return (
        f"independent populations disagree about {names[int(gaps.argmax())]!r}; raise "
        "`num_particles` and `num_simulations`"
    )
