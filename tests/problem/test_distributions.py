import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch import distributions as td

from botorch_rbi import Problem
from botorch_rbi.problem.distributions import Marginal

Z = torch.linspace(-2.2, 2.2, 9, dtype=torch.double)


@pytest.mark.parametrize(
    ("law", "twin"),
    [
        (stats.Normal(mu=1, sigma=2), stats.norm(1, 2)),
        (stats.truncate(stats.Normal(mu=1, sigma=2), 0, 3), stats.truncnorm(-0.5, 1, 1, 2)),
        (stats.truncate(stats.Normal(), lb=0), stats.halfnorm()),
        (stats.exp(stats.Normal(mu=1, sigma=0.5)), stats.lognorm(0.5, scale=np.e)),
        (stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=1, b=2)]), stats.uniform(0, 2)),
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
def test_each_kind_of_distribution_agrees_with_frozen_scipy(law, twin):
    marginal = Marginal(law, "s")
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


def scenarios(law):
    problem = Problem({"x": (0, 1)}, {"s": law}, {"y": (0, None)}, 0.9)
    assert "mean" in str(problem)
    values, weights = problem.all_scenarios(most=4096)
    assert set(problem.box.axes[1].levels.tolist()) <= set(values[:, 0].tolist())
    return values[:, 0].numpy(), weights.numpy()


@given(st.floats(-100, 100), st.sampled_from([5, 3000]))
def test_a_shifted_discrete_law_keeps_its_weights(loc, count):
    for law in (stats.randint(0, count, loc=loc), stats.randint(0, count, loc)):
        values, weights = scenarios(law)
        np.testing.assert_allclose(values, loc + np.arange(count), atol=1e-12)
        np.testing.assert_allclose(weights, 1 / count)
    listed = stats.rv_discrete(values=([0.1, 0.25, 7], [0.2, 0.3, 0.5]))
    np.testing.assert_allclose(scenarios(listed(loc=loc))[1], [0.2, 0.3, 0.5])
    weights = scenarios(stats.poisson(mu=3, loc=loc))[1]
    np.testing.assert_allclose(weights, stats.poisson.pmf(range(len(weights)), 3), atol=1e-11)


def test_a_rare_value_is_a_scenario():
    np.testing.assert_allclose(scenarios(stats.bernoulli(1e-5))[1], [1 - 1e-5, 1e-5])


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs scipy 1.16")
def test_new_style_discrete_laws_keep_their_weights():
    for law, twin in [
        (stats.Binomial(n=5, p=0.3), stats.binom(5, 0.3)),
        (stats.make_distribution(stats.poisson)(mu=3), stats.poisson(3)),
    ]:
        values, weights = scenarios(law)
        np.testing.assert_allclose(weights, twin.pmf(values), atol=1e-11)
