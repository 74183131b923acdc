"""Input constructors, through which Ax builds the criteria.

The limits of an event are physical, and belong to named outputs. Ax, left alone, standardises its
metrics, puts them in an order of its own, and negates an objective that is minimised. Each would
silently change the event, so the constructors undo it or refuse.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from botorch.acquisition.input_constructors import acqf_input_constructor
from botorch.models import ModelListGP
from botorch.models.model import Model
from botorch.utils.datasets import SupervisedDataset

from botorch_rbi.acquisition.base import Criterion
from botorch_rbi.acquisition.excursion import qExcursionSUR
from botorch_rbi.acquisition.reliability import qReliabilitySUR
from botorch_rbi.acquisition.straddle import Straddle
from botorch_rbi.problem.problem import Problem

CRITERIA = (qReliabilitySUR, Straddle, qExcursionSUR)
_FROM_AX = ("training_data", "bounds", "constraints")
_CURE = "Build the generator with `transforms=[]`, as `make_client` does."


def register(criterion: type[Criterion]) -> None:
    """Registers an input constructor that passes on every keyword of `criterion`."""

    def construct_inputs(**arguments: Any) -> dict[str, Any]:
        return _inputs(**arguments)

    # BoTorch hands a constructor only the arguments that its signature names.
    names = [*inspect.signature(criterion).parameters, *_FROM_AX]
    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    vars(construct_inputs)["__signature__"] = inspect.Signature(parameters)
    acqf_input_constructor(criterion)(construct_inputs)


def _inputs(
    model: Model,
    problem: Problem | None = None,
    training_data: SupervisedDataset | Mapping[str, SupervisedDataset] | None = None,
    bounds: Any = None,
    constraints: Any = None,
    **options: Any,
) -> dict[str, Any]:
    if not isinstance(problem, Problem):
        raise TypeError("The acquisition function's options must hold `problem`, a Problem.")
    if constraints:
        raise ValueError("Outcome `constraints` would be ignored. State them in the event.")
    if training_data is not None:
        datasets = (
            list(training_data.values()) if isinstance(training_data, Mapping) else [training_data]
        )
        for dataset in datasets:
            _check_units(dataset, bounds, problem)
        model = _event_outputs(model, [n for d in datasets for n in d.outcome_names], problem)
        _drop_objective(options)
    return {"model": model, "problem": problem, **options}


def _check_units(dataset: SupervisedDataset, bounds: Any, problem: Problem) -> None:
    if tuple(dataset.feature_names) != problem.input_names:
        raise ValueError(
            f"The parameters must be {list(problem.input_names)}, in this order, "
            f"not {list(dataset.feature_names)}."
        )
    # Ax may search a part of the problem's box, or somewhat more, but not another scale.
    if bounds is not None:
        reach = problem.box.to_unit(torch.as_tensor(bounds, dtype=torch.double).T)
        if ((reach < -1) | (reach > 2)).any():
            raise ValueError(f"The parameters' `bounds` lie far outside the problem's. {_CURE}")
    Y = dataset.Y
    if len(Y) > 1 and ((Y.mean(0).abs() < 1e-9) & ((Y.std(0) - 1).abs() < 1e-9)).any():
        raise ValueError(f"The metrics were standardised, so the limits would not apply. {_CURE}")


def _event_outputs(model: Model, metrics: list[str], problem: Problem) -> Model:
    if missing := [name for name in problem.output_names if name not in metrics]:
        raise ValueError(f"The event's outputs {missing} are not among the metrics {metrics}.")
    if model.num_outputs != len(metrics):
        raise ValueError(
            f"The model has dropped some of the metrics {metrics}. Build the generator with "
            '`acquisition_options={"subset_model": False}`, as `make_client` does.'
        )
    parts: Any = [model.subset_output([metrics.index(name)]) for name in problem.output_names]
    return parts[0] if len(parts) == 1 else ModelListGP(*parts)


def _drop_objective(options: dict[str, Any]) -> None:
    """Ax passes its objective, which picks a metric and a sign, as a posterior transform."""
    transform = options.pop("posterior_transform", None)
    weights = getattr(transform, "weights", torch.empty(0))
    if transform is not None and (weights[weights != 0].abs().tolist() != [1] or transform.offset):
        raise ValueError(
            "With `training_data`, the event's outputs are matched to metrics by name, and a "
            "`posterior_transform` would be ignored. Report the combination as a metric."
        )
