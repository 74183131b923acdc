"""The largest ranges of the design variables within which every design is reliable.

The box's corners and faces are probed for their weakest designs. With the margins linear around
those, the largest box is a small convex problem, whose solution is the next box. In the end it
shrinks until its weakest designs are all reliable together.
"""

import numpy as np
import torch
from torch import Tensor

from botorch_rbi._utils.quadratic import minimise
from botorch_rbi._utils.sampling import child_seed, uniforms
from botorch_rbi._utils.search import best_apart, local_search
from botorch_rbi.estimate.survey import Survey
from botorch_rbi.posterior.joint import joint_classes
from botorch_rbi.posterior.smooth import SmoothMargins
from botorch_rbi.problem.box import Box

_NUM_STARTS, _NUM_ROUNDS, _NUM_PROBES, _NUM_WEAKEST = 4, 12, 96, 16
_NUM_HALVINGS, _NUM_POLISHES = 7, 3
# A box has stopped growing once no end moves by this share of its side.
_SETTLED = 2e-3


def largest_box(
    survey: Survey, confidence: float, around: Tensor | None, seed: int
) -> Tensor | None:
    """`2 x dx` ends, or None. With `around`, the box holds that design."""
    box = survey.event.problem.design_box
    rough, fine = (SmoothMargins(survey.event, survey.other_pools(seed, n)) for n in (256, 2048))
    # Any of a box's faces may be the one that fails.
    doubt = -float(torch.special.ndtri(torch.tensor((1 - confidence) / (2 * len(box)))))
    if around is None:
        (rows, _, p), population = survey.coarse.sample(), survey.coarse.population
        unit = box.to_unit(torch.cat([survey.coarse.nearest[None], population.designs[rows]]))
        depth = torch.where(p >= confidence, population.margins[rows], -torch.inf)
        depth = torch.cat([depth.new_tensor([torch.inf]), depth])
        spread = unit[depth > -torch.inf].std(0, correction=0)
        centres = unit[best_apart(unit, depth, _NUM_STARTS, spread)]
    else:
        centres = box.to_unit(around)
    centres = centres[survey.probability(box.from_unit(centres)).cpu() >= confidence]
    if not len(centres):
        return None
    held = None if around is None else centres[0]
    found = [_grown(rough, centre, doubt, held, seed) for centre in centres]
    ends = max(found, key=lambda ends: float(ends.diff(dim=0).clamp_min(1e-12).log().sum()))
    places, reach = ends[:0], min(0.02, float(ends.diff(dim=0).max()) + 1e-6)
    for step in range(_NUM_POLISHES):
        places = _weakest(rough, ends, places, doubt, child_seed(seed, step))
        ends = _moved(fine, ends, places, doubt, reach * 0.75**step, held)
    return _shrunk_until_sure(survey, rough, ends, held, doubt, confidence, seed)


def _grown(
    margins: SmoothMargins, centre: Tensor, doubt: float, held: Tensor | None, seed: int
) -> Tensor:
    ends = centre.expand(2, -1)
    places, reach = ends[:0], 0.25
    for step in range(_NUM_ROUNDS):
        places = _weakest(margins, ends, places, doubt, child_seed(seed, step))
        before, ends = ends, _moved(margins, ends, places, doubt, reach, held)
        if ((ends - before).abs() < _SETTLED * ends.diff(dim=0)).all():
            break
        reach = min(0.75 * reach, float(ends.diff(dim=0).max()) + 1e-6)
    return ends


def _moved(
    margins: SmoothMargins,
    ends: Tensor,
    places: Tensor,
    doubt: float,
    reach: float,
    held: Tensor | None,
) -> Tensor:
    """The largest box within `reach` that the linearised margins at `places` allow."""
    values, slopes = margins.linearised(ends[0].lerp(ends[1], places), doubt)
    # A design at `places` moves with both ends of the box.
    matrix = torch.cat([slopes * (1 - places[:, None]), slopes * places[:, None]], dim=-1)
    return _widest(ends, values.flatten(), matrix.flatten(0, 1), reach, held)


def _weakest(
    margins: SmoothMargins, ends: Tensor, known: Tensor, doubt: float, seed: int
) -> Tensor:
    """Places in the box, from 0 to 1 along each side, whose margins or constraints are least."""
    u = uniforms(_NUM_PROBES, ends.shape[1], seed)
    # Corners, and points of which many lie on faces and edges.
    start = torch.cat(
        [known, u[: _NUM_PROBES // 2].round().unique(dim=0), (2 * u - 0.5).clamp(0, 1)]
    )

    def weakness(places: Tensor) -> Tensor:
        unit = ends[0].lerp(ends[1], places)
        slacks = margins.slacks(unit)
        broken = slacks.where(slacks < 0, torch.inf)
        return -torch.cat([margins(unit, doubt), broken], dim=-1).amin(-1)

    places, values = local_search(weakness, start, [0.4, 0.1], 32, 4, seed)
    weakest = places[best_apart(places, values, _NUM_WEAKEST, 0.2)]
    return torch.cat([weakest, known[: 2 * _NUM_WEAKEST]])


def _widest(
    ends: Tensor, values: Tensor, matrix: Tensor, reach: float, held: Tensor | None
) -> Tensor:
    """The ends within `reach` that maximise the volume, with `values + matrix @ move` ≥ 0."""
    dx, start = ends.shape[1], ends.flatten().numpy()
    norms = matrix.norm(dim=-1).clamp_min(1e-12)
    gaps, matrix = (values / norms).numpy(), (matrix / norms[:, None]).numpy()
    low, high = (start - reach).clip(0, 1), (start + reach).clip(0, 1)
    if held is not None:
        high[:dx], low[dx:] = (
            np.minimum(high[:dx], held.numpy()),
            np.maximum(low[dx:], held.numpy()),
        )
    sides = np.hstack([-np.eye(dx), np.eye(dx)])

    def smallness(x: np.ndarray) -> tuple[float, np.ndarray]:
        widths = (sides @ x).clip(0) + 1e-3 * reach
        return -reach * float(np.log(widths).sum()), -reach * sides.T @ (1 / widths)

    def limits(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.r_[gaps + matrix @ (x - start), sides @ x], np.vstack([matrix, sides])

    found = minimise(smallness, limits, start, np.c_[low, high], steps=60)
    return torch.from_numpy(found).view(2, dx).sort(dim=0).values


def _shrunk_until_sure(
    survey: Survey,
    margins: SmoothMargins,
    ends: Tensor,
    held: Tensor | None,
    doubt: float,
    confidence: float,
    seed: int,
) -> Tensor | None:
    box = margins.box
    ends = box.to_unit(_on_levels(box, ends))
    centre = ends.mean(0) if held is None else held

    def sure(share: float) -> Tensor | None:
        trial = box.from_unit(centre.lerp(ends, share))
        unit = box.to_unit(trial)
        places = _weakest(margins, unit, unit[:0], doubt, child_seed(seed, _NUM_ROUNDS))
        designs = box.from_unit(unit[0].lerp(unit[1], places))
        p = survey.probability(designs)
        classes = joint_classes(survey.event, margins.pools, designs, p, seed)
        return trial if classes.all(0).double().mean() >= confidence else None

    # Mostly little is missing, so the search is on the logarithm of what is taken off.
    best, low, high = sure(1.0), -7.0, 0.0
    if best is None:
        best = sure(0.0)
        for _ in range(_NUM_HALVINGS):
            middle = (low + high) / 2
            trial = sure(1 - np.exp(middle))
            best, low, high = (best, middle, high) if trial is None else (trial, low, middle)
    return best


def _on_levels(box: Box, unit: Tensor) -> Tensor:
    """The physical ends, drawn in to levels where a variable has them."""
    ends = box.from_unit(unit)
    for j, (levels, marks) in box.levels.items():
        inside = levels[(marks >= unit[0, j] - 1e-6) & (marks <= unit[1, j] + 1e-6)]
        ends[:, j] = inside[[0, -1]] if len(inside) else box.from_unit(unit.mean(0))[j]
    return ends
