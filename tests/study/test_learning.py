"""Whole studies: the set is really learned, whatever the simulator is like."""

import math

import pytest
import torch
from scipy import stats

from botorch_rbi import Problem, Study
from botorch_rbi.benchmarks.problems import PROBLEMS
from tests.models import grid


def learned(uncertain, simulator, budget, alpha=0.9, span=(0, 1), level=0.0, **options):
    problem = Problem({"x": span}, {"s": uncertain}, {"f": (level, None)}, alpha)
    study = Study(problem, **options).run(simulator, budget, progress=False)
    assert len(study.X) == budget
    assert torch.pdist(problem.box.to_unit(study.X)).min() > 1e-6
    return study


@pytest.mark.parametrize(
    ("name", "calls", "error"),
    [
        ("branin", 42, 0.005),
        ("cantilever", 28, 0.005),
        ("cantilever_1e-6", 32, 0.01),
        ("cantilever_two_limits", 28, 0.01),
    ],
)
def test_a_study_learns_the_set(name, calls, error):
    known = PROBLEMS[name]
    assert (
        known.error(Study(known.problem).run(known.simulator, calls, progress=False).estimate())
        <= error
    )


@pytest.mark.parametrize("strategy", ["straddle", "bect", "random"])
def test_each_baseline_learns_an_easy_set(strategy):
    study = learned(stats.norm(0.3, 0.1), lambda x, s: math.tanh(x - s), 18, strategy=strategy)
    assert float(study.estimate().volume()) == pytest.approx(0.7 - 0.12816, abs=0.01)


@pytest.mark.parametrize(
    "law", [stats.cauchy(0, 0.1), stats.lognorm(2, scale=0.04), stats.binom(3, 0.1)]
)
def test_heavy_tailed_and_discrete_inputs_are_learned(law):
    study = learned(law, lambda x, s: x - math.atan(s), 20)
    assert float(study.estimate().volume()) == pytest.approx(1 - math.atan(law.ppf(0.9)), abs=0.01)


@pytest.mark.parametrize(("value", "volume"), [(1.0, 1), (-1.0, 0)])
def test_a_constant_simulator_gives_a_full_or_an_empty_set(value, volume):
    assert learned(stats.norm(), lambda x, s: value, 14).estimate().volume() == volume


def test_a_long_study_of_a_linear_function_stays_sound():
    study = learned(stats.norm(0.3, 0.1), lambda x, s: x - s, 60)
    assert float(study.estimate().volume()) == pytest.approx(0.7 - 0.12816, abs=0.001)


def test_rounded_outputs_are_learned():
    study = learned(
        stats.norm(0.3, 0.1), lambda x, s: float(f"{2 + math.sin(x - s):.3g}"), 24, level=2.0
    )
    assert float(study.estimate().volume()) == pytest.approx(0.7 - 0.12816, abs=0.01)


def test_a_study_that_has_seen_no_reliable_design_keeps_exploring():
    def island(x, s):
        return 2 * math.exp(-(((x - 0.83) / 0.04) ** 2)) - 1 + 0.1 * s

    problem = Problem({"x": (0, 1)}, {"s": stats.uniform()}, {"f": (0, None)}, 0.9)
    study = Study(problem)
    X = torch.cat([0.7 * grid(10), grid(10)[torch.tensor([3, 8, 0, 5, 9, 1, 6, 2, 7, 4])]], dim=1)
    study.tell(X, [island(*point) for point in X.tolist()])
    assert study.run(island, 40, progress=False).estimate().contains([0.75, 0.83]).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0.0), (1.0, 1e6)])
def test_units_do_not_change_a_study(scale, shift):
    def first_choices(scale, shift):
        def simulator(x, s):
            return shift + scale * math.sin(4 * (x - shift) / scale - (s - shift) / scale)

        law, span = stats.uniform(shift, scale), (shift, shift + scale)
        return (learned(law, simulator, 11, span=span, level=shift).X - shift) / scale

    torch.testing.assert_close(
        first_choices(scale, shift), first_choices(1.0, 0.0), rtol=0, atol=0.02
    )


def test_a_batch_spreads_out():
    known = PROBLEMS["cantilever"]
    X = Study(known.problem).run(known.simulator, 16, progress=False).ask(4)
    assert torch.pdist(known.problem.box.to_unit(X)).min() > 0.05
