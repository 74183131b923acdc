import numpy as np
import pandas as pd
import pytest
from scipy import stats

from botorch_rbi import Study


def test_named_rows_keep_their_further_outputs_and_a_masked_result_is_a_failure(problem):
    study = Study(problem)
    table = pd.DataFrame({"mass": [7.0], "y": [0.5], "s": [1.0], "x": [1.5]})
    for rows in (list(table.itertuples(index=False)), [table.iloc[0]]):
        study.tell(rows, rows)
    study.tell([[0.5, 1.0]], np.ma.array([3.0], mask=[True]))
    assert study.X.tolist() == [[1.5, 1.0]] * 2
    assert [row.outputs for row in study.rows] == [{"mass": 7, "y": 0.5}] * 2 + [{}]
    assert study.rows[2].state == "failed"


@pytest.mark.parametrize("X", [[[1, 1], [1500, 1]], [[1, 0.0011], [1, 0.0009]]])
def test_points_in_another_unit_are_refused(problem, X):
    study = Study(problem)
    with pytest.raises(ValueError, match=r"`X` has (x = 1500|s = 0\.0009), far outside"):
        study.tell(X, [1, 2])
    assert study.rows == []


@pytest.mark.parametrize("X", [[[1, 1], [25.4, 1]], [[1, 1], [1, 0.001]]])
def test_points_far_outside_are_remarked_and_kept(problem, X):
    study = Study(problem)
    with pytest.warns(UserWarning, match=r"far outside .* \(1 of 2 rows\)"):
        study.tell(X, [1, 2])
    assert study.X.tolist() == X


def test_a_study_with_other_bounds_takes_what_it_asked_for_before(make_problem, tmp_path):
    X = Study(make_problem(design={"x": (0, 2000)}), storage=tmp_path / "study.db").ask(3)
    study = Study(make_problem(), storage=tmp_path / "study.db")
    study.tell(X, [1, 2, 3])
    study.tell([[-1.0, 0.0]], [4])
    assert (len(study.X), len(study.X_pending)) == (4, 0)


def test_a_constant_must_reach_the_simulator_and_be_the_problems(make_problem):
    study = Study(make_problem(uncertain={"s": stats.norm(1, 0.2), "g": 9.81}))
    with pytest.raises(TypeError, match="'g'"):
        study.run(lambda x, s: x - s, 1)
    with pytest.raises(ValueError, match=r"g = 1\.62"):
        study.tell({"x": 1, "s": 1, "g": 1.62}, 0)
    study.tell(row := {"x": 1, "s": 1, "g": np.float32(9.81), "y": 0}, row)
    assert [(r.inputs, r.outputs) for r in study.rows] == [({"x": 1, "s": 1, "g": 9.81}, {"y": 0})]
