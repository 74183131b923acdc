"""The baseline that ignores the model."""

from typing import Any

import torch
from botorch.acquisition import AcquisitionFunction
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi.problem.problem import Problem


class RandomChoice(AcquisitionFunction):
    """Peaks at one point, drawn uniformly from the box."""

    def __init__(self, model: Model, problem: Problem, X_pending: Any = None, seed: int = 0):
        super().__init__(model)
        generator = torch.Generator().manual_seed(seed)
        self._box = problem.box
        unit = torch.rand(1, len(problem.box), dtype=torch.double, generator=generator)
        self._target, dx = problem.box.from_uniform(unit), len(problem.design_names)
        if not problem.allows(self._target[:, :dx]):
            self._target[:, :dx] = problem.allowed_designs(1, seed)

    def promising_points(self) -> Tensor:
        return self._target

    def forward(self, X: Tensor) -> Tensor:
        gaps = self._box.to_unit(X) - self._box.to_unit(self._target.to(X))
        return -gaps.square().sum((-2, -1))
