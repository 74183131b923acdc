"""Axes along which a sample is spread out, found so that units and outliers do not matter."""

import torch
from torch import Tensor

MAX_AXES = 24
# In standardised units. Squares of the first still fit a double; below the second is rounding.
LARGEST, FLAT = 1e100, 1e-5


def centre_and_scale(sample: Tensor) -> tuple[Tensor, Tensor]:
    """The median of each feature and a positive typical deviation from it, both `... x 1 x m`."""
    count = sample.shape[-2]
    lower, upper = (sample.kthvalue(k, -2, True).values for k in ((count + 1) // 2, count // 2 + 1))
    centre = lower / 2 + upper / 2
    deviations = (sample / 2 - centre / 2).abs()
    # Deviations in the last digits are rounding, not spread.
    deviations = torch.where(deviations > 1e-15 * centre.abs(), deviations, torch.nan)
    scale = deviations.nanmedian(-2, keepdim=True).values
    constant = torch.where(centre == 0, 1.0, centre.abs())
    return centre, torch.where(scale.isnan(), constant, scale)


def standardize(sample: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
    return (sample - centre).div_(scale).clamp_(-LARGEST, LARGEST)


def principal_axes(standardized: Tensor) -> Tensor:
    """`... x r x m` weights that turn the features into uncorrelated ones of unit spread.

    These are the principal axes of a robust correlation matrix. A sample supports only so many:
    the `r` leading ones are kept, at most one for every two rows.
    """
    count, dim = standardized.shape[-2:]
    kept = min(dim, MAX_AXES, max(1, count // 2))
    squared_distances = standardized.square().sum(-1, keepdim=True) / 8
    # Student-t weights. Where axes are dropped, Mahalanobis distances would all be alike.
    for remaining in reversed(range(8 if kept == dim else 1)):
        weights = 1 / (1 + squared_distances)
        weights = weights / weights.sum(-2, keepdim=True)
        centred = standardized - (weights * standardized).sum(-2, keepdim=True)
        weighted = weights.sqrt() * centred
        sd = (weighted.square().sum(-2, keepdim=True) + FLAT**2).sqrt()
        variances, vectors = _gram_eigenpairs(weighted / sd, FLAT**2 / sd.square())
        axes = vectors.mT / variances.clamp_min(FLAT**2).sqrt().unsqueeze(-1) / sd
        if remaining:
            squared_distances = (centred @ axes.mT).square().sum(-1, keepdim=True)
    return axes[..., -kept:, :].flip(-2)


def independent_rotation(whitened: Tensor) -> Tensor:
    """The `... x r x r` map of `... x n x r` data onto their least Gaussian directions (FastICA).

    A feature of one hidden input, such as a second mode, shows on these axes and is blurred on the
    principal ones.
    """
    tamed = whitened / (1 + whitened.square().mean(-1, keepdim=True) / 25).sqrt()
    tamed = tamed - tamed.mean(-2, keepdim=True)
    whitening = inverse_root(tamed.mT @ tamed / tamed.shape[-2], floor=0.01)
    white = tamed @ whitening
    rotation = torch.eye(white.shape[-1]).to(white).expand_as(whitening)
    for _ in range(20):
        scores = (rotation @ white.mT).tanh()
        slopes = 1 - scores.square().mean(-1, keepdim=True)
        step = scores @ white / white.shape[-2] - slopes * rotation
        rotation = inverse_root(step @ step.mT, floor=1e-14) @ step
    return rotation @ whitening


def _gram_eigenpairs(rows: Tensor, ridge: Tensor) -> tuple[Tensor, Tensor]:
    """Those of `rows.mT @ rows`, ascending. With few rows, only as many as there are rows."""
    if rows.shape[-2] >= rows.shape[-1]:
        return torch.linalg.eigh(rows.mT @ rows + ridge.squeeze(-2).diag_embed())
    vectors, values, _ = torch.linalg.svd(rows.mT, full_matrices=False)
    return values.square().flip(-1), vectors.flip(-1)


def inverse_root(matrix: Tensor, floor: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return (vectors * values.clamp_min(floor).rsqrt().unsqueeze(-2)) @ vectors.mT
