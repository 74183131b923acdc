"""Design variables: a range on a linear or logarithmic scale, integers, or a catalogue."""

import math
from collections.abc import Set
from numbers import Integral
from typing import Any

import torch

from botorch_rbi.problem.box import Axis
from botorch_rbi.problem.checks import as_pair, is_number

_MOST_LEVELS = 10**6


def design_axis(name: str, values: Any) -> Axis:
    """The axis of one entry of `design`."""
    label = f"`design` of {name!r}"
    if isinstance(values, range | Set):
        return _discrete_axis(values, label)
    is_log = isinstance(values, tuple | list) and len(values) > 2
    if is_log and list(values[2:]) != ["log"]:
        raise ValueError(
            f'{label} must be (lower, upper), (lower, upper, "log"), a range, or a set of '
            f"values in curly braces, not {values!r}."
        )
    lower, upper = as_pair(values[:2] if is_log else values, label)
    if math.isinf(upper - lower):
        raise ValueError(f"{label} must have finite bounds, not {values!r}.")
    if is_log and lower <= 0:
        raise ValueError(f"{label} is logarithmic, so it must lie above zero, not {values!r}.")
    return Axis(lower, upper, pole=0.0 if is_log else None)


def is_whole(values: Any) -> bool:
    """Whether an entry of `design` holds integers only."""
    return isinstance(values, range | Set) and all(isinstance(v, Integral) for v in values)


def as_built_axis(name: str, nominal: Axis, deviation: Axis, relative: bool) -> Axis:
    """The range of a design variable with its scatter."""
    if relative:
        # A factor around 1, or a percentage, in place of a share is the likely mistake.
        if not -1 < deviation.lower < 0.5:
            raise ValueError(
                f"`relative_scatter` of {name!r} runs from {deviation.lower:+.0%} to "
                f"{deviation.upper:+.0%}. As built = nominal × (1 + draw), and must keep its sign: "
                "a tolerance of 1% is stats.norm(0, 0.01)."
            )
        factors = 1 + deviation.lower, 1 + deviation.upper
        ends = [end * factor for end in (nominal.lower, nominal.upper) for factor in factors]
        return Axis(min(ends), max(ends), pole=nominal.pole)
    lower, upper = nominal.lower + deviation.lower, nominal.upper + deviation.upper
    if not nominal.is_log or lower > 0:
        return Axis(lower, upper, pole=nominal.pole)
    # Values near zero have no logarithm, but asinh is one further out.
    return Axis(lower, upper, core=(0.0, nominal.lower))


def _discrete_axis(values: range | Set[Any], label: str) -> Axis:
    if not 2 <= len(values) <= _MOST_LEVELS:
        raise ValueError(f"{label} must hold 2 to {_MOST_LEVELS:,} values, not {len(values):,}.")
    if isinstance(values, Set) and not all(is_number(v) and math.isfinite(v) for v in values):
        raise ValueError(f"{label} must hold finite numbers, not {values!r}.")
    levels = torch.tensor(sorted(map(float, values)), dtype=torch.double)
    lower, upper = float(levels[0]), float(levels[-1])
    # A series of preferred numbers over decades is evenly spaced in its logarithm.
    is_log = 0 < 10 * lower <= upper and _unevenness(levels.log()) < _unevenness(levels)
    return Axis(lower, upper, levels, pole=0.0 if is_log else None)


def _unevenness(marks: torch.Tensor) -> float:
    even = torch.linspace(marks[0], marks[-1], len(marks), dtype=torch.double)
    return float((marks - even).abs().max() / (marks[-1] - marks[0]))
