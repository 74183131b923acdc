"""The work of `Study.tell`: its arguments become outcomes, and answer the pending rows."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, as_tensor, by_name
from botorch_rbi._utils.ranges import far_outside
from botorch_rbi.problem.problem import Problem
from botorch_rbi.simulators.outcome import Outcome, outcome_of, variance_name
from botorch_rbi.study.limits import MAX_POINTS
from botorch_rbi.study.matching import answered, points_of, served_bounds
from botorch_rbi.study.rows import select
from botorch_rbi.study.storage import Store


def tell(store: Store, problem: Problem, X: Any, Y: Any, Yvar: Any) -> None:
    """Commits all of the results, or none."""
    names = problem.input_names
    points = as_rows(X, names, "X").detach().cpu().numpy()
    if len(points) > store.room() + len(store.rows(pending_only=True)):
        raise ValueError(f"`X` would take the study past its limit of {MAX_POINTS} points.")
    _check_constants(X, len(points), problem)
    outcomes = _outcomes(Y, Yvar, len(points), problem)
    with store.transaction():
        rows = store.rows()
        if remark := far_outside(points, names, served_bounds(problem.bounds, rows, names), "`X`"):
            warnings.warn(remark, stacklevel=3)
        pending = select(rows, "pending")
        pairs = answered(
            points, points_of(pending, names), lambda p: problem.box.to_unit(torch.tensor(p))
        )
        for index, (point, outcome) in enumerate(zip(points.tolist(), outcomes, strict=True)):
            id = pending[pairs[index]].id if index in pairs else None
            store.finish(id, dict(zip(names, point, strict=True)), outcome)


def _check_constants(X: Any, count: int, problem: Problem) -> None:
    for record in _named_values(X, count) if problem.constants else ():
        for name, value in problem.constants.items():
            # Single precision keeps seven digits.
            if not math.isclose(record.get(name, value), value, rel_tol=1e-6):
                raise ValueError(
                    f"`X` has {name} = {record[name]:.8g}, but the problem's constant is {value}."
                )


def _outcomes(Y: Any, Yvar: Any, count: int, problem: Problem) -> list[Outcome]:
    """One outcome for each of `count` points, with any further outputs that `Y` names."""
    names = problem.output_names
    Y, arguments = by_name(Y), {*problem.input_names, *problem.constants}
    if isinstance(Y, list | tuple) and any(isinstance(y, Mapping) for y in Y):
        Y = [dict.fromkeys(names, math.nan) if y is None else y for y in Y]
    values = as_rows(Y, names, "Y", finite=False)
    if len(values) != count:
        raise ValueError(f"`X` has {count} rows, but `Y` has {len(values)}.")
    records = [
        {n: v for n, v in extra.items() if n not in arguments} | dict(zip(names, row, strict=True))
        for extra, row in zip(_named_values(Y, count), values.tolist(), strict=True)
    ]
    if Yvar is not None:
        for record, row in zip(records, _variances(Yvar, values, problem).tolist(), strict=True):
            record.update(zip(map(variance_name, names), row, strict=True))
    if any(record.get(variance_name(name), 0) < 0 for record in records for name in names):
        raise ValueError("`Yvar` must not be negative.")
    return [outcome_of(record, names) for record in records]


def _variances(Yvar: Any, Y: Tensor, problem: Problem) -> Tensor:
    if isinstance(Yvar, int | float) or getattr(Yvar, "ndim", None) == 0:
        Yvar = torch.full_like(Y, float(Yvar))
    variances = as_rows(Yvar, problem.output_names, "Yvar", finite=False)
    if len(variances) != len(Y):
        raise ValueError(f"`Y` has {len(Y)} rows, but `Yvar` has {len(variances)}.")
    if variances.isinf().any():
        raise ValueError("`Yvar` must be finite, or NaN where it is unknown.")
    return variances


def _named_values(table: Any, count: int) -> list[dict[str, float]]:
    """For each row, all numbers that `table` holds under a name."""
    table = by_name(table)
    if isinstance(table, list) and len(table) == count:
        return [_named_values(row, 1)[0] if isinstance(row, Mapping) else {} for row in table]
    records: list[dict[str, float]] = [{} for _ in range(count)]
    for name in table.keys() if hasattr(table, "keys") else ():
        if isinstance(name, str):
            with suppress(ValueError, RuntimeError):  # Text, or not one number for each row.
                column = as_tensor(table[name], name).expand(count).tolist()
                for record, value in zip(records, column, strict=True):
                    record[name] = value
    return records
