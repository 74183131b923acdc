import pytest
import torch
from scipy import stats
from torch import distributions as td

from botorch_rbi.calibration.priors import Priors


@pytest.mark.parametrize("score", [-2.0, 0.3, 2.0])
def test_one_parameter_set_gets_the_quantiles_of_every_kind_of_prior(score):
    twins = [stats.poisson(4), stats.randint(1, 7), stats.expon(scale=0.5), stats.norm(1, 2)]
    given = [*twins[:2], td.Exponential(2.0), stats.Normal(mu=1, sigma=2)]
    values = Priors(dict(zip("abcd", given, strict=True))).from_normal(torch.full((1, 4), score))
    expected = [twin.ppf(stats.norm.cdf(score)) for twin in twins]
    assert values[0].tolist() == pytest.approx(expected, rel=1e-5)
