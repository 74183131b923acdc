"""What the criteria share: the latent posterior, pending points and scoring in chunks."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from botorch.acquisition import AcquisitionFunction
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, check_count
from botorch_rbi._utils.chunks import chunk_size
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.lookahead import Lookahead
from botorch_rbi.posterior.scenarios import Scenarios
from botorch_rbi.problem.problem import Problem


class Criterion(AcquisitionFunction):
    """An acquisition function for the event of a problem. Subclasses call `set_X_pending` last.

    Attributes:
        scale: The size of what is sought, such as the set's volume, to compare an uncertainty with.
    """

    X_pending: Any
    scale = 1.0

    def __init__(
        self,
        model: Model,
        problem: Problem,
        posterior_transform: PosteriorTransform | None,
        observation_noise: bool,
        seed: int,
    ) -> None:
        super().__init__(model)
        self.problem = problem
        self.seed = check_count(seed, "seed", least=0)
        self._event = LatentEvent(model, problem, posterior_transform)
        if not isinstance(observation_noise, bool):
            raise TypeError("`observation_noise` must be True or False: the model sets its size.")
        self._noisy = observation_noise
        self._num_sites = 0

    @torch.no_grad()
    def set_X_pending(self, X_pending: Any = None) -> None:
        """Allow for `p x d` points whose results have not come back yet."""
        pending = self.problem.bounds[:0]
        if X_pending is not None and len(X_pending):
            pending = as_rows(X_pending, self.problem.input_names, "X_pending").detach()
        pending = pending.to(self._event.device)
        if not len(pending):
            self.X_pending = None
        else:
            self.X_pending = (
                pending.to(X_pending, copy=True) if torch.is_tensor(X_pending) else pending
            )
        self._lookaheads = [Lookahead(out, pending, self._noisy) for out in self._event.outputs]
        self._prepare()

    def forward(self, X: Tensor) -> Tensor:
        """The `...` values of `... x q x d` batches of candidates."""
        return self._in_chunks(self._score, X)

    def _prepare(self) -> None:
        """Precompute whatever depends on the pending points."""

    @abstractmethod
    def _score(self, X: Tensor) -> Tensor:
        """The `b` values of `b x q x d` candidates."""

    def _in_chunks(self, score: Callable[[Tensor], Tensor], X: Tensor) -> Tensor:
        names = self.problem.input_names
        if not torch.is_tensor(X) or X.ndim < 2 or X.shape[-1] != len(names) or not X.shape[-2]:
            raise ValueError(f"`X` must be a `... x q x d` tensor, with columns {names}.")
        if not X.isfinite().all():
            raise ValueError("`X` must be finite.")
        batches = X.reshape(-1, *X.shape[-2:]).to(self._event.device, torch.double)
        width = self._num_sites + max(output.width for output in self._event.outputs)
        size = chunk_size(width * X.shape[-2], batches.device, scale=2)
        # Writing into one array keeps small results from fragmenting the heap.
        values = batches.new_empty(len(batches))
        for start in range(0, len(batches), size):
            values[start : start + size] = score(batches[start : start + size])
        return values.view(X.shape[:-2] or (1,)).to(X if X.is_floating_point() else X.device)

    def _given_designs(self, design_points: Any) -> Tensor:
        designs = as_rows(design_points, self.problem.design_names, "design_points")
        if not len(designs):
            raise ValueError("`design_points` must not be empty.")
        return designs.detach().to(self._event.device)

    def _given_scenarios(self, scenarios: Any) -> Scenarios:
        values = as_rows(scenarios, self.problem.scenario_names, "scenarios")
        if not len(values):
            raise ValueError("`scenarios` must not be empty.")
        weights = values.new_full((len(values),), 1 / len(values))
        return Scenarios(values.detach(), weights, exact=True).arranged(self._event.device)
