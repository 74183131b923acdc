import pytest
import torch
from scipy import stats

from botorch_rbi.calibration import calibrate, independent_inputs

LEVELS = (torch.arange(20_000).double()[:, None] + 0.5) / 20_000


def draws(family, *arguments, levels=LEVELS):
    names = [f"p{i}" for i in range(len(arguments))]
    theta = torch.tensor([arguments], dtype=torch.double)
    return independent_inputs({"x": (family, *names)}, names)(theta, levels)[0, :, 0]


@pytest.mark.parametrize("family", ["normal", "lognormal", "gumbel", "gamma", "beta"])
def test_families_have_the_mean_and_sd_that_they_are_given(family):
    values = draws(family, 0.6, 0.15)
    assert (values.mean(), values.std()) == pytest.approx((0.6, 0.15), rel=2e-3)


@pytest.mark.parametrize(
    ("specification", "law"),
    [
        (("beta", 0.4, 0.2), stats.beta(2, 3)),
        (("beta", 0.5, 0.125**0.5), stats.beta(0.5, 0.5)),
        (("gamma", 2.0, 1.0), stats.gamma(4, scale=0.5)),
        (("weibull", 1.5, 2.0), stats.weibull_min(1.5, scale=2)),
        (("uniform", 1.0, 3.0), stats.uniform(1, 2)),
        ((stats.t, 3.0, 1.0, 2.0), stats.t(3, 1, 2)),
    ],
)
def test_quantiles_equal_those_of_scipy(specification, law):
    levels = LEVELS[::41]
    expected = law.ppf(levels[:, 0].numpy())
    assert draws(*specification, levels=levels).numpy() == pytest.approx(
        expected, abs=2e-3 * law.std()
    )


def test_numbers_and_parameters_mix():
    laws = {"a": ("constant", "c"), "b": ("uniform", 0, 2), "c": stats.norm(3, 1)}
    values = independent_inputs(laws, ["c"])(
        torch.tensor([[5.0], [6.0]]), torch.tensor([[0.1, 0.25, 0.5]])
    )
    assert values.tolist() == [[[5, 0.5, 3]], [[6, 0.5, 3]]]


@pytest.mark.parametrize(
    ("specification", "message"),
    [
        (("gauss", "m", 1), "family 'gauss'"),
        (("normal", "m"), "takes"),
        (("normal", "m", "s"), "uses 's'"),
        (("normal", 0, 1), r"No input uses .*'m'"),
        ("normal", "must be a tuple"),
    ],
)
def test_mistakes_are_named(specification, message):
    with pytest.raises((TypeError, ValueError), match=message):
        independent_inputs({"x": specification}, ["m"])


def test_priors_in_another_order_are_refused():
    inputs = independent_inputs({"x": ("normal", "m", "s")}, ["m", "s"])
    with pytest.raises(ValueError, match="another order"):
        calibrate(inputs, [1, 2, 3], {"s": stats.uniform(), "m": stats.uniform()})


@pytest.mark.parametrize(
    ("specification", "message"),
    [
        (("normal", 0, "s"), "prior of 's'.* sd of the input 'x'"),
        (("weibull", "s", 1), "prior of 's'.* shape"),
        (("uniform", 0, "s"), "'s'.* not valid .* 'x'"),
        ((stats.norm, 0, "s"), "'s'.* not valid .* 'x'"),
    ],
)
def test_a_prior_that_is_never_valid_is_named(specification, message):
    priors = {"s": stats.uniform(-1, 1)}
    with pytest.raises(ValueError, match=message):
        calibrate(independent_inputs({"x": specification}, priors), [1, 2, 3], priors)


def test_the_negative_part_of_a_prior_on_an_sd_is_ruled_out():
    priors = {"s": stats.norm(0, 1)}
    inputs = independent_inputs({"x": ("normal", 0, "s")}, priors)
    observed = stats.norm(0, 0.5).ppf(LEVELS[500::1000])
    assert calibrate(inputs, observed, priors, progress=False).samples.min() > 0
