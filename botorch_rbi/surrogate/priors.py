"""Weak priors on the hyperparameters, for inputs in the unit cube and a standardised output."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi.surrogate.likelihood import Parameters, Structure

# Parameters of one kind also share a normal factor with this standard deviation. A nearly
# polynomial response needs all of its variances large, and should pay for that only once.
_SHARED_SD = {"variances": 3.0, "joint_lengths": 0.8, "main_lengths": 0.6}


class _Group(NamedTuple):
    means: list[float]
    sd: float
    low: float
    high: float


class Prior:
    """A joint normal prior on one structure's parameter vector. Most entries are logarithms.

    Attributes:
        low: With `high`, the bounds that keep the covariance computable.
        variances: One for each entry that is a variance of the kernel, and zero for the rest.
    """

    def __init__(self, structure: Structure, d: int, device: torch.device | None = None) -> None:
        # A second joint term starts smaller and shorter, so that the two can part.
        length, terms = math.log(0.5 * math.sqrt(d)), structure.joint_terms
        groups = {
            "joint_lengths": _Group(([length] * d + [length - 0.7] * d)[: terms * d], 0.8, -4.5, 6),
            "joint_variances": _Group([1.0, -1.0][:terms], 2.0, -20, 12),
        }
        if structure.main_effects:
            groups["main_lengths"] = _Group([math.log(0.3)] * d, 0.6, -4.5, 4)
            groups["main_variances"] = _Group([-0.5] * d, 2.0, -20, 12)
        if structure.bends:
            groups["bends"] = _Group([0.0] * d, 1.0, -5, 5)
        if structure.shear:
            groups["shear"] = _Group([0.0] * d * d, 0.5, -5, 5)
            groups["trend_variances"] = _Group([1.0], 2.0, -20, 12)
        if structure.noisy:
            groups["noise"] = _Group([-7.0], 5.0, -30, 1)
        if structure.warp != "none":
            groups[structure.warp] = _Group([-2.0], 3.0, -25, 4)

        self._sizes = {name: len(group.means) for name, group in groups.items()}
        rows = [(mean, *group[1:]) for group in groups.values() for mean in group.means]
        self.mean, sd, self.low, self.high = torch.tensor(rows, dtype=torch.double, device=device).T
        self.covariance = sd.square().diag()
        for kind, shared_sd in _SHARED_SD.items():
            self.covariance += shared_sd**2 * torch.outer(self._of_kind(kind), self._of_kind(kind))
        self.precision = torch.linalg.inv(self.covariance)
        self.variances = self._of_kind("variances")

    def named(self, theta: Tensor) -> Parameters:
        """Views of the vector's groups, by name."""
        return dict(zip(self._sizes, theta.split(list(self._sizes.values())), strict=True))

    def vector(self, parameters: Parameters) -> Tensor:
        """The vector of `parameters`, which may be another structure's; the rest is the mean."""
        theta = self.mean.clone()
        for name, values in self.named(theta).items():
            given = parameters.get(name, values)[: len(values)]
            values[: len(given)] = given
        return theta

    def _of_kind(self, kind: str) -> Tensor:
        flags = [name.endswith(kind) for name, size in self._sizes.items() for _ in range(size)]
        return self.mean.new_tensor(flags)
