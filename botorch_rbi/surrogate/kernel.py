"""The surrogate's covariance: a constant, a linear trend, joint terms, and main effects."""

import math
from functools import reduce

import torch
from gpytorch.kernels import Kernel
from torch import Tensor

# The prior variance of the constant mean, which is integrated out.
MEAN_VARIANCE = 10.0
# The nugget, as a share of the prior variance: just enough to keep the covariance definite.
NUGGET = 1e-11
_LOG_2 = math.log(2)


def correlation(family: str, distance_squared: Tensor) -> Tensor:
    """The correlation at squared distances, which it overwrites."""
    # exp2 is the quickest exponential, as long as its results stay normal numbers.
    if family == "rbf":
        return distance_squared.mul_(-0.5 / _LOG_2).clamp_min_(-200).exp2_()
    order = 5 if family == "matern52" else 3
    squared = distance_squared.clamp_(1e-30, 4000)
    # This is -r / log(2), for r = √(order · squared). rsqrt is twice as quick as sqrt.
    power = torch.addcmul(
        squared.new_zeros(()), squared, squared.rsqrt(), value=-(order**0.5) / _LOG_2
    )
    polynomial = torch.rsub(power, 1, alpha=_LOG_2)
    if order == 5:
        polynomial.add_(squared, alpha=5 / 3)
    return polynomial.mul_(power.exp2_())


def log_slope(family: str, distance_squared: Tensor) -> Tensor | float:
    """The derivative of the log of `correlation` by the squared distance."""
    if family == "rbf":
        return -0.5
    if family == "matern32":
        return -1.5 / (1 + (3 * distance_squared).clamp_min_(0).sqrt_())
    linear = 1 + (5 * distance_squared).clamp_min_(0).sqrt_()
    return -5 / 6 * linear / (linear + 5 / 3 * distance_squared)


def kernel_inputs(unit: Tensor, bends: Tensor) -> Tensor:
    """Centred coordinates. With `d` bends, their scale changes by exp(bend) across the cube."""
    centred = unit - 0.5
    if not len(bends):
        return centred
    bends, inside = torch.where(bends.abs() < 1e-6, 1e-6, bends), centred.clamp(-0.5, 0.5)
    return (bends * inside).expm1() / bends + (bends * inside).exp() * (centred - inside)


def joint_maps(lengths: Tensor, shear: Tensor) -> Tensor:
    """`terms x d x d` maps A, so that each joint term has a length scale of one in x A.

    `lengths` is `terms x d`. `shear` holds the `d · d` shares of one input that are added to
    another, or none. With it, a term can vary along combinations of inputs, such as a ratio's log.
    """
    d = lengths.shape[1]
    mixing = shear.view(d, d).T.clone() if len(shear) else lengths.new_zeros(d, d)
    return mixing.fill_diagonal_(1) / lengths[:, None]


class SumKernel(Kernel):
    """A linear trend and stationary terms of one family, with fixed hyperparameters.

    Args:
        family: "rbf", "matern52" or "matern32".
        maps: The `joint_maps`.
        joint_variances: Those of the joint terms.
        main_lengths: `d` length scales of the main effects, or none.
        main_variances: Their variances.
        trend: The variance of the trend's slopes.
    """

    maps: Tensor
    joint_variances: Tensor
    main_lengths: Tensor
    main_variances: Tensor

    def __init__(
        self,
        family: str,
        maps: Tensor,
        joint_variances: Tensor,
        main_lengths: Tensor,
        main_variances: Tensor,
        trend: float = 0.0,
    ) -> None:
        super().__init__()
        self.family, self.trend = family, trend
        self.register_buffer("maps", maps)
        self.register_buffer("joint_variances", joint_variances)
        self.register_buffer("main_lengths", main_lengths)
        self.register_buffer("main_variances", main_variances)

    @property
    def variance(self) -> Tensor:
        """The prior variance at the centre of the box."""
        return MEAN_VARIANCE + self.joint_variances.sum() + self.main_variances.sum()

    @property
    def nugget(self) -> float:
        return NUGGET * (float(self.variance) + self.trend)

    def scaled(self, factor: float) -> "SumKernel":
        """The kernel with every fitted variance times `factor`."""
        joint, main = self.joint_variances * factor, self.main_variances * factor
        return SumKernel(
            self.family, self.maps, joint, self.main_lengths, main, self.trend * factor
        )

    def with_term(self, length: float, variance: Tensor) -> "SumKernel":
        """The kernel with one more joint term, of the same length scale in all inputs."""
        return SumKernel(
            self.family,
            torch.cat([self.maps, torch.eye(self.maps.shape[1]).to(self.maps)[None] / length]),
            torch.cat([self.joint_variances, variance[None]]),
            self.main_lengths,
            self.main_variances,
            self.trend,
        )

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: object) -> Tensor:
        if diag:
            if x1 is x2:
                return self.variance + self.trend * x1.square().sum(-1)
            return self.forward(x1[..., None, :], x2[..., None, :])[..., 0, 0]
        total = x1.new_tensor(MEAN_VARIANCE)
        for j, to_scaled in enumerate(self.maps.unbind()):
            term = correlation(self.family, distances_squared(x1 @ to_scaled, x2 @ to_scaled))
            add = Tensor.addcmul_ if j else Tensor.addcmul
            total = add(total, term, self.joint_variances[j])
        if self.trend:
            total += x1 @ (self.trend * x2).mT
        return self._add_main_effects(total, x1, x2) if len(self.main_lengths) else total

    def _add_main_effects(self, total: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
        # On a grid of designs by scenarios, a column is constant along one axis. Its main effect
        # is computed once, and only sums of such small arrays are broadcast to the full size.
        by_shape = {total.shape: total}
        columns = zip(
            (x1 / self.main_lengths).unbind(-1), (x2 / self.main_lengths).unbind(-1), strict=True
        )
        for (a, b), variance in zip(columns, self.main_variances.unbind(), strict=True):
            gaps = _collapsed(a)[..., None] - _collapsed(b)[..., None, :]
            term = correlation(self.family, gaps.square_())
            if term.shape in by_shape:
                by_shape[term.shape].addcmul_(term, variance)
            else:
                by_shape[term.shape] = term * variance
        return reduce(Tensor.add_, by_shape.values())


def _collapsed(column: Tensor) -> Tensor:
    # A GPU would wait for each comparison.
    if column.ndim == 2 and column.device.type == "cpu" and not column.requires_grad:
        for first in (column[:, :1], column[:1]):
            if torch.equal(column, first.expand_as(column)):
                return first
    return column.contiguous()


def distances_squared(a: Tensor, b: Tensor) -> Tensor:
    """|a|² - 2 a·b + |b|², as one matrix product."""
    norm_a, norm_b = a.square().sum(-1, keepdim=True), b.square().sum(-1, keepdim=True)
    left = torch.cat([a, norm_a, torch.ones_like(norm_a)], dim=-1)
    return left @ torch.cat([-2 * b, torch.ones_like(norm_b), norm_b], dim=-1).mT
