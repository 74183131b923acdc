import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch.special import ndtri

from botorch_rbi.calibration import (
    CalibrationWarning,
    calibrate,
    euclidean_distance,
    rejection_abc,
    tempered_abc,
    two_step_abc,
)
from botorch_rbi.calibration.examples import nasa_2014, nasa_stand_in, spring_mass

# The simulated mean is θ and the observed one 1, so that the Euclidean distance is |θ − 1|.
SHIFT = (lambda theta, u: theta + 0.01 * ndtri(u[:, 0]), [0.0, 1.0, 2.0])
QUICK = {"num_uniforms": 1, "num_simulations": 16, "progress": False}
WIDE = {"theta": stats.uniform(-4, 10)}


def test_tempering_gives_the_exact_gaussian_posterior():
    priors = {"theta": stats.norm(0, 1)}
    posterior = tempered_abc(*SHIFT, priors, distance=euclidean_distance, epsilon=0.5, **QUICK)
    assert posterior.samples.mean() == pytest.approx(8 / 9, abs=0.04)
    assert posterior.samples.std() == pytest.approx(1 / 3, rel=0.08)


def test_tempering_does_not_thin_out_at_a_bound():
    priors = {"theta": stats.uniform(1, 5)}
    posterior = tempered_abc(
        *SHIFT, priors, distance=euclidean_distance, epsilon=0.1, num_particles=2000, **QUICK
    )
    exact = stats.halfnorm(1, 0.1 / math.sqrt(2))
    assert stats.kstest(posterior.samples[:, 0].numpy(), exact.cdf).statistic < 0.03


def test_rejection_keeps_what_lies_within_epsilon():
    def distance(observed, simulated):
        return np.abs(simulated.numpy().mean((1, 2)) - observed.numpy().mean())

    posterior = rejection_abc(*SHIFT, WIDE, distance=distance, epsilon=0.5, **QUICK)
    assert len(posterior.samples) == pytest.approx(1000, abs=5)
    assert posterior.interval()[:, 0].tolist() == pytest.approx([0.55, 1.45], abs=0.01)


def test_rejection_keeps_the_nearest_hundredth_by_default():
    posterior = rejection_abc(*SHIFT, WIDE, distance=euclidean_distance, **QUICK)
    assert len(posterior.samples) == 100
    assert (posterior.samples - 1).abs().max() < 0.06


def test_rejection_says_when_nothing_came_near():
    with pytest.raises(RuntimeError, match="least distance"):
        rejection_abc(*SHIFT, WIDE, epsilon=1e-9, num_draws=100, **QUICK)


@pytest.mark.parametrize(
    "sampler",
    [
        rejection_abc,
        lambda *a, **k: tempered_abc(*a, epsilon=0.01, **k),
        lambda *a, **k: two_step_abc(*a, epsilon=(0.01, 0.1), **k).bhattacharyya,
    ],
)
def test_each_sampler_honours_the_cap(sampler):
    with pytest.warns(CalibrationWarning, match="max_calls"):
        posterior = sampler(*SHIFT, WIDE, max_calls=12_000, **QUICK)
    assert posterior.num_calls <= 12_000
    assert not posterior.converged


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epsilon": 0}, "`epsilon`"),
        ({"epsilon": 1, "distance": "joint"}, "`distance`"),
        ({"epsilon": 1, "distance": lambda a, b: 0.0}, "one value for each"),
        ({"epsilon": 1, "bins": 5}, "bins"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tempered_abc(*SHIFT, WIDE, **arguments, **QUICK)


def test_step_one_moves_the_cloud_and_step_two_recovers_its_spread():
    example = spring_mass()
    observed = example.observe(100)
    first, second = two_step_abc(
        example.inputs,
        observed,
        example.priors,
        epsilon=(2e-3, 0.05),
        bins=5,
        **example.options,
        progress=False,
    )
    clouds = [step.sample_outputs(2000) for step in (first, second)]
    prior_sd = 0.5 / math.sqrt(12)
    assert ((clouds[0].mean(0) - observed.mean(0)).abs() < 0.3 * observed.std(0)).all()
    assert (first.samples[:, 3:].std(0) > 0.85 * prior_sd).all()
    assert (clouds[0].std(0) / observed.std(0)).max() > 1.5
    assert (second.samples[:, 3:].std(0) < 0.5 * prior_sd).all()
    assert (clouds[1].std(0) / observed.std(0)).numpy() == pytest.approx(1, abs=0.25)


def test_on_the_nasa_stand_in_the_euclidean_posterior_misses_what_bhattacharyya_finds():
    example = nasa_2014(nasa_stand_in)
    problem = (example.inputs, example.observe(50), example.priors)
    options = {**example.options, "progress": False}
    euclidean = tempered_abc(*problem, distance=euclidean_distance, epsilon=0.02, **options)
    default = calibrate(*problem, **options)
    for name in ("mean1", "mean4"):
        column = default.names.index(name)
        prior_sd, truth = example.priors[name].std(), torch.tensor(example.truth)[column]
        assert euclidean.samples[:, column].std() > 0.9 * prior_sd
        assert default.samples[:, column].std() < 0.7 * prior_sd
        assert default.interval()[0, column] < truth < default.interval()[1, column]
