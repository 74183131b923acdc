"""The choice of a surrogate's structure, by a local search on the evidence."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from botorch_rbi.surrogate.data import Data
from botorch_rbi.surrogate.evidence import Mode, find_mode
from botorch_rbi.surrogate.likelihood import Parameters, Structure

_CHOICES: dict[str, tuple[Any, ...]] = {
    "warp": ("none", "floor", "ceiling"),
    "family": ("rbf", "matern52", "matern32"),
    "main_effects": (False, True),
    "bends": (False, True),
    "shear": (False, True),
    "joint_terms": (1, 2),
    "noisy": (False, True),
}
# Prior odds, in nats. Simulators are mostly deterministic, and detail that is not yet resolved
# looks like noise. A model that takes inputs to be additive sees no reason to test that they are.
_PENALTIES = {"noisy": 4.0, "main_effects": 2.0, "shear": 2.0, "joint_terms": 0.5, "bends": 0.5}
_COLD_STEPS, _WARM_STEPS, _RIVAL_STEPS = 15, 3, 6
_RIVALS_PER_POINT, _RIVAL_WORK, _REMEMBERED = 3, 150, 12
_FIT_WORK = 600_000

Memory = dict[Structure, Parameters]


def most_fitted(num_inputs: int) -> int:
    """The most rows to which hyperparameters are fitted."""
    return math.isqrt(_FIT_WORK // num_inputs)


def rivals_due(before: int, after: int, share: float) -> range:
    """Which rivals challenge the best structure, as the results grow from `before` to `after`.

    The evidence changes with the factor by which they grow, so rivals come ever more rarely. An
    output gets its `share` of them, so that a step costs about the same however many there are.
    """
    if not share:
        return range(0)
    knee = share * _RIVAL_WORK / _RIVALS_PER_POINT

    def so_far(count: int) -> int:
        return int(_RIVALS_PER_POINT * (min(count, knee) + knee * math.log(max(count / knee, 1))))

    return range(so_far(before), so_far(after))


def search(data: Data, memory: Memory, turns: range | None = None) -> tuple[Memory, float]:
    """Structures with their hyperparameters, the best first, and the log evidence of the best.

    Args:
        data: The observations.
        memory: The result of an earlier search, or nothing.
        turns: The only rivals that challenge the best remembered structure. By default all do.
    """
    modes: dict[Structure, Mode] = {}

    def attempt(structure: Structure, start: Parameters, max_steps: int) -> None:
        mode = find_mode(structure, data, start, max_steps)
        penalty = sum(nats * getattr(structure, name) for name, nats in _PENALTIES.items())
        mode = mode._replace(evidence=mode.evidence - penalty)
        if structure not in modes or mode.evidence > modes[structure].evidence:
            modes[structure] = mode

    def best() -> Structure:
        return max(modes, key=lambda structure: modes[structure].evidence)

    def fresh_starts(leader: Structure) -> list[tuple[Structure, Parameters, int]]:
        # A rough kernel hides both a smooth response under noise and a nearly polynomial one.
        smooth_with_noise = leader._replace(
            family="rbf", joint_terms=1, noisy=bool(data.unknown.any())
        )
        starts = [(leader, {}), _nearly_polynomial(data.unit), (smooth_with_noise, {})]
        return [(structure, start, _COLD_STEPS) for structure, start in starts]

    memory = {s: parameters for s, parameters in memory.items() if _allowed(s, data)}
    if memory:
        attempt(*next(iter(memory.items())), _WARM_STEPS)
    if memory and turns is not None and modes[best()].evidence > -torch.inf:
        leader = best()
        near = [
            (s, memory.get(s, modes[leader].parameters), _RIVAL_STEPS)
            for s in _neighbours(leader, data, *_CHOICES)
        ]
        fresh = fresh_starts(leader)
        rivals = [*fresh, *near[:4], fresh[1], *near[4:]]
        for i in turns[: len(rivals)]:
            attempt(*rivals[i % len(rivals)])
    else:
        attempt(Structure(), {}, _COLD_STEPS)
        for second_round in False, True:
            for start in fresh_starts(best())[1 + second_round :]:
                attempt(*start)
            for choice in _CHOICES:
                leader = best()
                for rival in _neighbours(leader, data, choice):
                    if rival not in modes:
                        attempt(rival, modes[leader].parameters, _COLD_STEPS)
    ranked = sorted(modes, key=lambda structure: -modes[structure].evidence)
    found = {structure: modes[structure].parameters for structure in ranked}
    kept = [*(found | memory)][:_REMEMBERED]
    return {s: found.get(s) or memory[s] for s in kept}, modes[ranked[0]].evidence


def _nearly_polynomial(unit: Tensor) -> tuple[Structure, Parameters]:
    """Long length scales with large variances: a mode that a climb from the prior seldom finds."""
    d = unit.shape[1]
    start = {
        "joint_lengths": [2.0] * d,
        "joint_variances": [8.0],
        "main_lengths": [-0.9] * d,
        "main_variances": [6.0] * d,
    }
    return Structure("rbf", main_effects=d > 1), {k: unit.new_tensor(v) for k, v in start.items()}


def _neighbours(structure: Structure, data: Data, *choices: str) -> Iterator[Structure]:
    for choice in choices:
        for value in _CHOICES[choice]:
            other = structure._replace(**{choice: value})
            if other != structure and _allowed(other, data):
                yield other


def _allowed(structure: Structure, data: Data) -> bool:
    if structure.noisy and not data.unknown.any():
        return False
    n, d = data.unit[data.rows].shape
    if (structure.main_effects or structure.shear) and d == 1:
        return False
    # With under two results for each of its parameters, a shear could fit anything.
    if structure.shear and n < 2 * d * d:
        return False
    return data.least_gaps[structure.warp] < math.inf
