"""Fitting the default surrogate."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import torch
from botorch.models import ModelListGP
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows
from botorch_rbi.problem.box import Box
from botorch_rbi.problem.problem import Problem, check_problem
from botorch_rbi.surrogate.evidence import find_mode
from botorch_rbi.surrogate.kernel import SumKernel
from botorch_rbi.surrogate.likelihood import Data, Parameters, Structure, outputs
from botorch_rbi.surrogate.model import KernelInputs, Surrogate
from botorch_rbi.surrogate.search import Memory, search

WarmStart = dict[str, Any]

MAX_TRAINING_POINTS = 4000
# Stored studies hold warm starts. One of another version is ignored, which costs one slower fit.
_WARM_START_VERSION = 1
# Hyperparameters are fitted to at most √(_FIT_WORK / d) of the points.
_FIT_WORK = 600_000
# A model whose structure and hyperparameters were tuned to its own data errs by more than it
# expects to. This factor on the variances leaves the mean of an interpolant as it is.
_INFLATION = 1.7


def fit_surrogate(
    X: Any,
    Y: Any,
    problem: Problem,
    Yvar: Any = None,
    warm_start: Sequence[WarmStart] | None = None,
) -> Model:
    """A Gaussian process for each output, with its kernel, warp and noise chosen by the evidence.

    It interpolates the data unless they are evidently noisy. The fit uses no random numbers.

    Args:
        X: `n x d` points, in the problem's units.
        Y: `n x outputs` values, or `n` for one output.
        problem: The problem.
        Yvar: Known noise variances, shaped like `Y`, with NaN where one is unknown.
        warm_start: `warm_start_of` a model of earlier data, which makes the fit far quicker.

    Returns:
        A `Surrogate`, or for several outputs a `ModelListGP` of them.
    """
    check_problem(problem)
    X = as_rows(X, problem.input_names, "X").detach()
    Y = as_rows(Y, problem.output_names, "Y").detach().to(X)
    if len(Y) != len(X):
        raise ValueError(f"`Y` has {len(Y)} rows, but `X` has {len(X)}.")
    if Yvar is None:
        Yvar = torch.full_like(Y, math.nan)
    Yvar = as_rows(Yvar, problem.output_names, "Yvar", finite=False).detach().to(X)
    if len(Yvar) != len(X) or (Yvar < 0).any() or Yvar.isinf().any():
        raise ValueError("`Yvar` must hold a finite variance, or NaN, for each value in `Y`.")
    starts = warm_start if warm_start and len(warm_start) == Y.shape[1] else [None] * Y.shape[1]
    models = [
        fit_output(X, y, problem.box, noise, limits.tolist(), start)
        for y, noise, limits, start in zip(Y.T, Yvar.T, problem.limits.T, starts, strict=True)
    ]
    return models[0] if len(models) == 1 else ModelListGP(*models)


def warm_start_of(model: Model) -> list[WarmStart]:
    """The JSON from which `fit_surrogate` can continue the fit that gave `model`."""
    parts: Any = model.models if isinstance(model, ModelListGP) else [model]
    return [part.warm_start for part in parts]


@torch.no_grad()
def fit_output(
    X: Tensor,
    y: Tensor,
    box: Box,
    noise: Tensor | None = None,
    limits: Sequence[float] = (),
    warm_start: WarmStart | None = None,
    structure: Structure | None = None,
) -> Surrogate:
    """The surrogate of `n` values at `n x d` points, in double precision.

    Args:
        X: The points.
        y: Their values.
        box: Sets the scale of the inputs.
        noise: Known noise variances, with NaN where one is unknown.
        limits: Values that the warp must not treat as out of reach.
        warm_start: The `warm_start` of an earlier surrogate. For the same data it gives that
            surrogate again.
        structure: Fixes what the evidence would otherwise choose.
    """
    n, d = X.shape
    if not 1 <= n <= MAX_TRAINING_POINTS:
        raise ValueError(f"`X` must have between 1 and {MAX_TRAINING_POINTS} rows, not {n}.")
    noise = torch.full_like(y, math.nan) if noise is None else noise
    covered = [float(y.min()), float(y.max()), *filter(math.isfinite, limits)]
    low, high = min(covered), max(covered)
    top = high if high > low else low + (abs(low) or 1.0)
    noise = noise.cpu()
    data = Data(box.to_unit(X).cpu(), y.cpu(), noise.nan_to_num(0.0), noise.isnan(), low, top)

    state = torch.cat([data.unit.flatten(), data.y, noise, data.y.new_tensor(covered)])
    fingerprint = hashlib.sha256(state.numpy().tobytes()).hexdigest()[:16]
    if warm_start and (warm_start.get("version"), warm_start.get("inputs")) != (
        _WARM_START_VERSION,
        d,
    ):
        warm_start = None
    memory = _from_json(warm_start) if warm_start else {}
    subset = data.subset(math.isqrt(_FIT_WORK // d))
    if data.y.min() == data.y.max():
        # Equal values say nothing about scales, and their likelihood has no maximum.
        memory = {Structure(): find_mode(Structure(), data, {}, max_steps=0).parameters}
    elif structure:
        memory = {structure: find_mode(structure, subset, {}, max_steps=30).parameters}
    elif not (warm_start and warm_start["data"] == fingerprint):
        num_new = max(1, abs(n - warm_start["points"])) if warm_start else n
        memory = search(subset, memory, num_new, turn=n)

    structure, parameters = next(iter(memory.items()))
    warp, fitted_noise = outputs(structure, data, parameters)
    record = {
        "version": _WARM_START_VERSION,
        "data": fingerprint,
        "points": n,
        "inputs": d,
        "structures": _to_json(memory),
    }
    inputs = KernelInputs(box, parameters.get("bends", data.y[:0]))

    def build(inflation: float) -> Surrogate:
        kernel = _kernel(structure, parameters, d, inflation)
        return Surrogate(X, y, fitted_noise.to(X), inputs, kernel, warp, record)

    inflation, model = _INFLATION, build(_INFLATION)
    # The points that the fit left out may show that its variances are too small. The nugget and
    # the mean do not grow in step with them, so it can take several rounds; noise never does.
    for _ in range(0 if subset is data else 1 if fitted_noise.any() else 3):
        if (misfit := _INFLATION * _misfit(model)) < 1.2:
            break
        inflation *= misfit
        model = build(inflation)
    return model


def _misfit(model: Surrogate) -> float:
    """The mean square of the whitened training values, which a right prior makes about one."""
    trained: Any = model
    prior = trained.likelihood(model.forward(trained.train_inputs[0])).covariance_matrix
    return float(trained.train_targets @ torch.linalg.solve(prior, trained.train_targets)) / len(
        prior
    )


def _kernel(structure: Structure, parameters: Parameters, d: int, inflation: float) -> SumKernel:
    none = parameters["joint_lengths"][:0]
    return SumKernel(
        structure.family,
        parameters["joint_lengths"].exp().view(-1, d),
        parameters["joint_variances"].exp() * inflation,
        parameters.get("main_lengths", none).exp(),
        parameters.get("main_variances", none).exp() * inflation,
    )


def _to_json(memory: Memory) -> list[dict[str, Any]]:
    return [
        structure._asdict() | {"parameters": {name: v.tolist() for name, v in parameters.items()}}
        for structure, parameters in memory.items()
    ]


def _from_json(warm_start: WarmStart) -> Memory:
    return {
        Structure(*(entry[field] for field in Structure._fields)): {
            name: torch.tensor(values, dtype=torch.double)
            for name, values in entry["parameters"].items()
        }
        for entry in warm_start["structures"]
    }
