import math

import numpy as np
import pytest
from scipy import stats

from botorch_rbi import Problem, Study
from botorch_rbi.plots import plot_evaluations

PROBLEM = Problem(
    {"$n$": range(5), "t": (0, 1)},
    {"load": stats.cauchy()},
    {"low": (0, None), "high": (None, 1)},
    0.9,
    scatter={"t": stats.norm(0, 0.1)},
)


def test_each_row_is_marked_by_its_outcome(texts):
    study = Study(PROBLEM)
    X = [[0, 0.1, 1], [1, 1.1, 2], [2, 0.3, 3], [3, 0.4, 4], [4, 0.5, 5]]
    study.tell(X, [[0, 1], [-1, 0], [1, 2], [math.nan, 0], [0, 0]])
    study.retract(5)
    [pending] = study.ask().tolist()
    axes = plot_evaluations(study)
    marks = {
        line.get_marker(): line.get_xydata().tolist()
        for line in axes[1, 1].lines
        if len(line.get_xdata())
    }
    assert marks == {
        "o": [[0.1, 1]],
        "v": [[1.1, 2], [0.3, 3]],
        "X": [[0.4, 4]],
        "s": [pending[1:]],
    }
    assert {"$n$", "t", "load", "call failed", "pending"} <= set(texts(axes))


@pytest.mark.parametrize("variables", ["t", ["t", "load"]])
def test_a_study_without_rows_shows_its_box(variables):
    low, high = plot_evaluations(Study(PROBLEM), variables=variables).get_xlim()
    assert np.allclose([low, high], PROBLEM.bounds[:, 1], atol=0.1)
