"""The fitted surrogate of one output, as a BoTorch model."""

from typing import Any

import torch
from botorch.models import SingleTaskGP
from botorch.models.transforms.input import InputTransform
from botorch.models.utils.assorted import fantasize as fantasizing
from botorch.posteriors import GPyTorchPosterior
from gpytorch import settings
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from gpytorch.means import ZeroMean
from torch import Tensor

from botorch_rbi.problem.box import Box
from botorch_rbi.surrogate.kernel import NUGGET, SumKernel, bent
from botorch_rbi.surrogate.warp import LatentPosterior, Warp


class KernelInputs(InputTransform):
    """From physical points to the coordinates in which the kernel is stationary."""

    bends: Tensor
    transform_on_train = transform_on_eval = transform_on_fantasize = True

    def __init__(self, box: Box, bends: Tensor) -> None:
        super().__init__()
        self.box = box
        self.register_buffer("bends", bends)

    def transform(self, X: Tensor) -> Tensor:
        unit = self.box.to_unit(X.to(self.bends))
        return bent(unit, self.bends) if len(self.bends) else unit - 0.5


class Surrogate(SingleTaskGP):
    """A Gaussian process for an increasing warp of one output.

    `posterior` and `condition_on_observations` use physical units. `latent_posterior` is the
    Gaussian behind them, and `to_latent` takes values, such as limits, to its scale.

    Attributes:
        noise_variance: The variance of a new observation's noise, in physical units.
        warm_start: What a later fit can start from. It is plain JSON.
    """

    outcome_transform: Warp
    covar_module: SumKernel

    def __init__(
        self,
        X: Tensor,
        y: Tensor,
        noise: Tensor,
        inputs: KernelInputs,
        kernel: SumKernel,
        warp: Warp,
        warm_start: dict[str, Any],
    ) -> None:
        warp, nugget = warp.to(X), NUGGET * float(kernel.variance)
        latent_noise = nugget + noise * warp.slope(warp(y)[0]).square()
        with settings.min_fixed_noise(double_value=0.0):
            likelihood = FixedNoiseGaussianLikelihood(latent_noise)
        super().__init__(
            X,
            y[:, None],
            likelihood=likelihood,
            covar_module=kernel,
            mean_module=ZeroMean(),
            outcome_transform=warp,
            input_transform=inputs,
        )
        self.noise_variance, self._nugget = float(noise.mean()), nugget
        self.warm_start = warm_start
        self.eval()

    @property
    def shared_error(self) -> float:
        """An error, in posterior standard deviations, that all scenarios of a design may share.

        `SetEstimate` adds it, because the errors of a wrongly tuned kernel do not average out over
        scenarios as the posterior's own do. It shrinks with the points per hyperparameter.
        """
        fitted = self.warm_start["structures"][0]["parameters"].values()
        return min(1.2, 2.2 * sum(map(len, fitted)) / self.train_targets.shape[-1])

    def to_latent(self, Y: Tensor) -> Tensor:
        """Physical values on the latent scale."""
        return self.outcome_transform(Y)[0]

    def latent_posterior(self, X: Tensor) -> GPyTorchPosterior:
        """The Gaussian posterior of the latent output at `... x q x d` physical points."""
        return LatentPosterior(self.eval()(self.transform_inputs(X)))

    def latent_noise(self, Z: Tensor) -> Tensor:
        """The latent noise variance of new observations with latent values `Z`."""
        return self._nugget + self.noise_variance * self.outcome_transform.slope(Z).square()

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> Any:
        """The model after observing `Y` at `X`, with its hyperparameters unchanged.

        `noise` gives the observations' variances in physical units; by default, the model's.
        """
        X, Y = X.to(self.train_targets), Y.to(self.train_targets)
        if noise is None:
            noise = (
                self.latent_noise(self.to_latent(Y))
                if self.noise_variance
                else torch.full_like(X[..., :1], self._nugget)
            )
        elif fantasizing.off():  # `fantasize` passes the likelihood's noise, which is latent.
            noise = self._nugget + noise * self.outcome_transform.slope(self.to_latent(Y)).square()
        if self.prediction_strategy is None:
            self.latent_posterior(X)
        with settings.min_fixed_noise(double_value=0.0):
            return super().condition_on_observations(X, Y, noise=noise, **kwargs)
