"""The Gaussian process that a structure and its hyperparameters stand for."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_rbi._utils.cholesky import cholesky
from botorch_rbi.surrogate.data import Data
from botorch_rbi.surrogate.kernel import SumKernel, joint_maps, kernel_inputs
from botorch_rbi.surrogate.likelihood import Parameters, Structure, outputs
from botorch_rbi.surrogate.noise import confirmed_variance, repeats
from botorch_rbi.surrogate.warp import Warp

# The length scale of unresolved detail: far above a repeat's step, and below other gaps.
_DETAIL_LENGTH = 0.01


@dataclass(frozen=True)
class Process:
    """A prior for the warped output.

    Attributes:
        kernel: Its covariance.
        bends: The bends of the inputs, if any.
        warp: The warp.
        noise: The noise variance, in physical units, of a result for which none is known.
        unconfirmed: The variance that looks like noise but is not confirmed, and is in the kernel.
    """

    kernel: SumKernel
    bends: Tensor
    warp: Warp
    noise: float
    unconfirmed: float = 0.0

    def inflated(self, factor: float) -> "Process":
        """The same with `factor` times the variance, which leaves an interpolant's mean alone."""
        return replace(self, kernel=self.kernel.scaled(factor))

    def noise_of(self, data: Data) -> Tensor:
        """Each result's noise variance, in physical units."""
        return data.known_noise + data.unknown * self.noise

    def whiten(self, data: Data) -> tuple[Tensor, Tensor, Tensor]:
        """Latent values, the Cholesky factor of their covariance, and the values whitened by it.

        Row by row, the factor's diagonal is the standard deviation of a value given the rows
        before it, and the whitened value is the error of that prediction in those units.
        """
        z, noise = self.warp(data.y, self.noise_of(data))
        inputs = kernel_inputs(data.unit, self.bends)
        covariance = self.kernel.forward(inputs, inputs)
        factor = cholesky(covariance + noise.diag(), self.kernel.nugget)
        return z, factor, torch.linalg.solve_triangular(factor, z[:, None], upper=False)[:, 0]


def build_process(structure: Structure, parameters: Parameters, data: Data) -> Process:
    """The process, with as much of any fitted noise as `data` do not confirm taken for detail."""
    none = parameters["joint_lengths"][:0]
    lengths = parameters["joint_lengths"].exp().view(-1, data.unit.shape[1])
    kernel = SumKernel(
        structure.family,
        joint_maps(lengths, parameters.get("shear", none)),
        parameters["joint_variances"].exp(),
        parameters.get("main_lengths", none).exp(),
        parameters.get("main_variances", none).exp(),
        float(parameters.get("trend_variances", none).exp().sum()),
    )
    warp, noise = outputs(structure, data, parameters)
    fitted = float(noise[data.unknown][0]) if structure.noisy else 0.0
    process = Process(kernel, parameters.get("bends", none), warp, fitted)
    confirmed = _confirmed_noise(process, data) if fitted else 0.0
    if confirmed < fitted:
        process = _with_detail(process, confirmed, data)
    # Rows that the fit left out may show that its variances are too small. The nugget and the
    # mean do not grow in step with them, so it can take several rounds; noise never does.
    for _ in range(0 if data.is_whole else 1 if process.noise_of(data).any() else 3):
        if (misfit := float(process.whiten(data)[2].square().mean())) < 1.2:
            break
        process = process.inflated(misfit)
    return process


def _confirmed_noise(process: Process, data: Data) -> float:
    told = float(data.known_noise[~data.unknown].mean().nan_to_num())
    rows = (data.unknown & ~data.copies).nonzero()[:, 0]
    later, earlier = (rows[index] for index in repeats(data.unit[rows]))
    if not len(later):
        return told
    # Residuals, since the smooth part also changes a little between repeats.
    z, factor, _ = process.whiten(data)
    weights = torch.cholesky_solve(z[:, None], factor)[:, 0]
    residuals = weights * process.noise_of(data) * process.warp.slope(z)
    return max(told, confirmed_variance(residuals[later] - residuals[earlier]))


def _with_detail(process: Process, confirmed: float, data: Data) -> Process:
    """Moves the other noise into a short-ranged term of the kernel."""
    unconfirmed = process.noise - confirmed
    variance = unconfirmed * process.warp.slope(process.warp(data.y)[0]).square().median()
    kernel = process.kernel.with_term(_DETAIL_LENGTH, variance)
    return replace(process, kernel=kernel, noise=confirmed, unconfirmed=unconfirmed)
