"""Fitting the default surrogate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows
from botorch_rbi.problem.box import Box
from botorch_rbi.problem.problem import Problem, check_problem
from botorch_rbi.surrogate.data import Data
from botorch_rbi.surrogate.doubt import (
    Forecast,
    comes_near,
    forecast,
    measure_doubt,
    optimism,
    surprised,
)
from botorch_rbi.surrogate.evidence import find_mode
from botorch_rbi.surrogate.failures import FailureRegions
from botorch_rbi.surrogate.likelihood import Structure
from botorch_rbi.surrogate.model import Surrogate, SurrogateList, surrogates_in
from botorch_rbi.surrogate.process import build_process
from botorch_rbi.surrogate.record import (
    Record,
    WarmStart,
    forecasts_in,
    from_json,
    row_keys,
    to_json,
)
from botorch_rbi.surrogate.search import Memory, most_fitted, rivals_due, search
from botorch_rbi.surrogate.success import with_failures
from botorch_rbi.surrogate.wild import wild_results

MAX_TRAINING_POINTS = 4000
# The most rows that a fit from scratch predicts, to measure its doubt.
_HELD_OUT = 16
# After more new rows than this, and than this share of all, the search starts afresh.
_MOST_NEW, _MOST_GROWTH = 4, 0.03


def fit_surrogate(
    X: Any,
    Y: Any,
    problem: Problem,
    Yvar: Any = None,
    warm_start: Sequence[WarmStart] | None = None,
) -> Model:
    """A Gaussian process for each output, with its kernel, warp and noise chosen by the evidence.

    It interpolates the data, unless `Yvar` or repeated points confirm noise. Its variances follow
    how well it predicted the last rows from the first. A wild result counts as a failed call.
    The same data always give the same model.

    Args:
        X: `n x d` points, in the problem's units and in the order of the calls.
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
    wild = wild_results(X, Y, problem).any(-1)
    model = fit_outputs(X[~wild], Y[~wild], problem, Yvar[~wild], warm_start)
    regions = FailureRegions(X[~wild].cpu(), X[wild].cpu(), problem.box)
    return with_failures(model, regions) if regions else model


def fit_outputs(
    X: Tensor, Y: Tensor, problem: Problem, Yvar: Tensor, warm_start: Sequence[WarmStart] | None
) -> Model:
    """`fit_surrogate` for checked tensors, of which no row is wild."""
    starts = warm_start if warm_start and len(warm_start) == Y.shape[1] else [None] * Y.shape[1]
    limits = problem.limits.T.tolist()
    near = [
        comes_near([*forecasts_in(start).values()], ends)
        for start, ends in zip(starts, limits, strict=True)
    ]
    shares = [is_near / sum(near) for is_near in near] if any(near) else [1 / len(near)] * len(near)
    models = [
        fit_output(X, y, problem.box, noise, ends, start, share=share)
        for y, noise, ends, start, share in zip(Y.T, Yvar.T, limits, starts, shares, strict=True)
    ]
    return models[0] if len(models) == 1 else SurrogateList(*models)


def warm_start_of(model: Model) -> list[WarmStart]:
    """The JSON from which `fit_surrogate` can continue the fit that gave `model`."""
    return [part.warm_start for part in surrogates_in(model)]


@torch.no_grad()
def fit_output(
    X: Tensor,
    y: Tensor,
    box: Box,
    noise: Tensor | None = None,
    limits: Sequence[float] = (),
    warm_start: WarmStart | None = None,
    structure: Structure | None = None,
    share: float = 1.0,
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
        share: This output's share of the search for better structures, after a `warm_start`.
    """
    n, d = X.shape
    if not 1 <= n <= MAX_TRAINING_POINTS:
        raise ValueError(f"`X` must have between 1 and {MAX_TRAINING_POINTS} rows, not {n}.")
    unit, known = box.to_unit(X), torch.full_like(y, math.nan) if noise is None else noise

    def data_of(rows: slice) -> Data:
        return Data.of(unit[rows], y[rows], known[rows], limits).subset(most_fitted(d))

    data, earlier = data_of(slice(None)), from_json(warm_start, d, X.device)
    keys = row_keys(data)
    if earlier and set(earlier.keys).isdisjoint(keys):  # As when the box has changed.
        earlier = None
    is_warm = earlier is not None
    if earlier is None and (held_out := min(_HELD_OUT, n // 4, n - d - 2)) > 0:
        # With no earlier fit to put to the test, one is made without the latest rows.
        first = data_of(slice(n - held_out))
        memory = _choose(first, {}, None, structure)
        earlier = Record(keys[:-held_out], [first.low, first.high], memory, {})
    earlier = earlier or Record([], [], {}, {})

    memory, covered = earlier.memory, [data.low, data.high]
    forecasts = _forecasts(earlier, data, keys)
    if (earlier.keys, earlier.covered) != (keys, covered):
        num_new = max(1, len(set(keys) ^ set(earlier.keys)))
        is_step = is_warm and num_new <= max(_MOST_NEW, n * _MOST_GROWTH)
        turns = rivals_due(n - num_new, n, share) if is_step else None
        if is_step:
            is_stale = (
                bool(turns)
                or earlier.covered != covered
                or surprised([*forecasts.values()], num_new)
            )
        else:
            # A fit to a subset gains nothing from the few rows that were held out.
            is_stale = is_warm or len(earlier.keys) < most_fitted(d)
        memory = _choose(data, memory, turns, structure) if is_stale else memory
    record = Record(keys, covered, memory, forecasts)

    doubt = measure_doubt(record.forecasts.values())
    best, parameters = next(iter(memory.items()))
    # Forecasts lag behind a new shear, whose many parameters flatter its fit.
    inflation = max(doubt.inflation, optimism(len(data.y[data.rows]), best.shear * d * (d - 1)))
    process = build_process(best, parameters, data).inflated(inflation)
    by_row = {i: record.forecasts[key] for i, key in enumerate(keys) if key in record.forecasts}
    noise = process.noise_of(data)
    return Surrogate(X, y, noise, box, process, doubt.shared_error, by_row, to_json(record, d))


def _choose(data: Data, memory: Memory, turns: range | None, structure: Structure | None) -> Memory:
    """Structures with their hyperparameters, the best first."""
    if data.y.min() == data.y.max():
        # Equal values say nothing about scales, and their likelihood has no maximum.
        return {Structure(): find_mode(Structure(), data, {}, max_steps=0).parameters}
    if structure:
        return {structure: find_mode(structure, data, {}, max_steps=30).parameters}
    return search(data, memory, turns)[0]


def _forecasts(earlier: Record, data: Data, keys: list[str]) -> dict[str, Forecast]:
    """The earlier forecasts of rows that are still there, and the earlier fit's of the new rows."""
    present, seen = set(keys), set(earlier.keys)
    made = {key: value for key, value in earlier.forecasts.items() if key in present}
    old = [i for i, key in enumerate(keys) if key in seen]
    new = [i for i, key in enumerate(keys) if key not in seen]
    if not (old and new):
        return made
    low, high = earlier.covered
    before = replace(data.take(old), low=low, high=high).subset(most_fitted(data.unit.shape[1]))
    process = build_process(*next(iter(earlier.memory.items())), before)
    doubt = measure_doubt(made.values())
    fresh = forecast(process, data.take(old + new), len(new), doubt)
    return made | {keys[i]: value for i, value in zip(new, fresh, strict=True)}
