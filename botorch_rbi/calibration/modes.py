"""The separate modes of a sample, and of independent populations."""

import math
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

MIN_POPULATIONS, MAX_POPULATIONS = 4, 12
# A population whose mean log-likelihood is this far below the best one's is in a poor optimum.
HOPELESS = 15.0


class Found(NamedTuple):
    """The particles of one population, and their log-likelihoods."""

    scores: Tensor
    values: Tensor


class Mode(NamedTuple):
    """The particles of one region, the best one first, and how many populations found it."""

    scores: Tensor
    finders: int


def gather_modes(populations: Iterable[Found | None], needed: Callable[[int], float]) -> list[Mode]:
    """Pool populations until each mode has been found twice, or there are too many.

    Args:
        populations: Independent ones, made on demand. None stands for one that stalled; if the
            first one does, there are no modes.
        needed: The least number of populations, given how many were started.
    """
    found: list[Found] = []
    for started, population in enumerate(islice(populations, MAX_POPULATIONS), start=1):
        found += [population] if population else []
        if not found:
            return []
        best = max(float(own.values.mean()) for own in found)
        modes = _pooled([own for own in found if own.values.mean() > best - HOPELESS])
        if started >= needed(started) and all(mode.finders > 1 for mode in modes):
            break
    return modes


def _pooled(populations: list[Found]) -> list[Mode]:
    order = torch.cat([own.values for own in populations]).argsort(descending=True)
    scores = torch.cat([own.scores for own in populations])[order]
    labels, finder = find_modes(scores), order // len(populations[0].scores)
    return [
        Mode(scores[labels == mode], int((finder[labels == mode].bincount() > 2).sum()))
        for mode in labels.unique()
    ]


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
