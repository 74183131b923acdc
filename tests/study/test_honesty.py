import itertools
import math
import random

import pytest
import torch
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from scipy import stats

from botorch_rbi import Study, fit_surrogate
from botorch_rbi.benchmarks.problems import PROBLEMS
from botorch_rbi.simulators.outcome import SimulatorError
from botorch_rbi.study.predictions import prediction_summary, predictions, wild_summary

BEAM = PROBLEMS["cantilever"]


def linear(x, s):
    return x - s


def from_call(first, last, replacement, simulator):
    """The simulator, which gives `replacement()` at the calls from `first` to `last`."""
    calls = itertools.count(1)
    return lambda **point: replacement() if first <= next(calls) <= last else simulator(**point)


def origins(study):
    return [row.origin for row in study.rows]


@pytest.mark.parametrize("value", [-1e30, 1e30, -1e7])
def test_one_wild_result_is_named_and_does_not_harm_the_beam(value):
    simulator = from_call(20, 20, lambda: value, BEAM.simulator)
    study = Study(BEAM.problem).run(simulator, 40, progress=False)
    assert BEAM.error(study.estimate()) <= 0.01
    assert wild_summary(study) == [
        f"Row 20: margin = {value:.5g} is wild, and counts as a failed call."
    ]


def test_unresolved_waves_are_never_surely_reliable():
    waves = PROBLEMS["waves"]
    study = Study(waves.problem, seed=1).run(waves.simulator, 30, progress=False)
    assert not study.estimate().contains(waves.designs[:256], confidence=0.95).any()


@pytest.mark.parametrize("kind", ["random", "jitter"])
def test_a_study_confirms_noise_with_a_repeat_or_two(problem, kind):
    rng = random.Random(0)

    def noisy(x, s):
        return x - s + 0.05 * (rng.gauss() if kind == "random" else 2**0.5 * math.sin(1e6 * x * s))

    study = Study(problem).run(noisy, 32, progress=False)
    assert 1 <= origins(study).count("repeat") <= 2
    assert study.model.noise_variance**0.5 == pytest.approx(0.05, rel=0.5)
    assert study.estimate().contains([1.15, 1.35], confidence=0.95).tolist() == [0, 1]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("broken", [lambda: 1 / 0, lambda: -1e30], ids=["error", "wild"])
def test_an_outage_stops_the_run_and_costs_nothing(problem, workers, broken):
    study = Study(problem, "random")
    with pytest.raises(SimulatorError, match="at a point that had worked before"):
        study.run(from_call(19, 99, broken, linear), 60, workers=workers, progress=False)
    assert len(study.X) == 18
    assert not len(study.X_failed)
    assert len(study.rows) <= 18 + 3 + 2 * workers
    assert len(study.run(linear, 24, progress=False).X) == 24


def test_a_streak_that_ends_costs_one_call(problem):
    simulator = from_call(19, 21, lambda: None, linear)
    study = Study(problem, "random").run(simulator, 26, progress=False)
    assert len(study.X_failed) == 3
    assert [row.id for row in study.rows if row.origin == "check"] == [22]
    assert study.rows[21].inputs == study.rows[17].inputs


def test_a_simulator_that_often_fails_at_random_is_not_taken_for_broken(problem):
    rng = random.Random(0)
    study = Study(problem, "random", surrogate=stock_model)
    study.run(lambda x, s: None if rng.random() < 0.3 else x - s, 40, progress=False)
    assert len(study.X) + len(study.X_failed) == 40


def test_another_law_of_the_same_moments_voids_the_stopping_checks(make_problem, tmp_path):
    scale = 0.2 * 6**0.5 / math.pi
    gumbel = stats.gumbel_r(1 - 0.5772156649015329 * scale, scale)
    counts = []
    for problem in make_problem(), make_problem(uncertain={"s": gumbel}):
        study = Study(problem, storage=tmp_path / "study.db")
        counts.append(len(study.run(linear, 60, tolerance=0.05, progress=False).rows))
    assert counts[0] + 9 <= counts[1] < 60


def stock_model(X, Y, problem, Yvar=None):
    return SingleTaskGP(X, Y, Yvar, input_transform=Normalize(2, bounds=problem.bounds))


def test_known_variances_reach_a_users_surrogate_or_are_refused(problem):
    X = Study(problem).ask(8)

    def model(surrogate):
        study = Study(problem, surrogate=surrogate)
        study.tell(X, X[:, 0] - X[:, 1], Yvar=0.04)
        return study.model

    stock = model(stock_model)
    noise = stock.likelihood.noise * stock.outcome_transform.stdvs[0] ** 2
    torch.testing.assert_close(noise, torch.full_like(noise, 0.04))
    with pytest.raises(TypeError, match="Yvar"):
        model(lambda X, Y, problem: fit_surrogate(X, Y, problem))


def test_a_prediction_is_what_the_model_said_before_the_call(problem):
    study, said = Study(problem), {}
    study.run(lambda x, s: math.sin(3 * x) - s, 8, progress=False)
    for id in range(9, 13):
        point = study.ask()
        said[id] = float(study.model.predict(point))
        study.tell(point, (3 * point[:, 0]).sin() - point[:, 1])
    made = {each.id: each for each in predictions(study)["y"]}
    assert {id: made[id].median for id in said} == pytest.approx(said, abs=1e-3)
    assert [made[id].result for id in said] == study.Y[8:, 0].tolist()
    held = sum(each.held for each in made.values())
    assert f"held {held} of the {len(made)} results" in prediction_summary(study)


def test_a_users_surrogate_is_checked_on_results_that_it_has_not_seen(problem):
    study = Study(problem, "random", surrogate=stock_model).run(linear, 16, progress=False)
    made = predictions(study)["y"]
    assert [each.id for each in made] == list(range(9, 17))
    expected = stock_model(study.X[:8], study.Y[:8], problem).posterior(study.X[8:9]).mean
    assert made[0].median == pytest.approx(expected.item())
    assert "too few" in prediction_summary(Study(problem))
