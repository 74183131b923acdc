"""Measures H(p) of the uncertainty in a probability p, and how far information reduces them.

Since p is a martingale, H(p) - E[H(p')] is the mean of a divergence between the updated p' and p.
Estimating that gain directly is far more precise than estimating what remains.

The closed forms are for p = P(Q ≥ 0), where Q is Gaussian with mean `a` standard deviations and
an observation explains the share `r` of its variance.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(7)
# The closed forms have infinite slopes at r = 0 or 1.
_EDGE = 1e-12


class Form(NamedTuple):
    """One measure of uncertainty."""

    divergence: Callable[[Tensor, Tensor], Tensor]  # of (updated p, p)
    gaussian_gain: Callable[[Tensor, Tensor], Tensor]  # of (a, r)


def indicator_covariance(a: Tensor, b: Tensor | None, r: Tensor) -> Tensor:
    """Φ₂(a, b; r) - Φ(a) Φ(b) for 0 ≤ r ≤ 1, with b = a if it is None.

    This is Owen's integral, (1/π) ∫ exp(-(1 + t²) ((a + b)² + (a - b)² / t²) / 8) / (1 + t²) dt
    from √((1 - r) / (1 + r)) to 1.
    """
    r = r.clamp(0, 1 - _EDGE)
    root = ((1 - r) / (1 + r)).sqrt()
    mean_term = -a.square() / 2 if b is None else -(a + b).square() / 8

    def integrand(step: Tensor) -> Tensor:
        t_squared = (1 - step).square()
        exponent = mean_term if b is None else mean_term - (a - b).square() / (8 * t_squared)
        return (exponent * (1 + t_squared)).clamp_min(-600).exp() / (1 + t_squared)

    # This is 1 - root, without cancellation for small r.
    return _integral(integrand, 2 * r / ((1 + r) * (1 + root))) / math.pi


def _integral(integrand: Callable[[Tensor], Tensor], length: Tensor) -> Tensor:
    terms = (
        weight / 2 * integrand(length * ((node + 1) / 2))
        for node, weight in zip(_NODES.tolist(), _WEIGHTS.tolist(), strict=True)
    )
    return length * sum(terms)


def _misclassification_gain(a: Tensor, r: Tensor) -> Tensor:
    angle = r.clamp(_EDGE, 1 - _EDGE).sqrt().asin()
    return _integral(lambda t: (-(a / t.sin()).square() / 2).exp(), angle) / math.pi


def _entropy_gain(a: Tensor, r: Tensor) -> Tensor:
    # The entropy of Φ(t) is within 0.002 of log(2) exp(-t² / (2 c)), which integrates exactly.
    c, r = math.pi * math.log(2) / 2, r.clamp(0, 1 - _EDGE)
    spread = r + c * (1 - r)
    remaining = (c * (1 - r) / spread).sqrt() * (-a.square() / (2 * spread)).exp()
    return math.log(2) * ((-a.square() / (2 * c)).exp() - remaining).clamp_min(0)


def _misclassification(new: Tensor, old: Tensor) -> Tensor:
    return torch.where(old < 0.5, 2 * new - 1, 1 - 2 * new).clamp_min(0)


def _relative_entropy(new: Tensor, old: Tensor) -> Tensor:
    new, old = (1e-5 + (1 - 2e-5) * p for p in (new, old))
    return new * (new / old).log() + (1 - new) * ((1 - new) / (1 - old)).log()


def _squared_change(new: Tensor, old: Tensor) -> Tensor:
    return (new - old).square()


def _variance_gain(a: Tensor, r: Tensor) -> Tensor:
    return indicator_covariance(a, None, r)


FORMS = {
    "variance": Form(_squared_change, _variance_gain),
    "misclassification": Form(_misclassification, _misclassification_gain),
    "entropy": Form(_relative_entropy, _entropy_gain),
}
