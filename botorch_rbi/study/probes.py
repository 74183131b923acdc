"""Calls that locate the edge of a region where the simulator fails.

A strategy learns the simulator's values, and has no reason to visit that edge. Yet the edge bounds
the reliable set wherever it cuts through designs that would otherwise be reliable.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, normals, uniforms
from botorch_rbi.problem.problem import Problem
from botorch_rbi.study.rows import Row
from botorch_rbi.surrogate.failures import FailureRegions

# Probing pauses while more than this share of the chosen calls has gone into failing regions.
MOST_WASTED = 0.1
# It ends once the edge is expected to misclassify less than this share of the design box.
GOOD_ENOUGH = 1e-3
_NUM_DESIGNS, _NUM_SCENARIOS, _NUM_DOUBTFUL = 2048, 64, 64


def may_probe(rows: Sequence[Row], wasted: Callable[[Row], bool]) -> bool:
    """Whether the next call can be spared: one in three at most, and one at a time."""
    chosen = [row for row in rows if row.origin in ("strategy", "probe")]
    waiting = any(row.origin == "probe" and row.state == "pending" for row in chosen)
    recent = any(row.origin == "probe" for row in chosen[-2:])
    failures = sum(row.state == "failed" and wasted(row) for row in chosen)
    return not waiting and not recent and failures <= MOST_WASTED * len(chosen)


def edge_probe(
    regions: FailureRegions,
    problem: Problem,
    reliability: Callable[[Tensor], Tensor],
    taken: Tensor,
    seed: int,
) -> Tensor | None:
    """The point whose success or failure says most about the reliable set, if any is worth a call.

    Args:
        regions: Where the simulator may fail.
        problem: The problem, without the restriction to where the simulator runs.
        reliability: The reliability of `n x dx` designs if the simulator never failed.
        taken: The `n x d` points that must not be repeated.
        seed: Seeds the designs and scenarios.
    """
    designs = problem.design_box.from_uniform(
        uniforms(_NUM_DESIGNS, len(problem.design_names), child_seed(seed, 0))
    )
    scenarios = problem.scenarios(normals(_NUM_SCENARIOS, problem.law.dim, child_seed(seed, 1)))
    points = problem.points(designs, scenarios)
    failing = torch.cat([regions.fails(piece).mean(dim=1) for piece in points.split(64)])
    disputed = (failing.amax(dim=1) > failing.amin(dim=1)).nonzero()[:, 0]
    if not len(disputed):
        return None
    generator = torch.Generator().manual_seed(child_seed(seed, 2))
    kept = disputed[torch.randperm(len(disputed), generator=generator)[:_NUM_DOUBTFUL]]
    slack = reliability(designs[kept]) - (1 - problem.allowed_failure)
    reliable = (failing[kept] <= slack[:, None]).float()
    chance = reliable.mean(dim=1, keepdim=True)
    if torch.minimum(chance, 1 - chance).mean() * len(disputed) / _NUM_DESIGNS < GOOD_ENOUGH:
        return None

    unit = problem.box.to_unit(points[kept].flatten(0, 1)).clamp(0, 1)
    candidates = problem.box.from_unit(unit)
    fails = regions.fails(candidates)
    risk = fails.mean(dim=1)
    # The variance of the designs' memberships that each outcome explains. Weighing it by the
    # chance of success approaches the edge from the side where a call also yields a value.
    covariance = (fails - risk[:, None]) @ (reliable - chance).T / fails.shape[1]
    gain = covariance.square().sum(dim=1) / risk.clamp_min(1e-6)
    gain[torch.cdist(candidates, taken, p=float("inf")).amin(dim=1) == 0] = 0
    return candidates[gain.argmax()] if gain.max() > 0 else None
