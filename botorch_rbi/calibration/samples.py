"""Users' observed and simulated samples as checked tensors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, as_tensor


def column_names(table: Any) -> list[Any] | None:
    """The names in a data frame or a mapping of columns."""
    if hasattr(table, "columns"):
        return list(table.columns)
    return list(table) if isinstance(table, Mapping) else None


def as_observations(observed: Any, missing: bool = False) -> Tensor:
    """`observed` as a finite `... x n x m` tensor. With `missing`, it may hold NaN."""
    names = column_names(observed)
    values = _as_sample(observed, names, "observed").clone()
    if (refused := values.isinf() if missing else ~values.isfinite()).any():
        *batch, row, column = where = refused.nonzero()[0].tolist()
        raise ValueError(
            f"`observed` must be finite, but it holds {values[tuple(where)]} in row {row}, "
            f"column {names[column] if names else column!r}{f' of batch {batch}' if batch else ''}."
        )
    return values


def as_simulations(simulated: Any, observed: Tensor, names: list[Any] | None) -> Tensor:
    values = _as_sample(simulated, names, "simulated").to(observed.device)
    batches = zip(reversed(values.shape[:-2]), reversed(observed.shape[:-2]), strict=False)
    if values.shape[-1] != observed.shape[-1] or any(len({1, a, b}) > 2 for a, b in batches):
        raise ValueError(
            f"`simulated` of shape {tuple(values.shape)} does not match `observed` of shape "
            f"{tuple(observed.shape)}: features must agree, and batch dimensions broadcast."
        )
    return values


def is_finite(samples: Tensor) -> Tensor:
    """Whether each of `... x N x m` samples is finite throughout."""
    values = samples.detach()
    return values.amin((-2, -1)).isfinite() & values.amax((-2, -1)).isfinite()


def _as_sample(values: Any, names: list[Any] | None, argument: str) -> Tensor:
    if own := column_names(values):
        sample = as_rows(values, names or own, argument, finite=False)
    else:
        # Unlike `as_tensor`, this spares a large array a copy.
        shareable = getattr(getattr(values, "flags", None), "carray", False) is True
        sample = as_tensor(
            torch.from_numpy(values) if shareable and values.dtype == float else values, argument
        )
    sample = sample.unsqueeze(-1) if sample.ndim == 1 else sample
    if sample.ndim < 2 or 0 in sample.shape[-2:]:
        raise ValueError(
            f"`{argument}` must have rows and columns, but its shape is {tuple(sample.shape)}."
        )
    return sample
