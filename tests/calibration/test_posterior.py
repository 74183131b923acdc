import numpy as np
import pytest
import torch
from scipy import stats
from torch.special import ndtri

from botorch_rbi import Problem
from botorch_rbi.calibration import calibrate
from botorch_rbi.calibration.examples import uniform_priors


@pytest.fixture(scope="module")
def posterior():
    observed = 3 * stats.norm(2, 0.5).ppf((np.arange(50) + 0.5) / 50)
    return calibrate(
        lambda theta, u: theta[:, :1] + theta[:, 1:2] * ndtri(u[:, 0]),
        observed,
        uniform_priors(mean=(0, 1.95), sd=(0, 2), idle=(0, 1)),
        num_uniforms=1,
        response=lambda x: 3 * x,
        progress=False,
    )


def test_the_summary_marks_parameters_at_their_prior_or_on_a_bound(posterior):
    _, mean, sd, idle, *rest = posterior.summary().splitlines()
    assert mean.endswith("piled on its upper bound")
    assert float(sd.split()[-1]) == pytest.approx(posterior.interval()[1, 1].item(), rel=1e-4)
    assert idle.endswith("left at its prior")
    assert f"{posterior.num_calls:,} calls" in rest[1]


@pytest.mark.parametrize("n", [1, 7, 4096])
def test_predictive_draws_repeat_and_belong_together(posterior, n):
    inputs = posterior.sample_inputs(n)
    assert inputs.shape == (n, 1)
    assert torch.equal(inputs, posterior.sample_inputs(n))
    assert not torch.equal(inputs, posterior.sample_inputs(n, seed=1))
    assert torch.equal(3 * inputs, posterior.sample_outputs(n))


def test_predictive_draws_hold_scatter_and_parameter_uncertainty(posterior):
    mean, sd, _ = posterior.samples.T.numpy()
    inputs = posterior.sample_inputs(8192)
    assert inputs.mean() == pytest.approx(mean.mean(), abs=0.01)
    assert inputs.var() == pytest.approx(mean.var() + (sd**2).mean(), rel=0.04)


def test_the_inputs_feed_a_problem(posterior):
    problem = Problem(
        design={"x": (0.0, 1.0)},
        uncertain={("k",): posterior.sample_inputs},
        event={"y": (0.0, None)},
        alpha=0.9,
    )
    lower, upper = problem.bounds[:, 1]
    assert -3 < lower < 1 < 3 < upper < 7
