"""Cholesky factors of covariances that rounding may have left indefinite."""

import torch
from torch import Tensor


def cholesky(covariance: Tensor, jitter: float | Tensor) -> Tensor:
    """The Cholesky factors of `covariance + jitter`, with more jitter only where one needs it."""
    added = torch.as_tensor(jitter).to(covariance).expand(covariance.shape[:-1])
    for _ in range(14):
        factor, failed = torch.linalg.cholesky_ex(covariance + added.diag_embed())
        if not failed.any():
            return factor
        added = torch.where(failed[..., None] > 0, 10 * added, added)
    raise ValueError("The posterior covariance of `model` is not positive definite.")
