"""Seeded quasi-random numbers, which leave the global random state alone."""

import numpy as np
import torch
from torch import Tensor
from torch.quasirandom import SobolEngine


def child_seed(seed: int, *stream: int) -> int:
    """A seed for one of several independent streams that derive from `seed`."""
    return int(np.random.SeedSequence([seed, *stream]).generate_state(1)[0])


def uniforms(count: int, dim: int, seed: int) -> Tensor:
    """`count x dim` scrambled Sobol points, strictly inside the unit cube."""
    if count == 0 or dim == 0:
        return torch.empty(count, dim, dtype=torch.double)
    points = SobolEngine(dim, scramble=True, seed=seed).draw(count, dtype=torch.double)
    return points.clamp(2.0**-31, 1 - 2.0**-31)


def normals(count: int, dim: int, seed: int) -> Tensor:
    """`count x dim` quasi-random standard normals."""
    return torch.special.ndtri(uniforms(count, dim, seed))
