"""What a study's calls are for."""

import inspect
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import normals
from botorch_rbi.problem.box import Axis, Box
from botorch_rbi.problem.cost import Cost
from botorch_rbi.problem.one_design import one_design
from botorch_rbi.problem.problem import Problem
from botorch_rbi.study.strategies import Strategy


class Aim(NamedTuple):
    """The whole set, the reliable design of least `cost`, or one `1 x dx` design's reliability."""

    cost: Callable[..., Any] | None = None
    design: Tensor | None = None

    @classmethod
    def at(cls, design: Any, problem: Problem) -> "Aim":
        """That of verifying a design, which the simulator must be allowed to run."""
        checked = one_design(design, problem)
        box = problem.design_box
        unit = box.to_unit(checked)
        if not torch.allclose(unit, box.to_unit(box.from_unit(unit))) or not problem.allows(
            checked
        ):
            raise ValueError(
                f"`design` {problem.named_design(checked[0])} must lie within the bounds, on the "
                "listed values, and where the constraints allow."
            )
        return cls(design=checked if problem.design_names else None)

    def is_one_probability(self, problem: Problem) -> bool:
        return self.design is not None or not problem.design_names

    def options(self, strategy: Strategy) -> dict[str, Any]:
        """The keywords that tell a strategy the aim. One that takes none learns the whole set."""
        taken = inspect.signature(strategy).parameters
        return {k: v for k, v in self._asdict().items() if v is not None and k in taken}

    def searched(self, problem: Problem) -> Problem:
        """The problem, with a box that holds only the points which the calls may go to."""
        if self.design is None:
            return problem
        # Far scenarios, which the box then cuts back.
        far = (4 * normals(64, problem.law.dim, seed=0)).clamp(-7, 7)
        built = problem.points(self.design, problem.scenarios(far))
        ends = built[0].clamp(*problem.bounds).aminmax(dim=0)
        axes, dx = list(problem.box.axes), len(problem.design_names)
        for j, (low, high) in enumerate(torch.stack(ends).T[:dx].tolist()):
            fixed = Axis(low, low + 1e-9 * (axes[j].upper - axes[j].lower), self.design[:, j])
            axes[j] = replace(axes[j], lower=low, upper=high) if high > low else fixed
        narrow = copy(problem)
        narrow.box, narrow.constraints = Box(axes), ()
        return narrow

    def identity(self, problem: Problem) -> list[float]:
        """Numbers that change with the aim."""
        if self.design is not None:
            return self.design[0].tolist()
        if self.cost is None:
            return []
        return Cost(self.cost, problem)(problem.allowed_designs(16)).nan_to_num().tolist()


WHOLE_SET = Aim()
