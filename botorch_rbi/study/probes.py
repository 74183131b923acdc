"""Calls that locate the edge of a region where the simulator fails.

A strategy learns the simulator's values, and has no reason to visit that edge. Yet the edge bounds
the reliable set wherever it cuts through designs that would otherwise be reliable.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, normals, thin, uniforms
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.study.rows import Row
from botorch_rbi.surrogate.failures import FailureRegions

# Probing pauses while more than this share of the chosen calls has gone into failing regions.
MOST_WASTED = 0.1
# It ends once the edge is expected to misclassify less than this share of the set.
GOOD_ENOUGH = 5e-3
_NUM_SCENARIOS, _NUM_DOUBTFUL = 64, 64


def may_probe(rows: Sequence[Row], wasted: Callable[[Row], bool]) -> bool:
    """Whether the next call can be spared: one in three at most, and one at a time."""
    chosen = [row for row in rows if row.origin in ("strategy", "probe")]
    waiting = any(row.origin == "probe" and row.state == "pending" for row in chosen)
    recent = any(row.origin == "probe" for row in chosen[-2:])
    failures = sum(row.state == "failed" and wasted(row) for row in chosen)
    return not waiting and not recent and failures <= MOST_WASTED * len(chosen)


def edge_probe(
    regions: FailureRegions,
    unrestricted: SetEstimate,
    taken: Tensor,
    seed: int,
) -> Tensor | None:
    """The point whose success or failure says most about the reliable set, if any is worth a call.

    Args:
        regions: Where the simulator may fail.
        unrestricted: The estimate if the simulator never failed.
        taken: The `n x d` points that must not be repeated.
        seed: Seeds the designs and scenarios.
    """
    problem, survey = unrestricted.problem, unrestricted.survey.coarse
    rows, volumes, p = survey.sample()
    designs, volumes = survey.population.designs[rows[p > 0]], (volumes * p)[p > 0]
    scenarios = problem.scenarios(normals(_NUM_SCENARIOS, problem.law.dim, child_seed(seed, 1)))
    if not len(designs):
        return None
    points = problem.points(designs, scenarios)
    failing = torch.cat([regions.fails(piece).mean(dim=1) for piece in points.split(64)])
    disputed = volumes * (failing.amax(dim=1) > failing.amin(dim=1))
    if not disputed.any():
        return None
    kept, inverse_chance = thin(disputed, _NUM_DOUBTFUL, float(uniforms(1, 1, child_seed(seed, 2))))
    kept, weights = kept[inverse_chance > 0], (disputed[kept] * inverse_chance)[inverse_chance > 0]
    outputs = problem.output_names if len(problem.groups) > 1 else [None]
    slacks = [
        group.allowed_failure - unrestricted.coarse().failure_law(designs[kept], output).mean.cpu()
        for group, output in zip(problem.groups, outputs, strict=True)
    ]
    reliable = (failing[kept] <= torch.stack(slacks).amin(0)[:, None]).float()
    chance = reliable.mean(dim=1, keepdim=True)
    if weights @ torch.minimum(chance, 1 - chance)[:, 0].double() < GOOD_ENOUGH * volumes.sum():
        return None

    unit = problem.box.to_unit(points[kept].flatten(0, 1)).clamp(0, 1)
    candidates = problem.box.from_unit(unit)
    fails = regions.fails(candidates)
    risk = fails.mean(dim=1)
    # The variance of the designs' memberships that each outcome explains. Weighing it by the
    # chance of success approaches the edge from the side where a call also yields a value.
    covariance = (fails - risk[:, None]) @ (reliable - chance).T / fails.shape[1]
    gain = covariance.square() @ (weights / weights.sum()).float() / risk.clamp_min(1e-6)
    gain[torch.cdist(candidates, taken, p=float("inf")).amin(dim=1) == 0] = 0
    gain[~problem.allows(candidates[:, : designs.shape[1]])] = 0
    return candidates[gain.argmax()] if gain.max() > 0 else None
