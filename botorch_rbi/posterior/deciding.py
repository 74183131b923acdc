"""The outputs that decide anything, so that a search spends nothing on the others.

This only steers searches. Probabilities always take in every limit.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import TypeVar

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import normals
from botorch_rbi.posterior.event import LatentEvent

_Found = TypeVar("_Found")

_NUM_PROBES = 384
# An output is left out if it adds less than this share to the failures that are allowed.
_NEGLIGIBLE = 0.01


def on_deciding_outputs(
    search: Callable[[list[int]], tuple[Tensor, _Found]],
    event: LatentEvent,
    guesses: Tensor,
    seed: int,
) -> _Found:
    """The result of a search that heeds only the outputs which matter where it ends.

    Args:
        search: From some of the outputs, to the `n x dx` designs that it ends at, and its result.
        event: The posterior.
        guesses: Designs that suggest which outputs to begin with.
        seed: Seeds the scenarios.
    """
    kept = list(range(len(event.outputs)))
    if len(kept) > 1 and len(event.members) == 1 and len(guesses):
        # A wider net at first spares most searches a second round.
        kept = deciding_outputs(event, guesses, [], seed, reach=1.3)
    while True:
        designs, found = search(kept)
        if not len(designs) or kept == (kept := deciding_outputs(event, designs, kept, seed)):
            return found


def deciding_outputs(
    event: LatentEvent, designs: Tensor, kept: Sequence[int], seed: int, reach: float = 1.0
) -> list[int]:
    """`kept`, and one by one each output that may fail at `n x dx` designs where those hold."""
    problem, kept, designs = event.problem, list(kept), designs.to(event.device)
    others = [k for k in range(len(event.outputs)) if k not in kept]
    if not others:
        return kept
    # Widened scenarios reach as far out as α does.
    width = reach * max(1.0, -NormalDist().inv_cdf(problem.tail) / 2)
    scenarios = problem.scenarios(width * normals(_NUM_PROBES, problem.law.dim, seed))
    order = torch.randperm(_NUM_PROBES, generator=torch.Generator().manual_seed(seed))
    points = problem.points(designs[order % len(designs)], scenarios[:, None].to(designs))
    parts = (event.only([k]) for k in range(len(event.outputs)))
    failure = torch.cat(
        [part.failure_probability(part.modelled_margins(points.transpose(0, 1))) for part in parts]
    )
    while others:
        holding = (1 + 1e-12 - failure[kept]).log().sum(0).softmax(0)
        stakes = failure[others] @ holding
        if kept and stakes.max() < _NEGLIGIBLE * problem.tail:
            break
        kept.append(others.pop(int(stakes.argmax())))
    return sorted(kept)
