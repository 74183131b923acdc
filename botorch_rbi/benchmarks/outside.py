"""Inversion problems posed, all by one rule, on functions that others wrote.

The functions are those of the package `uqtestfuns` and of `botorch.test_functions`. The first half
of a function's inputs, rounded up, are design variables, and the rest keep their published laws.
The limit is the one that gives the set its stated share of the box.

The split was fixed before any problem was run. Choices in the method may rest on `TUNING`, and
never on `REPORTED`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from botorch import test_functions
from scipy import special, stats
from torch import Tensor

from botorch_rbi._utils.sampling import normals, uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS, KnownProblem, for_honesty
from botorch_rbi.problem.problem import Problem


class Statement(NamedTuple):
    """A function, and the question that is asked of it."""

    function: str  # a name in `uqtestfuns`, or "botorch." and one in `botorch.test_functions`
    inputs: int
    side: str  # whether the output must stay "below" or "above" the limit
    alpha: float
    share: float


# Each pair is alike in size and roughness. Its first member is for tuning.
_PAIRS = [
    (("Franke1", 2, "below", 0.9, 0.3), ("LimNonPoly", 2, "above", 0.9, 0.2)),
    (("McLainS5", 2, "above", 0.8, 0.2), ("Franke2", 2, "below", 0.8, 0.3)),
    (("botorch.DropWave", 2, "below", 0.7, 0.2), ("botorch.HolderTable", 2, "below", 0.7, 0.1)),
    (("DetteExp", 3, "above", 0.95, 0.1), ("DetteCurved", 3, "below", 0.95, 0.05)),
    (("botorch.Levy", 3, "below", 0.8, 0.3), ("botorch.Hartmann", 3, "below", 0.5, 0.2)),
    (("SobolG", 4, "below", 0.9, 0.4), ("GenzContinuous", 4, "above", 0.9, 0.1)),
    (("botorch.Ackley", 4, "below", 0.6, 0.1), ("botorch.StyblinskiTang", 4, "below", 0.8, 0.4)),
    (("RSSpeedReducerShaft", 5, "above", 0.99, 0.2), ("UndampedOscillator", 6, "above", 0.99, 0.3)),
    (("Friedman6D", 6, "above", 0.9, 0.05), ("OTLCircuit", 6, "below", 0.95, 0.01)),
    (("RobotArm", 8, "below", 0.8, 0.2), ("DampedOscillator", 7, "below", 0.9, 0.2)),
    (("Borehole", 8, "above", 0.95, 0.01), ("Flood", 8, "below", 0.99, 0.4)),
    (("WingWeight", 10, "below", 0.95, 0.1), ("GenzCornerPeak", 12, "above", 0.9, 0.05)),
]
TUNING, REPORTED = (
    {row[0].removeprefix("botorch."): Statement(*row) for row in half}
    for half in zip(*_PAIRS, strict=True)
)
OUTSIDE = TUNING | REPORTED


class _Input(NamedTuple):
    """An input's range as a design variable, and its law as the image of a simple one."""

    span: tuple[float, float]
    law: Any
    to_physical: Callable[[np.ndarray], np.ndarray]


def known_problem(name: str) -> KnownProblem:
    """The problem of a name in `PROBLEMS` or `OUTSIDE`."""
    return PROBLEMS[name] if name in PROBLEMS else outside_problem(name)


@cache
def outside_problem(name: str) -> KnownProblem:
    """The problem of a name in `OUTSIDE`."""
    statement = OUTSIDE[name]
    function, inputs = _load(statement)
    dx = (len(inputs) + 1) // 2

    def formula(*columns: Tensor) -> Tensor:
        points = torch.stack(columns, dim=-1)
        rows = points.reshape(-1, len(inputs)).numpy().copy()
        for j in range(dx, len(inputs)):
            rows[:, j] = inputs[j].to_physical(rows[:, j])
        with np.errstate(divide="ignore"):  # DetteExp divides by zero on its way to a right value.
            return torch.as_tensor(function(rows)).view(points.shape[:-1])

    def posed(limit: float) -> Problem:
        return Problem(
            {f"x{j + 1}": each.span for j, each in enumerate(inputs[:dx])},
            {f"s{j + 1}": each.law for j, each in enumerate(inputs[dx:])},
            {"f": (None, limit) if statement.side == "below" else (limit, None)},
            statement.alpha,
        )

    draft, sign = posed(0.0), 1 if statement.side == "below" else -1
    designs = draft.design_box.from_uniform(uniforms(512, dx, seed=0))
    scenarios = draft.scenarios(normals(512, len(inputs) - dx, seed=1))
    values = sign * formula(*draft.points(designs, scenarios).unbind(-1))
    limit = sign * float(values.quantile(statement.alpha, dim=-1).quantile(statement.share))
    return for_honesty(posed(limit), formula)


def _load(statement: Statement) -> tuple[Callable[[np.ndarray], Any], list[_Input]]:
    library, _, name = statement.function.rpartition(".")
    if library == "botorch":
        build = getattr(test_functions, name)
        function = build() if hasattr(build, "dim") else build(dim=statement.inputs)
        ranges = function.bounds.T.tolist()
        return lambda rows: function(torch.from_numpy(rows)), [_uniform(*ends) for ends in ranges]
    try:
        import uqtestfuns
    except ImportError:
        raise ValueError(
            "The outside problems need `pip install botorch_rbi[benchmarks]`."
        ) from None
    function = getattr(uqtestfuns, name)(statement.inputs)
    return function, [_published(marginal) for marginal in function.prob_input.marginals]


def _uniform(low: float, high: float) -> _Input:
    return _Input((low, high), stats.uniform(low, high - low), lambda s: s.clip(low, high))


def _published(marginal: Any) -> _Input:
    if marginal.distribution == "uniform":
        return _uniform(float(marginal.lower), float(marginal.upper))
    low, high = marginal.icdf(np.array([0.01, 0.99])).tolist()
    return _Input((low, high), stats.norm(), lambda z: marginal.icdf(special.ndtr(z)))
