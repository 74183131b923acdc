import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_rbi import Problem
from botorch_rbi._utils.arrays import as_rows
from botorch_rbi._utils.sampling import normals, uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS

VALID = {
    "design": {"x": (0, 1)},
    "uncertain": {"a": stats.norm(), "b": stats.norm(), "c": stats.norm()},
    "event": {"f": (0, None)},
    "alpha": 0.9,
}


def test_a_problem_prints_as_what_it_means():
    lines = str(PROBLEMS["cantilever_two_limits"].problem).splitlines()
    assert lines[0] == "P(margin ≥ 0 and deflection ≤ 2.2535) ≥ 0.95"
    assert "R  normal, mean 40000, sd 2000" in lines[3]
    assert str(PROBLEMS["cantilever_1e-6"].problem).startswith("P(margin ≥ 0) ≥ 0.999999\n")


def test_the_box_is_a_bounded_support_or_reaches_past_the_deciding_scenarios():
    assert PROBLEMS["branin"].problem.bounds.tolist() == [[0, 0], [10, 15]]
    assert PROBLEMS["cantilever"].problem.bounds[:, 3].tolist() == pytest.approx([200, 800])
    assert PROBLEMS["cantilever_1e-6"].problem.bounds[1, 3] > 500 + 100 * 5.5


def test_a_copula_keeps_the_marginals_and_has_its_rank_correlation():
    uncertain = {"a": stats.expon(), "b": stats.beta(2, 3)}
    problem = Problem(**VALID | {"uncertain": uncertain}, correlation={("b", "a"): -0.6})
    a, b = problem.scenarios(normals(8192, 2, seed=0)).T
    assert stats.kstest(b, uncertain["b"].cdf).statistic < 0.005
    assert stats.kendalltau(a, b).statistic == pytest.approx(2 / np.pi * np.arcsin(-0.6), abs=0.005)


@given(
    st.floats(-1e6, 1e6),
    st.floats(1e-3, 1e6),
    st.sampled_from([stats.norm, stats.cauchy, stats.uniform]),
)
def test_the_normalized_problem_has_the_same_points_on_the_unit_cube(loc, scale, family):
    problem = Problem(
        {"x": (loc, loc + scale), "n": range(2, 9, 3)},
        {"s": family(loc, scale), "k": stats.poisson(3)},
        {"f": (0, None)},
        0.9,
        scatter={"x": stats.norm(0, scale / 10)},
    )
    unit, z = uniforms(5, 2, seed=0), normals(7, 3, seed=0)
    physical, cube = (
        p.points(p.design_box.from_uniform(unit), p.scenarios(z))
        for p in (problem, problem.normalized())
    )
    lower, upper = problem.bounds
    assert problem.normalized().bounds.tolist() == [[0] * 4, [1] * 4]
    torch.testing.assert_close(cube, (physical - lower) / (upper - lower), rtol=0, atol=1e-6)
    inside = problem.box.from_uniform(uniforms(9, 4, seed=1))
    torch.testing.assert_close(problem.box.from_unit(problem.box.to_unit(inside)), inside)


def test_scatter_widens_the_box_and_adds_no_input():
    problem = Problem(
        {"x": (0, 1), "n": range(3)},
        {},
        {"f": (0, None)},
        0.9,
        scatter={"x": stats.uniform(-0.1, 0.2)},
    )
    assert problem.input_names == ("x", "n")
    assert problem.bounds[:, 0].tolist() == pytest.approx([-0.1, 1.1])
    assert repr(problem.named(torch.tensor([0.5, 2.0]))) == "{'x': 0.5, 'n': 2}"


def test_a_problem_survives_pickling():
    problem = PROBLEMS["piston"].problem
    assert str(pickle.loads(pickle.dumps(problem))) == str(problem)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"alpha": 1.0}, "`alpha`"),
        ({"alpha": 95}, "`alpha`"),
        ({"alpha": 1 - 1e-12}, "`alpha`"),
        ({"alpha": 0.99, "uncertain": {("a",): np.arange(50.0)}}, "table of 50"),
        ({"alpha": None}, "`alpha`"),
        ({"design": [(0, 1)]}, "`design`"),
        ({"design": {"x": (1, 0)}}, "`design` of 'x'"),
        ({"design": {"x": (0, None)}}, "`design` of 'x'"),
        ({"design": {"a": (0, 1)}}, "'a'"),
        ({"uncertain": {}}, "`uncertain`"),
        ({"uncertain": {"a": stats.bernoulli(1.0)}}, "'a'"),
        ({"uncertain": {("a", "b"): np.ones((50, 3))}}, "uncertain"),
        ({"event": {"f": 0}}, "`event` of 'f'"),
        ({"event": {"f": (None, None)}}, "`event` of 'f'"),
        ({"event": {"f": (float("nan"), None)}}, "`event` of 'f'"),
        ({"correlation": {("a", "x"): 0.5}}, "`correlation`"),
        ({"correlation": {("a", "b"): 1.0}}, "`correlation`"),
        ({"correlation": {("a", "b"): 0.9, ("b", "c"): 0.9, ("a", "c"): -0.9}}, "`correlation`"),
        ({"scatter": {"a": stats.norm()}}, "`scatter`"),
        ({"design": {"x": (0, 1, "log")}}, "`design` of 'x' is logarithmic"),
        ({"design": {"x": [8, 10, 12]}}, "set of values"),
        ({"design": {"x": [8, 10, 12, 16]}}, "set of values"),
        ({"design": {"x": {8}}}, "`design` of 'x'"),
        ({"design": {"x": {8, "ten"}}}, "`design` of 'x'"),
        ({"uncertain": {"g": 9.81}}, "`uncertain`"),
        ({"uncertain": {"a": stats.norm(), "g": float("nan")}}, "'g' in `uncertain`"),
        ({"alpha": {"f": 0.9, "h": 0.9}}, r"`alpha` names \['h'\]"),
        ({"alpha": {}}, r"`alpha` lacks \['f'\]"),
        ({"alpha": {"f": 3.8}}, r"`alpha\['f'\]`"),
        ({"relative_scatter": {"a": stats.norm()}}, "`relative_scatter`"),
        ({"relative_scatter": {"x": stats.norm(0, 1)}}, "`relative_scatter` of 'x'"),
        ({"relative_scatter": {"x": stats.norm(1, 0.01)}}, "`relative_scatter` of 'x'"),
        ({"relative_scatter": {"x": 0.01}}, "'x' needs"),
        ({key: {"x": stats.norm()} for key in ["scatter", "relative_scatter"]}, "both"),
        ({"constraints": [lambda x: x - 0.6, lambda x: 0.4 - x]}, "`constraints`"),
        (
            {"design": {"x": (1, 2), "y": (1, 2)}, "constraints": [lambda x, y: -abs(x - y)]},
            "For an equality",
        ),
        ({"constraints": lambda x: x}, "`constraints` must be a list"),
        ({"constraints": ["x >= 0.5"]}, r"`constraints\[0\]` must be a function"),
        ({"constraints": [lambda x, a: x - a]}, r"`constraints\[0\]` must take design"),
        ({"constraints": [lambda x: x > 0.5]}, r"`constraints\[0\]` must return one number"),
        ({"constraints": [lambda **x: x["y"]]}, r"`constraints\[0\]` fails"),
        ({"design": {}, "constraints": [lambda: 1]}, "`constraints`"),
    ],
)
def test_a_bad_argument_is_named(change, named):
    with pytest.raises((TypeError, ValueError), match=named):
        Problem(**VALID | change)


@pytest.mark.parametrize(
    "values",
    [
        [[1, 2]],
        [1, 2],
        np.array([[1, 2]], dtype=np.float32),
        [torch.tensor([1.0, 2.0])],
        {"b": 2, "a": 1},
        {"b": [2], "a": [1]},
        [{"b": 2, "a": 1}],
        pd.DataFrame({"b": [2], "note": ["x"], "a": [1]}),
        pd.Series({"b": 2, "a": 1}),
    ],
)
def test_rows_are_matched_by_name_or_position(values):
    rows = as_rows(values, ["a", "b"], "X")
    assert rows.dtype == torch.double
    assert rows.tolist() == [[1, 2]]
