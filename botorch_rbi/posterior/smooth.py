"""Deciding margins as smooth functions of the design, for optimisers.

A quantile of sampled scenarios has a kink wherever two of them change places. So the margin here
is an average over the scenarios whose rank is near the deciding one, and only those are needed for
its gradient. Designs are given in the unit cube, and may lie between the levels of a discrete
variable.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from botorch_rbi._utils.order import ascending
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.scenarios import Scenarios
from botorch_rbi.problem.box import Box

STEP = 1e-4
# The average reaches this share of α's tail either way.
_SPAN = 0.5
# Its gradient uses at most one in so many of the scenarios, if that is enough.
_NEAR_RATIO, _FEWEST_NEAR = 10, 16
# Where the simulator fails, a margin is this low, and not so far that it hides all others.
_LOWEST = -20.0


class SmoothMargins:
    """The margins of each group of limits, on one pool of scenarios for each."""

    def __init__(self, event: LatentEvent, pools: Sequence[Scenarios]) -> None:
        self.event, self.pools, self.box = event, pools, event.problem.design_box
        self._relaxed = Box(replace(axis, levels=None) for axis in self.box.axes)

    def __call__(self, unit: Tensor, doubt: float) -> Tensor:
        """The `n x groups` margins of `n x dx` designs, lowered by `doubt` standard deviations."""
        parts = []
        for group, pool in zip(self.event.groups, self.pools, strict=True):
            margins = self._worst(group, unit, pool.values, doubt)
            parts.append((margins * _rank_weights(margins, pool, group.allowed)).sum(-1))
        return torch.stack(parts, dim=-1).cpu()

    def slacks(self, unit: Tensor) -> Tensor:
        """The `... x constraints` values of the problem's constraints."""
        return self.event.problem.slacks(self._relaxed.from_unit(unit)).clamp(-1e100, 1e100)

    def linearised(self, unit: Tensor, doubt: float, offset: float = 0.0) -> tuple[Tensor, Tensor]:
        """All that must not be negative: `n x m` values, and their `n x m x dx` gradients.

        They are each group's margin less `offset`, and then each constraint.
        """
        steps = torch.where(unit < 0.5, STEP, -STEP).to(unit)
        stencil = torch.cat([unit[:, None], unit[:, None] + steps.diag_embed()], dim=1)
        columns = []
        for group, pool in zip(self.event.groups, self.pools, strict=True):
            margins = self._worst(group, unit, pool.values, doubt)
            weights = _rank_weights(margins, pool, group.allowed)
            most = max(_FEWEST_NEAR, len(pool.weights) // _NEAR_RATIO)
            shares, near = weights.topk(min(most, int((weights > 0).sum(-1).max())))
            scenarios = pool.values[near].repeat_interleave(unit.shape[1], dim=0)
            moved = self._worst(group, stencil[:, 1:].flatten(0, 1), scenarios, doubt)
            changes = moved.unflatten(0, unit.shape) - margins.gather(-1, near)[:, None]
            changes = (changes @ (shares / shares.sum(-1, keepdim=True))[..., None])[..., 0]
            value = (margins * weights).sum(-1, keepdim=True) - offset
            columns.append(torch.cat([value, value + changes], dim=-1).cpu())
        values = torch.cat([torch.stack(columns, dim=-1), self.slacks(stencil)], dim=-1).mT
        return values[..., 0], (values[..., 1:] - values[..., :1]) / steps[:, None]

    def _worst(self, group: LatentEvent, unit: Tensor, scenarios: Tensor, doubt: float) -> Tensor:
        points = group.problem.points(self._relaxed.from_unit(unit).to(scenarios), scenarios)
        worst = group.margins(points).worst(-doubt) if doubt else group.mean_margins(points)
        return worst.clamp_min(_LOWEST)


def _rank_weights(margins: Tensor, pool: Scenarios, allowed: float) -> Tensor:
    """Weights that average `... x ns` margins around the deciding one."""
    order = ascending(margins)
    span = min(allowed, 1 - allowed) * (1e-12 if pool.exact else _SPAN)
    reached = (pool.weights[order].cumsum(-1) - allowed) / span
    # The distribution function of a smooth bump on [-1, 1].
    smooth = (1 + (reached.clamp(-1, 1) * torch.pi / 2).sin()) / 2
    weights = smooth.diff(dim=-1, prepend=torch.zeros_like(smooth[..., :1]))
    return torch.empty_like(weights).scatter_(-1, order, weights)
