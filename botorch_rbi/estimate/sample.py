"""Designs spread evenly over the reliable set."""

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from botorch_rbi._utils.sampling import systematic_sample
from botorch_rbi._utils.subset import confined, mix
from botorch_rbi.estimate.survey import Survey

# A population needs some size to shape its moves.
_FEWEST, _MOST_ROUNDS = 64, 6


def even_sample(survey: Survey, count: int, seed: int) -> Tensor:
    """`count` of the survey's reliable designs, with Metropolis moves to part any repeats."""
    box, (rows, weights, p) = survey.event.problem.design_box, survey.sample()
    uniform, weights = survey.population.uniform[rows[p >= 0.5]], weights[p >= 0.5]
    if not len(uniform) or (count <= len(uniform) and weights.min() == weights.max()):
        return box.from_uniform(uniform[:count])
    start = ndtri(uniform[systematic_sample(weights, max(count, _FEWEST), offset=0.5)])
    population = confined(start, start.new_zeros(len(start), 2), seed)

    def within(particles: Tensor) -> Tensor:
        inside = survey.probability(box.from_uniform(ndtr(particles))) >= 0.5
        return torch.stack([inside.double().log(), torch.zeros_like(inside)], dim=-1)

    for _ in range(_MOST_ROUNDS):
        _, original, copies = population.scores.unique(
            dim=0, return_inverse=True, return_counts=True
        )
        moving = copies[original] > 1
        if not moving.any():
            break
        mix(population, within, staying=0.2, free=moving)
    order = torch.randperm(len(start), generator=population.generator)
    return box.from_uniform(ndtr(population.scores[order[:count]]))
