"""The arguments of `Study.tell` as outcomes, and the pending rows that they answer."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, as_tensor
from botorch_rbi.problem.problem import Problem
from botorch_rbi.simulators.outcome import Outcome, outcome_of, variance_name

# A told point answers a pending one that it matches, in every input, to this share of the box.
_ROUNDING = 0.01


def told_outcomes(Y: Any, Yvar: Any, count: int, problem: Problem) -> list[Outcome]:
    """One outcome for each of `count` points, with any further outputs that `Y` names."""
    names = problem.output_names
    if isinstance(Y, list | tuple) and any(isinstance(y, Mapping) for y in Y):
        Y = [dict.fromkeys(names, math.nan) if y is None else y for y in Y]
    values = as_rows(Y, names, "Y", finite=False)
    if len(values) != count:
        raise ValueError(f"`X` has {count} rows, but `Y` has {len(values)}.")
    records = [
        {**extra, **dict(zip(names, row, strict=True))}
        for extra, row in zip(_named_values(Y, count, problem), values.tolist(), strict=True)
    ]
    if Yvar is not None:
        for record, row in zip(records, _variances(Yvar, values, problem).tolist(), strict=True):
            record.update(zip(map(variance_name, names), row, strict=True))
    if any(record.get(variance_name(name), 0) < 0 for record in records for name in names):
        raise ValueError("`Yvar` must not be negative.")
    return [outcome_of(record, names) for record in records]


def answered(told: Tensor, pending: Tensor, problem: Problem) -> dict[int, int]:
    """For each told point that answers a pending one, the index of that one."""
    gaps = torch.cdist(problem.box.to_unit(told), problem.box.to_unit(pending), p=math.inf)
    close = gaps <= _ROUNDING
    pairs: dict[int, int] = {}
    for answer, question in close.nonzero()[gaps[close].argsort(stable=True)].tolist():
        if answer not in pairs and question not in pairs.values():
            pairs[answer] = question
    return pairs


def _variances(Yvar: Any, Y: Tensor, problem: Problem) -> Tensor:
    if isinstance(Yvar, int | float) or getattr(Yvar, "ndim", None) == 0:
        Yvar = torch.full_like(Y, float(Yvar))
    variances = as_rows(Yvar, problem.output_names, "Yvar", finite=False)
    if len(variances) != len(Y):
        raise ValueError(f"`Y` has {len(Y)} rows, but `Yvar` has {len(variances)}.")
    if variances.isinf().any():
        raise ValueError("`Yvar` must be finite, or NaN where it is unknown.")
    return variances


def _named_values(Y: Any, count: int, problem: Problem) -> list[dict[str, float]]:
    """For each row, all numbers that `Y` holds under names other than the inputs'."""
    if isinstance(Y, list | tuple) and len(Y) == count and all(isinstance(y, Mapping) for y in Y):
        return [_named_values(y, 1, problem)[0] for y in Y]
    records: list[dict[str, float]] = [{} for _ in range(count)]
    for name in Y.keys() if hasattr(Y, "keys") else ():
        if isinstance(name, str) and name not in problem.input_names:
            with suppress(ValueError, RuntimeError):  # Text, or not one number for each row.
                column = as_tensor(Y[name], "Y").expand(count).tolist()
                for record, value in zip(records, column, strict=True):
                    record[name] = value
    return records
