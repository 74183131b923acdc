"""Results that an engineer could not sign if they were wrong, each against its exact answer."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch.special import ndtr, ndtri

from benchmarks.calibration import trust
from benchmarks.calibration.harder import HARDER, RUN_OUT, life_density
from benchmarks.calibration.problems import quietly_calibrate
from botorch_rbi.calibration import calibrate, independent_inputs
from botorch_rbi.calibration.examples import uniform_priors
from botorch_rbi.calibration.refinement import disagreement

PRIORS = uniform_priors(mean=(-5, 5), sd=(0.01, 3))
NORMAL = independent_inputs({"y": ("normal", "mean", "sd")}, PRIORS)


def even_sample(law, n):
    return law.ppf((np.arange(n) + 0.5) / n)


def widths(samples):
    return samples.quantile(0.95, dim=0) - samples.quantile(0.05, dim=0)


def test_wide_priors_keep_both_modes_and_the_summary_lists_them():
    posterior = trust.with_wide_priors(20, seed=0)
    (weight, first), (_, second) = posterior.modes()
    assert posterior.converged
    assert weight == pytest.approx(0.76, abs=0.1)
    assert first.samples.mean(0)[:3].tolist() == pytest.approx([4, 5, 6], abs=0.1)
    assert second.samples.mean(0)[:3].tolist() == pytest.approx([9.75, 0.69, 6.12], abs=0.1)
    assert f"mode 1 of 2, with probability {weight:.2f}" in posterior.summary()


def test_populations_that_disagree_are_a_failure():
    scores = torch.randn(2, 600, 2, generator=torch.Generator().manual_seed(0))
    first, second = scores
    assert disagreement(first, second, ["a", "b"]) is None
    second[:300, 1] += 10
    assert "disagree about 'b'" in disagreement(first, second, ["a", "b"])


def test_more_modes_than_the_search_can_find_are_not_converged():
    posterior = quietly_calibrate(
        lambda theta, u: ((150 * theta) % 1 - 0.5).norm(dim=-1, keepdim=True) + 0.05 * ndtri(u.T),
        even_sample(stats.norm(0, 0.05), 30),
        uniform_priors(a=(0, 0.04), b=(0, 0.04), c=(0, 0.04)),
        num_uniforms=1,
        num_simulations=32,
        num_particles=60,
    )
    assert not posterior.converged


def test_two_breaks_among_run_outs_rule_out_that_hardly_any_break():
    priors = uniform_priors(mu=(12, 20), sigma=(0.1, 3))
    lives = torch.tensor([4e6, 7e6, *[RUN_OUT] * 18]).double()
    posterior = calibrate(
        independent_inputs({"log_life": ("normal", "mu", "sigma")}, priors),
        lives,
        priors,
        response=lambda x: x.exp().clamp_max(RUN_OUT),
        progress=False,
    )
    grid = torch.cartesian_prod(torch.linspace(12, 20, 200), torch.linspace(0.1, 3, 200)).double()
    exact = life_density(*grid.split(1, dim=-1), lives).sum(-1).softmax(0)
    ours, on_grid = (
        ndtr((math.log(RUN_OUT) - x[:, 0]) / x[:, 1]) for x in (posterior.samples, grid)
    )
    assert (ours < 1e-3).double().mean() < 0.005
    assert ours.mean() == pytest.approx(float(exact @ on_grid), rel=0.15)


def test_an_edge_never_lies_inside_the_observations():
    problem = HARDER["uniform"]
    observed, (low, high) = problem.observe(0), problem.calibrate(0).samples.T
    assert low.max() < observed.min() + 0.005
    assert high.min() > observed.max() - 0.005


def test_the_summary_names_a_row_that_the_model_cannot_produce():
    posterior = trust.fit_normal(np.insert(even_sample(stats.norm, 49), 7, 20))
    assert posterior.outliers == (7,)
    assert "cannot produce row 7 (20)" in posterior.summary()


def test_a_row_that_no_parameter_can_produce_is_named_and_the_others_count():
    priors = uniform_priors(p=(0, 1))
    observed = [*[0.0] * 20, 0.5, *[1.0] * 20]
    posterior = quietly_calibrate(lambda p, u: p > u.T, observed, priors, num_uniforms=1)
    assert posterior.outliers == (20,)
    assert posterior.samples.mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("law", "n", "flagged"),
    [(stats.gumbel_r, 70, True), (stats.t(3), 100, True), (stats.norm, 100, False)],
)
def test_the_check_sees_skew_and_heavy_tails(law, n, flagged):
    assert (trust.fit_normal(even_sample(law, n)).fit_p_value < 0.05) == flagged


def test_a_wrong_dependence_on_the_condition_is_flagged():
    c = np.linspace(0, 1, 40)
    observed = 4 * (c - 0.5) ** 2 + np.random.default_rng(0).normal(0, 0.2, 40)
    posterior = quietly_calibrate(
        NORMAL, observed, PRIORS, response=lambda x: x[:, 0], conditions=c
    )
    assert posterior.fit_p_value < 0.05


@pytest.mark.parametrize("fails", [lambda y, u: u.T > 0.96, lambda y, u: y > 2.875])
def test_a_simulator_that_fails_in_its_top_tail_does_not_bias_the_result(fails):
    def simulator(theta, u):
        y = theta[:, :1] + theta[:, 1:] * ndtri(u.T)
        return y.where(~fails(y, u), torch.nan)

    observed = even_sample(stats.norm(2, 0.5), 200)
    posterior = calibrate(simulator, observed, PRIORS, num_uniforms=1, progress=False)
    assert posterior.samples.mean(0).tolist() == pytest.approx([2, 0.503], abs=0.008)


def test_a_result_that_hangs_on_failed_rows_is_not_converged():
    def response(x):
        return (2 * x).exp().where(x < 2.7, torch.nan)

    observed = np.exp(2 * even_sample(stats.norm(2, 0.5), 200))
    posterior = quietly_calibrate(NORMAL, observed, PRIORS, response=response, num_particles=100)
    assert "of the simulated rows fail" in posterior.failure


def test_measured_inputs_are_matched_by_name():
    priors = uniform_priors(mean_a=(0, 10), mean_b=(0, 10))
    inputs = independent_inputs({n: ("normal", f"mean_{n}", 1) for n in "ab"}, priors)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"b": rng.normal(7, 1, 30), "a": rng.normal(2, 1, 30)})
    posterior = calibrate(inputs, table, priors, progress=False)
    assert posterior.samples.mean(0).tolist() == pytest.approx(table.mean()[["a", "b"]], abs=0.05)
    with pytest.raises(ValueError, match=r"names \['b', 'A'\]"):
        calibrate(inputs, table.rename(columns={"a": "A"}), priors, progress=False)


@pytest.mark.parametrize(
    ("name", "widest"),
    [
        ("normal9", 1.3),
        ("A8", 1.6),
        ("clusters", 1.5),
        ("sine", 1.5),
        ("fatigue", 1.5),
        ("gaps", 1.5),
    ],
)
def test_no_information_is_wasted(name, widest):
    posterior, exact = HARDER[name].calibrate(seed=100), HARDER[name].exact_posterior(seed=100)
    assert posterior.converged
    assert 0.9 < (widths(posterior.samples) / widths(exact)).quantile(0.5) < widest
    assert ((posterior.samples.mean(0) - exact.mean(0)).abs() < 0.5 * exact.std(0)).all()


def test_predictions_follow_the_conditions():
    posterior = HARDER["decay"].calibrate(seed=100, conditions={"t": np.linspace(0.2, 10, 40)})
    at_two = posterior.sample_outputs(500, conditions={"t": 2.0})
    assert at_two.mean() == pytest.approx(2 * math.exp(-0.8), abs=0.04)
    assert posterior.sample_outputs(40) == pytest.approx(posterior.observed, abs=0.3)
