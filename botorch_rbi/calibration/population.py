"""The particles that a calibration starts from."""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import check_count
from botorch_rbi._utils.smc import Likelihood, Population
from botorch_rbi.calibration.run import CapReached

MAX_PRIOR_BATCHES, MAX_PARTICLES = 100, 100_000


def population_size(num_particles: int | None, dim: int) -> int:
    """`num_particles`, checked, or the default for `dim` parameters."""
    if num_particles is None:
        return max(300, 50 * dim)
    if check_count(num_particles, "num_particles", least=10 * dim + 10) > MAX_PARTICLES:
        raise ValueError(
            f"`num_particles` must be at most {MAX_PARTICLES:,}, not {num_particles:,}."
        )
    return num_particles


def prior_population(
    draw: Callable[[], Tensor], likelihood: Likelihood, generator: torch.Generator
) -> Population:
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
        if not scores:
            raise
    found = sum(map(len, scores))
    if found <= 2 * batch.shape[-1] + 2:
        raise RuntimeError(
            f"Only {found} of {len(scores) * len(batch):,} draws from the priors give a finite "
            "distance. Either the simulator returns NaN nearly everywhere, or the distance is "
            "infinite there. Narrow the priors, or use the default distance."
        )
    keep = torch.arange(len(batch)) % found
    return Population(torch.cat(scores)[keep], torch.cat(values)[keep], generator)
