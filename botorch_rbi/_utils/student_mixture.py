"""A mixture of Student-t distributions fitted to particles, from which to propose new ones."""

import math

import torch
from torch import Tensor

DEGREES_OF_FREEDOM = 8


class StudentMixture:
    """Fitted to `b x p` points by EM, from components that start as far apart as they can.

    With `copies`, the number of points that are as good as one, correlations are `shrunk`.
    """

    def __init__(self, points: Tensor, components: int, copies: float | None = None) -> None:
        self._copies = copies
        centres = points[:1]
        for _ in range(components - 1):
            gaps = torch.cdist(points, centres).amin(-1)
            # Not the very farthest point, which would be a straggler.
            centres = torch.cat([centres, points[gaps.argsort()[int(0.9 * len(points))], None]])
        self._fit(
            points, torch.eye(components).to(points)[:, torch.cdist(points, centres).argmin(-1)]
        )
        for _ in range(6 if components > 1 else 0):
            self._fit(points, self._log_joint(points).softmax(0))

    def log_prob(self, points: Tensor) -> Tensor:
        """The log density."""
        nu, dim = DEGREES_OF_FREEDOM, points.shape[-1]
        constant = (
            math.lgamma((nu + dim) / 2) - math.lgamma(nu / 2) - dim / 2 * math.log(nu * math.pi)
        )
        return self._log_joint(points).logsumexp(0) + constant

    def transform(self, uniforms: Tensor, normals: Tensor) -> Tensor:
        """`b x p` draws, from `b` uniforms and `b x (p + DEGREES_OF_FREEDOM)` standard normals."""
        chosen = torch.searchsorted(self.weights.cumsum(0)[:-1], uniforms)
        direction, radial = normals[:, :-DEGREES_OF_FREEDOM], normals[:, -DEGREES_OF_FREEDOM:]
        white = direction * radial.square().mean(-1, keepdim=True).rsqrt()
        return self.means[chosen, 0] + (self.roots[chosen] @ white.unsqueeze(-1)).squeeze(-1)

    def _fit(self, points: Tensor, memberships: Tensor) -> None:
        shares = memberships.unsqueeze(-1) + 1e-12
        counts = shares.sum(-2, keepdim=True)
        self.weights = (counts.flatten() + 2) / (counts + 2).sum()
        self.means = (shares * points).sum(-2, keepdim=True) / counts
        centred = points - self.means
        scatter = centred.mT @ (shares * centred)
        # A component with few points borrows the shape of the others.
        covariances = (scatter + 2 * scatter.sum(0) / len(points)) / (counts + 2)
        if self._copies:
            covariances = shrunk(covariances, counts / self._copies)
        self.roots = regular_root(covariances)

    def _log_joint(self, points: Tensor) -> Tensor:
        white = torch.linalg.solve_triangular(self.roots, (points - self.means).mT, upper=False)
        offsets = self.weights.log() - self.roots.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        power = (DEGREES_OF_FREEDOM + points.shape[-1]) / 2
        return offsets[:, None] - power * (white.square().sum(-2) / DEGREES_OF_FREEDOM).log1p()


def shrunk(covariance: Tensor, count: float | Tensor) -> Tensor:
    """Without the correlation that `count` points show by chance (Schäfer and Strimmer 2005)."""
    variances = covariance.diagonal(dim1=-2, dim2=-1)
    squares = (
        covariance.square() / (variances[..., None] * variances[..., None, :] + 1e-300)
    ).tril(-1)
    chance = (1 - squares).square().tril(-1).sum((-2, -1), keepdim=True) / count
    share = (chance / (squares.sum((-2, -1), keepdim=True) + 1e-300)).clamp_max(1)
    return torch.lerp(covariance, variances.diag_embed(), share)


def regular_root(covariance: Tensor) -> Tensor:
    """The Cholesky factor, even if the particles have collapsed onto a few points."""
    jitter = 1e-10 * covariance.diagonal(dim1=-2, dim2=-1) + 1e-24
    return torch.linalg.cholesky(covariance + jitter.diag_embed())
