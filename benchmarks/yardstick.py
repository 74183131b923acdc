"""The unit of time of the speed figures: one plain pass of the RBI criterion at the published size.

The plain pass factors the joint covariance of all points, and reconditions every path at every
point for each candidate and fantasy. It must stay unoptimised, since it is what speed is
measured against.
"""

import os
from typing import Any, NamedTuple

import numpy as np
import torch
from botorch.models import SingleTaskGP
from gpytorch.kernels import MaternKernel
from scipy import stats
from torch import Tensor

from botorch_rbi.problem.problem import Problem


class Workload(NamedTuple):
    """Everything that one pass of the criterion needs."""

    model: SingleTaskGP
    problem: Problem
    designs: Tensor
    scenarios: Tensor
    candidates: Tensor


@torch.no_grad()
def workload(n: int = 100, nx: int = 40, ns: int = 100, nc: int = 250, seed: int = 0) -> Workload:
    """A model of `n` points in 2 + 2 inputs, with `nx` designs at the boundary of its set."""
    problem = Problem(
        design={"x1": (0, 1), "x2": (0, 1)},
        uncertain={"s1": stats.uniform(), "s2": stats.uniform()},
        event={"f": (0, None)},
        alpha=0.8,
    )
    generator = torch.Generator().manual_seed(seed)
    X, pool, scenarios, offsets, loads = (
        torch.rand(shape, dtype=torch.double, generator=generator)
        for shape in [(n, 4), (10 * nx, 2), (ns, 2), (nc, 2), (nc, 2)]
    )
    x1, x2, s1, s2 = X.split(1, dim=1)
    Y = (5 * x1 + 2 * s1).sin() + (4 * x2 * s2).cos()
    model = SingleTaskGP(X, Y, torch.full_like(Y, 2e-6), covar_module=MaternKernel(ard_num_dims=4))
    model.covar_module.lengthscale = 0.6
    means = [model.posterior(points).mean for points in problem.points(pool, scenarios)]
    distance = torch.stack(means).quantile(1 - problem.alpha, dim=1).abs().flatten()
    designs = pool[distance.topk(nx, largest=False).indices]
    near_designs = designs[torch.arange(nc) % nx] + (offsets - 0.5) / 10
    return Workload(
        model, problem, designs, scenarios, torch.cat([near_designs.clamp(0, 1), loads], 1)
    )


@torch.no_grad()
def plain_pass(work: Workload, num_paths: int = 100, num_fantasies: int = 10) -> Tensor:
    """The expected reduction of ∫ p(1 - p) for each candidate of the workload."""
    grid = work.problem.points(work.designs, work.scenarios)
    nx, ns, _ = grid.shape
    posterior: Any = work.model.posterior(torch.cat([grid.flatten(0, 1), work.candidates]))
    joint = posterior.distribution
    covariance = joint.covariance_matrix
    covariance.diagonal().add_(1e-8 * covariance.diagonal().max())
    generator = torch.Generator().manual_seed(0)
    white = torch.randn(len(covariance), num_paths, dtype=torch.double, generator=generator)
    on_grid, at_candidates = (torch.linalg.cholesky(covariance) @ white).tensor_split([nx * ns])
    paths = (on_grid + joint.mean[: nx * ns, None]).view(nx, ns, num_paths)
    nodes, weights = np.polynomial.hermite_e.hermegauss(num_fantasies)
    weight = torch.tensor(weights / weights.sum())

    gains = torch.empty(len(at_candidates), dtype=torch.double)
    for i, drawn in enumerate(at_candidates):
        row = covariance[nx * ns + i]
        variance = row[nx * ns + i]
        kriging = (row[: nx * ns] / variance).view(nx, ns, 1)
        p = torch.empty(num_fantasies, nx, dtype=torch.double)
        for k, node in enumerate(nodes):
            updated = paths + kriging * (node * variance.sqrt() - drawn)
            reliability = (updated >= 0).sum(1).double() / ns
            p[k] = (reliability >= work.problem.alpha).double().mean(1)
        gains[i] = (weight @ (p - weight @ p).square()).mean()
    return gains


def seconds(**size: int) -> float:
    """One yardstick: the least user CPU time of three plain passes on one thread.

    Keywords of `workload` give the same measure at another size.
    """
    torch.set_num_threads(1)
    work, stamps = workload(**size), []
    for _ in range(3):
        start = os.times().user
        plain_pass(work)
        stamps.append(os.times().user - start)
    return min(stamps)
