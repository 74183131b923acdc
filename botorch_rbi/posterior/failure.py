"""The posterior law of a design's failure probability, 1 - τ(x), however small that is.

Where few of its Sobol scenarios fail, a design gets scenarios of its own: an importance sample
around its most likely failure points. Those are found as in the first-order reliability method, by
stepping from several starts to the nearest zero of the linearised margin (Hasofer, Lind, Rackwitz
and Fiessler). A point that has not converged only costs precision, which is measured.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import check_share
from botorch_rbi._utils.chunks import chunk_size
from botorch_rbi._utils.sampling import child_seed, normals, spatial_order
from botorch_rbi.posterior.event import FAR, LatentEvent, Margins
from botorch_rbi.posterior.paths import OpenScenarios, failure_weights, open_scenarios
from botorch_rbi.posterior.scenarios import RARE, Mixture

# In standard deviations. Beyond, a probability is under 1e-17.
_FARTHEST = 8.5
_NUM_PATHS, _NUM_BLOCKS, _NUM_STEPS = 512, 8, 6


class Effort(NamedTuple):
    """How many scenarios a design gets, how many of them its paths hold, and how many starts."""

    scenarios: int
    in_doubt: int
    starts: int


class OwnScenarios(NamedTuple):
    """`nx x ns` scenarios of each design. If `exact`, they are the law, and have no normals."""

    normals: Tensor
    scenarios: Tensor
    points: Tensor
    weights: Tensor
    margins: Margins
    exact: bool

    def in_doubt(self, event: LatentEvent, most: int) -> OpenScenarios:
        """Up to `most` whose outcome is open, spread evenly over those that there are."""
        spaces = self.points if self.exact else self.normals
        order = torch.stack([spatial_order(own) for own in spaces]).to(self.points.device)
        at = torch.arange(len(order), device=order.device)[:, None], order
        margins = Margins(*(part[:, *at] for part in self.margins))
        return open_scenarios(event, self.points[at], margins, self.weights[at], most, 1e-5, 0.5)


class FailureLaw(NamedTuple):
    """For each design, the posterior mean of its failure probability, and `nx x paths` draws."""

    mean: Tensor
    draws: Tensor

    def interval(self, confidence: float) -> Tensor:
        """The `2 x nx` ends of central intervals."""
        tail = (1 - check_share(confidence, "confidence")) / 2
        levels = self.draws.new_tensor([tail, 1 - tail])
        return self.draws.quantile(levels, dim=-1) if len(self.draws) else self.mean.expand(2, 0)


@torch.no_grad()
def failure_law(event: LatentEvent, designs: Tensor, effort: Effort, seed: int) -> FailureLaw:
    """The law for `nx x dx` designs. The draws include the sampling error of the scenarios.

    Further columns of `designs` fix the normals that draw the parameters of calibrated inputs.
    """
    if not len(designs):
        return FailureLaw(designs.new_empty(0), designs.new_empty(0, _NUM_PATHS))
    size = chunk_size(effort.scenarios * max(len(event.limits), 2), event.device)
    parts = [
        law_on(event, own_scenarios(event, part, effort, seed), effort.in_doubt, seed)
        for part in designs.to(event.device).split(size)
    ]
    return FailureLaw(*map(torch.cat, zip(*parts, strict=True)))


def law_on(event: LatentEvent, scenarios: OwnScenarios, most: int, seed: int) -> FailureLaw:
    """The law on given scenarios, with paths at up to `most` of them."""
    points, weights, margins, exact = scenarios[2:]
    if len(members := event.members) > 1:
        laws = [
            law_on(m, scenarios._replace(margins=m.margins(points)), most, seed) for m in members
        ]
        means, each = zip(*laws, strict=True)
        return FailureLaw(torch.stack(means).mean(0), torch.cat(each, dim=-1))
    failure = event.failure_probability(margins)
    in_doubt = scenarios.in_doubt(event, most)
    white = normals(_NUM_PATHS, 1 + len(event.outputs) * (1 + most), child_seed(seed, 2)).to(points)
    draws = failure_weights(event, in_doubt, white[:, 1:].T.reshape(-1, 1 + most, _NUM_PATHS))
    if not exact:
        draws += _sampling_error(failure, weights)[:, None] * white[:, 0]
    return FailureLaw((failure * weights).sum(-1), draws.clamp(0, 1))


def own_scenarios(event: LatentEvent, designs: Tensor, effort: Effort, seed: int) -> OwnScenarios:
    """Scenarios that resolve the failure probability of each of `nx x dx` designs."""
    problem, nx = event.problem, len(designs)
    if atoms := problem.all_scenarios(effort.scenarios):
        points = problem.points(designs, atoms[0].to(designs))
        weights = atoms[1].to(designs).expand(nx, -1)
        return OwnScenarios(
            points[..., :0],
            atoms[0].expand(nx, -1, -1),
            points,
            weights,
            event.margins(points),
            True,
        )
    z, weights = Mixture.nominal(problem.law.dim).draw(effort.scenarios, child_seed(seed, 0))
    z, weights = z.repeat(nx, 1, 1), weights.repeat(nx, 1)
    # The normal that picks a table's row says little about where that row lies.
    if not problem.law.num_rows:
        failing = (
            (event.mean_margins(_points(event, designs, z[:1, :256])) < 0).double().mean(-1).cpu()
        )
        rare = torch.minimum(failing, 1 - failing) < RARE
        if rare.any():
            sides = (0.5 - failing[rare]).sign()
            mixture = _around_edge(event, designs[rare], sides, effort.starts, child_seed(seed, 1))
            z[rare], weights[rare] = mixture.draw(effort.scenarios, child_seed(seed, 0))
    scenarios, points = _scenarios_and_points(event, designs, z)
    return OwnScenarios(z, scenarios, points, weights.to(points), event.margins(points), False)


def nearest_edge(
    event: LatentEvent,
    designs: Tensor,
    z: Tensor,
    doubt: Tensor | float = 0.0,
    steps: int = _NUM_STEPS,
) -> tuple[Tensor, Tensor]:
    """From `nx x c x dim` normals, the likeliest nearby where the event begins or ceases to hold.

    Args:
        event: The posterior.
        designs: `nx x dx` designs.
        z: Where to start.
        doubt: By how many standard deviations the margins of each start are moved.
        steps: The number of steps.

    Returns:
        The normals, and for each how far the edge may be from the origin.
    """
    dim = z.shape[-1]
    best, distance = z, torch.full_like(z[..., 0], torch.inf)
    moves = torch.as_tensor(doubt).to(designs).expand(z.shape[:2]).repeat_interleave(1 + dim, dim=1)
    for step in range(steps):
        # Long differences at first see past kinks and the steps of a discrete input.
        h = 0.5 * 0.6**step
        stencil = z[:, :, None] + h * torch.eye(1 + dim).to(z)[:, 1:] * z.sign()[:, :, None]
        margins = event.margins(_points(event, designs, stencil.flatten(1, 2)))
        values = margins.worst(moves).clamp_min(-FAR / 1e5).cpu().view(*z.shape[:2], -1)
        slope = (values[..., 1:] - values[..., :1]) / h * z.sign()
        steepness = slope.norm(dim=-1, keepdim=True) + 1e-12
        gap, normal = values[..., :1] / steepness, slope / steepness
        bound = z.norm(dim=-1) + 2 * gap[..., 0].abs()
        best, distance = (
            torch.where((bound < distance)[..., None], z, best),
            bound.minimum(distance),
        )
        move = ((z * normal).sum(-1, keepdim=True) - gap) * normal - z
        z = z + _shortened(move, 3 * 0.7**step)
        z = _shortened(z, _FARTHEST) + 1e-9
    return best, distance


def _around_edge(
    event: LatentEvent, designs: Tensor, sides: Tensor, count: int, seed: int
) -> Mixture:
    """Mixtures for designs that rarely fail (side 1) or rarely hold (side -1)."""
    dim = event.problem.law.dim
    # Starts in all directions, of which each design takes those whose margin has fallen furthest.
    rays = normals(16 * count, dim, seed)
    rays = 4 * rays / rays.norm(dim=-1, keepdim=True)
    margins = event.margins(_points(event, designs, rays[None]))
    nearness = -sides[:, None] * margins.worst(-sides[:, None].to(designs)).cpu()
    starts = []
    for _ in range(count):
        starts.append(rays[nearness.argmax(-1)])
        nearness = nearness.masked_fill(starts[-1] @ rays.T > 16 * (1 - 3 / count), -torch.inf)
    # Each seeks where the event is expected to fail, and also where it may.
    doubt = torch.outer(-sides, torch.tensor([0.0, 2.0]).to(sides)).repeat_interleave(count, dim=1)
    centres, beta = nearest_edge(event, designs, torch.stack(2 * starts, dim=1), doubt)
    # Square roots keep a minor region in the mixture, and starts that met share their part.
    halves, beta = centres.unflatten(1, (2, count)), beta.clamp_max(_FARTHEST)
    crowd = (-torch.cdist(halves, halves).square() / 2).exp().sum(-1)
    shares = (torch.special.log_ndtr(-beta).view_as(crowd) / 2 - crowd.log()).softmax(-1) / 2
    return Mixture.around(centres, shares.flatten(1), beta[:, :count].amin(-1))


def _points(event: LatentEvent, designs: Tensor, z: Tensor) -> Tensor:
    return _scenarios_and_points(event, designs, z)[1]


def _scenarios_and_points(event: LatentEvent, designs: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """Those of `nx` designs under `nx x ns x dim` normals, or `1 x ns x dim` for all."""
    problem, dx = event.problem, len(event.problem.design_names)
    if designs.shape[1] > dx:
        z = z.expand(len(designs), -1, -1).clone()
        z[..., problem.law.parameter_columns] = designs[:, None, dx:].cpu()
    scenarios = problem.scenarios(z.flatten(0, 1)).unflatten(0, z.shape[:2])
    return scenarios, problem.points(designs[:, :dx], scenarios.to(designs))


def _shortened(vectors: Tensor, most: float) -> Tensor:
    return vectors * (most / vectors.norm(dim=-1, keepdim=True)).clamp_max(1)


def _sampling_error(failure: Tensor, weights: Tensor) -> Tensor:
    """The standard error of each design's failure weight, from blocks of its Sobol scenarios."""
    mean = (failure * weights).sum(-1, keepdim=True)
    blocks = ((failure - mean) * weights).unflatten(-1, (_NUM_BLOCKS, -1)).sum(-1)
    # Blocks may agree by chance, but the count is never finer than a scenario on the rarer side.
    rarer = torch.where(mean < 0.5, failure, 1 - failure) * weights
    finest = (rarer * weights).sum(-1) / (rarer.sum(-1) + 1e-300)
    return (_NUM_BLOCKS * blocks.var(-1) + finest.square()).sqrt()
