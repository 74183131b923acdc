import pytest

from botorch_rbi import SetEstimate
from botorch_rbi.study.stopping import credible_error, has_converged
from tests.models import stock_gp, unit_problem


def test_an_empty_set_is_not_believed_on_few_results():
    empty = SetEstimate(stock_gp(), unit_problem({"f": (100, None)}))
    assert (credible_error(empty, 29), credible_error(empty, 30)) == pytest.approx((1, 0), abs=1e-4)


def test_a_set_with_a_boundary_reports_its_error_as_a_share_of_the_set():
    estimate = SetEstimate(stock_gp(), unit_problem())
    share = float(estimate.expected_error() / estimate.volume())
    assert float(estimate.relative_error()) == share
    assert credible_error(estimate, 10) == pytest.approx(share, rel=0.05)


def test_a_short_lull_does_not_stop_a_study():
    assert not has_converged([0.1, *[0.0] * 9], tolerance=0.01)
    assert not has_converged([0.0] * 9, tolerance=0.01)
    assert has_converged([0.1, *[0.0] * 10], tolerance=0.01)
