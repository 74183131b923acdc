"""Checks of the arguments of `Problem`, whose errors name the argument."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def flat_names(uncertain: Mapping[Any, Any]) -> list[Any]:
    return [name for key in uncertain for name in (key if isinstance(key, tuple) else [key])]


def constants_of(uncertain: Mapping[Any, Any]) -> dict[str, float]:
    """The plain numbers in `uncertain`. Integers stay integers."""
    constants = {k: v for k, v in uncertain.items() if isinstance(k, str) and is_number(v)}
    for name, value in constants.items():
        if not math.isfinite(value):
            raise ValueError(f"The constant {name!r} in `uncertain` must be finite, not {value}.")
    return {name: int(v) if isinstance(v, Integral) else float(v) for name, v in constants.items()}


def as_pair(values: Any, label: str) -> tuple[float, float]:
    """A lower and an upper end. None stands for no end."""
    try:
        lower, upper = values
        lower = -math.inf if lower is None else float(lower)
        upper = math.inf if upper is None else float(upper)
    except (TypeError, ValueError):
        raise ValueError(f"{label} must be a pair (lower, upper), not {values!r}.") from None
    if not lower < upper:
        raise ValueError(f"{label} must have lower < upper, not {values!r}.")
    return lower, upper


def check_names(**arguments: Any) -> None:
    """Refuses mappings whose names are missing, repeated or unknown."""
    for argument, mapping in arguments.items():
        if not isinstance(mapping, Mapping):
            raise TypeError(
                f"`{argument}` must be a mapping by name, not {type(mapping).__name__}."
            )
    if not arguments["event"]:
        raise ValueError("`event` must not be empty.")
    seen = set()
    for argument in ("design", "uncertain", "event"):
        mapping = arguments[argument]
        for name in flat_names(mapping) if argument == "uncertain" else mapping:
            if not (isinstance(name, str) and name):
                raise TypeError(f"Names in `{argument}` must be non-empty strings, not {name!r}.")
            if name in seen:
                raise ValueError(f"The name {name!r} in `{argument}` is used twice.")
            seen.add(name)
    for argument in ("scatter", "relative_scatter"):
        if unknown := [name for name in arguments[argument] if name not in arguments["design"]]:
            raise ValueError(f"`{argument}` names {unknown}, which are not design variables.")
    if both := [name for name in arguments["scatter"] if name in arguments["relative_scatter"]]:
        raise ValueError(f"`scatter` and `relative_scatter` both name {both}. Choose one.")
