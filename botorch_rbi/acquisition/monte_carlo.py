"""The Monte Carlo criterion of Ait Abdelmalek-Lomenech et al. (arXiv:2211.01008), as its formula.

1. Draw sample paths ξ of the posterior at a design's scenarios.
2. Recondition them on each fantasy z of what a call at the candidate returns.
3. Count the paths on which the design is reliable. Their share is p_{n+1}.
4. Integrate over the fantasies how far the uncertainty H(p), such as p(1 - p), has fallen.

Shapes count `G` groups of limits that each have an α, `L` limits in a group, `n` pairs of a design
and a batch of candidates, `k` scenarios, `q` new values, `F` fantasies and `P` paths. Both
indicators (a scenario passes, and enough of them do) are narrow ramps from 0 to 1, so that the
count has a gradient.
"""

from functools import reduce

import torch
from torch import Tensor

from botorch_rbi.acquisition.uncertainty import Form


def sample_paths(means: Tensor, factors: Tensor, normals: Tensor) -> Tensor:
    """ξ = m + A w, where A Aᵀ is the posterior covariance: `... x k x P`."""
    return means[..., None] + factors @ normals


def recondition(paths: Tensor, slopes: Tensor, own: Tensor, fantasies: Tensor) -> Tensor:
    """ξ'(u) = ξ(u) + k(u, c) / k(c, c) · (z - ξ(c)), with ξ(c) and z standardised.

    Args:
        paths: `... x k x P` values of ξ(u).
        slopes: `... x k x q` covariances of ξ(u) with the standardised ξ(c).
        own: `... x q x P`, each path's own standardised ξ(c).
        fantasies: `... x q x F` standardised values z.

    Returns:
        The `... x k x F x P` values of ξ'(u).
    """
    return (paths - slopes @ own)[..., None, :] + (slopes @ fantasies)[..., None]


def reliable_share(margins: Tensor, weights: Tensor, needed: Tensor) -> Tensor:
    """The `n x F` share of paths on which, in every group, enough scenarios pass all limits.

    Args:
        margins: `G x L x n x k x F x P` paths. A limit fails below 0, and holds above 1. They are
            overwritten.
        weights: The `G x n x k` weights of the scenarios.
        needed: `G x n` weights. Up to them a path is unreliable, and from one more it is reliable.
    """
    passes = reduce(torch.mul, margins.clamp_(0, 1).unbind(1))
    tau = (weights[..., None, :] @ passes.flatten(-2)).view_as(passes[..., 0, :, :])
    reliable = reduce(torch.mul, (tau - needed[..., None, None]).clamp_(0, 1))
    return reliable.mean(-1)


def expected_reduction(form: Form, after: Tensor, before: Tensor, weights: Tensor) -> Tensor:
    """H(p_n) - E[H(p_{n+1})] for `n x F` probabilities, under fantasies of these `F` weights."""
    return form.divergence(after, before) @ weights
