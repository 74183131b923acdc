"""A smooth increasing map from a weighted sample to its own normal scores.

It takes skew, heavy tails and sharp edges out of each output. The map is a rational quadratic
spline (Gregory and Delbourgo's form) through the sample's quantiles.
"""

import torch
from torch import Tensor

# The knots lie at normal scores up to this far out.
REACH = 3.75


class Warp:
    """Fitted to each row of `... x N` values, with weights that sum to one.

    The values are in units of their least resolution. The map has `half` cells to either side of
    the median.
    """

    def __init__(self, values: Tensor, weights: Tensor, half: int) -> None:
        self.half, self.spacing = half, REACH / half
        levels = self.spacing * torch.arange(-half, half + 1).to(values)
        quantiles, reached = weighted_quantiles(values, weights, torch.special.ndtr(levels))
        # Where the sample ends before the knots do, its last cell is repeated.
        first = (~reached[..., :half]).sum(-1, keepdim=True).clamp_max(half - 1)
        last = (half - 1 + reached[..., -half:].sum(-1, keepdim=True)).clamp_min(half)
        cells = torch.arange(2 * half, device=values.device).clamp(first, last)
        self.widths = quantiles.diff().gather(-1, cells).clamp_min(1e-3)
        knots = torch.nn.functional.pad(self.widths.cumsum(-1), (1, 0))
        self.knots = knots + (quantiles - knots)[..., half, None]
        # dy/dz at the knots, by a mean of the two widths that is exact for a lognormal sample.
        growth = self.widths.log().diff()
        spread = (growth / 2).abs() + 1e-8
        inner = self.widths[..., :-1] * (growth / 2).exp() * spread / spread.sinh()
        ends = inner[..., :1] / growth[..., :1].exp(), inner[..., -1:] * growth[..., -1:].exp()
        self.slopes = torch.cat([ends[0], inner, ends[1]], dim=-1)

    def __call__(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The normal scores of `... x R` values, and their derivatives."""
        values = values.expand(*self.knots.shape[:-1], -1).contiguous()
        cell = torch.searchsorted(self.knots[..., 1:-1].contiguous(), values)
        width = self.widths.gather(-1, cell)
        left, right = (self.slopes[..., i:].gather(-1, cell) / width for i in (0, 1))
        place = (values - self.knots.gather(-1, cell)) / width
        y = place.clamp(0, 1)
        # y = (t² + left t (1 − t)) / (1 + bend t (1 − t)), solved for t.
        bend = left + right - 2
        b = left - y * bend
        t = 2 * y / (b + (b.square() + 4 * (1 - b) * y).relu().sqrt())
        between = t * (1 - t)
        slope = (right * t.square() + 2 * between + left * (1 - t).square()) / (
            1 + bend * between
        ).square()
        scores = self.spacing * (cell - self.half + t + (place - y) / slope)
        return scores, self.spacing / (slope * width)


def weighted_quantiles(values: Tensor, weights: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    """The quantiles at `levels`, and whether the sample reaches each of them."""
    weights = weights.expand_as(values)
    # Rows without weight go last, where no quantile falls.
    ordered, order = values.where(weights > 0, torch.inf).sort()
    weights = weights.gather(-1, order)
    shares = weights.cumsum(-1) - weights / 2
    last = ((weights > 0).sum(-1, keepdim=True) - 1).clamp_min(0)
    found = torch.searchsorted(shares, levels.expand(*values.shape[:-1], -1).contiguous())
    below, above = (found - 1).clamp_min(0).minimum(last), found.minimum(last)
    low, high = (
        torch.special.ndtri(shares.gather(-1, i).clamp(1e-15, 1 - 1e-15)) for i in (below, above)
    )
    fraction = ((torch.special.ndtri(levels) - low) / (high - low)).nan_to_num(0, 0, 0)
    quantiles = ordered.gather(-1, below).lerp(ordered.gather(-1, above), fraction.clamp(0, 1))
    return quantiles, above > below
