"""Seeded quasi-random numbers, which leave the global random state alone."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.quasirandom import SobolEngine

from botorch_rbi._utils.order import ascending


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


def systematic_sample(mass: Tensor, count: int, offset: float | Tensor) -> Tensor:
    """`count` indices, evenly spaced along the cumulative `mass`. An index may repeat."""
    marks, cumulative = (torch.arange(count).to(mass) + offset) / count, mass.cumsum(0)
    # Rounding must not pick an item without mass at either end.
    return torch.searchsorted(cumulative / cumulative[-1], marks.clamp(1e-300, 1))


def thin(importance: Tensor, count: int, offset: float | Tensor) -> tuple[Tensor, Tensor]:
    """Choose up to `count` distinct items along the last axis, with chances ∝ `importance`.

    Args:
        importance: `... x n`, not negative.
        count: How many to choose.
        offset: The uniform random number of systematic sampling.

    Returns:
        The `... x min(count, n)` indices, most important first, and the reciprocal of each one's
        chance, which makes sums unbiased. It is zero for the items that only pad a row.
    """
    count = min(count, importance.shape[-1])
    ranked = importance.gather(-1, ascending(-importance))
    # The k most important items are certain, for the least k that leaves no chance above one.
    rest = ranked.flip(-1).cumsum(-1).flip(-1)[..., :count]
    cutoff = (rest / torch.arange(count, 0, -1).to(rest)).amin(-1, keepdim=True)
    chance = torch.where(importance > 0, importance / cutoff, 0.0).clamp_max(1)
    cumulative = chance.cumsum(-1)
    marks = (torch.arange(count).to(rest) + offset).expand_as(rest).contiguous()
    index = torch.searchsorted(cumulative, marks).clamp_max(importance.shape[-1] - 1)
    real = (marks < cumulative[..., -1:]) & (chance.gather(-1, index) > 0)
    order = (importance.gather(-1, index) * real).argsort(dim=-1, descending=True, stable=True)
    index, real = index.gather(-1, order), real.gather(-1, order)
    return index, torch.where(real, 1 / chance.gather(-1, index), 0.0)


def spatial_order(points: Tensor) -> Tensor:
    """An order of `n x d` points that keeps neighbours together, so that `thin` spreads evenly."""
    scaled = (points / points.std(0, correction=0)).nan_to_num(0.0, 0.0, 0.0)
    return torch.tensor(KDTree(scaled.cpu().numpy(), leafsize=2).indices, device=points.device)
