"""A problem in words."""

import math
from typing import TYPE_CHECKING

from botorch_rbi.problem.box import Axis

if TYPE_CHECKING:
    from botorch_rbi.problem.problem import Problem

_MOST_LISTED = 8


def requirements(problem: "Problem") -> list[str]:
    """One line for each group of outputs."""
    conditions = list(map(_condition, problem.output_names, *problem.limits.tolist()))
    return [
        f"P({' and '.join(conditions[i] for i in group.outputs)})"
        + ("" if problem.alpha is None else f" ≥ {group.alpha:.12g}")
        for group in problem.groups
    ]


def design_values(axis: Axis) -> str:
    span = f"{axis.lower:g} to {axis.upper:g}"
    if axis.levels is None:
        return span + ", logarithmic" * axis.is_log
    if len(axis.levels) <= _MOST_LISTED:
        return "one of " + ", ".join(f"{level:g}" for level in axis.levels.tolist())
    return f"{span}, {len(axis.levels)} values"


def aligned(rows: list[tuple[str, str, str]]) -> list[str]:
    """Lines of a kind, a name and a description."""
    kinds, names = (max(len(row[column]) for row in rows) for column in (0, 1))
    return [f"  {kind:<{kinds}}  {name:<{names}}  {text}" for kind, name, text in rows]


def _condition(name: str, lower: float, upper: float) -> str:
    if math.isinf(upper):
        return f"{name} ≥ {lower:g}"
    return f"{name} ≤ {upper:g}" if math.isinf(lower) else f"{lower:g} ≤ {name} ≤ {upper:g}"
