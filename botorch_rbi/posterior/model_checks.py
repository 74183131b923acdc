"""Refusing models that cannot be served, or that were trained for another problem."""

from typing import Any

import torch
from botorch.exceptions import UnsupportedError
from botorch.models import ModelList, MultiTaskGP
from botorch.models.transforms import Normalize
from torch import Tensor

from botorch_rbi.problem.problem import Problem


def check_model(model: Any, problem: Problem) -> None:
    """Checks a model in evaluation mode, or one part of a list of models."""
    if (X := _inputs(model)) is None:
        return
    if model.batch_shape:
        raise UnsupportedError(
            f"`model` has batch shape {tuple(model.batch_shape)}; it must have none."
        )
    transform = getattr(model, "input_transform", None)
    if getattr(transform, "is_one_to_many", False) and len(model.transform_inputs(X[:1])) > 1:
        raise UnsupportedError("`model` must not expand a point into several: it models f(x, s).")
    columns = list(range(X.shape[-1]))
    if isinstance(model, MultiTaskGP) and len(columns) == len(problem.input_names) + 1:
        del columns[model._task_feature]
    if len(columns) != len(problem.input_names):
        raise ValueError(
            f"`model` has {len(columns)} inputs, but the problem has {problem.input_names}."
        )
    declared = _declared_bounds(transform)
    # A model that states its box shows its units better than points, which may huddle in a corner.
    extent = X if declared is None or declared.shape != (2, X.shape[-1]) else declared
    _check_units(X[:, columns].double().cpu(), extent[:, columns].double().cpu(), problem)


def training_points(model: Any, problem: Problem) -> Tensor:
    """The `n x d` points of a checked model's first output; none if it keeps no plain table."""
    X = _inputs(model.models[0] if isinstance(model, ModelList) else model)
    plain = X is not None and X.shape[-1] == len(problem.input_names)
    return X.double().cpu() if X is not None and plain else problem.bounds[:0]


def _inputs(model: Any) -> Tensor | None:
    if not (inputs := getattr(model, "train_inputs", None)):
        return None
    original = getattr(model, "_original_train_inputs", None)
    return (inputs[0] if original is None else original).detach().flatten(0, -2)


def _declared_bounds(transform: Any) -> Tensor | None:
    if isinstance(transform, torch.nn.ModuleDict):
        transform = next(iter(transform.values()), None)
    if isinstance(transform, Normalize):
        return None if transform.learn_bounds else transform.bounds
    return getattr(getattr(transform, "box", None), "bounds", None)


def _check_units(X: Tensor, extent: Tensor, problem: Problem) -> None:
    """Refuse training inputs that are evidently not in the problem's units."""
    lower, upper = problem.bounds
    far_away = ((X - (lower + upper) / 2).abs() > 2 * (upper - lower)).any(-1).all()
    if far_away or (len(X) > 2 and all(_in_other_units(span, problem) for span in (X, extent))):
        low, high = X.aminmax(dim=0)
        raise ValueError(
            f"`model` was trained on inputs from {low.tolist()} to {high.tolist()}, which are not "
            f"in the units of the problem, whose bounds are {problem.bounds.tolist()}. For "
            "normalized inputs use `problem.normalized()`; otherwise train in physical units, "
            "with a Normalize input transform."
        )


def _in_other_units(X: Tensor, problem: Problem) -> bool:
    """Whether points suit the unit cube better than physical bounds, or the other way round."""
    lower, upper = problem.bounds
    low, high = X.aminmax(dim=0)

    def overlap(start: Tensor, end: Tensor) -> Tensor:
        shared = torch.minimum(high, end) - torch.maximum(low, start)
        return shared.clamp_min(0) / (torch.maximum(high, end) - torch.minimum(low, start))

    def within(start: Tensor, end: Tensor, slack: float) -> bool:
        margin = slack * (end - start)
        return bool(((low >= start - margin) & (high <= end + margin)).all())

    other, telling = problem.physical_bounds, torch.ones_like(low, dtype=torch.bool)
    if other is None:
        other = torch.stack([torch.zeros_like(low), torch.ones_like(low)])
        # Data on [0, 1] are a natural choice for a box that fills a good part of that interval.
        telling = (lower < 0) | (upper > 1) | (upper - lower < 0.1)
    if within(lower, upper, 1e-6) and not within(other[0], other[1], 1e-6):
        return False
    fits, fits_other = overlap(lower, upper), overlap(*other)
    is_better = (telling & (fits_other > 1.7 * fits)).any() and fits_other.mean() > fits.mean()
    return within(other[0], other[1], 0.25) and bool(is_better)
