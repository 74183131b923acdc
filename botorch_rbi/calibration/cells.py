"""Soft cells fitted to one sample, in which any other sample can be counted."""

import math

import torch
from torch import Tensor, nn

from botorch_rbi.calibration.axes import (
    centre_and_scale,
    independent_rotation,
    principal_axes,
    standardize,
)

MAX_KNOTS = 25
# On a whitened axis, values closer than the first are tied. A range under the second is no spread.
TIED, NO_SPREAD = 1e-9, 0.1


class Cells(nn.Module):
    """Whitened axes, with knots at the quantiles of a sample.

    A value is shared linearly between its two nearest knots, so counts change smoothly with it.

    Args:
        sample: `... x n x m` finite values.
        size: The number of observations, which sets how fine the knots are.
        fineness: There are `fineness * size**0.4` knots on each axis.
        independent: Whether to rotate the principal axes onto independent components.
    """

    centre: Tensor
    scale: Tensor
    axes: Tensor
    knots: Tensor

    def __init__(
        self, sample: Tensor, size: int, fineness: float, independent: bool = False
    ) -> None:
        super().__init__()
        centre, scale = centre_and_scale(sample)
        standardized = standardize(sample, centre, scale)
        axes = principal_axes(standardized)
        if independent and axes.shape[-2] > 1:
            axes = independent_rotation(standardized @ axes.mT) @ axes
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)
        self.register_buffer("axes", axes)
        levels = _levels(size, fineness).to(sample)
        self.register_buffer("knots", _knots(self.project(sample), levels))

    def standardize(self, sample: Tensor) -> Tensor:
        """The `... x N x m` sample as `... x m x N` values without units."""
        return standardize(sample.detach().mT.contiguous(), self.centre.mT, self.scale.mT)

    def project(self, sample: Tensor, quick: bool = False) -> Tensor:
        """The `... x N x m` sample as `... x r x N` positions on the axes.

        `quick` gives them in single precision, which is ample for a sampler and twice as fast.
        """
        positions = self.axes @ self.standardize(sample)
        return positions.float().clamp_(-1e25, 1e25) if quick else positions

    def count(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The `... x r x K` shares of the knots, and the `... x r x r` correlations of the axes.

        Correlations are those of the positions measured in knots, which outliers cannot sway.
        The counting is done in the precision of `positions`.
        """
        knots, size = self.knots.to(positions), positions.shape[-1]
        # For so few knots, vectorised comparisons are four times as fast as `searchsorted`.
        passed, beyond = torch.zeros_like(positions), torch.empty_like(positions)
        for knot in knots[..., 1:-1, None].unbind(-2):
            passed += torch.gt(positions, knot, out=beyond)
        cell, shape = passed.long(), (*positions.shape[:-1], -1)
        fraction = positions - torch.gather(knots.expand(shape), -1, cell, out=beyond)
        widths = self.knots.diff().clamp_min(1e-30).to(positions).expand(shape)
        fraction.div_(torch.gather(widths, -1, cell, out=beyond)).clamp_(0, 1)

        empty = positions.new_zeros(*positions.shape[:-1], knots.shape[-1])
        handed_on = empty.scatter_add(-1, cell, fraction).double()
        arrived = empty.scatter_add(-1, cell, positions.new_ones(()).expand_as(positions))
        shares = (arrived - handed_on + handed_on.roll(1, -1)).clamp_min(0) / size

        place = passed.add_(fraction)
        place -= place.mean(-1, keepdim=True)
        covariance = (place @ place.mT).double() / size
        # The ridge leaves an axis without spread uncorrelated with the others.
        covariance.diagonal(dim1=-2, dim2=-1).add_(1e-3)
        sd = covariance.diagonal(dim1=-2, dim2=-1).sqrt().unsqueeze(-1)
        return shares, covariance / sd / sd.mT


def _levels(size: int, fineness: float) -> Tensor:
    """Quantile levels that crowd towards the tails, where a sample tells most about its spread."""
    count = min(MAX_KNOTS, max(3, math.ceil(fineness * size**0.4)))
    first = math.asin(math.sqrt(min(0.25, 1.5 / size)))
    return torch.linspace(first, math.pi / 2 - first, count, dtype=torch.double).sin().square()


def _knots(positions: Tensor, levels: Tensor) -> Tensor:
    """Quantiles of the distinct positions: ties count once, so that knots never coincide."""
    ordered = positions.sort().values
    ranks = (ordered.diff(prepend=ordered[..., :1]) > TIED).cumsum(-1)
    last = ranks[..., -1:]
    wanted = (levels * (last + 1) - 0.5).clamp_min(0).minimum(last)
    below, above = (
        ordered.gather(-1, torch.searchsorted(ranks, rank.long()))
        for rank in (wanted.floor(), wanted.ceil())
    )
    low, high = ordered[..., :1], ordered[..., -1:]
    around_constant = (low + high) / 2 + 20 * NO_SPREAD * (levels - 0.5)
    return torch.where(high - low > NO_SPREAD, below.lerp(above, wanted.frac()), around_constant)
