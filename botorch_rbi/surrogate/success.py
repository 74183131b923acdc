"""A model can carry the probability that the simulator succeeds at each point.

Criteria and estimates take the event to be violated wherever it probably fails.
"""

from collections.abc import Callable
from copy import copy

from botorch.models.model import Model
from torch import Tensor

# Maps `... x d` points to `...` probabilities.
Success = Callable[[Tensor], Tensor]


def with_failures(model: Model, success: Success) -> Model:
    """The same model, for a simulator that succeeds with the probability `success(points)`."""
    twin = copy(model)
    vars(twin)["success_probability"] = success
    return twin


def success_of(model: Model) -> Success | None:
    """What `with_failures` gave the model, if anything."""
    return getattr(model, "success_probability", None)


def fails(success: Tensor) -> Tensor:
    """Whether the simulator is taken to fail where it has these probabilities of success."""
    return success < 0.5
