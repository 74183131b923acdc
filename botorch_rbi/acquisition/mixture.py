"""A criterion under a mixture of Gaussian processes.

A fantasy y is drawn from the mixture. It reconditions each member, and also reweighs the members
by how likely each found it: p_{n+1} = Σ_m P(m | y) p_{n+1}(· | m, y). An average of the members'
own criteria would miss what a call says about which of them is right.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import normals
from botorch_rbi.acquisition.aims import Target
from botorch_rbi.acquisition.grid import Grid
from botorch_rbi.acquisition.paths import PathCounter
from botorch_rbi.acquisition.uncertainty import Form
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.lookahead import Lookahead

# From `b x q x d` batches and their standardised `outputs x b x q x F` values, to the `b x n x F`
# probabilities that a member then gives.
Update = Callable[[Tensor, Tensor], Tensor]

_NUM_FANTASIES, _FEWEST_PATHS, _BATCHES_AT_ONCE = 64, 32, 16


class Mixture:
    """The members of an event, with the `update` of each."""

    def __init__(
        self,
        event: LatentEvent,
        updates: Sequence[Update],
        noisy: bool,
        num_fantasies: int | None,
        seed: int,
    ) -> None:
        self._lookaheads = [_lookaheads(member, noisy) for member in event.members]
        self._updates, self._seed = updates, seed
        self._each = num_fantasies or -(-_NUM_FANTASIES // len(updates))

    def gains(self, X: Tensor, pending: Tensor | None, form: Form) -> Tensor:
        """The `b x n` reductions of uncertainty by `b x q x d` batches and the pending points."""
        if pending is not None:
            X = torch.cat([pending.to(X).expand(len(X), -1, -1), X], dim=1)
        return torch.cat([self._gains(part, form) for part in X.split(_BATCHES_AT_ONCE)])

    def _gains(self, X: Tensor, form: Form) -> Tensor:
        sites = [[(a, a.candidates(X)) for a in member] for member in self._lookaheads]
        means = torch.stack([torch.stack([s.mean for _, s in member]) for member in sites])[
            ..., None
        ]
        factors = torch.stack([torch.stack([a.factor(s) for a, s in member]) for member in sites])
        count, outputs, _, q, _ = means.shape
        white = normals(count * self._each, outputs * q, self._seed).to(X)
        white = white.view(count, self._each, outputs, 1, q).movedim(1, -1)
        y = torch.cat(list(means + factors @ white), dim=-1)
        z = torch.linalg.solve_triangular(factors, y - means, upper=False)
        log_density = -(z.square() / 2 + factors.diagonal(dim1=-2, dim2=-1).log()[..., None])
        belief = log_density.sum((1, 3)).softmax(0)
        after = sum(
            w[:, None] * update(X, own)
            for w, update, own in zip(belief, self._updates, z, strict=True)
        )
        assert isinstance(after, Tensor)
        return form.divergence(after, after.mean(-1, keepdim=True)).mean(-1)


class ReliabilityUpdate:
    """A member's probability that each design of an aim is reliable, counted on its own paths."""

    def __init__(
        self, grid: Grid, lookaheads: list[Lookahead], form: Form, num_paths: int, seed: int
    ) -> None:
        self._grid, self._lookaheads = grid, lookaheads
        self._sites = [output.sites(grid.points_of(j)) for j, output in enumerate(grid.outputs)]
        none = grid.weights.new_empty(len(self._sites), *grid.weights.shape[1:], 0)
        self._counter = PathCounter(grid, self._sites, none, form, num_paths, None, seed)

    def __call__(self, X: Tensor, z: Tensor) -> Tensor:
        slopes = torch.stack(
            [a.slopes(X, s) for a, s in zip(self._lookaheads, self._sites, strict=True)]
        )
        shares = self._counter.shares_given(slopes, z)
        decided = self._grid.classes[:, None].expand(len(X), -1, z.shape[-1])
        return decided.index_copy(1, self._grid.rows, shares)


def reliability_updates(
    aim: Target,
    grid_of: Callable[[Target], Grid],
    noisy: bool,
    form: Form,
    num_paths: int,
    seed: int,
) -> list[Update]:
    """One for each member, which share the paths between them."""
    members, designs = aim.event.members, aim.designs._replace(standings=None)
    each = max(_FEWEST_PATHS, num_paths // len(members))
    return [
        ReliabilityUpdate(
            grid_of(Target(member, designs, aim.pools)),
            _lookaheads(member, noisy),
            form,
            each,
            seed + m,
        )
        for m, member in enumerate(members)
    ]


class ExcursionUpdate:
    """A member's probability that each group of limits holds at each of some points."""

    def __init__(self, member: LatentEvent, points: Tensor, noisy: bool) -> None:
        self._member, self._lookaheads = member, _lookaheads(member, noisy)
        self._sites = [output.sites(points) for output in member.outputs]

    def __call__(self, X: Tensor, z: Tensor) -> Tensor:
        moments = []
        for lookahead, sites, own in zip(self._lookaheads, self._sites, z, strict=True):
            slopes = lookahead.slopes(X, sites)
            variance = (sites.variance - slopes.square().sum(1)).clamp_min(lookahead.output.floor)
            moments.append((sites.mean[:, None] + slopes.mT @ own, variance.sqrt()[..., None]))
        failures = [
            group.failure_probability(group.margins_of([moments[k] for k in group.columns]))
            for group in self._member.groups
        ]
        return 1 - torch.cat(failures, dim=1)


def _lookaheads(member: LatentEvent, noisy: bool) -> list[Lookahead]:
    return [Lookahead(output, member.problem.bounds[:0], noisy) for output in member.outputs]
