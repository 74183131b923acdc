"""Scales, catalogues, tolerances, constraints and groups mean what they say."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_rbi import Problem
from botorch_rbi._utils.sampling import normals, uniforms

E6 = {m * 10**k for m in (10, 15, 22, 33, 47, 68) for k in range(4)}
EVENT = {"sag": (None, 2), "use": (None, 1)}


def stated(design=None, uncertain=None, event=EVENT, alpha=0.9, **options):
    design = {"b": (1, 2), "h": (1, 2)} if design is None else design
    return Problem(design, uncertain or {"s": stats.norm()}, event, alpha, **options)


def spread(problem, count=4096):
    return problem.design_box.from_uniform(uniforms(count, len(problem.design_box), seed=1))


def test_volume_is_even_in_the_logarithm_and_over_a_catalogue():
    R, bar = spread(stated({"R": (1e3, 1e5, "log"), "bar": {8, 10, 12, 32}})).T
    assert stats.kstest(R, stats.loguniform(1e3, 1e5).cdf).statistic < 1e-3
    assert [part.tolist() for part in bar.unique(return_counts=True)] == [
        [8, 10, 12, 32],
        [1024] * 4,
    ]


def test_a_catalogue_over_decades_is_evenly_spaced_for_the_kernel():
    box = stated({"R": E6, "n": set(range(1, 25))}).box
    levels = torch.stack([box.axes[0].levels, box.axes[1].levels, torch.zeros(24)], dim=1)
    steps = box.to_unit(levels).diff(dim=0)[:, :2]
    torch.testing.assert_close(steps, torch.full_like(steps, 1 / 23), rtol=0.1, atol=0)
    assert torch.equal(box.from_unit(box.to_unit(levels) + 0.015)[:, :2], levels[:, :2])


def test_the_simulator_gets_integers_and_constants_and_a_cost_only_designs():
    design = {"bar": {8, 10}, "t": {0.5, 1}, "n": range(1, 3)}
    problem = stated(design, {"g": 9.81, "k": 3}, relative_scatter={"n": stats.norm(0, 0.1)})
    values = torch.tensor([8.0, 1.0, 2.0])
    assert repr(problem.named(values)) == "{'bar': 8, 't': 1.0, 'n': 2.0, 'g': 9.81, 'k': 3}"
    assert repr(problem.named_design(values)) == "{'bar': 8, 't': 1.0, 'n': 2}"


@given(st.floats(1e-12, 1e6), st.floats(1.5, 1e6))
def test_points_are_as_built_in_either_units_and_lie_in_the_box(lower, ratio):
    span = (lower, lower * ratio, "log")
    problem = stated(
        {"a": span, "b": span, "c": (-2, -1)},
        scatter={"b": stats.norm(0, lower)},
        relative_scatter={"c": stats.uniform(-0.1, 0.2), "a": stats.norm(0, 0.05)},
    )
    designs, z = spread(problem, 8), normals(16, 4, seed=0).clamp(-2.9, 2.9)
    a, b, c = designs.T[..., None]
    share = 0.2 * torch.special.ndtr(z[:, 2]) - 0.1
    built = a * (1 + 0.05 * z[:, 3]), b + lower * z[:, 1], c * (1 + share), z[:, 0].expand(8, -1)
    points = problem.points(designs, problem.scenarios(z))
    torch.testing.assert_close(points, torch.stack(built, dim=-1), rtol=1e-7, atol=0)
    torch.testing.assert_close(problem.box.from_unit(problem.box.to_unit(points)), points)
    twin = problem.normalized().normalized()
    on_cube = twin.points(spread(twin, 8), twin.scenarios(z))
    torch.testing.assert_close(twin.box.to_unit(on_cube), problem.box.to_unit(points))


@pytest.mark.parametrize(
    "constraint",
    [
        lambda b, h, **_: b - h,
        lambda h, b: 1 if b >= h else -1,
        lambda b, h: math.sqrt(b - h),
        lambda b, h: np.sqrt(b - h),
        lambda b, h: (b - h) ** 0.5,
        lambda b, h: b - np.mean([b, h]),
        lambda **x: x["b"] - max(x["b"], x["h"]),
    ],
)
@pytest.mark.parametrize("values", [(1, 2), {0.1, 0.3, 0.7}])
def test_a_constraint_holds_however_it_is_written_and_in_either_units(constraint, values):
    design = {"b": values, "h": values, "t": (0, 1)}
    problem = stated(design, scatter={"b": stats.norm(0, 0.03)}, constraints=[constraint])
    designs, twin = spread(problem, 512), problem.normalized()
    expected = designs[:, 0] >= designs[:, 1]
    assert torch.equal(problem.allows(designs), expected)
    assert torch.equal(twin.allows(spread(twin, 512).view(2, 256, 3)).flatten(), expected)


def test_slack_is_the_least_constraint():
    problem = stated(constraints=[lambda b: b - 1.5, lambda h: 1.75 - h])
    designs = torch.tensor([[2.0, 1.5], [1.0, 1.0]])
    assert problem.slacks(designs).tolist() == [[0.5, 0.25], [-0.5, 0.75]]
    assert problem.slack(designs).tolist() == [0.25, -0.5]
    assert stated().slack(designs).tolist() == [math.inf] * 2


def test_a_tiny_allowed_region_is_found_and_covered():
    def ball(**x):
        return 0.02 - np.sqrt(sum((value - 0.3) ** 2 for value in x.values()))

    problem = stated({f"x{i}": (0, 1) for i in range(5)}, constraints=[ball])
    radii = (problem.allowed_designs(512) - 0.3).norm(dim=-1) / 0.02
    assert radii.max() <= 1
    assert stats.kstest(radii**5, "uniform").statistic < 0.15


def test_one_allowed_combination_is_enough_even_without_a_slope_to_climb():
    design = {"a": range(40), "b": range(40)}
    problem = stated(design, constraints=[lambda a, b: 0 if (a, b) == (7, 9) else -1])
    assert problem.allowed_designs(3).tolist() == [[7, 9]] * 3


def test_an_alpha_for_each_output_makes_a_group_of_each():
    problem = stated(alpha={"use": 0.9999, "sag": 0.93})
    assert [group[:2] for group in problem.groups] == [((0,), 0.93), ((1,), 0.9999)]
    assert problem.tail == pytest.approx(1e-4)
    assert str(problem).startswith("P(sag ≤ 2) ≥ 0.93\nP(use ≤ 1) ≥ 0.9999\n")
    assert [group[:2] for group in stated().groups] == [((0, 1), 0.9)]


def test_without_designs_the_box_reaches_the_rarest_failures():
    problem = Problem({}, {"s": stats.norm()}, EVENT)
    designs = spread(problem, 3)
    assert designs.shape == problem.design_box.to_unit(designs).shape == (3, 0)
    assert problem.points(designs, problem.scenarios(normals(5, 1, seed=0))).shape == (3, 5, 1)
    assert problem.alpha is None
    assert stats.norm.sf(problem.bounds[1, 0]) < 1e-9


def test_every_change_of_the_statement_changes_the_fingerprint():
    scale, table = 6**0.5 / math.pi, normals(200, 1, seed=0)
    problems = [
        stated(),
        stated({"b": (1, 2, "log"), "h": (1, 2)}),
        stated({"b": {1, 2}, "h": (1, 2)}),
        stated({"b": {1, 1.5, 2}, "h": (1, 2)}),
        stated(uncertain={"s": stats.gumbel_r(-np.euler_gamma * scale, scale)}),
        stated(uncertain={"s": stats.bernoulli(0.3)}),
        stated(uncertain={"s": stats.bernoulli(0.301)}),
        stated(uncertain={("s",): table}),
        stated(uncertain={("s",): torch.cat([table[:-1], table[-1:] + 1e-6])}),
        stated(uncertain={"s": stats.norm(), "g": 1}),
        stated(uncertain={"s": stats.norm(), "g": 2}),
        stated(event=EVENT | {"sag": (None, 2 + 1e-9)}),
        stated(alpha=0.9 + 1e-9),
        stated(alpha=dict.fromkeys(EVENT, 0.9)),
        stated(scatter={"b": stats.norm(0, 0.1)}),
        stated(scatter={"b": stats.norm(0, 0.1)}, correlation={("b", "s"): 0.1}),
        stated(relative_scatter={"b": stats.norm(0, 0.1)}),
        stated(constraints=[lambda b, h: b - h]),
        stated(constraints=[lambda b, h: b - h - 1e-6]),
    ]
    assert len({problem.fingerprint for problem in problems}) == len(problems)


def test_another_process_finds_the_same_fingerprint():
    script = f"import runpy; print(runpy.run_path({__file__!r})['rich']().fingerprint)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        rich().fingerprint
    ]


def rich():
    return stated({"b": E6}, {"s": stats.gamma(2), "g": 1}, constraints=[lambda b: b - 20])


class Hierarchy:
    """A stand-in for a posterior: k is normal around a mean that is itself normal."""

    dim, num_parameters = 2, 1

    def input_law(self, names):
        return self

    def sample_inputs(self, count):
        raise AssertionError("The law must not be reduced to a table.")

    def from_normal(self, z):
        return 3 * z[:, :1] + 4 * z[:, 1:]

    def quantiles(self, scores):
        return 5 * scores[:, None]

    def moments(self):
        return [(0.0, 5.0)]


@pytest.mark.parametrize("law", [{"k": Hierarchy()}, {("k",): Hierarchy().sample_inputs}])
def test_a_calibration_keeps_its_tails_and_stays_out_of_the_copula(law):
    uncertain = {"a": stats.norm(), **law, "c": stats.norm()}
    problem = stated(uncertain=uncertain, alpha=1 - 1e-6, correlation={("a", "c"): 0.5})
    covariance = problem.scenarios(normals(8192, problem.law.dim, seed=0)).T.cov()
    np.testing.assert_allclose(covariance, [[1, 0, 0.5], [0, 25, 0], [0.5, 0, 1]], atol=0.05)
    assert problem.law.parameter_columns == [1]
    assert problem.bounds[1, 3] > 5 * 5.5
