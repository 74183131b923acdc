"""The event of a problem, seen through a model's latent Gaussian outputs."""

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
from botorch_rbi.problem.problem import Problem, check_problem
from botorch_rbi.surrogate.warp import Warp

_INCREASING = (outcome.Standardize, outcome.Log, outcome.Bilog, Warp)
# A margin, in latent units, that nothing overcomes.
FAR = 1e6
# A margin of this many standard deviations leaves no doubt: the chance of the other side is 1e-9.
CERTAIN = 6.0


class Limit(NamedTuple):
    """The condition `sign * (output - level) ≥ 0`, in latent units."""

    output: int
    sign: float
    level: float


class Margins(NamedTuple):
    """How far points are inside each limit: `limits x nx x ns` means and standard deviations."""

    mean: Tensor
    sd: Tensor

    def worst(self, num_sds: float = 0.0) -> Tensor:
        """The smallest margin of each point, when all move by `num_sds` standard deviations."""
        return (self.mean + num_sds * self.sd).amin(0)

    def of(self, designs: Tensor) -> "Margins":
        return Margins(self.mean[:, designs], self.sd[:, designs])


class LatentEvent:
    """A model's independent Gaussian outputs, and the problem's limits on their scale.

    Raises:
        UnsupportedError: If the model is not a single Gaussian process for each output.
        ValueError: If the model does not fit the problem.
    """

    @torch.no_grad()
    def __init__(
        self, model: Model, problem: Problem, posterior_transform: PosteriorTransform | None = None
    ) -> None:
        check_problem(problem)
        if not isinstance(model, Model):
            raise TypeError(f"`model` must be a BoTorch model, not {type(model).__name__}.")
        self.problem = problem
        parts: list[Any] = list(model.models) if isinstance(model, ModelList) else [model]
        for part in parts:
            _check_model(part.eval(), problem)
        tensors = (t for t in (*model.parameters(), *model.buffers()) if t.is_floating_point())
        like = next(tensors, problem.limits)
        self.device = like.device

        num_outputs = 1 if posterior_transform else model.num_outputs
        if num_outputs != len(problem.output_names):
            raise ValueError(
                f"`model` gives {num_outputs} output(s), but the event has {problem.output_names}."
            )
        self.outputs: list[GaussianOutput] = []
        self.limits: list[Limit] = []
        for part in [model] if posterior_transform else parts:
            if posterior_transform is None and _is_plain_gp(part):
                self._add_exact(part)
            else:
                self._add_other(part, posterior_transform, like)

    def margins(self, points: Tensor) -> Margins:
        """The margins at `nx x ns x d` points."""
        mean, sd = self.margins_of([output.marginals(points) for output in self.outputs])
        if self.problem.runs:
            mean = mean.masked_fill(self.problem.runs(points) < 0.5, -FAR)
        return Margins(mean, sd)

    def cautious_margins(self, points: Tensor, exact: bool = False) -> Margins:
        """The margins, were the simulator never to fail, with the outputs' shared errors added.

        Unless `exact`, a standard deviation may be overstated as far as the margin stays `CERTAIN`.
        """
        moments = []
        for k, output in enumerate(self.outputs):
            widening = math.hypot(1, output.shared_error)
            levels = points.new_tensor([limit.level for limit in self.limits if limit.output == k])
            harmless = partial(_nearest_gap, levels, CERTAIN * widening)
            mean, sd = output.marginals(points, None if exact else harmless)
            moments.append((mean, sd * widening))
        return self.margins_of(moments)

    def margins_of(self, moments: list[tuple[Tensor, Tensor]]) -> Margins:
        """The margins for each output's latent means and standard deviations."""
        return Margins(
            torch.stack([sign * (moments[k][0] - level) for k, sign, level in self.limits]),
            torch.stack([moments[limit.output][1] for limit in self.limits]),
        )

    def failure_probability(self, margins: Margins) -> Tensor:
        """The posterior probability that the event is violated at each point."""
        beyond = torch.special.ndtr(-margins.mean / margins.sd)
        owner = torch.tensor([limit.output for limit in self.limits], device=self.device)
        by_output = beyond.new_zeros(len(self.outputs), *beyond.shape[1:]).index_add_(
            0, owner, beyond
        )
        return 1 - (1 - by_output).clamp_min(0).prod(0)

    def _add_exact(self, model: Any) -> None:
        limits = self.problem.limits[:, len(self.outputs) :][:, : model.num_outputs]
        latent = limits.to(self.device)
        for transform in _outcome_transforms(model):
            # Below the domain of a logarithm lies a limit that every value exceeds.
            latent = transform(latent)[0].nan_to_num(-math.inf, math.inf, -math.inf)
        for index in range(model.num_outputs):
            output = ExactOutput(model, index)
            self._add(output, latent[:, index] / output.unit)

    def _add_other(self, model: Model, transform: PosteriorTransform | None, like: Tensor) -> None:
        if transform is None and model.num_outputs > 1:
            raise UnsupportedError(
                f"The outputs of a {type(model).__name__} may be correlated. Use a ModelListGP, "
                "a multi-output SingleTaskGP or a scalarising `posterior_transform`."
            )
        box = self.problem.box
        probes = box.from_uniform(uniforms(32, len(box), seed=0)).to(self.device)
        output = PosteriorOutput(partial(_gaussian, model, transform, like.dtype), probes)
        self._add(output, self.problem.limits[:, len(self.outputs)] / output.unit)

    def _add(self, output: GaussianOutput, levels: Tensor) -> None:
        index = len(self.outputs)
        for side, sign in enumerate([1.0, -1.0]):
            if self.problem.limits[side, index].isfinite():
                self.limits.append(Limit(index, sign, float(levels[side].nan_to_num(0, FAR, -FAR))))
        self.outputs.append(output)


def _nearest_gap(levels: Tensor, unit: float, mean: Tensor) -> Tensor:
    return (mean[..., None] - levels).abs().amin(-1) / unit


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
