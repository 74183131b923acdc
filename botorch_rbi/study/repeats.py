"""Calls that repeat a point, to learn whether what looks like noise is noise."""

from collections.abc import Sequence

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.problem.problem import Problem
from botorch_rbi.study.rows import Row, select
from botorch_rbi.surrogate.model import surrogates_in
from botorch_rbi.surrogate.noise import NEAR

MOST_REPEATS = 2
_NUM_TRIALS = 16


def wants_repeat(rows: Sequence[Row], model: Model) -> bool:
    """Whether the model suspects noise that it may not yet average away, and a call is spare."""
    repeats = [row for row in select(rows, "done", "failed", "pending") if row.origin == "repeat"]
    spare = len(repeats) < MOST_REPEATS and not select(repeats, "pending")
    return spare and any(part.unconfirmed_variance for part in surrogates_in(model))


def near_repeat(problem: Problem, successes: Tensor, seed: int) -> Tensor | None:
    """A point next to the latest of `n x d` successes that has none yet.

    An exact repeat would show randomness, but not the jitter of remeshing.
    """
    box, dx = problem.box, len(problem.design_names)
    steps = 0.6 * NEAR * (uniforms(_NUM_TRIALS, len(box), seed) - 0.5).sign()
    known = box.to_unit(successes)
    alone = (torch.cdist(known, known, p=torch.inf) < NEAR).sum(-1) == 1
    for unit in known[alone].flip(0):
        trials = box.from_unit((unit + steps).clamp(0, 1))
        near = (box.to_unit(trials) - unit).abs().amax(-1) < NEAR
        if (usable := near & problem.allows(trials[:, :dx])).any():
            return trials[torch.argmax(usable.byte())]
    return None
