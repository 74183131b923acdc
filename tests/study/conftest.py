import pytest
from scipy import stats

from botorch_rbi.problem.problem import Problem
from botorch_rbi.simulators import calls


@pytest.fixture
def make_problem():
    """For y = x - s, the reliable set is x ≥ 1 + 0.2 Φ⁻¹(α). The initial design has 8 points."""

    def make(**changes):
        arguments = {
            "design": {"x": (0.0, 2.0)},
            "uncertain": {"s": stats.norm(1.0, 0.2)},
            "event": {"y": (0.0, None)},
            "alpha": 0.9,
        }
        return Problem(**arguments | changes)

    return make


@pytest.fixture
def problem(make_problem):
    return make_problem()


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_PAUSE", 1e-3)
