"""The one local search: rounds of trials around the best points so far, within shrinking radii.

It needs no gradients, so it serves discrete variables and any function.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, uniforms


def local_search(
    merit: Callable[[Tensor], Tensor],
    unit: Tensor,
    radii: Iterable[float | Tensor],
    num_trials: int,
    num_centres: int,
    seed: int,
) -> tuple[Tensor, Tensor]:
    """All points that were tried, and their merits.

    Args:
        merit: What to maximise, at `n x d` points of the unit cube. -inf rules a point out.
        unit: The `n x d` points to start from.
        radii: The half-width of each round, for all coordinates or for each.
        num_trials: The number of points in a round.
        num_centres: How many separate points they gather around.
        seed: Seeds the trials.
    """
    merits = merit(unit)
    for step, radius in enumerate(radii):
        centres = unit[best_apart(unit, merits, num_centres, radius / 2)]
        if not len(centres):
            break
        offsets = 2 * uniforms(num_trials, unit.shape[1], child_seed(seed, step)).to(unit) - 1
        trials = (centres[torch.arange(num_trials) % len(centres)] + radius * offsets).clamp(0, 1)
        unit, merits = torch.cat([unit, trials]), torch.cat([merits, merit(trials)])
    return unit, merits


def best_apart(unit: Tensor, merits: Tensor, count: int, apart: float | Tensor) -> list[int]:
    """Up to `count` points, best first, no two within `apart` in every coordinate."""
    left = merits > -torch.inf
    chosen: list[int] = []
    while left.any() and len(chosen) < count:
        chosen.append(int(torch.where(left, merits, -torch.inf).argmax()))
        left &= ((unit - unit[chosen[-1]]).abs() > apart).any(-1)
    return chosen
