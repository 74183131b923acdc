import math
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch.special import ndtri

from benchmarks.calibration.problems import PROBLEMS
from botorch_rbi.calibration import CalibrationWarning, calibrate
from botorch_rbi.calibration.examples import uniform_priors
from botorch_rbi.calibration.run import CHUNK_ROWS

PRIORS = uniform_priors(mean=(-5, 5), sd=(0.01, 3))
DATA = np.random.default_rng(0).normal(2, 0.5, 100)


def normal(theta, u):
    return theta[:, :1] + theta[:, 1:2] * ndtri(u[:, 0])


def fit(simulator=normal, observed=DATA, priors=PRIORS, **options):
    return calibrate(
        simulator, observed, priors, **{"num_uniforms": 1, "progress": False, **options}
    )


def fit_example(example, observed, **options):
    return fit(example.inputs, observed, example.priors, **example.options, **options)


def assert_fits_a_normal(posterior, mean=None, sd=None):
    mean, sd = mean or DATA.mean(), sd or DATA.std()
    errors = np.array([sd / 10, sd / math.sqrt(200)])
    assert (np.abs(posterior.samples.mean(0).numpy()[:2] - [mean, sd]) < errors).all()
    assert posterior.samples.std(0).numpy()[:2] / errors == pytest.approx(1.2, abs=0.3)


@pytest.mark.parametrize("name", "ABCDG")
def test_the_posterior_is_close_to_the_exact_one(name):
    problem = PROBLEMS[name]
    exact = problem.exact_posterior(seed=100)
    posterior = fit_example(problem.example, problem.example.observe(problem.size, seed=100))
    assert posterior.converged
    assert posterior.num_parameter_sets <= 18_000
    assert ((posterior.samples.mean(0) - exact.mean(0)) / exact.std(0)).square().mean() < 0.9**2
    assert 0.95 < (posterior.samples.std(0) / exact.std(0)).median() < 1.5


def test_a_wrong_model_warns_and_the_summary_says_so():
    with pytest.warns(CalibrationWarning, match="POOR FIT"):
        posterior = fit(observed=PROBLEMS["B"].example.observe(100))
    assert posterior.fit_p_value < 0.05
    assert "does not fit" in posterior.summary()


def test_a_second_mode_in_a_hidden_input_is_flagged():
    example = PROBLEMS["A"].example
    stiffness = example.draw_inputs(100)
    stiffness[:, 0] = 4 + (stiffness[:, 0] - 4) / 3 + 0.28 * (-1) ** torch.arange(100)
    with pytest.warns(CalibrationWarning, match="POOR FIT"):
        fit_example(example, example.response(stiffness), num_simulations=500)


def test_priors_a_hundred_times_too_wide_give_the_same_answer():
    assert_fits_a_normal(fit(priors=uniform_priors(mean=(-500, 500), sd=(0.01, 300))))


def test_two_equally_good_modes_are_both_kept():
    posterior = fit(lambda theta, u: normal(theta.abs(), u))
    assert (posterior.samples[:, 0] > 0).double().mean() == pytest.approx(0.5, abs=0.12)


def test_failures_over_most_of_the_prior_and_in_a_few_rows_are_counted():
    failures = []

    def fragile(theta, u):
        y = normal(theta, u)
        y[theta[:, 0] < 1.5] = torch.nan
        y[:, u[:, 1] > 0.98] = torch.inf
        failures.append(int((~y.isfinite()).sum()))
        return y

    posterior = fit(fragile, num_uniforms=2)
    assert_fits_a_normal(posterior)
    assert posterior.num_failed_calls == sum(failures)
    assert f"{sum(failures):,} calls failed" in posterior.summary()


def test_a_simulator_that_always_fails_is_a_clear_error():
    with pytest.raises(RuntimeError, match="NaN nearly everywhere"):
        fit(lambda theta, u: normal(theta, u) * torch.nan, num_simulations=10)


def test_a_run_stopped_by_its_cap_never_passes_as_converged():
    rows = []

    def counted(inputs):
        rows.append(len(inputs))
        return inputs

    needed = fit(response=counted).num_calls
    assert sum(rows) == needed
    assert max(rows) <= CHUNK_ROWS
    for cap in (needed // 10, needed // 2, needed - 1):
        rows.clear()
        with pytest.warns(CalibrationWarning, match="max_calls"):
            posterior = fit(response=counted, max_calls=cap)
        assert sum(rows) == posterior.num_calls <= cap
        assert not posterior.converged
        assert math.isnan(posterior.fit_p_value)
        assert "NOT CONVERGED" in posterior.summary()


def test_measurement_noise_is_not_taken_for_scatter():
    posterior = fit(noise=0.3)
    assert posterior.samples[:, 1].mean() == pytest.approx(math.sqrt(DATA.var() - 0.09), abs=0.04)
    assert posterior.sample_outputs(2000).std() == pytest.approx(DATA.std(), rel=0.08)


def test_coarsely_rounded_measurements_neither_mislead_nor_fail_the_check():
    posterior = fit(observed=(2 * DATA).round() / 2)
    assert posterior.samples[:, 1].mean() == pytest.approx(DATA.std(), abs=0.04)


@pytest.mark.parametrize("successes", [0, 7, 50])
def test_a_binary_output_gives_the_beta_posterior(successes):
    observed = np.arange(100) < successes
    posterior = fit(lambda theta, u: u[:, 0] < theta, observed, {"p": stats.uniform()})
    exact = stats.beta(1 + successes, 101 - successes)
    assert posterior.interval()[:, 0].numpy() == pytest.approx(
        exact.interval(0.9), abs=0.8 * exact.std()
    )


def test_more_outputs_than_observations_work():
    gains = torch.linspace(1, 2, 12).double()
    observed = DATA[:10, None] * gains.numpy() + np.random.default_rng(1).normal(0, 0.01, (10, 12))
    posterior = fit(
        observed=observed, response=lambda x: x * gains, noise=0.01, num_simulations=200
    )
    assert posterior.samples[:, 0].mean() == pytest.approx(DATA[:10].mean(), abs=0.15)


def test_numpy_functions_torch_priors_and_data_frames_are_accepted():
    def simulator(theta, u):
        theta, u = theta.numpy(), u.numpy()
        return theta[:, :1] + theta[:, 1:] * stats.norm.ppf(u[:, 0])

    priors = {"mean": torch.distributions.Normal(0.0, 5.0), "sd": stats.Uniform(a=0.01, b=3)}
    posterior = fit(
        simulator,
        pd.DataFrame({"a": np.exp(DATA), "b": DATA**2}),
        priors,
        response=lambda x: {"b": x[:, 0] ** 2, "a": np.exp(x.numpy()[:, 0])},
    )
    assert_fits_a_normal(posterior)


def test_a_seed_fixes_the_result_and_global_state_is_left_alone():
    state = torch.get_rng_state(), np.random.get_state()[1].copy()
    first, again, other = (fit(seed=seed, num_simulations=100).samples for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state[0], torch.get_rng_state())
    assert (state[1] == np.random.get_state()[1]).all()


def test_progress_projects_the_solves_from_the_start(capsys):
    posterior = fit(progress=True)
    projected = re.search(r"0.00 of about ([\d.]+)M solves", capsys.readouterr().err)
    assert 0.5 < 1e6 * float(projected[1]) / posterior.num_calls < 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observed": np.r_[DATA[:4], np.inf]}, "row 4"),
        ({"observed": [1.0, 2.0, np.nan]}, "at least 3 measurements"),
        ({"observed": {"a": DATA, "b": DATA * np.nan}}, "'b' of `observed` is empty"),
        ({"conditions": DATA}, "go to the `response`"),
        ({"conditions": DATA[:5], "response": abs}, "one row for each of the 100"),
        ({"conditions": {"T": DATA * np.nan}, "response": abs}, "'T' is nan in row 0"),
        ({"num_particles": 10**9}, "`num_particles` must be at most"),
        ({"num_simulations": 10**9}, "`num_simulations`"),
        ({"observed": DATA[None]}, "at least 3 measurements"),
        ({"observed": DATA.reshape(50, 2)}, "returns 1 outputs, but `observed` has 2"),
        ({"priors": [stats.norm()]}, "`priors`"),
        ({"priors": {"mean": (0, 1)}}, "'mean'"),
        ({"num_uniforms": None}, "`num_uniforms`"),
        ({"noise": -1}, "`noise`"),
        ({"noise": [1, 1]}, "`noise`"),
        ({"max_calls": 150}, "Emulator"),
        ({"num_particles": 5}, "`num_particles`"),
        ({"simulator": lambda theta, u: u}, "`simulator` must return"),
        ({"response": lambda x: x.T}, "`response` must return"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(**arguments)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_work_follows_the_device_of_the_data():
    posterior = fit(observed=torch.tensor(DATA).cuda(), noise=0.01)
    assert posterior.samples.is_cuda
    assert posterior.sample_outputs(10).is_cuda
    assert posterior.samples[:, 0].mean().item() == pytest.approx(DATA.mean(), abs=0.05)
    assert "passed" in posterior.summary()
