"""Telling noise from detail that is not yet resolved.

At scattered points the two look alike. They differ at a repeat: noise, be it random or the jitter
of remeshing, changes at the least step, and detail does not. Only noise may be averaged away.
"""

import torch
from scipy import stats
from torch import Tensor

# Points that differ by less than this share of every input's range repeat each other.
NEAR = 5e-4
# The most by which a variance may exceed what repeats show, and still count as confirmed.
_MOST_LEEWAY = 10.0


def repeats(unit: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of `n x d` unit-cube points that repeat an earlier row, and those earlier rows."""
    near = (torch.cdist(unit, unit, p=torch.inf) < NEAR).tril(-1)
    later = near.any(-1).nonzero()[:, 0]
    return later, near[later].byte().argmax(-1)


def confirmed_variance(differences: Tensor) -> float:
    """The greatest noise variance that the differences between repeats bear out.

    It is their upper 90% confidence bound, with less leeway where there are very few.
    """
    count = len(differences)
    if not count:
        return 0.0
    leeway = min(_MOST_LEEWAY, count / stats.chi2.ppf(0.1, count))
    return leeway * float(differences.square().mean()) / 2
