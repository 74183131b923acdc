import random

import pytest
from scipy import stats

from botorch_rbi import Study


@pytest.fixture
def problem(make_problem):
    return make_problem(design={"x": range(4)}, uncertain={"s": stats.randint(0, 3)}, alpha=0.6)


def test_a_study_stops_once_it_has_tried_every_point(problem):
    study = Study(problem)
    with pytest.warns(UserWarning, match="all 12 possible points. It proposes no more"):
        study.run(lambda x, s: x - s - 0.5, 30, progress=False)
    assert len(study.X.unique(dim=0)) == 12
    assert sum(row.origin != "repeat" for row in study.rows) == 12
    assert study.estimate().contains([0, 1, 2, 3]).tolist() == [False, False, True, True]


def test_ask_gives_the_points_that_are_left(problem):
    study = Study(problem)
    with pytest.warns(UserWarning, match="all 12 possible points"):
        X, more = study.ask(15), study.ask()
    assert (X.shape, X.unique(dim=0).shape, more.shape) == ((12, 2), (12, 2), (0, 2))


def test_a_noisy_simulator_is_called_again_and_the_study_says_so(problem):
    noise = random.Random(0)

    def simulator(x, s):
        return {"y": x - s + noise.gauss(0, 0.3), "y_noise_variance": 0.09}

    with pytest.warns(UserWarning, match="Further calls repeat them"):
        study = Study(problem).run(simulator, 15, progress=False)
    assert (len(study.X), len(study.X.unique(dim=0))) == (15, 12)
