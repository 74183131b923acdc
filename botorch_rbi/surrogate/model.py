"""The fitted surrogate of one output, as a BoTorch model."""

from typing import Any

import torch
from botorch.models import ModelListGP, SingleTaskGP
from botorch.models.model import Model
from botorch.models.transforms.input import InputTransform
from botorch.models.utils.assorted import fantasize as fantasizing
from botorch.posteriors import GPyTorchPosterior
from gpytorch import settings
from gpytorch.distributions import MultivariateNormal
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from gpytorch.means import ZeroMean
from torch import Tensor

from botorch_rbi._utils.chunks import chunk_size
from botorch_rbi.problem.box import Box
from botorch_rbi.surrogate.doubt import Forecast
from botorch_rbi.surrogate.kernel import SumKernel, kernel_inputs
from botorch_rbi.surrogate.process import Process
from botorch_rbi.surrogate.success import success_of, with_failures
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
        return kernel_inputs(self.box.to_unit(X.to(self.bends)), self.bends)


class Surrogate(SingleTaskGP):
    """A Gaussian process for an increasing warp of one output.

    `posterior` and `condition_on_observations` use physical units. `latent_posterior` is the
    Gaussian behind them, and `to_latent` takes values, such as limits, to its scale.

    Attributes:
        noise_variance: The variance of a new observation's noise, in physical units.
        unconfirmed_variance: What looks like further noise, but no repeat or known variance
            confirms. It counts as detail of the function, and so as doubt.
        shared_error: An error, in posterior standard deviations, that all scenarios of a design
            may share. Criteria and estimates add it.
        forecasts: By row, what was predicted for the results before they were seen.
        warm_start: What a later fit can start from. It is plain JSON.
    """

    outcome_transform: Warp
    covar_module: SumKernel

    def __init__(
        self,
        X: Tensor,
        y: Tensor,
        noise: Tensor,
        box: Box,
        process: Process,
        shared_error: float,
        forecasts: dict[int, Forecast],
        warm_start: dict[str, Any],
    ) -> None:
        warp, nugget = process.warp.to(X), process.kernel.nugget
        latent_noise = nugget + noise * warp.slope(warp(y)[0]).square()
        with settings.min_fixed_noise(double_value=0.0):
            likelihood = FixedNoiseGaussianLikelihood(latent_noise)
        super().__init__(
            X,
            y[:, None],
            likelihood=likelihood,
            covar_module=process.kernel,
            mean_module=ZeroMean(),
            outcome_transform=warp,
            input_transform=KernelInputs(box, process.bends),
        )
        self.noise_variance, self._nugget = float(noise.mean()), nugget
        self.unconfirmed_variance, self.shared_error = process.unconfirmed, shared_error
        self.forecasts, self.warm_start = forecasts, warm_start
        self.eval()

    def to_latent(self, Y: Tensor) -> Tensor:
        """Physical values on the latent scale."""
        return self.outcome_transform(Y)[0]

    def latent_posterior(self, X: Tensor) -> GPyTorchPosterior:
        """The Gaussian posterior of the latent output at `... x q x d` physical points."""
        return LatentPosterior(self.eval()(self.transform_inputs(X)))

    @torch.no_grad()
    def predict(self, X: Tensor) -> Tensor:
        """The `n` posterior medians at `n x d` points, in physical units and bounded memory."""
        trained: Any = self.eval()
        known = trained.train_inputs[0]
        prior = self.covar_module.forward(known, known) + trained.likelihood.noise.diag()
        weights = torch.linalg.solve(prior, trained.train_targets)
        means = [
            self.covar_module.forward(self.transform_inputs(part), known) @ weights
            for part in X.split(chunk_size(len(known), X.device))
        ]
        return self.outcome_transform.untransform(torch.cat(means))[0]

    def covariance(self, X: Tensor) -> Tensor:
        """The `n x n` posterior covariance in physical units, to first order in the warp."""
        latent = self.latent_posterior(X).distribution
        slope = self.outcome_transform.slope(latent.mean)
        return latent.covariance_matrix / slope / slope[:, None]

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

    def _apply_noise(
        self, X: Tensor, mvn: MultivariateNormal, observation_noise: bool | Tensor = False
    ) -> MultivariateNormal:
        # `fantasize` passes the likelihood's noise, which is latent.
        if observation_noise is False or (fantasizing.on() and torch.is_tensor(observation_noise)):
            return super()._apply_noise(X, mvn, observation_noise)
        noise = self.noise_variance if observation_noise is True else observation_noise[..., 0]
        variance = LatentPosterior(mvn).variance[..., 0]
        added = self.outcome_transform.noisy_variance(mvn.mean, variance, noise) - variance
        return super()._apply_noise(X, mvn, self._nugget + added.clamp_min(0)[..., None])


class SurrogateList(ModelListGP):
    """A `Surrogate` for each of several outputs."""

    def condition_on_observations(
        self, X: Tensor | list[Tensor], Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> Any:
        """As for a `Surrogate`. `X` holds the points of all outputs, or is a list with each's."""
        points = X if isinstance(X, list) else [X] * self.num_outputs
        if not len(points) == Y.shape[-1] == self.num_outputs:
            raise ValueError(f"`X` and `Y` must be those of {self.num_outputs} outputs.")
        noises = [None] * len(points) if noise is None else noise.split(1, dim=-1)
        parts: Any = zip(self.models, points, Y.split(1, dim=-1), noises, strict=True)
        model = SurrogateList(*(m.condition_on_observations(*new, **kwargs) for m, *new in parts))
        return with_failures(model, success) if (success := success_of(self)) else model


def surrogates_in(model: Model) -> list[Surrogate]:
    """Each output's `Surrogate`, or none if the model is of another kind."""
    parts = list(model.models) if isinstance(model, ModelListGP) else [model]
    found = [part for part in parts if isinstance(part, Surrogate)]
    return found if len(found) == len(parts) else []
