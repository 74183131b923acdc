"""Choosing, among candidate inputs, those at which to solve an expensive response."""

import torch
from torch import Tensor


def spread_out(unit: Tensor, count: int) -> list[int]:
    """Indices of points inside the unit cube: a central one, then each as far off as can be."""
    inside = ((unit >= 0) & (unit <= 1)).all(-1)
    chosen: list[int] = []
    gaps = 1 / (1 + (unit - unit.median(0).values).norm(dim=-1))
    while len(chosen) < min(count, int(inside.sum())):
        chosen.append(int(gaps.where(inside, -1.0).argmax()))
        to_latest = (unit - unit[chosen[-1]]).norm(dim=-1)
        gaps = to_latest if len(chosen) == 1 else gaps.minimum(to_latest)
    return chosen


def most_informative(covariances: Tensor, allowed: Tensor, count: int) -> list[int]:
    """Greedily, the indices of the points whose solves remove most variance from all points.

    Args:
        covariances: `m x c x c` covariances of the outputs at the points. They are overwritten.
        allowed: Whether each of the first points may be chosen. Any further points have failed.
            They count as known, which keeps solves away from them.
        count: The most points to choose.
    """
    variances, allowed = covariances.diagonal(dim1=-2, dim2=-1), allowed.clone()
    floor = 1e-6 * variances.abs().amax(-1, keepdim=True) + 1e-100

    def observe(index: int) -> None:
        column = covariances[..., index] / (variances[:, index, None].relu() + floor).sqrt()
        covariances.baddbmm_(column.unsqueeze(-1), column.unsqueeze(-2), alpha=-1)

    for index in range(len(allowed), covariances.shape[-1]):
        observe(index)
    chosen: list[int] = []
    while len(chosen) < count and allowed.any():
        gains = torch.linalg.vector_norm(covariances, dim=-1).square() / (variances.relu() + floor)
        chosen.append(int(gains.sum(0)[: len(allowed)].where(allowed, -1.0).argmax()))
        allowed[chosen[-1]] = False
        observe(chosen[-1])
    return chosen
