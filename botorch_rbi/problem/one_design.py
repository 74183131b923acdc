"""One design, as a user gives it."""

from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows
from botorch_rbi.problem.problem import Problem


def one_design(design: Any, problem: Problem, argument: str = "design") -> Tensor:
    """`design` as `1 x dx`. It is None where the problem has no design variable."""
    names = problem.design_names
    if not names and (design is None or not len(design) or torch.is_tensor(design)):
        return torch.empty(1, 0, dtype=torch.double)
    if design is None or not names or len(rows := as_rows(design, names, argument)) != 1:
        raise ValueError(f"`{argument}` must hold one value for each of {list(names)}.")
    return rows.detach().cpu()
