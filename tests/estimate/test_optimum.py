import itertools
import math

import numpy as np
import pytest
import torch
from scipy import stats

from botorch_rbi import Problem
from botorch_rbi.estimate.price import price
from botorch_rbi.problem.cost import Cost

SAFE, S, Z = {"f": (0, None)}, {"s": stats.norm()}, stats.norm.ppf(0.95)


@pytest.fixture(scope="module")
def hyperbola(well_learned):
    """Reliable where u v ≥ 4."""
    problem = Problem(dict.fromkeys("uv", (1, 4)), S, SAFE, 0.95)
    return well_learned(problem, lambda u, v, s: u * v - 3 - s / Z)


def test_fifteen_variables_reach_the_closed_form_optimum(well_learned):
    names, weights = [f"x{i}" for i in range(15)], torch.linspace(1, 2, 15).double()
    problem = Problem(dict.fromkeys(names, (0, 1)), S, SAFE, 0.95)
    estimate = well_learned(problem, lambda *u: sum(u[:-1]) - 6 + 0.1 * (Z - u[-1]), n=80)
    design = estimate.minimize(lambda x: x.square() @ weights)
    torch.testing.assert_close(design, 6 / weights / (1 / weights).sum(), rtol=0.02, atol=0)
    assert design.sum() >= 6


def test_the_best_of_several_local_optima_wins(well_learned):
    problem = Problem({"u": (0, 1), "v": (-1.5, 1.5)}, S, SAFE, 0.95)
    estimate = well_learned(problem, lambda u, v, s: v - (15 * u).sin() + 0.1 * (Z - s), n=70)
    design = estimate.minimize(lambda u, v: v - 0.1 * u)
    assert design.tolist() == pytest.approx([7 * math.pi / 30, -1], abs=0.01)


def test_a_well_known_limit_does_not_pay_for_the_doubt_about_another(well_learned):
    problem = Problem(dict.fromkeys("uv", (0, 1)), S, dict.fromkeys("fg", (0, None)), 0.99)

    def limits(u, v, s):
        return torch.stack([u - 0.3, v - 0.2 + 0.15 * (6 * s + 9 * v).sin()], dim=-1)

    u, v = well_learned(problem, limits, n=30).minimize(lambda u, v: u + v)
    assert 0.3 <= u < 0.31
    assert v >= 0.35


def test_an_infinite_cost_forbids_a_design(hyperbola):
    design = hyperbola.minimize(lambda u, v: u + v if v >= 2 * u else math.inf)
    assert design[1] >= 2 * design[0]
    assert float(design.sum()) == pytest.approx(3 * 2**0.5, rel=0.01)
    assert hyperbola.minimize(lambda u, v: u + v if u + v < 3.9 else math.inf) is None
    assert hyperbola.minimize(lambda u, v: math.inf) is None


def test_a_constraint_holds_at_the_optimum(well_learned):
    problem = Problem(
        dict.fromkeys("uv", (1, 4)), S, SAFE, 0.95, constraints=[lambda u, v: v - 2 * u]
    )
    design = well_learned(problem, lambda u, v, s: u * v - 3 - s / Z).minimize(lambda u, v: u + v)
    assert design[1] >= 2 * design[0]
    assert design.tolist() == pytest.approx([2**0.5, 8**0.5], rel=0.005)


def test_catalogues_and_integers_match_enumeration(well_learned):
    sizes, gains, prices = (
        [8, 10, 12, 16, 20],
        np.array([3, 2, 1.5, 1, 4]),
        np.array([5, 3, 2, 1.7, 6.4]),
    )
    problem = Problem({name: set(sizes) for name in "abcd"} | {"n": range(1, 9)}, S, SAFE, 0.95)
    estimate = well_learned(
        problem, lambda *u: torch.stack(u[:5], -1) @ torch.tensor(gains) - 131.25 + Z - u[5], n=60
    )
    grid = np.array(list(itertools.product(*[sizes] * 4, range(1, 9))))
    design = estimate.minimize(lambda x: x.numpy() @ prices).numpy()
    assert design @ gains >= 131.25
    assert design @ prices == pytest.approx(
        (grid @ prices)[grid @ gains >= 131.25].min(), rel=0.005
    )


def test_the_price_of_reliability_follows_its_closed_form(hyperbola):
    betas = [0.5, Z, 2.8]
    cost = Cost(lambda u, v: u + v, hyperbola.problem)
    found = price(hyperbola.survey, cost, betas, 0.95, seed=0)
    np.testing.assert_allclose(found.expected, 2 * np.sqrt(3 + np.array(betas) / Z), rtol=0.01)
    assert (found.hopeful <= found.expected).all() and (found.expected <= found.sure).all()


def test_the_largest_box_under_a_hyperbola(hyperbola):
    (u, v), upper = hyperbola.largest_box().tolist()
    assert upper == pytest.approx([4, 4], abs=0.01) and u * v >= 4
    assert (u, v) == pytest.approx((2, 2), rel=0.03)


def test_the_largest_box_holds_a_set_point(hyperbola):
    (u, v), _ = hyperbola.largest_box(around={"u": 1.25, "v": 3.8}).tolist()
    assert u <= 1.25 and u * v >= 4
    assert (u, v) == pytest.approx((1.25, 3.2), rel=0.02)
    assert hyperbola.largest_box(around=[1.2, 1.2]) is None


def test_a_box_avoids_a_dent_in_its_face_and_ends_on_levels(well_learned):
    problem = Problem(
        {"u": (-1, 1), "v": (0, 1), "n": range(6)}, S, SAFE | {"g": (None, 3.5)}, 0.95
    )
    estimate = well_learned(
        problem, lambda u, v, n, s: (v - 0.3 + 0.3 * u * u + 0.01 * (Z - s), n + 0 * s), n=60
    )
    low, high = estimate.largest_box().tolist()
    assert low == pytest.approx([-1, 0.3, 0], abs=0.01) and low[1] >= 0.3
    assert high == pytest.approx([1, 1, 3], abs=0.01)
