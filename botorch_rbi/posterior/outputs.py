"""One Gaussian output of a model, in double precision and in standardised (latent) units."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from botorch.models import SingleTaskGP
from gpytorch.distributions import MultivariateNormal
from gpytorch.kernels import Kernel
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from gpytorch.means import ZeroMean
from linear_operator import to_dense
from torch import Tensor
from torch.overrides import TorchFunctionMode

from botorch_rbi._utils.cholesky import cholesky
from botorch_rbi._utils.chunks import chunk_size
from botorch_rbi.posterior.stock_kernels import stock_covariance
from botorch_rbi.surrogate.kernel import SumKernel
from botorch_rbi.surrogate.model import Surrogate

# From means, to the standard deviations below which the caller no longer cares.
NegligibleSd = Callable[[Tensor], Tensor]


class Sites(NamedTuple):
    """Points, with what is needed to get their covariance with other points."""

    inputs: Tensor  # ... x n x d
    basis: Tensor  # ... x n x r; the data have removed basis · basis from the covariance
    mean: Tensor  # ... x n
    variance: Tensor  # ... x n

    def flatten(self) -> "Sites":
        batch = self.mean.ndim - 1
        return Sites(*(part.flatten(0, batch) for part in self))


class GaussianOutput(ABC):
    """The posterior of one output, on a scale where its values spread by about one.

    Attributes:
        floor: The variance below which rounding error dominates.
        width: The number of array elements that one site costs.
        shared_error: An error, in posterior standard deviations, that all scenarios of a design
            share. A model that states none is taken at its word.
    """

    floor: float
    width: int
    shared_error = 0.0

    @abstractmethod
    def sites(self, points: Tensor) -> Sites:
        """Prepare `... x n x d` points."""

    @abstractmethod
    def noise(self, sites: Sites) -> Tensor:
        """The variance of an observation's noise at each site."""

    @abstractmethod
    def _base_covariance(self, a: Tensor, b: Tensor) -> Tensor: ...

    def covariance(self, a: Sites, b: Sites, sums: Tensor | None = None) -> Tensor:
        """The `... x na x nb` posterior covariance, or that with `nb x m` `sums` of `b`."""
        base, removed = self._base_covariance(a.inputs, b.inputs), b.basis.mT
        if sums is not None:
            base, removed = base @ sums, removed @ sums
        return base - a.basis @ removed

    @torch.no_grad()
    def means(self, points: Tensor) -> Tensor:
        """The means at `nx x ns x d` or `n x d` points, in bounded memory."""
        if points.ndim == 2:
            return self.means(points[None])[0]
        mean = points.new_empty(points.shape[:2])
        for block in self._blocks(points):
            mean[block] = self._means(points[block])
        return mean

    @torch.no_grad()
    def marginals(
        self, points: Tensor, negligible_sd: NegligibleSd | None = None
    ) -> tuple[Tensor, Tensor]:
        """Mean and standard deviation at `nx x ns x d` points, in bounded memory.

        Below `negligible_sd(mean)`, an upper bound on the standard deviation may be returned.
        """
        mean, variance = points.new_empty(2, *points.shape[:2])
        for block in self._blocks(points):
            mean[block], variance[block] = self._marginals(points[block], negligible_sd)
        return mean, variance.sqrt()

    def _blocks(self, points: Tensor) -> Iterator[tuple[slice, slice]]:
        most = chunk_size(self.width, points.device)
        # In a block of several designs by several scenarios, a kernel can share work along both.
        rows = max(1, min(len(points), math.isqrt(most)), most // max(1, points.shape[1]))
        for i in range(0, len(points), rows):
            for j in range(0, points.shape[1], most // rows):
                yield slice(i, i + rows), slice(j, j + most // rows)

    def _means(self, points: Tensor) -> Tensor:
        return self.sites(points).mean

    def _marginals(
        self, points: Tensor, negligible_sd: NegligibleSd | None
    ) -> tuple[Tensor, Tensor]:
        return self.sites(points)[2:]


class ExactOutput(GaussianOutput):
    """An output of a `SingleTaskGP`, computed from its kernel.

    This gives cross-covariances without a joint covariance matrix, and avoids the jitter and the
    variance floor that BoTorch applies in the output's own units. A model may state a
    `shared_error`, and a `latent_noise` that maps its targets' values to noise variances.

    Attributes:
        unit: The size of one latent unit, in the units of the model's training targets.
    """

    def __init__(self, model: SingleTaskGP, index: int) -> None:
        def of_output(values: Tensor, event_dims: int) -> Tensor:
            return (values[index] if values.ndim > event_dims else values).detach().double()

        self._index = index
        self.shared_error = getattr(model, "shared_error", 0.0)
        self._latent_noise = getattr(model, "latent_noise", None)
        parts: list[Any] = [getattr(model, "input_transform", torch.nn.Identity())]
        parts += [model.mean_module, model.covar_module]
        self._transform, self._mean, kernel = parts if is_own(model) else map(_frozen, parts)
        self._kernel = kernel_at(kernel, index) if model.num_outputs > 1 else kernel
        self._train = of_output(model.train_inputs[0], 2)
        self._stock = stock_covariance(self._kernel, self._train.mean(0))
        targets = of_output(model.train_targets, 1)
        likelihood: Any = model.likelihood
        noise = of_output(likelihood.noise, 1).expand_as(targets)

        self.width = len(targets)
        prior = self._covariance(self._train, self._train)
        largest = float(prior.diagonal().max())
        factor = cholesky(prior + noise.diag(), 1e-16 * largest)
        residual = targets - self._prior_mean(self._train)
        self._weights = torch.cholesky_solve(residual[:, None], factor)[:, 0]
        spread = float(targets.std(correction=0))
        self.unit = spread if spread > 1e-6 * largest**0.5 else largest**0.5
        self.floor = 2e-14 * largest / self.unit**2
        # Products with blocks of the inverse, which skip its zeros, are twice as fast as a solve.
        identity = torch.eye(self.width).to(factor)
        inverse = torch.linalg.solve_triangular(factor * self.unit, identity, upper=False).T
        step = 8 * max(6, self.width // 48)
        starts = range(0, self.width, step)
        self._whitener = [inverse[: j + step, j : j + step].contiguous() for j in starts]
        fixed = isinstance(likelihood, FixedNoiseGaussianLikelihood)
        self._noise = noise.mean() if fixed else noise[0]

    def sites(self, points: Tensor) -> Sites:
        inputs, cross, mean, prior = self._before_whitening(points)
        basis = torch.cat([cross[..., : len(block)] @ block for block in self._whitener], dim=-1)
        variance = prior - torch.linalg.vector_norm(basis, dim=-1).square()
        return Sites(inputs, basis, mean, variance.clamp_min(self.floor))

    def noise(self, sites: Sites) -> Tensor:
        if self._latent_noise:
            return self._latent_noise(sites.mean * self.unit) / self.unit**2
        return (self._noise / self.unit**2).expand_as(sites.mean)

    def _means(self, points: Tensor) -> Tensor:
        inputs = self._transform(points)
        return self._mean_from(inputs, self._covariance(inputs, self._train))

    def _marginals(
        self, points: Tensor, negligible_sd: NegligibleSd | None
    ) -> tuple[Tensor, Tensor]:
        if negligible_sd is None:
            return super()._marginals(points, negligible_sd)
        _, cross, mean, prior = self._before_whitening(points)
        cross, variance = cross.flatten(0, 1), prior.flatten()
        enough = negligible_sd(mean).flatten() ** 2
        # Each block of training points lowers the variance further, at a growing cost.
        for block in self._whitener:
            rows = (variance > enough).nonzero()[:, 0]
            part = cross[:, : len(block)]
            basis = (part if len(rows) == len(part) else part.index_select(0, rows)) @ block
            variance.index_add_(0, rows, torch.linalg.vector_norm(basis, dim=-1).square(), alpha=-1)
        return mean, variance.clamp_min(self.floor).view_as(mean)

    def _before_whitening(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The kernel's inputs, their covariance with the data, their mean and prior variance."""
        inputs = self._transform(points)
        cross = self._covariance(inputs, self._train)
        return inputs, cross, self._mean_from(inputs, cross), self._variance(inputs) / self.unit**2

    def _variance(self, inputs: Tensor) -> Tensor:
        if isinstance(self._kernel, SumKernel):
            return self._kernel.forward(inputs, inputs, diag=True)
        # Point by point, since some kernels compute the whole matrix to get its diagonal.
        return self._kernel(inputs[..., None, :], diag=True)[..., 0]

    def _mean_from(self, inputs: Tensor, cross: Tensor) -> Tensor:
        return (self._prior_mean(inputs) + cross @ self._weights) / self.unit

    def _base_covariance(self, a: Tensor, b: Tensor) -> Tensor:
        return self._covariance(a, b) / self.unit**2

    def _covariance(self, a: Tensor, b: Tensor) -> Tensor:
        if self._stock:
            return self._stock(a, b)
        # `forward` skips lazy evaluation, but also the choice of active dimensions.
        direct = self._kernel.active_dims is None
        return to_dense(self._kernel.forward(a, b) if direct else self._kernel(a, b))

    def _prior_mean(self, inputs: Tensor) -> Tensor | float:
        if isinstance(self._mean, ZeroMean):
            return 0.0
        values = self._mean(inputs.flatten(0, -2))
        return (values[self._index] if values.ndim > 1 else values).view(inputs.shape[:-1])


class PosteriorOutput(GaussianOutput):
    """Any other Gaussian output, through joint posteriors of small blocks of points.

    Args:
        posterior: From points and whether to add noise, to a single-output distribution.
        probes: Points spread over the box, which set the scale.

    Attributes:
        unit: The size of one latent unit, in the output's units.
    """

    _BLOCK = 256

    def __init__(self, posterior: Callable[[Tensor, bool], MultivariateNormal], probes: Tensor):
        with torch.no_grad():
            probe = posterior(probes, False)
        # After the probe, since a variational model initialises itself at its first use.
        self._posterior = _snapshot(posterior)
        self.unit = float((probe.mean.var() + _diagonal(probe).mean()).sqrt().detach())
        self.floor, self.width = 1e3 * torch.finfo(probe.mean.dtype).eps, self._BLOCK

    def sites(self, points: Tensor) -> Sites:
        mean, variance = self._moments(points, noisy=False)
        return Sites(points, points[..., :0], mean, variance.clamp_min(self.floor))

    def noise(self, sites: Sites) -> Tensor:
        return (self._moments(sites.inputs, noisy=True)[1] - sites.variance).clamp_min(0)

    def _moments(self, points: Tensor, noisy: bool) -> tuple[Tensor, Tensor]:
        blocks = [self._posterior(part, noisy) for part in points.flatten(0, -2).split(self._BLOCK)]
        mean = torch.cat([block.mean for block in blocks]).double() / self.unit
        variance = torch.cat([_diagonal(block) for block in blocks]).double() / self.unit**2
        return mean.view(points.shape[:-1]), variance.view(points.shape[:-1])

    def _base_covariance(self, a: Tensor, b: Tensor) -> Tensor:
        def block(left: Tensor, right: Tensor) -> Tensor:
            joint = self._posterior(torch.cat([left, right], dim=-2), False).lazy_covariance_matrix
            return to_dense(joint)[..., : left.shape[-2], left.shape[-2] :]

        rows = [
            torch.cat([block(left, right) for right in b.split(self._BLOCK, dim=-2)], dim=-1)
            for left in a.split(self._BLOCK, dim=-2)
        ]
        return torch.cat(rows, dim=-2).double() / self.unit**2


def is_own(model: Any) -> bool:
    """Whether it is the default surrogate, which is never refitted and holds no surprises."""
    return type(model) is Surrogate and model.train_targets.dtype == torch.double


def _diagonal(distribution: MultivariateNormal) -> Tensor:
    # `variance` would apply a floor in the output's units.
    return distribution.lazy_covariance_matrix.diagonal(dim1=-1, dim2=-2)


def _frozen(module: Any) -> Any:
    return _snapshot(module).double().requires_grad_(False)


def _snapshot(source: Any) -> Any:
    """A deep copy, which a later refit of the model leaves as it is."""
    with _CopyingCaches():
        return deepcopy(source)


class _CopyingCaches(TorchFunctionMode):
    """Lets `deepcopy` take a model's cached tensors, which are part of a gradient's graph."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def kernel_at(kernel: Any, index: int) -> Any:
    """One kernel of a batch. GPyTorch would index the lists of active dimensions along with it."""
    active = {name: k.active_dims for name, k in kernel.named_modules() if isinstance(k, Kernel)}
    for name in active:
        kernel.get_submodule(name).active_dims = None
    kernel = kernel[index]
    for name, dims in active.items():
        kernel.get_submodule(name).active_dims = dims
    return kernel
