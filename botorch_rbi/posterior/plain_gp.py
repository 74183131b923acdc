"""A Gaussian process under an increasing outcome transform, which can be read from its kernel."""

import math
from contextlib import suppress
from copy import copy
from typing import Any

import torch
from botorch.models import SingleTaskGP
from botorch.models.transforms import outcome
from gpytorch.distributions import MultivariateNormal
from gpytorch.kernels import InducingPointKernel
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood, GaussianLikelihood
from gpytorch.likelihoods.noise_models import FixedGaussianNoise, HomoskedasticNoise
from linear_operator import to_linear_operator
from torch import Tensor

from botorch_rbi.posterior.outputs import ExactOutput, is_own
from botorch_rbi.surrogate.warp import Warp

_INCREASING = (outcome.Standardize, outcome.Log, outcome.Bilog, Warp)
_NUM_CHECKS = 8


def is_plain_gp(model: Any) -> bool:
    """Whether kernel, mean and noise should say all that there is to say about the posterior."""
    likelihood: Any = getattr(model, "likelihood", None)
    return (
        type(model).forward is SingleTaskGP.forward
        and type(model).posterior is SingleTaskGP.posterior
        and type(likelihood) in (GaussianLikelihood, FixedNoiseGaussianLikelihood)
        and type(likelihood.noise_covar) in (HomoskedasticNoise, FixedGaussianNoise)
        and getattr(likelihood, "second_noise_covar", None) is None
        and all(type(transform) in _INCREASING for transform in _outcome_transforms(model))
    )


class PlainGP:
    """The outputs of a model that `is_plain_gp`, on the latent scale of its training targets."""

    def __init__(self, model: Any) -> None:
        self.model, self.num_outputs = model, model.num_outputs
        self._bare = copy(model)
        if hasattr(model, "outcome_transform"):
            stand_in = copy(model.outcome_transform)
            stand_in.untransform_posterior = _left_latent
            self._bare._modules = model._modules | {"outcome_transform": stand_in}

    def limits(self, index: int, limits: Tensor) -> Tensor:
        """The lower and upper limit of one output."""
        table = limits[:, None].expand(2, self.num_outputs)
        for transform in _outcome_transforms(self.model):
            # Below the domain of a logarithm lies a limit that every value exceeds.
            table = transform(table)[0].nan_to_num(-math.inf, math.inf, -math.inf)
        return table[:, index]

    def posterior(self, index: int, X: Tensor, noisy: bool) -> MultivariateNormal:
        """One output at `... x n x d` points, by the model's own `posterior`."""
        law = self._bare.posterior(X, observation_noise=noisy).distribution
        if self.num_outputs == 1:
            return law
        # Independent outputs come one after the other.
        block = slice(index * X.shape[-2], (index + 1) * X.shape[-2])
        covariance = to_linear_operator(law.covariance_matrix[..., block, block])
        return MultivariateNormal(law.mean[..., index], covariance)

    @torch.no_grad()
    def exact(self, index: int, probes: Tensor) -> ExactOutput | None:
        """One output computed from the kernel, if that gives `posterior` at a few `probes`."""
        if is_own(self.model):
            return ExactOutput(self.model, index)
        if any(isinstance(k, InducingPointKernel) for k in self.model.covar_module.modules()):
            return None
        # Not every kernel can be taken apart.
        with suppress(RuntimeError, IndexError):
            output, probes = ExactOutput(self.model, index), probes[:_NUM_CHECKS]
            sites, own = output.sites(probes.double()), self.posterior(index, probes, noisy=False)
            pairs = [
                (sites.mean, own.mean / output.unit),
                (output.covariance(sites, sites), own.covariance_matrix / output.unit**2),
            ]
            # What rounding can explain, in units of the outputs' spread.
            tolerance = 1e-4 if probes.dtype == torch.double else 2e-2
            if all(torch.allclose(a, b.double(), tolerance, tolerance) for a, b in pairs):
                return output
        return None


def _left_latent(posterior: Any, X: Tensor | None = None) -> Any:
    return posterior


def _outcome_transforms(model: Any) -> list[Any]:
    transform = getattr(model, "outcome_transform", None)
    if isinstance(transform, outcome.ChainedOutcomeTransform):
        return list(transform.values())
    return [] if transform is None else [transform]
