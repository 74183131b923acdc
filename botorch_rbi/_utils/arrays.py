"""Users' arrays, lists, mappings and data frames as checked tensors."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor


def as_tensor(values: Any, argument: str) -> Tensor:
    """`values` in double precision. A tensor stays on its device, and a masked value is NaN."""
    if isinstance(values, Tensor):
        if values.is_complex():
            raise ValueError(f"`{argument}` must hold real numbers.")
        return values.double()
    try:
        values = _unmasked(values)
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        return torch.from_numpy(np.asarray(values, dtype=float).copy())
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{argument}` must hold real numbers: {error}") from None


def as_rows(values: Any, names: Sequence[str], argument: str, finite: bool = True) -> Tensor:
    """`values` as an `n x len(names)` tensor.

    Whatever has names is matched by name: data frames, mappings, named tuples, structured arrays,
    and lists of such rows. A flat array is a column if there is one name, and otherwise one row.
    With `finite`, NaN and infinity are refused.
    """
    values = by_name(values)
    if isinstance(values, list) and any(isinstance(row, Mapping) for row in values):
        rows = torch.cat([as_rows(row, names, argument, finite=False) for row in values])
    elif hasattr(values, "columns") or (hasattr(values, "keys") and _is_keyed(values, names)):
        rows = _named_columns(values, names, argument)
    else:
        rows = as_tensor(values, argument)
        if rows.ndim < 2:
            rows = rows.reshape(-1, 1) if len(names) == 1 else rows.reshape(1, -1)
    if rows.ndim != 2 or rows.shape[1] != len(names):
        raise ValueError(
            f"`{argument}` must have one column for each of {list(names)}, "
            f"but its shape is {tuple(rows.shape)}."
        )
    if finite and not rows.isfinite().all():
        row, column = (~rows.isfinite()).nonzero()[0].tolist()
        raise ValueError(
            f"`{argument}` must be finite, but {names[column]!r} is {rows[row, column]} "
            f"in row {row}."
        )
    return rows


def by_name(values: Any) -> Any:
    """`values`, with a named tuple, a structured array or each named row of a list as a mapping."""
    values = _record(values)
    if not isinstance(values, list | tuple):
        return values
    # In a list, a pandas series with labels is a row.
    return [dict(row.items()) if _has_labels(row) else _record(row) for row in values]


def check_count(value: Any, argument: str, least: int = 1) -> int:
    """`value`, which must be a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"`{argument}` must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_share(value: Any, argument: str) -> float:
    """`value`, which must lie strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"`{argument}` must lie strictly between 0 and 1, not {value!r}.")
    return float(value)


def _record(values: Any) -> Any:
    if hasattr(values, "_asdict"):
        return values._asdict()
    fields = getattr(getattr(values, "dtype", None), "names", None)
    return {name: values[name] for name in fields} if fields else values


def _has_labels(row: Any) -> bool:
    return hasattr(row, "items") and any(isinstance(label, str) for label, _ in row.items())


def _unmasked(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return [_unmasked(value) for value in values]
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    return values


def _is_keyed(values: Any, names: Sequence[str]) -> bool:
    # A pandas series is a row if its index holds names, and otherwise a plain column.
    return isinstance(values, Mapping) or any(name in values for name in names)


def _named_columns(table: Any, names: Sequence[str], argument: str) -> Tensor:
    present = list(table.columns if hasattr(table, "columns") else table.keys())
    if missing := [name for name in names if name not in present]:
        raise ValueError(f"`{argument}` lacks {missing}; it has {present}.")
    columns = [as_tensor(table[name], argument) for name in names]
    lengths = {len(column) for column in columns if column.ndim}
    if len(lengths) > 1 or any(column.ndim > 1 for column in columns):
        raise ValueError(f"The columns of `{argument}` must be flat and equally long.")
    return torch.stack(torch.broadcast_tensors(*columns), dim=-1).reshape(-1, len(names))
