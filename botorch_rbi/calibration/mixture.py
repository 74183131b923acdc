"""Mixtures of normal distributions, fitted by EM to batches of weighted samples.

Samples are `... x m x N` here, a column for each row of a table, which is the fast layout.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# Added to variances, of values that are standardised.
JITTER = 1e-12


class Mixture(NamedTuple):
    """`... x K` weights, `... x K x m x 1` means and `... x K x m x m` covariances."""

    weights: Tensor
    means: Tensor
    covariances: Tensor

    def log_joint(self, values: Tensor) -> Tensor:
        """The `... x K x N` log densities of the components, times their weights."""
        root = torch.linalg.cholesky_ex(self.covariances).L
        eye = torch.eye(root.shape[-1]).to(root)
        whitening = torch.linalg.solve_triangular(root, eye, upper=False)
        white = (whitening.flatten(-3, -2) @ values).unflatten(-2, whitening.shape[-3:-1])
        squares = white.sub_(whitening @ self.means).square_().sum(-2)
        log_det = root.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        offsets = self.weights.log() - log_det - len(eye) * math.log(2 * math.pi) / 2
        return squares.mul_(-0.5).add_(offsets.unsqueeze(-1))

    def log_prob(self, values: Tensor) -> Tensor:
        return self.log_joint(values).logsumexp(-2)

    def marginal(self, kept: Tensor) -> "Mixture":
        """The law of the features with the indices `kept`."""
        return Mixture(
            self.weights, self.means[..., kept, :], self.covariances[..., kept, :][..., kept]
        )

    def improved(self, values: Tensor, weights: Tensor, steps: int) -> "Mixture":
        """After some steps of EM on values with `... x N` weights that sum to one."""
        mixture = self
        for _ in range(steps):
            shares = mixture.log_joint(values).softmax(-2).mul_(weights.unsqueeze(-2))
            mixture = from_shares(values, shares)
        return mixture


def from_shares(values: Tensor, shares: Tensor) -> Mixture:
    """The components that hold these `... x K x N` shares of the values."""
    weights = shares.sum(-1) + 1e-100
    mass = weights[..., None, None]
    weighted = (shares.unsqueeze(-2) * values.unsqueeze(-3)).flatten(-3, -2)
    shape = (shares.shape[-2], values.shape[-2])
    means = weighted.sum(-1, keepdim=True).unflatten(-2, shape) / mass
    scatter = (weighted @ values.mT).unflatten(-2, shape) - mass * means * means.mT
    # A component with hardly any rows borrows the shape of the others.
    borrowed = 0.2 / values.shape[-1]
    covariances = (scatter + borrowed * scatter.sum(-3, keepdim=True)) / (mass + borrowed)
    covariances.diagonal(dim1=-2, dim2=-1).add_(JITTER)
    return Mixture(weights, means, covariances)


def fit_mixture(values: Tensor, weights: Tensor, components: int) -> Mixture:
    """Grown from one normal, by splitting in the way that gains most, and running EM."""
    mixture = from_shares(values, weights.unsqueeze(-2))
    while (size := mixture.weights.shape[-1]) < components:
        splits = _splits(mixture, values, weights).improved(values, weights, steps=6)
        gains = (splits.log_prob(values) * weights).sum(-1).nan_to_num(-math.inf)
        best = gains.argmax(0, keepdim=True)
        chosen = (
            x.take_along_dim(best.view(*best.shape, *[1] * (x.ndim - best.ndim)), 0) for x in splits
        )
        mixture = Mixture(*(x[0] for x in chosen))
        mixture = mixture.improved(values, weights, steps=30 if size + 1 == components else 8)
    return mixture


def _splits(mixture: Mixture, values: Tensor, weights: Tensor) -> Mixture:
    """A new first batch axis of mixtures, in which one component is cut in two.

    The cut runs across its longest axis, or between its core and its tails.
    """
    shares = mixture.log_joint(values).softmax(-2) * weights.unsqueeze(-2)
    variances, axes = torch.linalg.eigh(mixture.covariances.nan_to_num(0, 0, 0))
    white = axes.mT @ (values.unsqueeze(-3) - mixture.means)
    white = white / variances.clamp_min(JITTER).sqrt().unsqueeze(-1)
    cuts = torch.stack([white[..., -1, :] > 0, white.square().mean(-2) > 1])
    options = []
    for k in range(shares.shape[-2]):
        moved = shares[..., k : k + 1, :] * cuts[..., k : k + 1, :]
        option = torch.cat([shares.expand(2, *shares.shape), moved], dim=-2)
        option[..., k : k + 1, :] -= moved
        options.append(option)
    return from_shares(values, torch.cat(options))
