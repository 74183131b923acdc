"""A stored study under a changed statement reuses the rows that still hold, and only those."""

import pytest
from scipy import stats

from botorch_rbi import Problem, Study


def weight(mass, s, g=9.81):
    return mass * g + s


def study(path, **g):
    problem = Problem({"mass": (1, 2)}, {"s": stats.norm(), **g}, {"y": (None, 15)}, 0.9)
    return Study(problem, storage=path / "s.db")


def run(path, budget, **g):
    return study(path, **g).run(weight, budget, progress=False)


def test_a_constant_reaches_the_simulator_and_not_the_surrogate(tmp_path):
    moon = run(tmp_path, 3, g=1.62)
    assert moon.X.shape == (3, 2)
    assert moon.Y[:, 0].tolist() == pytest.approx((moon.X[:, 0] * 1.62 + moon.X[:, 1]).tolist())
    with pytest.raises(TypeError, match="'other'"):
        study(tmp_path, g=1.62, other=1).run(weight, 4)


def test_rows_count_only_for_their_value_of_a_constant(tmp_path):
    earth = run(tmp_path, 3, g=9.81)
    earth.ask()
    moon = study(tmp_path, g=1.62)
    assert (len(moon.X), len(moon.X_pending)) == (0, 0)
    assert {(row.state, row.reason) for row in moon.rows} == {
        ("inapplicable", "g is 9.81 here, not 1.62")
    }
    assert len(moon.run(weight, 2, progress=False).X) == 2
    back = study(tmp_path, g=9.81)
    assert (len(back.X), len(back.X_pending)) == (3, 1)


def test_rows_from_before_a_constant_keep_its_first_value(tmp_path):
    run(tmp_path, 3)
    assert len(study(tmp_path, g=9.81).X) == 3
    assert len(study(tmp_path, g=1.62).X) == 0
    assert len(run(tmp_path, 4).X) == 4


def test_a_constant_that_becomes_an_input_keeps_every_row(tmp_path):
    run(tmp_path, 2, g=9.81)
    study(tmp_path, g=9.0).tell([[1.5, 0.0]], [13.5])
    assert study(tmp_path, g=stats.norm(9.5, 0.3)).X[:, 2].tolist() == [9.81, 9.81, 9.0]
    with pytest.raises(ValueError, match=r"only the file has \['g'\]"):
        study(tmp_path)


def test_an_input_that_becomes_a_constant_keeps_the_rows_at_that_value(tmp_path):
    study(tmp_path, g=stats.norm(9.5, 0.3)).tell([[1, 0, 9.81], [2, 0, 9.0]], [9.81, 18])
    assert study(tmp_path, g=9.81).X.tolist() == [[1, 0]]
