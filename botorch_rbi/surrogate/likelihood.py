"""The marginal likelihood of the surrogate's hyperparameters, with its derivatives."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi.surrogate.data import Data
from botorch_rbi.surrogate.kernel import (
    MEAN_VARIANCE,
    NUGGET,
    correlation,
    distances_squared,
    joint_maps,
    kernel_inputs,
    log_slope,
)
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
    shear: bool = False  # It comes with a linear trend, for the directions that it flattens.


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
        none = unit.new_empty(0)
        self._x = x = kernel_inputs(unit, parameters.get("bends", none))
        self._lengths = parameters["joint_lengths"].exp().view(-1, x.shape[1])
        self._maps = joint_maps(self._lengths, parameters.get("shear", none))
        self._scaled = x @ self._maps
        self._distances = distances_squared(self._scaled, self._scaled)
        self._variances = parameters["joint_variances"].exp()
        if structure.main_effects:
            columns = (x / parameters["main_lengths"].exp()).T.contiguous()
            gaps = columns[:, :, None] - columns[:, None]
            self._distances = torch.cat([self._distances, gaps.square_()])
            self._variances = torch.cat([self._variances, parameters["main_variances"].exp()])
        self._terms = correlation(structure.family, self._distances.clone())
        self._terms *= self._variances[:, None, None]

        self._z, self._noise, self._log_jacobian = self._latent(parameters)
        covariance = self._terms.sum(0).add_(MEAN_VARIANCE)
        self._trend = parameters.get("trend_variances", none).exp().sum()
        if structure.shear:
            covariance.addmm_(x * self._trend, x.T)
        nugget = NUGGET * (MEAN_VARIANCE + self._variances.sum() + self._trend)
        covariance.diagonal().add_(self._noise + nugget)
        self._factor, failed = torch.linalg.cholesky_ex(covariance)
        white = torch.linalg.solve_triangular(self._factor, self._z[:, None], upper=False)
        fit = -white.square().sum() / 2 - self._factor.diagonal().log().sum() + self._log_jacobian
        self.log_misfit = float(white.square().mean().clamp_min(1e-10).log())
        self.value = -math.inf if failed else float(fit)

    def _latent(self, parameters: Parameters) -> tuple[Tensor, Tensor, Tensor]:
        warp, noise = outputs(self._structure, self._data, parameters)
        z = warp.forward(self._data.y[self._data.rows])[0]
        slope = warp.slope(z)
        return z, noise[self._data.rows] * slope.square(), slope.log().sum()

    def derivatives(self) -> tuple[Tensor, Tensor]:
        """The gradient and the average information, in the order of the parameters."""
        alpha = torch.cholesky_solve(self._z[:, None], self._factor)[:, 0]
        excess = torch.outer(alpha, alpha).sub_(torch.cholesky_inverse(self._factor))
        effects = self._kernel_effects(_Effects(excess, alpha))
        for name in self._parameters.keys() & {"noise", self._structure.warp}:
            nudged = self._latent(self._parameters | {name: self._parameters[name] + 1e-5})
            pairs = zip(nudged, (self._z, self._noise, self._log_jacobian), strict=True)
            z, noise, log_jacobian = ((new - old) / 1e-5 for new, old in pairs)
            gradient = log_jacobian - alpha @ z + excess.diagonal() @ noise / 2
            effects[name] = torch.cat([gradient[None], noise * alpha - 2 * z])[None]
        table = torch.cat([effects[name].flatten(0, -2) for name in self._parameters])
        white = torch.linalg.solve_triangular(self._factor, table[:, 1:].T, upper=False)
        return table[:, 0], white.T @ white / 2

    def _kernel_effects(self, of: "_Effects") -> dict[str, Tensor]:
        structure, joint, x = self._structure, self._structure.joint_terms, self._x.T[:, None]
        slopes = self._terms * log_slope(structure.family, self._distances)
        by_variance = of.terms(self._terms, NUGGET * self._variances)
        effects = {"joint_variances": by_variance[:joint], "main_variances": by_variance[joint:]}

        # A length shrinks its own coordinate, and a shear adds another input to it.
        scaled = self._scaled.mT[:, :, None]
        moves = -scaled
        if structure.shear:
            others = (1 - torch.eye(len(x)).to(x))[..., None] * x[:, 0]
            moves = torch.cat([moves, others / self._lengths[..., None, None]], dim=-2)
        by_move = torch.stack(list(map(of.moves, slopes, scaled, moves)))
        effects |= {"joint_lengths": by_move[:, :, 0], "shear": by_move[:, :, 1:].sum(0)}

        # Each part of the kernel feels a bend along its own gradient by that input.
        pulls = list(zip(slopes, (self._maps @ self._scaled.mT)[:, :, None], strict=False))
        if structure.main_effects:
            pull = x * (-2 * self._parameters["main_lengths"]).exp()[:, None, None]
            effects["main_lengths"] = of.moves(slopes[joint:], pull, -x)
            pulls.append((slopes[joint:], pull))
        if structure.shear:
            trend = self._x @ self._x.T * self._trend
            effects["trend_variances"] = of.terms(trend[None], NUGGET * self._trend)
        if structure.bends:
            bends = self._parameters["bends"]
            above, below = (kernel_inputs(self._unit, bends + h) for h in (1e-4, -1e-4))
            drift = ((above - below) / 2e-4).T[:, None]
            effects["bends"] = self._trend * of.products(x, drift)
            for part, pull in pulls:
                effects["bends"] += of.moves(part, pull, drift)
        return effects


class _Effects(NamedTuple):
    """What changes K' of the covariance do. Each method gives `... x (1 + n)` values.

    The first is the gradient, Σ (excess ∘ K') / 2. The others are the responses r = K' alpha, of
    which the information is r K⁻¹ r / 2. Most K' are never formed: their sums are matrix products.
    """

    excess: Tensor
    alpha: Tensor

    def terms(self, terms: Tensor, nuggets: Tensor) -> Tensor:
        """For `t x n x n` given K', each with a nugget."""
        gradient = terms.flatten(1) @ self.excess.flatten() + nuggets * self.excess.trace()
        return torch.column_stack([gradient / 2, terms @ self.alpha])

    def moves(self, slopes: Tensor, x: Tensor, u: Tensor) -> Tensor:
        """For K'(a, b) = 2 slopes(a, b) (x_a - x_b) (u_a - u_b).

        `slopes` is `n x n` or `d x n x n`, `x` is `d x 1 x n`, and `u` is `d x m x n`.
        """
        weighted = self.excess * slopes
        gradient = (u * (x * weighted.sum(-2, keepdim=True) - x @ weighted)).sum(-1, keepdim=True)
        weights = torch.cat([torch.ones_like(x), u], dim=1) * self.alpha
        plain, with_x = (torch.cat([weights, x * weights], dim=1) @ slopes).chunk(2, dim=1)
        sums = x * plain - with_x
        return 2 * torch.cat([gradient, u * sums[:, :1] - sums[:, 1:]], dim=-1)

    def products(self, x: Tensor, u: Tensor) -> Tensor:
        """For K'(a, b) = x_a u_b + u_a x_b, where both are `d x 1 x n`."""
        gradient = (u * (x @ self.excess)).sum(-1, keepdim=True)
        responses = x * (u @ self.alpha)[..., None] + u * (x @ self.alpha)[..., None]
        return torch.cat([gradient, responses], dim=-1)
