import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_rbi import Problem
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS
from botorch_rbi.study.initial import initial_point, initial_size

BEAM = PROBLEMS["cantilever"].problem


def completed(problem, told, seed=0):
    X = told
    while (point := initial_point(problem, X, seed + len(X))) is not None:
        X = torch.cat([X, point[None]])
        assert len(X) <= len(told) + 2 * initial_size(problem)
    return X[len(told) :]


@given(st.integers(0, 2**31))
def test_the_initial_design_is_a_latin_hypercube(seed):
    size = initial_size(BEAM)
    strata = (BEAM.box.to_unit(completed(BEAM, BEAM.bounds[:0], seed)) * size).long()
    assert strata.sort(dim=0).values.T.tolist() == [list(range(size))] * 5


def test_told_points_that_spread_stand_in_for_it():
    told = BEAM.box.from_unit(uniforms(32, 5, seed=0))
    assert len(completed(BEAM, told)) == 0
    assert len(completed(BEAM, told[:6])) == initial_size(BEAM) - 6


def test_runs_at_nominal_loads_do_not():
    told = BEAM.box.from_unit(uniforms(32, 5, seed=0))
    told[:, 2:] = torch.tensor([40e3, 500, 1e3])
    added = BEAM.box.to_unit(completed(BEAM, told))
    assert len(added) >= initial_size(BEAM) / 2
    assert (added.std(0) > 0.15).all()


@pytest.mark.parametrize(
    "law",
    [
        stats.bernoulli(0.5),
        stats.poisson(4),
        stats.rv_discrete(values=([0, 1, 1000], [0.3, 0.3, 0.4])),
    ],
)
def test_discrete_inputs_get_distinct_feasible_points(law):
    problem = Problem({"n": range(3)}, {"s": law}, {"f": (0, None)}, 0.9)
    X = completed(problem, problem.bounds[:0])
    assert len(X.unique(dim=0)) == len(X) >= 3
    assert torch.equal(X, X.round())
    assert (law.pmf(X[:, 1]) > 0).all()


@pytest.mark.parametrize(
    ("values", "constraint"),
    [
        ((0, 1), lambda a, b: a - b),
        ((0, 1), lambda a, b: 1e-3 - abs(a - 0.7) - abs(b - 0.2)),
        (range(5), lambda a, b: a - b - 3),
    ],
)
def test_the_initial_design_ends_and_holds_no_forbidden_design(values, constraint):
    design, uncertain = {"a": values, "b": values}, {"s": stats.bernoulli(0.5)}
    problem = Problem(design, uncertain, {"y": (0, None)}, 0.9, constraints=[constraint])
    taken = problem.bounds[:0]
    while (point := initial_point(problem, taken, seed=len(taken))) is not None:
        taken = torch.cat([taken, point[None]])
        assert len(taken) <= 14
    assert len(taken) >= 3
    assert problem.allows(taken[:, :2]).all()
