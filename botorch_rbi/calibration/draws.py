"""The random numbers that all parameter sets share."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, normals

# The standard deviation of the normal scores of the rows that explore the tails.
TAIL_SPREAD = 2.5


class Draws(NamedTuple):
    """The random numbers of `M` simulated rows at each of `G` test conditions.

    Attributes:
        u: `G x M x k` uniforms for the model.
        weights: `G x M` probabilities of the rows, which sum to one at each condition.
        spare: `G x M x m` further standard normals.
    """

    u: Tensor
    weights: Tensor
    spare: Tensor


def even_draws(u: Tensor) -> Draws:
    """`N x k` uniforms as equally likely rows at one condition."""
    return Draws(u[None], u.new_full((1, len(u)), 1 / len(u)), u[None, :, :0])


def weighted_draws(groups: int, count: int, dim: int, spare: int, seed: int) -> Draws:
    """`count` quasi-random rows for each condition, and some more for the tails.

    The normal scores have exactly their mean and covariance, which leaves a linear Gaussian model
    without any simulation error.
    """
    extra = max(count // 8, min(count // 2, 32))
    z, weights = weighted_normals(groups, count, extra, dim, spare, seed)
    if count >= 2 * (dim + spare):
        z = z - weights.unsqueeze(-2) @ z
        root = torch.linalg.cholesky((z.mT * weights.unsqueeze(-2)) @ z)
        z = torch.linalg.solve_triangular(root, z.mT, upper=False).mT
    u = torch.special.ndtr(z[..., :dim]).clamp(2.0**-31, 1 - 2.0**-31)
    return Draws(u.contiguous(), weights, z[..., dim:].contiguous())


def weighted_normals(
    groups: int, count: int, extra: int, dim: int, spare: int, seed: int
) -> tuple[Tensor, Tensor]:
    """`groups x (count + extra) x (dim + spare)` normals, and their importance weights.

    The `extra` rows reach far into the tails of the first `dim` columns. The weights undo that, so
    events far rarer than one in `count` get their probability.
    """
    usual = normals(groups * count, dim + spare, seed).view(groups, count, -1)
    far = normals(groups * extra, dim + spare, child_seed(seed, 1)).view(groups, extra, -1)
    far[..., :dim] *= TAIL_SPREAD
    z = torch.cat([usual, far], dim=1)
    squared = z[..., :dim].square().sum(-1)
    log_ratio = squared * (1 - TAIL_SPREAD**-2) / 2 - dim * math.log(TAIL_SPREAD)
    weights = 1 / (count + extra * log_ratio.clamp_max(600).exp())
    return z, weights / weights.sum(-1, keepdim=True)
