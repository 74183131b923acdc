"""How the Metropolis steps of the SMC sampler propose new particles."""

import math
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from botorch_rbi._utils.student_mixture import (
    DEGREES_OF_FREEDOM,
    StudentMixture,
    regular_root,
    shrunk,
)

# Maps `torch.rand` or `torch.randn`, and a shape, to the population's next random numbers.
Random = Callable[..., Tensor]


class Proposal(Protocol):
    def propose(self, scores: Tensor, random: Random, slow: bool) -> tuple[Tensor, Tensor]:
        """A proposal for each of `b x p` scores, and the log of its Hastings correction.

        `slow` says that moves have been slow, as they are between modes or along a curved ridge.
        """

    def adapt(self, accepted: Tensor) -> None:
        """Learn from which of the last proposals were accepted."""

    def restart(self) -> None:
        """Note that the particles were resampled."""


class FittedProposal:
    """A fresh draw from a distribution fitted to the particles, or a random walk of their shape.

    `copies` is as for `StudentMixture`. With it, a fit is also kept until the next resampling,
    which suits a cheap likelihood.
    """

    def __init__(self, dim: int, copies: float | None = None) -> None:
        self._copies, self._fits = copies, list[StudentMixture]()
        self._step, self._independent_share = 2.4 / math.sqrt(dim), 0.8

    def propose(self, scores: Tensor, random: Random, slow: bool) -> tuple[Tensor, Tensor]:
        count, dim = scores.shape
        covariance = scores.T.cov().reshape(dim, dim)
        root = regular_root(
            shrunk(covariance, count / self._copies) if self._copies else covariance
        )
        # Steps of many sizes suit a target whose width differs from place to place.
        sizes = self._step * (0.6 * random(torch.randn, count, 1)).exp()
        walked = scores + sizes * random(torch.randn, count, dim) @ root.T
        # Each half draws from a fit to the other. A fit to itself would narrow the population.
        halves = scores.tensor_split(2)
        if not (self._copies and self._fits):
            self._fits = [
                fitted_mixture(halves[1 - i], halves[i], slow, self._copies) for i in (0, 1)
            ]
        redrawn = [_redraw(*pair, random) for pair in zip(halves, self._fits, strict=True)]
        drawn, correction = map(torch.cat, zip(*redrawn, strict=True))
        self._independent = random(torch.rand, count) < self._independent_share
        proposed = torch.where(self._independent[:, None], drawn, walked)
        jumps = torch.linalg.solve_triangular(root, (proposed - scores).T, upper=False)
        self._jumps = jumps.square().sum(0)
        return proposed, self._independent * correction

    def adapt(self, accepted: Tensor) -> None:
        """Aim the walk at 25% acceptance, and favour the kind of move that has gone further."""
        kinds = self._independent, ~self._independent
        if all(kind.any() for kind in kinds):
            self._step *= math.exp(2 * (float(accepted[kinds[1]].double().mean()) - 0.25))
            drawn, walked = (float((accepted * self._jumps)[kind].mean()) for kind in kinds)
            self._independent_share = min(max(drawn / (drawn + walked + 1e-300), 0.3), 0.9)

    def restart(self) -> None:
        self._fits = []


class CrankNicolsonProposal:
    """Moves of some coordinates by any distance, which keep the prior. They need no fit."""

    def propose(self, scores: Tensor, random: Random, slow: bool) -> tuple[Tensor, Tensor]:
        count, dim = scores.shape
        moving = random(torch.rand, count, dim) < 0.1 + 0.9 * random(torch.rand, count, 1)
        reach = moving * 100 ** -random(torch.rand, count, 1)
        proposed = (1 - reach**2).sqrt() * scores + reach * random(torch.randn, count, dim)
        return proposed, (proposed.square() - scores.square()).sum(-1) / 2

    def adapt(self, accepted: Tensor) -> None:
        pass

    def restart(self) -> None:
        pass


def fitted_mixture(
    points: Tensor, held_out: Tensor, several: bool, copies: float | None
) -> StudentMixture:
    """One Student-t fitted to `points`, or if allowed several, whichever suits `held_out`."""
    fits = [StudentMixture(points, size, copies) for size in ((1, 4) if several else (1,))]
    return max(fits, key=lambda fit: float(fit.log_prob(held_out).sum()))


def _redraw(scores: Tensor, fit: StudentMixture, random: Random) -> tuple[Tensor, Tensor]:
    """For each of `scores` a draw from `fit`, and the log of its Hastings correction."""
    count, dim = scores.shape
    drawn = fit.transform(
        random(torch.rand, count), random(torch.randn, count, dim + DEGREES_OF_FREEDOM)
    )
    return drawn, fit.log_prob(scores) - fit.log_prob(drawn)
