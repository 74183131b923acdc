import math
import pickle
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from botorch.acquisition import PosteriorStandardDeviation
from botorch.models import SingleTaskGP
from scipy import stats

from botorch_rbi import Study

FIXTURES = Path(__file__).parents[1] / "fixtures"


def linear(x, s):
    return x - s


def wavy(x, s):
    return x - s + 0.3 * math.sin(5 * x * s)


def started(problem, **options):
    return Study(problem, **options).run(linear, 8, progress=False)


@pytest.mark.parametrize("strategy", ["rbi", "straddle", "bect", "random"])
def test_every_strategy_finds_the_edge_of_a_linear_problem(problem, strategy):
    study = Study(problem, strategy).run(linear, 11, progress=False)
    edge = stats.norm(1, 0.2).ppf(0.9)
    assert study.estimate().contains([edge - 0.02, edge + 0.02]).tolist() == [False, True]
    assert study.X.unique(dim=0).shape == (11, 2)
    assert torch.equal(study.Y[:, 0], study.X[:, 0] - study.X[:, 1])


def test_a_users_strategy_and_surrogate_are_used_and_see_the_pending_points(problem):
    seen = []

    def strategy(model, problem, X_pending, seed):
        seen.append((type(model), 0 if X_pending is None else len(X_pending)))
        return PosteriorStandardDeviation(model)

    def surrogate(X, Y, problem):
        return SingleTaskGP(problem.box.to_unit(X), Y)

    started(problem, strategy=strategy, surrogate=surrogate).ask(3)
    assert seen == [(SingleTaskGP, 0), (SingleTaskGP, 1), (SingleTaskGP, 2)]


def test_a_new_study_gives_any_number_of_distinct_points_in_the_box(problem):
    study = Study(problem)
    X = torch.cat([study.ask(5), study.ask(7)])
    assert len(X.unique(dim=0)) == 12
    assert ((problem.bounds[0] <= X) & (problem.bounds[1] >= X)).all()
    assert torch.equal(study.X_pending, X)
    assert (study.X.shape, study.Y.shape) == ((0, 2), (0, 1))


def test_the_seed_fixes_the_points_and_the_global_state_is_left_alone(problem):
    def states():
        return pickle.dumps(
            (torch.get_rng_state().tolist(), np.random.get_state(), random.getstate())
        )

    before = states()
    first, again, other = (started(problem, seed=seed).ask(1) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert states() == before


def test_told_points_answer_pending_ones_in_any_order_and_despite_rounding(problem):
    study = Study(problem)
    X = study.ask(3)
    study.tell(X[[2, 0]].round(decimals=2), [3.0, 1.0])
    study.tell([[5.0, 5.0]], [9.0])
    assert torch.equal(study.X_pending, X[1:2])
    assert study.Y.flatten().tolist() == [1.0, 3.0, 9.0]
    assert torch.equal(study.X[0], X[0].round(decimals=2))


@pytest.mark.parametrize(
    "tell",
    [
        lambda study: study.tell([[1, 2], [3, 4]], [5, None]),
        lambda study: study.tell(np.float32([[1, 2], [3, 4]]), torch.tensor([[5], [math.inf]])),
        lambda study: study.tell({"s": [2, 4], "x": [1, 3]}, [{"y": 5}, None]),
        lambda study: study.tell(
            table := pd.DataFrame({"y": [5, None], "s": [2, 4], "x": [1, 3], "by": ["a", "b"]}),
            table,
        ),
    ],
)
def test_tell_takes_any_container_and_records_a_missing_value_as_a_failure(problem, tell):
    tell(study := Study(problem))
    assert (study.X.tolist(), study.Y.tolist()) == ([[1, 2]], [[5]])
    assert study.X_failed.tolist() == [[3, 4]]
    assert study.rows[0].outputs == {"y": 5}


@pytest.mark.parametrize(
    ("mistake", "argument"),
    [
        (lambda study: study.ask(0), "q"),
        (lambda study: study.ask(1.5), "q"),
        (lambda study: study.ask(10**6), "q"),
        (lambda study: study.tell([[1, 2, 3]], [1]), "X"),
        (lambda study: study.tell([[1, 2], [1, math.nan]], [1, 2]), "X"),
        (lambda study: study.tell(torch.rand(5000, 2), torch.rand(5000)), "X"),
        (lambda study: study.tell([[1, 2]], [1, 2]), "Y"),
        (lambda study: study.tell([[1, 2]], {"z": [1]}), "Y"),
        (lambda study: study.tell([[1, 2]], ["high"]), "Y"),
        (lambda study: study.tell([[1, 2], [3, 4]], [1, 2], Yvar=[1, -1]), "Yvar"),
        (lambda study: study.tell([[1, 2]], [1], Yvar=[1, 1]), "Yvar"),
        (lambda study: study.retract([1, 99]), "ids"),
        (lambda study: study.retract(0), "ids"),
        (lambda study: study.run(linear, 0), "budget"),
        (lambda study: study.run(linear, 10**6), "budget"),
        (lambda study: study.run("solver", 9), "simulator"),
        (lambda study: study.run(lambda point: 1.0, 9), "simulator"),
        (lambda study: study.run(linear, 9, workers=0), "workers"),
        (lambda study: study.run(linear, 9, executor="threads"), "executor"),
        (lambda study: study.run(linear, 9, tolerance=5), "tolerance"),
        (lambda study: study.run(linear, 9, retries=-1), "retries"),
        (lambda study: Study("problem"), "problem"),
        (lambda study: Study(study.problem, strategy="best"), "strategy"),
        (lambda study: Study(study.problem, surrogate="gp"), "surrogate"),
        (lambda study: Study(study.problem, storage=3), "storage"),
        (lambda study: Study(study.problem, seed=-1), "seed"),
    ],
)
def test_a_bad_argument_is_named_and_leaves_the_study_as_it_was(problem, mistake, argument):
    study = Study(problem)
    study.ask(2)
    before = study.rows
    with pytest.raises((ValueError, TypeError), match=f"`{argument}`"):
        mistake(study)
    assert study.rows == before


def test_a_strategy_that_raises_halfway_leaves_no_pending_point(problem):
    def strategy(model, problem, X_pending, seed):
        assert X_pending is None
        return PosteriorStandardDeviation(model)

    study = started(problem, strategy=strategy)
    with pytest.raises(AssertionError):
        study.ask(2)
    assert len(study.rows) == 8


def test_a_study_without_results_says_why_it_has_no_estimate(problem):
    with pytest.raises(RuntimeError, match="needs 2 successful evaluations"):
        Study(problem).estimate()


def test_an_earlier_estimate_knows_nothing_of_later_calls(problem):
    study, earlier = Study(problem).run(wavy, 10, progress=False), Study(problem)
    earlier.tell(study.X[:6], study.Y[:6])
    x = torch.linspace(0, 2, 9)
    assert torch.equal(study.estimate(calls=6).reliability(x), earlier.estimate().reliability(x))


def test_a_retracted_row_leaves_the_model_and_the_budget(problem):
    study = started(problem)
    study.tell([[1.5, 1.0]], [-2.0])
    point = torch.tensor([[1.5, 1.0]], dtype=torch.double)
    assert study.model.posterior(point).mean < 0
    study.retract(9, "wrong units")
    assert study.model.posterior(point).mean.item() == pytest.approx(0.5, abs=0.01)
    assert (study.rows[8].state, study.rows[8].reason) == ("retracted", "wrong units")
    assert len(study.run(linear, 9, progress=False).X) == 9


def test_a_study_that_is_resumed_and_looked_at_proposes_the_same_points(problem, tmp_path):
    unbroken = Study(problem, seed=3).run(wavy, 13, progress=False)
    path = tmp_path / "study.db"
    Study(problem, storage=path, seed=3)
    for budget in (5, 9, 10, 12, 13):
        resumed = Study(problem, storage=path).run(wavy, budget, progress=False)
        resumed.estimate().contains([1.0])
    assert torch.equal(resumed.X, unbroken.X)
    assert torch.equal(pickle.loads(pickle.dumps(unbroken)).ask(1), resumed.ask(1))


def test_noise_variances_and_replicates_are_kept_and_reach_the_model(problem, tmp_path):
    study = started(problem, storage=tmp_path / "study.db")
    study.tell([[1.5, 1.0], [1.5, 1.0]], [30.0, 50.0], Yvar=1e6)
    study = Study(problem, storage=tmp_path / "study.db")
    assert study.Y[-2:].tolist() == [[30], [50]]
    assert study.rows[-1].outputs["y_noise_variance"] == 1e6
    assert study.estimate().contains([1.2, 1.3]).tolist() == [False, True]


def test_a_changed_problem_reuses_the_stored_evaluations(make_problem, tmp_path):
    path = tmp_path / "study.db"
    first = Study(make_problem(), storage=path)
    first.run(lambda x, s: {"y": x - s, "total": x + s}, 10, progress=False)
    changed = make_problem(
        uncertain={"s": stats.uniform(0.8, 0.4)},
        event={"total": (None, 2.8), "y": (0.2, None)},
        alpha=0.75,
    )
    study = Study(changed, storage=path)
    assert torch.equal(study.X, first.X)
    inside = study.estimate().contains([1.27, 1.33, 1.67, 1.73])
    assert inside.tolist() == [False, True, True, False]


def test_a_stored_study_of_format_1_opens_and_goes_on(problem, tmp_path):
    study = Study(problem, storage=shutil.copy(FIXTURES / "format_1.db", tmp_path))
    assert [row.state for row in study.rows] == [
        *["done"] * 9,
        *("failed", "retracted", "done", "pending"),
    ]
    assert torch.allclose(study.Y[:, 0], study.X[:, 0] - study.X[:, 1])
    assert study.rows[0].outputs.keys() == {"y", "total"}
    assert study.rows[9].reason == "the output 'y' is nan"
    assert study.rows[11].outputs == {"y": 0.5, "y_noise_variance": 0.01}
    assert len(study.run(linear, 13, progress=False).X) == 12


def test_an_estimate_is_kept_until_the_results_change(problem):
    study = started(problem)
    first = study.estimate()
    X = study.ask()
    assert study.estimate() is first
    study.tell(X, linear(*X.T))
    assert study.estimate().model.train_targets.shape == (9,)
    study.retract([1, 2])
    assert study.estimate().model.train_targets.shape == (7,)


def test_the_cheapest_design_does_not_depend_on_earlier_questions(problem):
    study = started(problem)
    before = study.estimate().minimize(lambda x: x)
    study.estimate().volume()
    assert torch.equal(study.estimate().minimize(lambda x: x), before)
