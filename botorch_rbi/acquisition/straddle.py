"""The straddle heuristic, a baseline that learns the limit's contour in the joint space."""

from typing import Any

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi.acquisition.base import Criterion
from botorch_rbi.problem.problem import Problem


class Straddle(Criterion):
    """1.96 σ - |m - level| (Bryan et al. 2005), in standard deviations of the training outputs.

    With several limits it is the distance from zero to the nearer end of the interval for the
    smallest margin; with an α for each output, the best output counts. A batch scores the sum over
    its points, each with the σ that remains after the pending points and those before it have been
    observed.

    Args:
        model: A Gaussian model of the outputs at points, in the problem's units.
        problem: The problem.
        X_pending: `p x d` points that are being evaluated.
        posterior_transform: Scalarises the model's outputs into the event's one output.
        observation_noise: Whether new observations carry the model's noise.
        seed: Unused; all criteria are built alike.
    """

    def __init__(
        self,
        model: Model,
        problem: Problem,
        *,
        X_pending: Any = None,
        posterior_transform: PosteriorTransform | None = None,
        observation_noise: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(model, problem, posterior_transform, observation_noise, seed)
        self.set_X_pending(X_pending)

    def _score(self, X: Tensor) -> Tensor:
        moments = []
        for lookahead in self._lookaheads:
            sites = lookahead.candidates(X)
            explained = lookahead.factor(sites).tril(-1).square().sum(-1)
            sd = (sites.variance - explained).clamp_min(lookahead.output.floor).sqrt()
            moments.append((sites.mean, sd))
        scores = []
        for group in self._event.groups:
            margins = group.margins_of([moments[k] for k in group.columns])
            scores.append(torch.minimum(margins.worst(1.96), -margins.worst(-1.96)))
        return torch.stack(scores).amax(0).sum(-1)
