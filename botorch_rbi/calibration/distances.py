"""Distances between an observed and a simulated sample, over any batch dimensions."""

import math
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from botorch_rbi._utils.arrays import check_count
from botorch_rbi._utils.chunks import in_chunks
from botorch_rbi.calibration.cells import Cells
from botorch_rbi.calibration.joint import joint_coefficient
from botorch_rbi.calibration.samples import as_observations, as_simulations, column_names, is_finite

Method = Literal["axes", "joint", "gaussian"]


def bhattacharyya_distance(
    observed: Any, simulated: Any, method: Method = "axes", bins: int | None = None
) -> Tensor:
    """The Bhattacharyya distance between two samples. See `BhattacharyyaDistance` for the methods.

    Args:
        observed: `... x n x m` finite values. A flat array is one feature.
        simulated: `... x N x m` values. Batch dimensions broadcast; data frames match by name.
        method: `"axes"`, `"joint"` or `"gaussian"`.
        bins: Bins per feature, for `"joint"`.

    Returns:
        The `...` distances, in double precision. A simulated sample that is not finite gives NaN.
    """
    return BhattacharyyaDistance(observed, method, bins)(simulated)


def euclidean_distance(observed: Any, simulated: Any) -> Tensor:
    """The `...` distances between the means of `... x n x m` and `... x N x m` samples."""
    names = column_names(observed)
    observed = as_observations(observed)
    simulated = as_simulations(simulated, observed, names)
    return (simulated.mean(-2) - observed.mean(-2)).norm(dim=-1)


class BhattacharyyaDistance(nn.Module):
    """The Bhattacharyya distance from fixed observations, whose side is prepared once.

    Calling it on `... x N x m` simulated values gives `...` distances.

    Args:
        observed: `... x n x m` finite values.
        method: One of the following.

            - `"axes"` sums the distances along whitened axes of the observations, and adds one
              between the correlations and one for values out of range. It is always finite.
            - `"joint"` is the published joint histogram. It is infinite if no cell is shared.
            - `"gaussian"` is the closed form for two normal distributions. It is differentiable.
        bins: Bins per feature, for `"joint"`. The default is the published ⌈max(n, N) / 10⌉.
    """

    observed: Tensor

    def __init__(self, observed: Any, method: Method = "axes", bins: int | None = None) -> None:
        super().__init__()
        if method not in ("axes", "joint", "gaussian"):
            raise ValueError(f"`method` must be 'axes', 'joint' or 'gaussian', not {method!r}.")
        if bins is not None and method != "joint":
            raise ValueError(f"`bins` applies to method='joint' only, not to {method!r}.")
        self.names = column_names(observed)
        self.register_buffer("observed", as_observations(observed))
        self.measure: nn.Module
        if method == "axes":
            self.measure = AlongAxes(self.observed.detach())
        elif method == "joint":
            self.measure = _Joint(self.observed.detach(), bins)
        else:
            self.measure = _Gaussian(self.observed)

    def forward(self, simulated: Any) -> Tensor:
        simulated = as_simulations(simulated, self.observed, self.names)
        if self.observed.ndim > 2:
            return self._where_finite(simulated)
        batches = simulated.reshape(-1, *simulated.shape[-2:])
        return in_chunks(self._where_finite, batches).reshape(simulated.shape[:-2])

    def _where_finite(self, simulated: Tensor) -> Tensor:
        finite = is_finite(simulated)
        if finite.all():
            return self.measure(simulated)
        return self.measure(simulated.nan_to_num(0, 0, 0)).where(finite, torch.nan)


class AlongAxes(nn.Module):
    """The default distance from checked `observed` values. See `Cells` for the options."""

    shares: Tensor
    correlation: Tensor
    overshoot: Tensor

    def __init__(self, observed: Tensor, independent: bool = False, quick: bool = False) -> None:
        super().__init__()
        self.size, self.quick = observed.shape[-2], quick
        self.cells = Cells(observed, self.size, fineness=1.5, independent=independent)
        shares, correlation, overshoot = self._describe(observed)
        self.register_buffer("shares", shares)
        self.register_buffer("correlation", correlation)
        self.register_buffer("overshoot", overshoot)

    def forward(self, simulated: Tensor) -> Tensor:
        shares, correlation, overshoot = self._describe(simulated)
        overlap = (shares * self.shares).clamp_min(1e-300).sqrt().sum(-1)
        marginal = -overlap.clamp(0.01, 1).log().sum(-1)
        # Shares stop changing once a sample has left the knots behind; this term keeps growing.
        out_of_range = (overshoot - self.overshoot - 0.2).relu().sum(-1)
        return marginal + _shape_distance(self.correlation, correlation).relu() + out_of_range

    def _describe(self, sample: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        positions = self.cells.project(sample, self.quick)
        knots = self.cells.knots.to(positions)
        shares, correlation = self.cells.count(positions)
        num_axes, num_features = self.cells.axes.shape[-2:]
        # Shrinking keeps the matrices regular, and discounts them where the rows are few.
        eye = torch.eye(num_axes).to(correlation)
        correlation = correlation.lerp(eye, num_axes / (num_axes + self.size))
        overshoot = _overshoot(positions, knots[..., :1], knots[..., -1:])
        if num_axes < num_features:
            # The axes are blind to some directions, which the features themselves are not.
            beyond = _overshoot(self.cells.standardize(sample), -6.0, 6.0)
            overshoot = torch.cat([overshoot, beyond.expand(*overshoot.shape[:-1], -1)], dim=-1)
        return shares, correlation, overshoot


class _Joint(nn.Module):
    observed: Tensor

    def __init__(self, observed: Tensor, bins: int | None) -> None:
        super().__init__()
        self.register_buffer("observed", observed)
        self.bins = None if bins is None else check_count(bins, "bins")
        if bins is not None and bins > 10**7:
            raise ValueError(f"`bins` must be at most 10,000,000, not {bins}.")

    def forward(self, simulated: Tensor) -> Tensor:
        pair = (self.observed, simulated.detach())
        bins = self.bins or math.ceil(max(sample.shape[-2] for sample in pair) / 10)
        # The function of that name in torch spends half a second on imports when first called.
        shape = np.broadcast_shapes(*(sample.shape[:-2] for sample in pair))
        flat = [sample.expand(*shape, -1, -1).reshape(-1, *sample.shape[-2:]) for sample in pair]
        overlap = in_chunks(lambda *rows: joint_coefficient(rows[0], rows[1], bins), *flat)
        return overlap.reciprocal().log().relu().reshape(shape)


class _Gaussian(nn.Module):
    mean: Tensor
    covariance: Tensor

    def __init__(self, observed: Tensor) -> None:
        super().__init__()
        size, dim = observed.shape[-2:]
        advice = "The default method has no such limit."
        if size <= dim:
            raise ValueError(
                f"method='gaussian' needs more rows than features, but `observed` has {size} rows "
                f"of {dim} features. {advice}"
            )
        if (constant := observed.amax(-2) == observed.amin(-2)).any():
            feature = int(constant.nonzero()[0, -1])
            raise ValueError(f"Feature {feature} of `observed` is constant. {advice}")
        mean, covariance = _moments(observed)
        sd = covariance.detach().diagonal(dim1=-2, dim2=-1).sqrt().unsqueeze(-1)
        if (torch.linalg.eigvalsh(covariance.detach() / sd / sd.mT) < 1e-14).any():
            raise ValueError(f"The features of `observed` are linearly dependent. {advice}")
        self.register_buffer("mean", mean)
        self.register_buffer("covariance", covariance)

    def forward(self, simulated: Tensor) -> Tensor:
        if simulated.shape[-2] <= simulated.shape[-1]:
            raise ValueError("method='gaussian' needs more rows than features in `simulated`.")
        mean, covariance = _moments(simulated)
        shift = (mean - self.mean).mT
        solved = torch.linalg.solve_ex((covariance + self.covariance) / 2, shift).result
        return (shift * solved).sum((-2, -1)) / 8 + _shape_distance(self.covariance, covariance)


def _overshoot(positions: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """The mean of log(1 + how far a position lies outside the range, in quarters of the range)."""
    offsets, quarter = (positions - (low + high) / 2).abs_(), (high - low) / 4 + 1e-12
    return offsets.div_(quarter).sub_(1).clamp_min_(1).log_().mean(-1).double()


def _moments(sample: Tensor) -> tuple[Tensor, Tensor]:
    mean = sample.mean(-2, keepdim=True)
    centred = sample - mean
    return mean, centred.mT @ centred / (sample.shape[-2] - 1)


def _shape_distance(first: Tensor, second: Tensor) -> Tensor:
    """The Bhattacharyya distance between two centred normals with these covariances."""
    a, b, mixed = (torch.linalg.slogdet(c)[1] for c in (first, second, (first + second) / 2))
    return mixed / 2 - (a + b) / 4
