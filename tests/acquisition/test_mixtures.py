"""Fully Bayesian and ensemble models, against brute force on BoTorch's own posterior."""

from unittest import mock

import numpy as np
import pytest
import torch
from botorch.models import fully_bayesian
from botorch.models.map_saas import EnsembleMapSaasSingleTaskGP
from botorch.models.transforms import Normalize, Standardize
from torch.distributions import MultivariateNormal

from botorch_rbi import SetEstimate, Straddle, qExcursionSUR, qReliabilitySUR
from botorch_rbi._utils.sampling import normals, uniforms
from tests.models import grid, unit_problem, wave
from tests.reference import points_of

X, PROBLEM, SCENARIOS = uniforms(9, 2, seed=3), unit_problem(), grid(10)
DESIGNS = torch.tensor([[0.3], [0.45], [0.97]]).double()
CANDIDATES = torch.tensor([[0.35, 0.7], [0.5, 0.4], [0.95, 0.3], [0.02, 0.85]]).double()[:, None]
LENGTHS = torch.tensor([[0.15, 0.3], [0.5, 0.5], [0.4, 3.0]]).double()


def saas():
    transforms = {"outcome_transform": Standardize(1), "input_transform": Normalize(2)}
    # JAX would only draw the hyperparameters, which are given here.
    with mock.patch.multiple(fully_bayesian, _HAS_JAX=True, jnp=np, create=True):
        model = fully_bayesian.SaasFullyBayesianSingleTaskGP(X, wave(X), **transforms)
    samples = {
        "lengthscale": LENGTHS[:, None],
        "noise": torch.tensor([[1e-3], [1e-3], [0.05]]).double(),
    }
    samples |= {
        "outputscale": torch.tensor([1.0, 2, 0.7]).double(),
        "mean": torch.tensor([0.0, 0.5, -0.5]).double(),
    }
    model.mean_module, model.covar_module, model.likelihood, _ = model.pyro_model.load_mcmc_samples(
        samples
    )
    return model.eval()


def ensemble():
    with torch.random.fork_rng():
        model = EnsembleMapSaasSingleTaskGP(X, wave(X), num_taus=3)
    model.covar_module.base_kernel.lengthscale = LENGTHS[:, None]
    return model.eval()


@torch.no_grad()
def brute_force(model, batch, points, summarise, count=1500):
    """Var E[summarise(holds) | y], for y drawn from the mixture at `batch`."""
    joint = model.posterior(torch.cat([points, batch])).distribution
    seen, n = model.posterior(batch, observation_noise=True).distribution, len(points)
    root = torch.linalg.cholesky(seen.covariance_matrix)
    y = (seen.mean[:, None] + normals(128, len(batch), 0) @ root.mT).flatten(0, 1)
    belief = MultivariateNormal(seen.mean, scale_tril=root).log_prob(y[:, None]).softmax(-1)
    cross = joint.covariance_matrix[:, n:, :n]
    kriging = torch.cholesky_solve(cross, root)
    left = joint.covariance_matrix[:, :n, :n] - cross.mT @ kriging + 1e-9 * torch.eye(n)
    paths = joint.mean[:, None, :n] + normals(count, n, 1) @ torch.linalg.cholesky(left).mT
    moves = (y[:, :, None].movedim(2, 1) - seen.mean)[:, :, None] @ kriging
    p = torch.stack(
        [
            w @ summarise(paths + m >= -0.4).double().mean(1)
            for w, m in zip(belief, moves, strict=True)
        ]
    )
    return p.var(0, correction=0).mean()


@pytest.mark.parametrize("make", [saas, ensemble])
def test_the_estimate_is_that_of_the_mixture(make):
    model, taus = make(), []
    for design in DESIGNS:
        law = model.posterior(points_of(design, grid(101))).distribution
        root = torch.linalg.cholesky(law.covariance_matrix + 1e-9 * torch.eye(101))
        paths = law.mean[:, None] + normals(2048, 101, 0) @ root.mT
        taus.append((paths >= -0.4).double().mean(-1).flatten().detach())
    tau, estimate = torch.stack(taus), SetEstimate(model, PROBLEM)
    torch.testing.assert_close(
        estimate.probability(DESIGNS), (tau >= 0.7).double().mean(1), rtol=0, atol=0.04
    )
    ends = tau.quantile(torch.tensor([0.1, 0.9]).double(), dim=1)
    torch.testing.assert_close(
        torch.stack(estimate.reliability_interval(DESIGNS, 0.8)), ends, rtol=0, atol=0.06
    )


@pytest.mark.parametrize(("make", "pending"), [(saas, 0), (saas, 1), (ensemble, 0)])
def test_both_sur_criteria_are_those_of_the_mixture(make, pending):
    model, X_pending = make(), CANDIDATES[3, :pending]
    points = torch.cat([points_of(design, SCENARIOS) for design in DESIGNS])
    options = {"design_points": DESIGNS, "scenarios": SCENARIOS, "X_pending": X_pending}
    criteria = [
        (qExcursionSUR(model, PROBLEM, **options), lambda holds: holds),
        (
            qReliabilitySUR(model, PROBLEM, num_paths=3000, num_fantasies=128, **options),
            lambda holds: holds.unflatten(-1, (3, 10)).sum(-1) >= 7,
        ),
    ]
    for criterion, summarise in criteria:
        batches = [torch.cat([X_pending, candidate]) for candidate in CANDIDATES[:3]]
        expected = torch.stack([brute_force(model, b, points, summarise) for b in batches])
        torch.testing.assert_close(
            criterion(CANDIDATES[:3]), expected, rtol=0, atol=0.08 * float(expected.max())
        )


def test_the_straddle_takes_the_mixtures_mean_and_spread():
    model = saas()
    posterior = model.posterior(CANDIDATES[:, 0])
    straddle = 1.96 * posterior.mixture_variance.sqrt() - (posterior.mixture_mean + 0.4).abs()
    expected = straddle[:, 0].detach() / wave(X).std(correction=0)
    torch.testing.assert_close(Straddle(model, PROBLEM)(CANDIDATES), expected, rtol=0, atol=1e-3)


def test_with_its_own_designs_the_criterion_has_gradients():
    candidates = CANDIDATES.clone().requires_grad_()
    values = qReliabilitySUR(saas(), PROBLEM)(candidates)
    slopes = torch.autograd.grad(values.sum(), candidates)[0]
    assert (values > 0).all() and slopes.isfinite().all() and slopes.abs().sum(-1).all()
