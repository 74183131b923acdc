"""The marginal likelihood of the surrogate's hyperparameters, with its derivatives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from botorch_rbi.surrogate.kernel import MEAN_VARIANCE, NUGGET, bent, correlation, log_slope
from botorch_rbi.surrogate.warp import Warp

Parameters = dict[str, Tensor]


class Structure(NamedTuple):
    """The discrete choices of a surrogate."""

    family: str = "matern52"
    main_effects: bool = False
    warp: str = "none"  # or "floor" or "ceiling": the side of the data on which its centre lies
    noisy: bool = False
    bends: bool = False
    joint_terms: int = 1


@dataclass
class Data:
    """Unit-cube inputs, outputs, known noise variances, and the range that a warp must cover."""

    unit: Tensor
    y: Tensor
    known_noise: Tensor
    unknown: Tensor
    low: float
    high: float
    limits: Sequence[float] = ()
    rows: Tensor | slice = field(default_factory=lambda: slice(None))

    @classmethod
    def of(cls, unit: Tensor, y: Tensor, noise: Tensor, limits: Sequence[float]) -> "Data":
        """From noise variances that are NaN where unknown, and values that a warp must reach."""
        covered = [float(y.min()), float(y.max()), *filter(math.isfinite, limits)]
        low, high = min(covered), max(covered)
        high = high if high > low else low + (abs(low) or 1.0)
        return cls(unit, y, noise.nan_to_num(0.0), noise.isnan(), low, high, limits)

    @property
    def is_whole(self) -> bool:
        """Whether the likelihood takes in every row but the copies."""
        return len(self.y[self.rows]) >= int((~self.copies()).sum())

    def take(self, rows: Tensor | slice | list[int]) -> "Data":
        """Some of the rows, with the same range."""
        columns = self.unit, self.y, self.known_noise, self.unknown
        unit, y, known_noise, unknown = (column[rows] for column in columns)
        return Data(unit, y, known_noise, unknown, self.low, self.high, self.limits)

    def copies(self) -> Tensor:
        """Whether each row is an earlier one over again, which says nothing about jitter."""
        _, first = np.unique(torch.column_stack([self.unit, self.y]), axis=0, return_index=True)
        return self.unknown.index_fill(0, torch.from_numpy(first), False)

    def subset(self, most: int) -> "Data":
        """The same data, with the likelihood restricted to `most` scattered rows and no copies."""
        rows = (~self.copies()).nonzero()[:, 0]
        if len(rows) <= most:
            return replace(self, rows=rows)
        # Unlike a fixed stride, the golden ratio falls in step with no grid or Sobol sequence.
        lots = rows.double() * (math.sqrt(5) - 1) / 2 % 1
        return replace(self, rows=rows[lots.topk(most).indices])

    @cached_property
    def least_gaps(self) -> dict[str, float]:
        """For each warp, how near its centre may come to the data; infinite if it is ruled out.

        Stretching a plateau of equal values would raise the likelihood without bound. So beside
        one, the scale gets no finer than it takes to tell the plateau from the nearest limit.
        """
        gaps = {"none": 0.0}
        for kind, extreme in ("floor", self.y.min()), ("ceiling", self.y.max()):
            is_plateau = len(self.unit[self.y == extreme].unique(dim=0)) >= 3
            to_limit = min((abs(limit - float(extreme)) for limit in self.limits), default=math.inf)
            gaps[kind] = (to_limit / 2 or math.inf) if is_plateau else 0.0
        return gaps

    def warp(self, kind: str, gap: float) -> Warp:
        """The warp that standardises these outputs, with any centre `gap` beyond their range."""
        width, centre = self.high - self.low, float(self.y.mean())
        if kind != "none":
            centre, width = self.low - gap if kind == "floor" else self.high + gap, gap / 4
        t = (self.y - centre) / width
        t = t if kind == "none" else t.asinh()
        return Warp(
            centre, width, float(t.mean()), float(t.std(correction=0)) or 1.0, kind != "none"
        )


def outputs(structure: Structure, data: Data, parameters: Parameters) -> tuple[Warp, Tensor]:
    """The warp, and each observation's noise variance in physical units."""
    fitted = float(parameters["noise"].exp() * data.y.var(correction=0)) if structure.noisy else 0.0
    gap = float(parameters[structure.warp].exp()) if structure.warp != "none" else 0.0
    least = data.least_gaps[structure.warp]
    least = least if least < math.inf else 0.0
    # Noise is warped to first order, which holds only where the warp is nearly straight across it.
    # Nearer to the centre, any result would seem well predicted.
    warp = data.warp(structure.warp, gap * (data.high - data.low) + least + 3 * math.sqrt(fitted))
    return warp, data.known_noise + data.unknown * fitted


class Likelihood:
    """The log marginal likelihood at one value of the hyperparameters."""

    def __init__(self, structure: Structure, data: Data, parameters: Parameters) -> None:
        self._structure, self._data, self._parameters = structure, data, parameters
        self._unit = unit = data.unit[data.rows]
        n, d = unit.shape
        inputs = (bent(unit, parameters["bends"]) if structure.bends else unit).T.contiguous()
        self._gaps = inputs[:, :, None] - inputs[:, None]
        self._squares = squares = self._gaps.square()
        # Row c holds the inverse squared length scales of term c.
        self._rates = (-2 * parameters["joint_lengths"]).exp().view(-1, d)
        self._distances = (self._rates @ squares.flatten(1)).view(-1, n, n)
        variances = parameters["joint_variances"].exp()
        if structure.main_effects:
            rates = (-2 * parameters["main_lengths"]).exp()
            self._rates = torch.cat([self._rates, rates.diag()])
            self._distances = torch.cat([self._distances, squares * rates[:, None, None]])
            variances = torch.cat([variances, parameters["main_variances"].exp()])
        self._variances = variances
        self._terms = correlation(structure.family, self._distances.clone()).mul_(
            variances[:, None, None]
        )

        self._z, self._noise, self._log_jacobian = self._latent(parameters)
        covariance = self._terms.sum(0).add_(MEAN_VARIANCE)
        covariance.diagonal().add_(self._noise + NUGGET * (MEAN_VARIANCE + variances.sum()))
        self._factor, failed = torch.linalg.cholesky_ex(covariance)
        white = torch.linalg.solve_triangular(self._factor, self._z[:, None], upper=False)
        fit = -white.square().sum() / 2 - self._factor.diagonal().log().sum() + self._log_jacobian
        self.log_misfit = float(white.square().mean().clamp_min(1e-10).log())
        self.value = -math.inf if failed else float(fit)

    def _latent(self, parameters: Parameters) -> tuple[Tensor, Tensor, Tensor]:
        warp, noise = outputs(self._structure, self._data, parameters)
        z = warp(self._data.y[self._data.rows])[0]
        slope = warp.slope(z)
        return z, noise[self._data.rows] * slope.square(), slope.log().sum()

    def derivatives(self) -> tuple[Tensor, Tensor]:
        """The gradient and the average information, in the order of the parameters."""
        structure, joint = self._structure, self._structure.joint_terms
        precision = torch.cholesky_inverse(self._factor)
        alpha = torch.cholesky_solve(self._z[:, None], self._factor)[:, 0]
        # With K' the derivative of the covariance, the gradient is Σ (excess ∘ K') / 2, and the
        # information is r K⁻¹ r / 2 for the responses r = K' alpha.
        excess = torch.outer(alpha, alpha).sub_(precision)
        gradients, responses = {}, {}

        def record(name: str, changes: Tensor, factor: float | Tensor = 1.0) -> None:
            gradients[name] = changes.flatten(1) @ excess.flatten() * factor / 2
            responses[name] = (changes @ alpha).T * factor

        slopes = self._terms * log_slope(structure.family, self._distances)
        record(
            "joint_lengths",
            (slopes[:joint, None] * self._squares).flatten(0, 1),
            -2 * self._rates[:joint].flatten(),
        )
        record("joint_variances", self._terms[:joint])
        nugget = NUGGET * self._variances * excess.trace() / 2
        gradients["joint_variances"] += nugget[:joint]
        if structure.main_effects:
            record("main_lengths", slopes[joint:] * self._distances[joint:], -2.0)
            record("main_variances", self._terms[joint:])
            gradients["main_variances"] += nugget[joint:]
        if structure.bends:
            bends = self._parameters["bends"]
            drift = (
                (bent(self._unit, bends + 1e-4) - bent(self._unit, bends - 1e-4)) / 2e-4
            ).T.contiguous()
            pull = (self._rates.T @ slopes.flatten(1)).view_as(self._gaps)
            record("bends", pull.mul_(self._gaps).mul_(drift[:, :, None] - drift[:, None]), 2.0)
        for name in self._parameters.keys() & {"noise", structure.warp}:
            nudged = self._latent(self._parameters | {name: self._parameters[name] + 1e-5})
            pairs = zip(nudged, (self._z, self._noise, self._log_jacobian), strict=True)
            z, noise, log_jacobian = ((new - old) / 1e-5 for new, old in pairs)
            gradients[name] = (log_jacobian - alpha @ z + excess.diagonal() @ noise / 2)[None]
            responses[name] = (noise * alpha - 2 * z)[:, None]
        white = torch.linalg.solve_triangular(
            self._factor,
            torch.cat([responses[name] for name in self._parameters], dim=1),
            upper=False,
        )
        return torch.cat([gradients[name] for name in self._parameters]), white.T @ white / 2
