"""Studies that aim at the cheapest design, at one design, or at one failure probability."""

import math

import pytest
import torch
from scipy import stats

from botorch_rbi import Problem, Study

SAFE, LOAD = {"g": (0, None)}, {"s": stats.norm()}
PLATE = Problem(dict.fromkeys("uv", (1, 4)), LOAD, SAFE, 0.95)
BEST = 2 * (3 + stats.norm.ppf(0.95) / 2) ** 0.5


def plate(u, v, s):
    return (u * v - 3 - s / 2) * (2 + math.cos(u - v))


def perimeter(u, v):
    return u + v


def test_a_cost_draws_the_calls_to_the_optimum_and_stops_on_its_tolerance(tmp_path):
    study = Study(PLATE, storage=tmp_path / "s.db", cost=perimeter)
    study.run(plate, 60, tolerance=0.02, progress=False)
    design = study.estimate().minimize(perimeter)
    assert len(study.X) < 50
    assert BEST <= design.sum() < 1.02 * BEST
    assert (study.X[10:, :2].sum(-1) - BEST).abs().median() < 0.2
    # The checks were of the cost, and say nothing about the whole set.
    whole, calls = Study(PLATE, storage=tmp_path / "s.db"), len(study.X)
    assert len(study.run(plate, calls + 1, tolerance=0.02, progress=False).X) == calls
    assert len(whole.run(plate, calls + 1, tolerance=0.02, progress=False).X) == calls + 1


def test_a_batch_for_a_cost_holds_distinct_points():
    study = Study(PLATE, cost=perimeter).run(plate, 12, progress=False)
    assert torch.pdist(study.ask(3)).min() > 1e-3


@pytest.mark.parametrize("earlier", [0, 12])
def test_verifying_a_design_calls_only_that_design(earlier):
    study = Study(PLATE)
    if earlier:
        study.run(plate, earlier, progress=False)
    study.run(plate, 40, tolerance=0.1, progress=False, design={"u": 2.0, "v": 2.1})
    assert earlier < len(study.X) < 30
    assert study.X[earlier:, :2].unique(dim=0).tolist() == [[2.0, 2.1]]
    review = study.estimate().review([2.0, 2.1])
    assert review.failure_probability == pytest.approx(stats.norm.sf(2.4), rel=0.1)


def test_verifying_a_design_with_scatter_calls_it_as_built():
    problem = Problem({"u": (1, 4)}, {}, SAFE, 0.99, scatter={"u": stats.norm(0, 0.1)})
    study = Study(problem).run(lambda u: u**2 - 4, 10, progress=False, design=[2.25])
    assert (study.X - 2.25).abs().max() < 0.8
    assert study.estimate().review([2.25]).beta == pytest.approx(2.5, abs=0.03)


def test_with_no_design_variable_it_finds_its_own_way_to_a_rare_failure():
    problem = Problem({}, dict.fromkeys("ab", stats.norm()), SAFE)
    study = Study(problem).run(lambda a, b: 33 - (a + 0.3) ** 2, 60, tolerance=0.1, progress=False)
    truth = stats.norm.sf(33**0.5 - 0.3) + stats.norm.sf(33**0.5 + 0.3)
    review = study.estimate().review()
    assert len(study.X) < 35
    assert review.failure_probability == pytest.approx(truth, rel=0.1)
    assert review.interval[0] <= truth <= review.interval[1]


@pytest.mark.parametrize("strategy", ["rbi", "bect", "straddle", "random"])
def test_every_strategy_serves_every_kind_of_statement(strategy):
    fixed = Study(Problem({}, LOAD, SAFE), strategy).run(lambda s: 3 - s, 8, progress=False)
    assert fixed.estimate().review().beta == pytest.approx(3, abs=0.02)
    problem = Problem(
        {"r": (0.1, 10, "log"), "n": {1, 2, 4, 8}},
        LOAD | {"k": 2.0},
        SAFE | {"h": (None, 20)},
        {"g": 0.9, "h": 0.999},
        relative_scatter={"r": stats.norm(0, 0.01)},
        constraints=[lambda r, n: n - r],
    )
    study = Study(problem, strategy).run(
        lambda r, n, s, k: (k * r - s, n * r + s), 14, progress=False
    )
    assert problem.allows(study.X[:, :2]).all() and len(study.X) == 14


@pytest.mark.parametrize("design", [[0.5, 2.0], [2.0], {"u": 2.0}])
def test_a_design_that_cannot_be_verified_is_refused_before_any_call(design):
    study = Study(PLATE)
    with pytest.raises(ValueError, match="`design`"):
        study.run(plate, 5, design=design)
    assert not study.rows


@pytest.mark.parametrize("cost", [3, lambda u, w: u, lambda u, v: math.nan])
def test_a_bad_cost_is_refused_at_once(cost):
    with pytest.raises((TypeError, ValueError), match="`cost`"):
        Study(PLATE, cost=cost)
