import numpy as np
import pytest
import torch
from scipy import stats
from torch import distributions as td

from botorch_rbi.problem.distributions import Marginal

Z = torch.linspace(-2.2, 2.2, 9, dtype=torch.double)


@pytest.mark.parametrize(
    ("given", "twin"),
    [
        (stats.Normal(mu=1, sigma=2), stats.norm(1, 2)),
        (td.Normal(1.0, 2.0), stats.norm(1, 2)),
        (td.Beta(2.0, 5.0), stats.beta(2, 5)),
        (td.Gamma(3.0, 2.0), stats.gamma(3, scale=0.5)),
        (td.LogNormal(1.0, 0.5), stats.lognorm(0.5, scale=np.e)),
        (td.Exponential(2.0), stats.expon(scale=0.5)),
        (td.Laplace(1.0, 2.0), stats.laplace(1, 2)),
        (td.Binomial(6, torch.tensor(0.3)), stats.binom(6, 0.3)),
        (td.InverseGamma(8.0, 1.0), stats.invgamma(8)),
    ],
)
def test_each_kind_of_distribution_agrees_with_frozen_scipy(given, twin):
    marginal = Marginal(given, "s")
    x = twin.ppf(stats.norm.cdf(Z))
    np.testing.assert_allclose(marginal.from_normal(Z), x, rtol=0.01, atol=1e-6)
    np.testing.assert_allclose(marginal.cdf(torch.tensor(x)), twin.cdf(x), atol=0.005)
    np.testing.assert_allclose([marginal.mean, marginal.sd], [twin.mean(), twin.std()], rtol=0.02)
    assert marginal.cdf(torch.tensor([-1e3, 1e9])).tolist() == pytest.approx([0, 1])


def test_both_tails_are_precise():
    z = torch.tensor([-8.0, 8.0], dtype=torch.double)
    torch.testing.assert_close(Marginal(stats.norm(), "s").from_normal(z), z)


@pytest.mark.parametrize(
    "bad", [3.0, stats.beta, stats.norm(0, -1), stats.norm([0, 1], 1), td.Normal(torch.zeros(2), 1)]
)
def test_a_bad_distribution_is_named(bad):
    with pytest.raises((TypeError, ValueError), match="'load'"):
        Marginal(bad, "load")
