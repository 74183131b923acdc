import pytest
import torch
from scipy import stats

from botorch_rbi import Problem, SetEstimate, fit_surrogate, qReliabilitySUR
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.posterior.deciding import deciding_outputs, on_deciding_outputs
from botorch_rbi.posterior.event import LatentEvent


def modelled(margins, alpha=0.9, count=30):
    event = dict.fromkeys(margins, (0, None))
    problem = Problem({"x": (0, 1), "y": (0, 1)}, {"s": stats.norm(0, 0.002)}, event, alpha)
    X = problem.box.from_uniform(uniforms(count, 3, seed=0))
    Y = torch.stack([margin(*X.T) for margin in margins.values()], dim=-1)
    return fit_surrogate(X, Y, problem), problem


def near(x, y, s):
    return x - 0.5 + s


def test_a_far_limit_and_a_twin_of_another_are_left_out():
    margins = {
        "far": lambda x, y, s: 5 + x + y,
        "a": near,
        "twin": near,
        "b": lambda x, y, s: y - 0.3 - s,
    }
    kept = deciding_outputs(LatentEvent(*modelled(margins)), uniforms(64, 2, seed=1), [], seed=0)
    assert kept in ([1, 3], [2, 3])


def test_a_search_is_repeated_with_a_limit_that_matters_only_where_it_ended():
    event, asked = LatentEvent(*modelled({"a": near, "corner": lambda x, y, s: 1.99 - x - y})), []

    def search(outputs):
        asked.append(outputs)
        return torch.ones(1, 2).double(), outputs

    assert on_deciding_outputs(search, event, 0.9 * uniforms(16, 2, seed=1), seed=0) == [0, 1]
    assert asked == [[0], [0, 1]]


@pytest.mark.parametrize("alpha", [0.9, {"far": 0.999, "a": 0.9, "corner": 0.9}])
def test_the_cheapest_design_heeds_a_limit_that_cuts_off_only_its_corner(alpha):
    margins = {"far": lambda x, y, s: 5 + x, "a": near, "corner": lambda x, y, s: 1.99 - x - y + s}
    design = SetEstimate(*modelled(margins, alpha)).minimize(lambda x, y: -x - y)
    assert 1.987 < design.sum() <= 1.99 - 0.002 * stats.norm.ppf(0.9)


def test_a_far_limit_leaves_the_criterion_as_it_was():
    def wavy(x, y, s):
        return (5 * x).sin() * y - 0.3 + 50 * s

    alone, both = (
        modelled({"a": wavy}, count=14),
        modelled({"a": wavy, "far": lambda x, y, s: 9 + y}, count=14),
    )
    X = alone[1].box.from_uniform(uniforms(64, 3, seed=2))[:, None]
    torch.testing.assert_close(qReliabilitySUR(*both)(X), qReliabilitySUR(*alone)(X))
