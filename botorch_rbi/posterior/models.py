"""Reading a BoTorch model as independent Gaussian outputs."""

import math
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from botorch.acquisition.objective import PosteriorTransform, ScalarizedPosteriorTransform
from botorch.exceptions import UnsupportedError
from botorch.models import ModelList
from botorch.models.model import Model
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from linear_operator import to_linear_operator
from torch import Tensor

from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.posterior.model_checks import check_model
from botorch_rbi.posterior.outputs import GaussianOutput, PosteriorOutput
from botorch_rbi.posterior.plain_gp import PlainGP, is_plain_gp
from botorch_rbi.problem.problem import Problem
from botorch_rbi.surrogate.model import Surrogate

_NUM_PROBES = 32

# An output, and its lower and upper limit on its own scale.
_Limited = tuple[GaussianOutput, Tensor]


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
        check_model(part.eval(), problem)
    num_outputs = 1 if transform else model.num_outputs
    if num_outputs != len(problem.output_names):
        raise ValueError(
            f"`model` gives {num_outputs} output(s), but the event has {problem.output_names}."
        )
    tensors = (t for t in (*model.parameters(), *model.buffers()) if t.is_floating_point())
    like = next(tensors, problem.limits)
    probes = problem.box.from_uniform(uniforms(_NUM_PROBES, len(problem.box), seed=0)).to(like)
    limits = problem.limits.to(like.device).T

    parts = [PlainGP(part) if is_plain_gp(part) else part for part in parts]
    sources = [(part, index) for part in parts for index in range(part.num_outputs)]
    if transform:
        found = [_scalarised(model, sources, transform, limits[0], probes)]
    else:
        found = [_output(*s, ends, probes) for s, ends in zip(sources, limits, strict=True)]
    outputs, levels = zip(*found, strict=True)
    return Reading(list(outputs), torch.stack(levels, dim=-1), like.device)


def _output(model: Any, index: int, limits: Tensor, probes: Tensor) -> _Limited:
    if not isinstance(model, PlainGP):
        if model.num_outputs > 1:
            raise UnsupportedError(
                f"The outputs of a {type(model).__name__} may be correlated. Use a ModelListGP, "
                "a multi-output SingleTaskGP or a scalarising `posterior_transform`."
            )
        return _through(partial(_gaussian, model, None), limits, probes)
    limits = model.limits(index, limits)
    if exact := model.exact(index, probes):
        return exact, limits / exact.unit
    return _through(partial(PlainGP.posterior, model, index), limits, probes)


def _scalarised(
    model: Model, sources: list[tuple[Any, int]], transform: Any, limits: Tensor, probes: Tensor
) -> _Limited:
    if type(transform) is ScalarizedPosteriorTransform:
        weights = cast(Tensor, transform.weights).tolist()
        if len(weights) != len(sources):
            raise ValueError(f"`posterior_transform` needs {len(sources)} weights, one an output.")
        weighted = zip(weights, sources, strict=True)
        terms = [(weight, part, index) for weight, (part, index) in weighted if weight]
        limits_of_sum = limits - float(transform.offset)
        if len(terms) == 1 and isinstance(terms[0][1], PlainGP):
            weight, part, index = terms[0]
            if exact := part.exact(index, probes):
                # A negative unit turns the output over, so that the lower limit stays the lower.
                exact.unit = math.copysign(exact.unit, weight)
                return exact, part.limits(index, limits_of_sum / weight) / exact.unit
        if any(isinstance(part, Surrogate) for part in model.modules()):
            return _through(partial(_weighted_sum, terms), limits_of_sum, probes)
    return _through(partial(_gaussian, model, transform), limits, probes)


def _through(posterior: Any, limits: Tensor, probes: Tensor) -> _Limited:
    output = PosteriorOutput(partial(_in_precision, probes.dtype, posterior), probes.double())
    return output, limits / output.unit


def _in_precision(dtype: torch.dtype, posterior: Any, X: Tensor, noisy: bool) -> MultivariateNormal:
    return posterior(X.to(dtype), noisy)


def _weighted_sum(
    terms: list[tuple[float, Any, int]], X: Tensor, noisy: bool
) -> MultivariateNormal:
    """A sum of independent outputs. A surrogate's warp is linearised about each point's median."""
    mean, covariance = X.new_zeros(X.shape[:-1]), X.new_zeros(*X.shape[:-1], X.shape[-2])
    for weight, part, index in terms:
        model = part.model if isinstance(part, PlainGP) else part
        if isinstance(model, Surrogate):
            law, warp = part.posterior(index, X, noisy), model.outcome_transform
            centre, stretch = warp.untransform(law.mean)[0], weight / warp.slope(law.mean)
        else:
            choice = ScalarizedPosteriorTransform(torch.eye(part.num_outputs).to(X)[index])
            law = _gaussian(model, choice, X, noisy)
            centre, stretch = law.mean, torch.full_like(law.mean, weight)
        mean = mean + weight * centre
        covariance = covariance + stretch[..., None] * law.covariance_matrix * stretch[..., None, :]
    return MultivariateNormal(mean, to_linear_operator(covariance))


def _gaussian(
    model: Model, transform: PosteriorTransform | None, X: Tensor, noisy: bool
) -> MultivariateNormal:
    posterior = model.posterior(X, observation_noise=noisy, posterior_transform=transform)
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
