import pytest

from botorch_rbi.benchmarks.outside import OUTSIDE, REPORTED, TUNING, outside_problem


def test_the_halves_are_equal_and_apart():
    assert (len(TUNING), len(REPORTED), len(OUTSIDE)) == (12, 12, 24)


@pytest.mark.parametrize("name", OUTSIDE)
def test_a_set_has_its_stated_share_on_other_designs_and_scenarios(name):
    known, statement = outside_problem(name), OUTSIDE[name]
    reliable = known.reliability(known.designs[:256]) >= statement.alpha
    assert len(known.problem.box) == statement.inputs
    assert float(reliable.double().mean()) == pytest.approx(statement.share, rel=0.3)
