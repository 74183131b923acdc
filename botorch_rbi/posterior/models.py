"""Reading a BoTorch model as independent Gaussian outputs."""

import math
from functools import partial
from typing import Any, NamedTuple

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.exceptions import UnsupportedError
from botorch.models import ModelList, SingleTaskGP
from botorch.models.model import Model
from botorch.models.transforms import outcome
from botorch.utils.transforms import is_ensemble
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood, GaussianLikelihood
from gpytorch.likelihoods.noise_models import FixedGaussianNoise, HomoskedasticNoise
from torch import Tensor

from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.posterior.outputs import ExactOutput, GaussianOutput, PosteriorOutput
from botorch_rbi.problem.problem import Problem
from botorch_rbi.surrogate.warp import Warp

_INCREASING = (outcome.Standardize, outcome.Log, outcome.Bilog, Warp)


class Reading(NamedTuple):
    """A model's outputs, the problem's `2 x outputs` limits on their scales, and its device."""

    outputs: list[GaussianOutput]
    levels: Tensor
    device: torch.device


def read_model(model: Model, problem: Problem, transform: PosteriorTransform | None) -> Reading:
    """The model, checked against the problem. A `transform` scalarises its outputs."""
    if not isinstance(model, Model):
        raise TypeError(f"`model` must be a BoTorch model, not {type(model).__name__}.")
    parts: list[Any] = list(model.models) if isinstance(model, ModelList) else [model]
    for part in parts:
        _check_model(part.eval(), problem)
    tensors = (t for t in (*model.parameters(), *model.buffers()) if t.is_floating_point())
    like = next(tensors, problem.limits)

    num_outputs = 1 if transform else model.num_outputs
    if num_outputs != len(problem.output_names):
        raise ValueError(
            f"`model` gives {num_outputs} output(s), but the event has {problem.output_names}."
        )
    found: list[tuple[GaussianOutput, Tensor]] = []
    for part in [model] if transform else parts:
        limits = problem.limits[:, len(found) :].to(like.device)
        if transform is None and _is_plain_gp(part):
            found += _exact_outputs(part, limits[:, : part.num_outputs])
        else:
            output = _other_output(part, problem, transform, like)
            found.append((output, limits[:, 0] / output.unit))
    outputs, levels = zip(*found, strict=True)
    return Reading(list(outputs), torch.stack(levels, dim=-1), like.device)


def _exact_outputs(model: Any, limits: Tensor) -> list[tuple[GaussianOutput, Tensor]]:
    for transform in _outcome_transforms(model):
        # Below the domain of a logarithm lies a limit that every value exceeds.
        limits = transform(limits)[0].nan_to_num(-math.inf, math.inf, -math.inf)
    outputs = [ExactOutput(model, index) for index in range(model.num_outputs)]
    return [(output, ends / output.unit) for output, ends in zip(outputs, limits.T, strict=True)]


def _other_output(
    model: Model, problem: Problem, transform: PosteriorTransform | None, like: Tensor
) -> PosteriorOutput:
    if transform is None and model.num_outputs > 1:
        raise UnsupportedError(
            f"The outputs of a {type(model).__name__} may be correlated. Use a ModelListGP, "
            "a multi-output SingleTaskGP or a scalarising `posterior_transform`."
        )
    probes = problem.box.from_uniform(uniforms(32, len(problem.box), seed=0)).to(like.device)
    return PosteriorOutput(partial(_gaussian, model, transform, like.dtype), probes)


def _outcome_transforms(model: Model) -> list[Any]:
    transform = getattr(model, "outcome_transform", None)
    if isinstance(transform, outcome.ChainedOutcomeTransform):
        return list(transform.values())
    return [] if transform is None else [transform]


def _is_plain_gp(model: Any) -> bool:
    """Whether kernel, mean and noise say all that there is to say about the posterior."""
    likelihood: Any = getattr(model, "likelihood", None)
    return (
        type(model).forward is SingleTaskGP.forward
        and type(model).posterior is SingleTaskGP.posterior
        and type(likelihood) in (GaussianLikelihood, FixedNoiseGaussianLikelihood)
        and type(likelihood.noise_covar) in (HomoskedasticNoise, FixedGaussianNoise)
        and getattr(likelihood, "second_noise_covar", None) is None
        and all(type(transform) in _INCREASING for transform in _outcome_transforms(model))
    )


def _gaussian(
    model: Model, transform: PosteriorTransform | None, dtype: torch.dtype, X: Tensor, noisy: bool
) -> MultivariateNormal:
    posterior = model.posterior(X.to(dtype), observation_noise=noisy, posterior_transform=transform)
    law = getattr(posterior, "distribution", None)
    if not isinstance(law, MultivariateNormal) or isinstance(law, MultitaskMultivariateNormal):
        raise UnsupportedError(
            f"`model` must have a Gaussian posterior with one output, but its "
            f"{type(posterior).__name__} is not. A `posterior_transform` must be scalarising."
        )
    if law.mean.shape != X.shape[:-1]:
        raise UnsupportedError(
            "`model` must give one value for each point, with no batch of its own."
        )
    return law


def _check_model(model: Any, problem: Problem) -> None:
    name = type(model).__name__
    if is_ensemble(model):
        raise UnsupportedError(
            f"`model` is an ensemble or fully Bayesian ({name}); only a single Gaussian process "
            "is supported, since an average over members is not the criterion of their mixture."
        )
    if getattr(getattr(model, "input_transform", None), "is_one_to_many", False):
        raise UnsupportedError("`model` must not append or perturb inputs: it models f(x, s).")
    if inputs := getattr(model, "train_inputs", None):
        if model.batch_shape:
            raise UnsupportedError(
                f"`model` has batch shape {tuple(model.batch_shape)}; it must have none."
            )
        original = getattr(model, "_original_train_inputs", None)
        X = inputs[0] if original is None else original
        _check_units(X.detach().flatten(0, -2).double().cpu(), problem)


def _check_units(X: Tensor, problem: Problem) -> None:
    """Refuse training inputs that are evidently not in the problem's units."""
    if X.shape[-1] != len(problem.input_names):
        raise ValueError(
            f"`model` has {X.shape[-1]} inputs, but the problem has {problem.input_names}."
        )
    lower, upper = bounds = problem.bounds
    low, high = X.aminmax(dim=0)

    def overlap(start: Tensor, end: Tensor) -> Tensor:
        shared = torch.minimum(high, end) - torch.maximum(low, start)
        return shared.clamp_min(0) / (torch.maximum(high, end) - torch.minimum(low, start))

    # The likely mistake is the unit cube for physical units, or the other way round.
    other, telling = problem.physical_bounds, torch.ones_like(low, dtype=torch.bool)
    if other is None:
        other = torch.stack([torch.zeros_like(low), torch.ones_like(low)])
        # Data on [0, 1] are a natural choice for a box that fills a good part of that interval.
        telling = (lower < 0) | (upper > 1) | (upper - lower < 0.1)
    slack, fits, fits_other = (other[1] - other[0]) / 4, overlap(*bounds), overlap(*other)
    within_other = len(X) > 2 and ((low >= other[0] - slack) & (high <= other[1] + slack)).all()
    fits_other_better = (
        telling & (fits_other > 1.7 * fits)
    ).any() and fits_other.mean() > fits.mean()
    far_away = ((X - (lower + upper) / 2).abs() > 2 * (upper - lower)).any(-1).all()
    if (within_other and fits_other_better) or far_away:
        raise ValueError(
            f"`model` was trained on inputs from {low.tolist()} to {high.tolist()}, which are not "
            f"in the units of the problem, whose bounds are {problem.bounds.tolist()}. For "
            "normalized inputs use `problem.normalized()`; otherwise train in physical units, "
            "with a Normalize input transform."
        )
