"""The separate modes of a sample."""

import math

import torch
from torch import Tensor


def find_modes(points: Tensor) -> Tensor:
    """For each of `b x p` points the index of its mode, the most populous mode first.

    The sample is cut at the deepest valley of its density along any coordinate or principal axis,
    and so are the parts, for as long as a valley is too deep to be chance.
    """
    distinct, copies = points.unique(dim=0, return_inverse=True)
    labels = torch.zeros_like(distinct[:, 0], dtype=torch.long)
    waiting = [torch.arange(len(distinct), device=points.device)]
    while waiting:
        members = waiting.pop()
        if (beyond := _cut(distinct[members])) is not None:
            labels[members[beyond]] = labels.max() + 1
            waiting += [members[beyond], members[~beyond]]
    labels = labels[copies]
    return labels.bincount().argsort(descending=True, stable=True).argsort()[labels]


def _cut(points: Tensor) -> Tensor | None:
    """Which points lie beyond the deepest valley, if there is one."""
    least = 2 * points.shape[-1] + 8
    if len(points) <= 2 * least:
        return None
    scaled = ((points - points.mean(0)) / points.std(0)).nan_to_num(0, 0, 0)
    positions = torch.cat([scaled, scaled @ torch.linalg.eigh(scaled.T @ scaled)[1]], dim=-1).T
    ordered = positions.sort().values
    best, beyond = 1.0, None
    for k in (8, 32, 128):
        if len(points) <= 3 * k:
            break
        # The width that holds k points is the inverse of the density, with an error of 1 / √k.
        widths = (ordered[:, k:] - ordered[:, :-k]).clamp_min(1e-9).log()
        peaks = widths.cummin(-1).values.maximum(widths.flip(-1).cummin(-1).values.flip(-1))
        depths = (widths - peaks) / max(12 / math.sqrt(k), math.log(5))
        margin = max(least - k // 2, 1)
        depths[:, :margin] = depths[:, -margin:] = 0
        axis, start = divmod(int(depths.argmax()), depths.shape[-1])
        if depths[axis, start] > best:
            gap = start + int(ordered[axis, start : start + k + 1].diff().argmax())
            if least <= gap + 1 <= len(points) - least:
                best, beyond = float(depths[axis, start]), positions[axis] > ordered[axis, gap]
    return beyond
