import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_rbi import SetEstimate, fit_surrogate
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS
from botorch_rbi.surrogate.gaps import gaps
from botorch_rbi.surrogate.wild import wild_results
from tests.models import unit_problem, wave

X, TEST = uniforms(30, 2, seed=0), uniforms(64, 2, seed=1)


@pytest.mark.parametrize(
    "values", [[1e30], [-1e30], [-999.0], [1.7e308], [-1e30, 1e4, -1e3], [9999.0] * 4]
)
def test_wild_results_are_found_and_leave_the_model_as_it_is_without_them(values):
    Y, count = wave(X), len(values)
    Y[-count:, 0] = torch.tensor(values, dtype=torch.double)
    assert wild_results(X, Y, unit_problem())[:, 0].tolist() == [0] * (30 - count) + [1] * count
    clean = fit_surrogate(X[:-count], Y[:-count], unit_problem())
    assert torch.equal(
        fit_surrogate(X, Y, unit_problem()).posterior(TEST).mean, clean.posterior(TEST).mean
    )


@pytest.mark.parametrize("edge", [0.4, 0.8])
def test_a_region_of_wild_results_violates_the_event_whatever_their_sign(edge):
    Y = torch.where(X[:, :1] > edge, 1e30, X[:, :1] + 0.1 * X[:, 1:] - 0.6)
    estimate = SetEstimate(fit_surrogate(X, Y, unit_problem()), unit_problem())
    assert estimate.contains([0.1, 0.25, edge - 0.1, edge + 0.1, 1]).tolist() == [0, 1, 1, 0, 0]


@pytest.mark.parametrize("count", [12, 20, 40])
@pytest.mark.parametrize("name", ["decades", "cantilever"])
def test_real_extremes_are_kept(name, count):
    known = PROBLEMS[name]
    for seed in range(4):
        points = known.problem.box.from_uniform(uniforms(count, len(known.problem.box), seed))
        assert not wild_results(points, known.evaluate(points), known.problem).any()


def test_a_result_near_a_pole_is_kept_and_garbage_far_beyond_it_is_not():
    Y = wave(X)
    for value, wild in (-21.390417, False), (-2139.0417, True):
        Y[-1] = value
        assert wild_results(X, Y, unit_problem()).any() == wild


@given(st.lists(st.floats(0, 1e300), max_size=30), st.integers(2, 6))
def test_a_gap_is_empty_and_has_enough_results_inside(distances, fewest):
    for inner, outer in gaps(distances, fewest):
        assert not any(inner < distance < outer for distance in distances)
        assert len({distance for distance in distances if distance <= inner}) >= fewest
