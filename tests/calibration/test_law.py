import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from torch.special import ndtri

from botorch_rbi import Problem
from botorch_rbi._utils.sampling import normals
from botorch_rbi.calibration import CalibrationWarning, Posterior, calibrate, independent_inputs
from botorch_rbi.calibration.examples import uniform_priors
from botorch_rbi.calibration.law import ParameterLaw
from botorch_rbi.calibration.priors import Priors

FIXTURE = Path(__file__).parents[1] / "fixtures" / "calibration_1.json"
LOADS = stats.norm(10, 2).ppf((np.arange(10) + 0.5) / 10)
PRIORS = {"mean": stats.uniform(0, 20), "sd": stats.loguniform(0.05, 50)}


@pytest.fixture(scope="module")
def posterior():
    laws = {"load": ("normal", "mean", "sd"), "wind": stats.gumbel_r(100, scale=5)}
    return calibrate(independent_inputs(laws, PRIORS), {"load": LOADS}, PRIORS, progress=False)


def problem_of(uncertain, alpha=0.99):
    return Problem({"x": (0.0, 1.0)}, uncertain, {"y": (0.0, None)}, alpha)


def test_the_predictive_law_of_ten_specimens_is_students(posterior):
    exact = stats.t(9, LOADS.mean(), LOADS.std(ddof=1) * 1.1**0.5)
    scores = torch.tensor([-3.09, 0, 1.28, 3.09, 3.72]).double()
    quantiles = posterior.input_law(["load"]).quantiles(scores)[:, 0].numpy()
    assert quantiles - 10 == pytest.approx(exact.ppf(stats.norm.cdf(scores)) - 10, rel=0.2, abs=0.1)


def test_at_fixed_parameters_the_tail_is_the_familys_own(posterior):
    z = torch.zeros(3, 4).double()
    z[:, 2] = z[:, 3] = torch.tensor([0.0, 1.0, 7.0])
    load, wind = posterior.input_law(["load", "wind"]).from_normal(z).T.tolist()
    assert load[2] - load[0] == pytest.approx(7 * (load[1] - load[0]), rel=1e-4)
    assert wind[2] == pytest.approx(stats.gumbel_r(100, 5).isf(stats.norm.sf(7)), rel=1e-4)


@pytest.mark.parametrize("given", [lambda p: p, lambda p: p.sample_inputs])
def test_a_problem_matches_names_and_reaches_far_into_the_tail(posterior, given):
    problem = problem_of({("wind", "load"): given(posterior)}, alpha=1 - 1e-9)
    scenarios = problem.scenarios(normals(1024, problem.law.dim, 0))
    assert scenarios.mean(0).tolist() == pytest.approx([102.9, 10], abs=0.2)
    assert problem.law.parameter_columns == [0, 1]
    with pytest.raises(ValueError, match="calibrated inputs are"):
        problem_of({("wnd", "load"): given(posterior)})


def test_the_law_of_the_parameters_keeps_modes_bounds_and_levels():
    priors = Priors({"a": stats.norm(), "b": stats.expon(), "c": stats.randint(1, 5)})
    z = normals(2000, 4, 0)
    a = 0.01 * z[:, 0] + 3 * (z[:, 3] > 0.52)
    samples = torch.stack([a, (z[:, 1] + a).exp(), 2 + (z[:, 2] > 0)], dim=-1)
    drawn = ParameterLaw(samples, priors).from_normal(normals(4096, 3, 1))
    assert drawn[:, 2].unique().tolist() == [2, 3]
    for ours, given in zip(drawn.T, samples.T, strict=True):
        assert stats.ks_2samp(ours, given, method="asymp").statistic < 0.03


def test_a_saved_result_gives_the_same_summary_draws_and_law(posterior, tmp_path):
    posterior.save(tmp_path / "loads.json")
    loaded, z = Posterior.load(tmp_path / "loads.json"), normals(50, 4, 0)
    assert loaded.summary() == posterior.summary()
    assert torch.equal(loaded.sample_outputs(20), posterior.sample_outputs(20))
    assert torch.equal(*(p.input_law(["wind", "load"]).from_normal(z) for p in (loaded, posterior)))


def test_version_1_of_the_format_opens():
    loaded = Posterior.load(FIXTURE)
    assert (loaded.names, loaded.data.condition_names) == (["mean", "sd"], ["T"])
    assert loaded.observed[:, 0].isnan().tolist() == [True, *[False] * 9]
    assert loaded.sample_inputs(1000).mean(0).tolist() == pytest.approx([10.4, 102.9], abs=0.3)
    with pytest.raises(ValueError, match="does not hold the `response`"):
        loaded.sample_outputs(1)


def test_a_users_function_is_passed_in_again(tmp_path):
    def simulator(theta, u):
        return theta + ndtri(u.T)

    with pytest.warns(CalibrationWarning):
        options = {"num_uniforms": 1, "progress": False, "max_calls": 10**5}
        stopped = calibrate(simulator, LOADS, uniform_priors(m=(0, 20)), **options)
    stopped.save(tmp_path / "own.json")
    with pytest.raises(ValueError, match="does not hold the `simulator`"):
        problem_of({"load": Posterior.load(tmp_path / "own.json")})
    with pytest.warns(CalibrationWarning, match="NOT CONVERGED"):
        law = Posterior.load(tmp_path / "own.json", simulator).input_law(["load"])
    assert law.moments()[0][0] == pytest.approx(stopped.samples.mean().item(), abs=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "not a saved calibration"),
        ({"samples": [[1.0]]}, "damaged"),
        ({"samples": []}, "damaged"),
        ({"inputs": {"k": {"family": "describe", "source": "scipy", "arguments": []}}}, "damaged"),
    ],
)
def test_other_files_are_refused(change, message, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps(json.loads(FIXTURE.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        Posterior.load(tmp_path / "bad.json")


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning")
def test_the_samples_go_into_pandas_and_arviz(posterior):
    import arviz

    means = posterior.samples.mean(0).tolist()
    assert posterior.to_pandas().mean()[["mean", "sd"]].tolist() == pytest.approx(means)
    summary = arviz.summary(posterior.to_arviz(), kind="stats", round_to=6)
    assert summary["mean"][["mean", "sd"]].tolist() == pytest.approx(means, abs=1e-3)
