"""A closed-form stand-in for the RBI criterion, which says where Monte Carlo is worth its cost.

Take the quantile Q that decides a design as Gaussian. By Stein's lemma its covariance with an
innovation is the average slope of the scenario that decides each path, so the share of its variance
that a batch explains costs one weighted sum. Q is skewed where scenarios compete to decide, so all
of this is fitted to the paths whose Q is near zero: only those can change their class.
"""

import torch
from torch import Tensor

from botorch_rbi.acquisition.uncertainty import Form
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.paths import OpenScenarios
from botorch_rbi.posterior.scenarios import upper_rank


class GaussianQuantile:
    """The stand-in for `nx` designs.

    Args:
        event: The posterior.
        scenarios: The `k` scenarios in doubt of each design.
        margins: The `limits x nx x k x paths` margins of their sample paths.
        allowed: For each design, the failure weight that it can bear among those scenarios.
        pending_slopes: For each output, the `nx x k x p` slopes of the pending points.
        form: The measure of uncertainty.

    Attributes:
        deciding: `nx x k`, the share of paths that each scenario decides.
        doubt: For each design, p(1 - p).
    """

    def __init__(
        self,
        event: LatentEvent,
        scenarios: OpenScenarios,
        margins: Tensor,
        allowed: Tensor,
        pending_slopes: list[Tensor],
        form: Form,
    ) -> None:
        self._form = form
        num_limits, nx, k, _ = margins.shape
        worst, limit = (part.mT for part in margins.min(dim=0))
        order, rank = upper_rank(worst, scenarios.weights[:, None], allowed[:, None, None])
        scenario = order.gather(-1, rank)
        quantile = worst.gather(-1, scenario)[..., 0]
        cell = (limit.gather(-1, scenario) * k + scenario)[..., 0]
        shares = margins.new_zeros(nx, num_limits * k)
        nearness, self._a, self._variance = _fit_near_zero(quantile)
        shares.scatter_add_(1, cell, nearness)
        shares = shares.view(nx, num_limits, k)
        self.deciding = shares.sum(1)

        # Q moves with the outputs by these weights, on average.
        self._gradient = margins.new_zeros(len(event.outputs), nx, k)
        self._usage = torch.zeros_like(self._gradient)
        for share, (output, sign, _) in zip(shares.unbind(1), event.limits, strict=True):
            self._gradient[output] += sign * share
            self._usage[output] += share
        self.doubt = torch.special.ndtr(self._a) * torch.special.ndtr(-self._a)
        self._pending = self._explained(
            [slopes.permute(2, 0, 1)[None] for slopes in pending_slopes]
        )
        self._pending_gain = form.gaussian_gain(self._a, _saturated(self._pending))

    def gains(self, slopes: list[Tensor]) -> Tensor:
        """The `b x nx` further gains, for each output's `b x q x nx x k` slopes."""
        explained = _saturated(self._pending + self._explained(slopes))
        return (self._form.gaussian_gain(self._a, explained) - self._pending_gain).clamp_min(0)

    def reach(self, slopes: list[Tensor]) -> Tensor:
        """Like `gains`, but rough and blind to signs, which may cancel only to first order."""
        moved = sum(
            (b.square().sum(1) * u).sum(-1) for b, u in zip(slopes, self._usage, strict=True)
        )
        return self.doubt * moved / self._variance

    def _explained(self, slopes: list[Tensor]) -> Tensor:
        parts = (
            (b * g).sum(-1).square().sum(1) for b, g in zip(slopes, self._gradient, strict=True)
        )
        return sum(parts) / self._variance


def _fit_near_zero(quantile: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A weighted line through the normal probability plot of `nx x paths` values, around zero.

    Returns:
        Each path's weight; and the mean, in standard deviations, and the variance of that line.
    """
    count = quantile.shape[-1]
    scores = torch.special.ndtri((quantile.argsort(-1).argsort(-1).double() + 0.5) / count)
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
