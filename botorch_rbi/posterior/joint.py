"""Whether several designs are reliable together: a Gaussian copula on their deciding points."""

from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_rbi._utils.cholesky import cholesky
from botorch_rbi._utils.sampling import normals
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.scenarios import Scenarios, upper_rank

_NUM_DRAWS = 2048


@torch.no_grad()
def joint_classes(
    event: LatentEvent, pools: Sequence[Scenarios], designs: Tensor, p: Tensor, seed: int
) -> Tensor:
    """`n x draws` joint draws of whether designs are reliable, given each one's probability `p`.

    Two designs err together as far as the margins do that decide them.
    """
    designs, rows = designs.to(event.device), torch.arange(len(designs))
    found = []
    for group, pool in zip(event.groups, pools, strict=True):
        points = event.problem.points(designs, pool.values)
        margins = group.margins(points)
        worst, limit = (margins.mean / margins.sd).min(0)
        order, rank = upper_rank(worst, pool.weights, group.allowed)
        at = rows, order.gather(-1, rank)[:, 0]
        owners = designs.new_tensor([(group.columns[k], sign) for k, sign, _ in group.limits])
        found.append((worst[at], points[at], owners[limit[at]]))
    nearness, points, owners = map(torch.stack, zip(*found, strict=True))
    at = nearness.argmin(0), rows
    points, (owner, sign) = points[at], owners[at].T
    correlation = designs.new_zeros(len(designs), len(designs))
    for k, output in enumerate(event.outputs):
        sites = output.sites(points)
        scale = (owner == k) * sign / sites.variance.sqrt()
        correlation += output.covariance(sites, sites) * scale * scale[:, None]
    factor = cholesky(correlation.fill_diagonal_(1.0), 1e-6)
    draws = (
        factor / factor.norm(dim=-1, keepdim=True) @ normals(_NUM_DRAWS, len(p), seed).T.to(factor)
    )
    return torch.special.ndtr(draws) < p.to(draws)[:, None]
