"""Fully Bayesian and ensemble models, as the equally likely Gaussian processes that they mix."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from botorch.exceptions import UnsupportedError
from botorch.models import ModelList, SingleTaskGP
from botorch.models.model import Model
from botorch.models.transforms import Standardize
from botorch.settings import validate_input_scaling
from botorch.utils.transforms import is_ensemble
from gpytorch.means import ConstantMean
from gpytorch.models import ExactGP
from gpytorch.settings import min_fixed_noise
from torch import Tensor

from botorch_rbi.posterior.outputs import GaussianOutput, Sites, kernel_at


def members(model: Any) -> list[Model]:
    """The members of a mixture, or any other model alone. A list pairs its parts' members."""
    parts: list[Any] = list(model.models) if isinstance(model, ModelList) else [model]
    if not isinstance(model, Model) or not any(map(is_ensemble, parts)):
        return [model]
    each = [_members(part.eval()) if is_ensemble(part) else [part] for part in parts]
    count = max(map(len, each))
    if any(len(of_part) not in (1, count) for of_part in each):
        raise UnsupportedError("The ensembles in `model` must have equally many members.")
    return [ModelList(*(part[m % len(part)] for part in each)) for m in range(count)]


class MatchedGaussian(GaussianOutput):
    """The Gaussian with a mixture's mean and covariance, which guides searches."""

    def __init__(self, outputs: Sequence[GaussianOutput]) -> None:
        self._outputs = outputs
        self.floor, self.width = max(o.floor for o in outputs), outputs[0].width

    def sites(self, points: Tensor) -> Sites:
        moments = (output.sites(points)[2:] for output in self._outputs)
        means, variances = map(torch.stack, zip(*moments, strict=True))
        spread = means.var(0, correction=0) if points.numel() else 0.0
        return Sites(points, points[..., :0], means.mean(0), variances.mean(0) + spread)

    def noise(self, sites: Sites) -> Tensor:
        return torch.stack([o.noise(o.sites(sites.inputs)) for o in self._outputs]).mean(0)

    def _means(self, points: Tensor) -> Tensor:
        return torch.stack([output.means(points) for output in self._outputs]).mean(0)

    def _base_covariance(self, a: Tensor, b: Tensor) -> Tensor:
        pairs = [(output, output.sites(a), output.sites(b)) for output in self._outputs]
        within = torch.stack([output.covariance(left, right) for output, left, right in pairs])
        left = torch.stack([sites.mean for _, sites, _ in pairs], dim=-1)
        right = torch.stack([sites.mean for _, _, sites in pairs], dim=-1)
        between = (left - left.mean(-1, keepdim=True)) @ right.mT / len(pairs)
        return within.mean(0) + between


@torch.no_grad()
def _members(model: Any) -> list[Model]:
    """Each member as a model of its own, checked against the ensemble's posterior."""
    if isinstance(model, ExactGP) and model.num_outputs == 1 and len(model.batch_shape) == 1:
        found = [_member(model, m) for m in range(model.batch_shape[0])]
        X = found[0]._original_train_inputs[:8]
        X = X.lerp(X.roll(1, 0), 0.5)
        own, parts = _moments(model, X), torch.stack([_moments(member, X) for member in found], 1)
        if torch.allclose(own, parts, rtol=1e-3, atol=1e-4 * float(own[1].max())):
            return found
    raise UnsupportedError(
        f"`model` is an ensemble ({type(model).__name__}) whose members are not Gaussian processes "
        "with one output, a constant mean and the same transforms."
    )


def _moments(model: Any, X: Tensor) -> Tensor:
    posterior = model.posterior(X)
    return torch.stack([posterior.mean, posterior.variance.sqrt()])


def _member(model: Any, index: int) -> Any:
    def of_member(values: Tensor, event_dims: int) -> Tensor:
        return (values[index % len(values)] if values.ndim > event_dims else values).detach()

    X, y = of_member(model.train_inputs[0], 2), of_member(model.train_targets, 1)
    mean = ConstantMean().to(X)
    mean.constant = of_member(getattr(model.mean_module, "constant", y.new_zeros(())), 0)
    noise = of_member(model.likelihood.noise, 1).expand_as(y)
    with min_fixed_noise(0.0, 0.0, 0.0), validate_input_scaling(False):
        kernel = kernel_at(deepcopy(model.covar_module), index)
        member = SingleTaskGP(
            X,
            y[:, None],
            noise[:, None],
            covar_module=kernel,
            mean_module=mean,
            outcome_transform=None,
        ).eval()
    # Its training data are transformed already.
    for name in "input_transform", "outcome_transform":
        if hasattr(model, name):
            setattr(member, name, deepcopy(getattr(model, name)))
    if isinstance(scaling := getattr(member, "outcome_transform", None), Standardize):
        scaling._batch_shape = torch.Size()
        for name, values in list(scaling.named_buffers()):
            setattr(scaling, name, of_member(values, 2))
    member._has_transformed_inputs = True
    original = model._original_train_inputs
    member._original_train_inputs = X if original is None else of_member(original, 2)
    return member
