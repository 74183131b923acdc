import math

import pytest
from scipy import stats

from botorch_rbi import Problem, Study, fit_surrogate
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.plots import plot_expected_error

PROBLEM = Problem({"n": range(40)}, {"s": stats.uniform()}, {"y": (0, None)}, 0.8)


def test_each_check_sees_only_earlier_results_through_the_studys_own_surrogate():
    sizes = []

    def surrogate(X, Y, problem):
        sizes.append(len(X))
        return fit_surrogate(X, Y, problem)

    study = Study(PROBLEM, surrogate=surrogate)
    X = PROBLEM.box.from_uniform(uniforms(12, 2, seed=0))
    Y = (X[:, 0] / 5).sin() + X[:, 1]
    Y[2] = math.nan
    study.tell(X, Y)
    rows, model = study.rows, study.model
    ax = plot_expected_error(study, checks=3, true_error=lambda estimate: 0.25)
    calls, expected = ax.lines[0].get_data()
    assert (calls.tolist(), sizes) == ([8, 10, 12], [11, 7, 9])
    assert expected[-1] == pytest.approx(max(100 * study.estimate().expected_error(), 0.001))
    assert ax.lines[1].get_ydata().tolist() == [25] * 3
    assert study.rows == rows and study.model is model


def test_a_study_without_results_says_so():
    with pytest.raises(RuntimeError, match="needs 2 successful evaluations"):
        plot_expected_error(Study(PROBLEM))
