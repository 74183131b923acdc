"""A user's cost as a function of batches of designs."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_tensor
from botorch_rbi.problem.problem import Problem


class Cost:
    """Maps `n x dx` designs to `n` costs. An infinite cost forbids a design.

    Args:
        function: Takes one design by name, like the simulator. A function of one other argument
            is given `n x dx` designs, and returns `n` costs.
        problem: The problem.
    """

    def __init__(self, function: Callable[..., Any] | None, problem: Problem) -> None:
        if not callable(function):
            raise TypeError(f"`cost` must be a function, not {type(function).__name__}.")
        if not problem.design_names:
            raise ValueError("`cost` needs a problem with design variables.")
        self._function, self._problem = function, problem
        signature, names = inspect.signature(function), problem.design_names
        self._by_name = _accepts(signature, **dict.fromkeys(names))
        if not self._by_name and not _accepts(signature, None):
            raise TypeError(f"`cost` must take one design by the names {list(names)}.")

    def __call__(self, designs: Tensor) -> Tensor:
        designs = designs.cpu()
        if not len(designs):
            return designs.new_empty(0)
        if self._by_name:
            values = [float(self._function(**self._problem.named_design(x))) for x in designs]
        else:
            values = self._function(designs.clone())
        costs = as_tensor(values, "cost").detach().cpu().flatten()
        if len(costs) != len(designs) or (costs.isnan() | (costs == -torch.inf)).any():
            raise ValueError("`cost` must give one number, and not NaN or -inf, for each design.")
        return costs


def _accepts(signature: inspect.Signature, *arguments: Any, **named: Any) -> bool:
    try:
        signature.bind(*arguments, **named)
    except TypeError:
        return False
    return True
