"""The designs and scenarios at which the RBI criterion draws its paths."""

from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.acquisition.designs import WeightedDesigns
from botorch_rbi.posterior.climb import quantile_moments
from botorch_rbi.posterior.event import FAR, LatentEvent, Margins
from botorch_rbi.posterior.paths import OpenScenarios, open_scenarios
from botorch_rbi.posterior.scenarios import Scenarios

_LARGE_MODEL = 400


class Grid:
    """The `nx` designs whose class is open, each with `k` scenarios in doubt for each group.

    Args:
        event: The posterior, with `G` groups of up to `L` limits.
        designs: The designs to choose from.
        pools: The scenarios of each group.
        most: The most scenarios to keep.
        negligible: A probability of failure that is rounded to zero.
        seed: Seeds the choice of scenarios.

    Attributes:
        rows: Their places among all designs.
        classes: For all designs, one if reliable and zero if not, were they decided.
        volumes: What each design counts for.
        points: `G x nx x k x d` points.
        weights: Their `G x nx x k` weights, which are zero where they only pad.
        margins: Their `G x L x nx x k` mean margins. A limit that only pads always holds.
        bearable: `2 x G x nx` weights of failures among these scenarios. Up to the first a path
            is reliable, and from the second it is not.
        owners: The output of each of the `G x L` limits.
    """

    def __init__(
        self,
        event: LatentEvent,
        designs: WeightedDesigns,
        pools: Sequence[Scenarios],
        most: int,
        negligible: float,
        seed: int,
    ) -> None:
        self.outputs, groups = event.outputs, event.groups
        points = [event.problem.points(designs.values, pool.values) for pool in pools]
        # Copies of one design need the model only once.
        distinct = 1 if (designs.values == designs.values[:1]).all() else len(designs.values)
        # Far from the limits, a large model is spared its exact variances.
        exact = distinct == 1 or event.outputs[0].width < _LARGE_MODEL
        margins = [
            Margins(*(m.expand(-1, len(at), -1) for m in group.margins(at[:distinct], exact)))
            for group, at in zip(groups, points, strict=True)
        ]
        if designs.standings is not None:
            mean, sd = quantile_moments(event, margins, pools)
            shift = designs.standings * sd - mean
            margins = [Margins(m.mean + shift.clamp(-1e3, 1e3)[:, None], m.sd) for m in margins]
        offsets = uniforms(len(designs.values), 1, seed).to(designs.values)
        parts = [
            open_scenarios(group, at, margin, pool.weights, most, negligible, offsets)
            for group, at, margin, pool in zip(groups, points, margins, pools, strict=True)
        ]
        allowed = [group.allowed for group in groups]
        bearable = torch.stack(list(map(_bearable, parts, pools, allowed)), dim=1)
        in_doubt, middle = torch.stack([part.weights.sum(-1) for part in parts]), bearable.mean(0)
        is_open = (middle > 0).all(0) & (middle < in_doubt).any(0)
        # One design always stays, if with no weight, so that shapes need no special case.
        rows = is_open.nonzero()[:, 0] if is_open.any() else is_open.long()[:1]
        self.rows, self.classes = rows, (middle > 0).all(0).double()
        self.volumes, self.bearable = (designs.weights * is_open)[rows], bearable[..., rows]

        k, width = max(p.weights.shape[1] for p in parts), max(len(g.limits) for g in groups)
        self.points = designs.values.new_empty(len(groups), len(rows), k, points[0].shape[-1])
        self.weights = self.points.new_zeros(len(groups), len(rows), k)
        self.margins = self.points.new_full((len(groups), width, len(rows), k), FAR)
        self._signs = self.points.new_zeros(len(groups), width)
        self.owners = torch.zeros_like(self._signs, dtype=torch.long)
        self._group_of = [0] * len(self.outputs)
        for g, (group, part) in enumerate(zip(groups, parts, strict=True)):
            length = part.weights.shape[1]
            self.points[g], self.points[g, :, :length] = part.points[rows, :1], part.points[rows]
            self.weights[g, :, :length] = part.weights[rows]
            self.margins[g, : len(group.limits), :, :length] = part.margins[:, rows]
            for j, limit in enumerate(group.limits):
                output = group.columns[limit.output]
                self.owners[g, j], self._signs[g, j], self._group_of[output] = output, limit.sign, g

    def points_of(self, output: int) -> Tensor:
        """The `nx x k x d` points at which an output matters."""
        return self.points[self._group_of[output]]

    def by_limit(self, changes: Tensor) -> Tensor:
        """The `G x L x ...` changes of the margins, for `outputs x ...` changes of the outputs."""
        return changes[self.owners] * self._signs.view(
            *self.owners.shape, *[1] * (changes.ndim - 1)
        )


def _bearable(in_doubt: OpenScenarios, pool: Scenarios, allowed: float) -> Tensor:
    """`2 x nx` ends of a ramp that is as wide as a typical scenario in doubt is heavy."""
    variances = in_doubt.weights * in_doubt.failure * (1 - in_doubt.failure)
    step = (variances * in_doubt.weights).sum(-1) / variances.sum(-1)
    step = step.nan_to_num(float(pool.weights[0]))
    start = allowed - step / 2
    if pool.exact:
        # Failure weights then take few values, and none of those may lie on the ramp.
        if (pool.weights == pool.weights[0]).all():
            exact_start, exact_step = (allowed / step).floor() * step, step
        else:
            exact_start, exact_step = torch.full_like(step, allowed), step / 20
        start = torch.where(in_doubt.sampled, start, exact_start)
        step = torch.where(in_doubt.sampled, step, exact_step)
    return torch.stack([start, start + step]) - in_doubt.settled
