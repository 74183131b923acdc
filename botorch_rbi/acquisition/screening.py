"""An accelerator around the Monte Carlo criterion: a closed form for pairs that gain little.

Take the quantile Q that decides a design as Gaussian. By Stein's lemma its covariance with an
innovation is the average slope of the scenario that decides each path, so the share of its variance
that a batch explains costs one weighted sum. Q is skewed where scenarios compete to decide, so all
of this is fitted to the paths whose Q is near zero: only those can change their class.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from botorch_rbi._utils.order import ascending, ranks
from botorch_rbi.acquisition.grid import Grid
from botorch_rbi.acquisition.paths import PathCounter
from botorch_rbi.acquisition.uncertainty import Form
from botorch_rbi.posterior.event import FAR
from botorch_rbi.posterior.lookahead import Lookahead
from botorch_rbi.posterior.outputs import Sites
from botorch_rbi.posterior.scenarios import upper_rank

# A scenario decides often if it does at least this share as often as its design's foremost.
_OFTEN = 0.15


class GaussianQuantile:
    """The closed form for the `nx` designs of a grid.

    Args:
        grid: The designs, with `k` scenarios for each of `G` groups of `L` limits.
        margins: The `G x L x nx x k x paths` margins of their sample paths.
        pending_slopes: The `outputs x nx x k x p` slopes of the pending points.
        form: The measure of uncertainty.

    Attributes:
        deciding: `G x nx x k`, the share of paths that each scenario decides.
        gradient: `outputs x nx x k`, how Q moves with the outputs there, on average.
        doubt: For each design, p(1 - p).
    """

    def __init__(self, grid: Grid, margins: Tensor, pending_slopes: Tensor, form: Form) -> None:
        self._form = form
        num_groups, num_limits, nx, k, _ = margins.shape
        worst, limit = (part.mT for part in margins.min(dim=1))
        bearable = grid.bearable.mean(0)[..., None]
        order, rank = upper_rank(worst, grid.weights[:, :, None], bearable[..., None])
        scenario = order.gather(-1, rank)
        holds_anyway = bearable >= grid.weights.sum(-1, keepdim=True)
        quantile, group = worst.gather(-1, scenario)[..., 0].masked_fill(holds_anyway, FAR).min(0)
        cell = (limit.gather(-1, scenario) * k + scenario)[..., 0].gather(0, group[None])[0]
        nearness, self._a, self._variance = _fit_near_zero(quantile)
        shares = margins.new_zeros(nx, num_groups * num_limits * k)
        shares.scatter_add_(1, group * num_limits * k + cell, nearness)
        shares = shares.view(nx, num_groups, num_limits, k).movedim(0, 2)
        self.deciding = shares.sum(1)

        signs = grid.by_limit(torch.eye(len(pending_slopes)).to(shares))
        self.gradient = torch.einsum("glo,glxk->oxk", signs, shares)
        self._usage = torch.einsum("glo,glxk->oxk", signs.abs(), shares)[:, None, None]
        self.doubt = torch.special.ndtr(self._a) * torch.special.ndtr(-self._a)
        self._pending = self._explained(self._moves(pending_slopes.movedim(-1, 1)[:, None]))
        self._pending_gain = form.gaussian_gain(self._a, _saturated(self._pending))

    def gains(self, slopes: Tensor) -> Tensor:
        """The `b x nx` further gains, for `outputs x b x q x nx x k` slopes."""
        return self.gains_of(self._moves(slopes))

    def gains_of(self, moves: Tensor) -> Tensor:
        """The same for the `outputs x b x q x nx` slopes of Q itself."""
        explained = _saturated(self._pending + self._explained(moves))
        return (self._form.gaussian_gain(self._a, explained) - self._pending_gain).clamp_min(0)

    def rough_gains(self, slopes: Tensor) -> Tensor:
        """Like `gains`, but blind to signs, which may cancel only to first order."""
        return self.doubt * (slopes.square() * self._usage).sum((0, 2, 4)) / self._variance

    def _moves(self, slopes: Tensor) -> Tensor:
        return (slopes * self.gradient[:, None, None]).sum(-1)

    def _explained(self, moves: Tensor) -> Tensor:
        return moves.square().sum((0, 2)) / self._variance


class Shortlist:
    """The closed form, from only those sites of each output that often decide their design."""

    def __init__(
        self, closed_form: GaussianQuantile, lookaheads: list[Lookahead], sites: list[Sites]
    ) -> None:
        self._closed_form, self._parts = closed_form, []
        gradient = closed_form.gradient
        sizes = gradient.abs()
        kept = sizes * (sizes >= _OFTEN * sizes.amax((0, 2), keepdim=True))
        weights = gradient.sign() * kept * (sizes.sum((0, 2)) / kept.sum((0, 2)))[:, None]
        for lookahead, own, weight in zip(lookaheads, sites, weights, strict=True):
            at = weight.nonzero(as_tuple=True)
            if len(at[0]):
                sums = one_hot(at[0], len(weight)) * weight[at][:, None]
                self._parts.append((lookahead, Sites(*(part[at] for part in own)), sums))

    def gains(self, X: Tensor) -> Tensor:
        """The `b x nx` further gains of `b x q x d` batches."""
        moves = [lookahead.slopes(X, sites, sums) for lookahead, sites, sums in self._parts]
        return self._closed_form.gains_of(torch.stack(moves))


class Screening:
    """Counts paths for a candidate of some promise, at the designs that carry its gain.

    The rule fades in and sees no other candidate, so values are smooth and do not depend on what
    is scored with them. With more paths, fewer pairs get the closed form.

    Args:
        counter: The Monte Carlo criterion.
        closed_form: What stands in for it.
        volumes: What each design counts for.
        promising: The slopes of some of the best candidates.
        num_paths: The number of the counter's paths.
    """

    def __init__(
        self,
        counter: PathCounter,
        closed_form: GaussianQuantile,
        volumes: Tensor,
        promising: Tensor,
        num_paths: int,
    ) -> None:
        self._counter, self._closed_form, self._volumes = counter, closed_form, volumes
        self._effort = max(1, num_paths / 100)
        # Paths cannot resolve a probability much below one in `num_paths`.
        self._resolved = _smooth_step(closed_form.doubt * num_paths * 10)
        self._best_gain = (closed_form.rough_gains(promising) @ volumes).max() + 1e-100

    def gains(self, slopes: Tensor) -> Tensor:
        """The `b x nx` further gains, for `outputs x b x q x nx x k` slopes."""
        gains = self._closed_form.gains(slopes)
        rough = self._closed_form.rough_gains(slopes) * self._volumes + 1e-100
        total = rough.sum(-1, keepdim=True)
        typical = rough.square().sum(-1, keepdim=True) / total
        promise = _smooth_step(4 * self._effort * total / self._best_gain - 2)
        counted = self._resolved * promise * _smooth_step(2 * self._effort * rough / typical - 1)
        design, batch = counted.T.nonzero(as_tuple=True)
        if not len(batch):
            return gains
        exact = self._counter.gains(design, slopes.movedim(3, 2)[:, batch, design])
        blend = torch.lerp(gains[batch, design], exact, counted[batch, design])
        return gains.index_put((batch, design), blend)


def _smooth_step(t: Tensor) -> Tensor:
    t = t.clamp(0, 1)
    return t * t * (3 - 2 * t)


def _fit_near_zero(quantile: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A weighted line through the normal probability plot of `nx x paths` values, around zero.

    Returns:
        Each path's weight; and the mean, in standard deviations, and the variance of that line.
    """
    count = quantile.shape[-1]
    scores = torch.special.ndtri((ranks(ascending(quantile)).double() + 0.5) / count)
    below = (quantile < 0).double().mean(-1, keepdim=True)
    centre = torch.special.ndtri(below.clamp(0.5 / count, 1 - 0.5 / count))
    weights = (-((scores - centre) / (1.8 * count**-0.2)).square() / 2).softmax(-1)
    mean_score, mean = ((weights * v).sum(-1, keepdim=True) for v in (scores, quantile))
    spread = weights * (scores - mean_score)
    sd = ((spread * quantile).sum(-1) / (spread * scores).sum(-1)).clamp_min(1e-15)
    return weights, (mean[:, 0] / sd - mean_score[:, 0]).clamp(-30, 30), sd.square()


def _saturated(share: Tensor) -> Tensor:
    # The variance of Q is an estimate, so a share can come out above one.
    return share / (1 + share**12) ** (1 / 12)
