import pytest
import torch

from botorch_rbi import fit_surrogate
from botorch_rbi._utils.sampling import normals, uniforms
from tests.models import unit_problem, wave

X, TEST = uniforms(60, 2, seed=0), uniforms(256, 2, seed=1)
NOISE = 0.1 * torch.randn(63, 1, dtype=torch.double, generator=torch.Generator().manual_seed(0))


def rippled(X):
    return wave(X) + 0.14 * (90 * X[:, :1] + 70 * X[:, 1:]).sin()


def with_repeats(step):
    return torch.cat([X, X[:3] + step])


def test_what_only_looks_like_noise_counts_as_doubt():
    model = fit_surrogate(X, rippled(X), unit_problem())
    posterior = model.posterior(TEST)
    assert model.noise_variance == 0
    assert model.unconfirmed_variance**0.5 == pytest.approx(0.1, rel=0.35)
    errors = (posterior.mean - rippled(TEST)) / posterior.variance.sqrt()
    assert 0.5 < errors.std() < 1.2


def test_unconfirmed_noise_does_not_spoil_the_mean():
    points = TEST[:63]
    model = fit_surrogate(points, wave(points) + NOISE, unit_problem())
    assert model.unconfirmed_variance**0.5 == pytest.approx(0.1, rel=0.3)
    assert (model.posterior(X).mean - wave(X)).std() < 0.8 * NOISE.std()


@pytest.mark.parametrize("step", [0.0, 3e-4], ids=["random", "jitter"])
def test_repeats_that_differ_confirm_noise(step):
    points = with_repeats(step)
    model = fit_surrogate(points, wave(points) + NOISE, unit_problem())
    assert model.noise_variance**0.5 == pytest.approx(0.1, rel=0.3)
    assert model.unconfirmed_variance == 0
    assert (model.posterior(X).mean - wave(X)).std() < 0.8 * NOISE.std()


@pytest.mark.parametrize("step", [0.0, 3e-4])
def test_repeats_that_agree_confirm_next_to_nothing(step):
    points = with_repeats(step)
    assert fit_surrogate(points, rippled(points), unit_problem()).noise_variance ** 0.5 < 0.02


@pytest.mark.parametrize("given", [False, True])
def test_observation_noise_adds_its_physical_variance_under_a_curved_warp(given):
    Y = (2 * wave(X[:30])).exp() + 0.1 * normals(30, 1, seed=2) / 10
    model = fit_surrogate(X[:30], Y, unit_problem({"f": (1, None)}), Yvar=torch.full_like(Y, 1e-4))
    assert model.outcome_transform.curved
    noise = torch.full_like(TEST[:, :1], 0.5) if given else True
    added = model.posterior(TEST, observation_noise=noise).variance - model.posterior(TEST).variance
    torch.testing.assert_close(
        added, torch.full_like(added, 0.5 if given else 1e-4), rtol=0.01, atol=0
    )
