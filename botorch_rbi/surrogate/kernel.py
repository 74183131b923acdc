"""The surrogate's covariance: a constant, joint terms in all inputs, and one main effect each."""

import math

import torch
from gpytorch.kernels import Kernel
from torch import Tensor

# The prior variance of the constant mean, which is integrated out.
MEAN_VARIANCE = 10.0
# The nugget, as a share of the prior variance: just enough to keep the covariance definite.
NUGGET = 1e-11


def correlation(family: str, distance_squared: Tensor) -> Tensor:
    """The correlation at squared distances, which it overwrites."""
    if family == "rbf":
        return distance_squared.mul_(-0.5 / math.log(2)).clamp_min_(-200).exp2_()
    order = 5 if family == "matern52" else 3
    r = distance_squared.clamp_min_(1e-30).mul_(order).sqrt_()
    polynomial = (r + 1).addcmul_(r, r, value=1 / 3) if order == 5 else r + 1
    return polynomial.mul_((r * (-1 / math.log(2))).clamp_min_(-200).exp2_())


def log_slope(family: str, distance_squared: Tensor) -> Tensor:
    """The derivative of the log of `correlation` by the squared distance."""
    if family == "rbf":
        return distance_squared.new_tensor(-0.5).expand_as(distance_squared)
    if family == "matern32":
        return -1.5 / (1 + (3 * distance_squared).sqrt())
    linear = 1 + (5 * distance_squared).sqrt()
    return -5 / 6 * linear / (linear + 5 / 3 * distance_squared)


def bent(unit: Tensor, bends: Tensor) -> Tensor:
    """Centred coordinates whose scale changes by the factor exp(bend) across the unit cube."""
    bends = torch.where(bends.abs() < 1e-6, 1e-6, bends)
    inside = (unit - 0.5).clamp(-0.5, 0.5)
    return (bends * inside).expm1() / bends + (bends * inside).exp() * (unit - 0.5 - inside)


def kernel_inputs(unit: Tensor, bends: Tensor) -> Tensor:
    """The coordinates in which the kernel is stationary, for `d` bends or none."""
    return bent(unit, bends) if len(bends) else unit - 0.5


class SumKernel(Kernel):
    """A sum of stationary terms of one family, with fixed hyperparameters.

    Args:
        family: "rbf", "matern52" or "matern32".
        joint_lengths: `terms x d` length scales.
        joint_variances: `terms` variances.
        main_lengths: `d` length scales of the main effects, or none.
        main_variances: Their variances.
    """

    joint_lengths: Tensor
    joint_variances: Tensor
    main_lengths: Tensor
    main_variances: Tensor

    def __init__(
        self,
        family: str,
        joint_lengths: Tensor,
        joint_variances: Tensor,
        main_lengths: Tensor,
        main_variances: Tensor,
    ) -> None:
        super().__init__()
        self.family = family
        self.register_buffer("joint_lengths", joint_lengths)
        self.register_buffer("joint_variances", joint_variances)
        self.register_buffer("main_lengths", main_lengths)
        self.register_buffer("main_variances", main_variances)

    @property
    def variance(self) -> Tensor:
        return MEAN_VARIANCE + self.joint_variances.sum() + self.main_variances.sum()

    def scaled(self, factor: float) -> "SumKernel":
        """The kernel with every fitted variance times `factor`."""
        joint, main = self.joint_variances * factor, self.main_variances * factor
        return SumKernel(self.family, self.joint_lengths, joint, self.main_lengths, main)

    def with_term(self, lengths: Tensor, variance: Tensor) -> "SumKernel":
        """The kernel with one more joint term."""
        return SumKernel(
            self.family,
            torch.cat([self.joint_lengths, lengths[None]]),
            torch.cat([self.joint_variances, variance[None]]),
            self.main_lengths,
            self.main_variances,
        )

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: object) -> Tensor:
        if diag:
            if x1 is x2:
                return self.variance.expand(x1.shape[:-1])
            return self.forward(x1[..., None, :], x2[..., None, :])[..., 0, 0]
        total = None
        for lengths, variance in zip(self.joint_lengths, self.joint_variances, strict=True):
            term = correlation(self.family, _distances_squared(x1 / lengths, x2 / lengths))
            total = term * variance if total is None else total.addcmul_(term, variance)
        assert total is not None
        return self._add_main_effects(total, x1, x2)

    def _add_main_effects(self, total: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
        # On a grid of designs by scenarios, a column is constant along one axis. Its main effect
        # is computed once, and only sums of such small arrays are broadcast to the full size.
        by_shape: dict[torch.Size, Tensor] = {}
        for j, (length, variance) in enumerate(
            zip(self.main_lengths, self.main_variances, strict=True)
        ):
            gaps = (
                _collapsed(x1[..., j] / length)[..., None]
                - _collapsed(x2[..., j] / length)[..., None, :]
            )
            term = correlation(self.family, gaps * gaps) * variance
            by_shape[term.shape] = (
                by_shape[term.shape].add_(term) if term.shape in by_shape else term
            )
        for term in by_shape.values():
            total.add_(term)
        return total.add_(MEAN_VARIANCE)


def _collapsed(column: Tensor) -> Tensor:
    if column.ndim == 2 and not column.requires_grad:
        for first in (column[:, :1], column[:1]):
            if torch.equal(column, first.expand_as(column)):
                return first
    return column


def _distances_squared(a: Tensor, b: Tensor) -> Tensor:
    """|a|² - 2 a·b + |b|², as one matrix product."""
    norm_a, norm_b = a.square().sum(-1, keepdim=True), b.square().sum(-1, keepdim=True)
    left = torch.cat([a, norm_a, torch.ones_like(norm_a)], dim=-1)
    return left @ torch.cat([-2 * b, torch.ones_like(norm_b), norm_b], dim=-1).mT
