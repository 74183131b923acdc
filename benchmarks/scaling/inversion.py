"""Inversion in Python, on the short column."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import torch
from botorch.optim import optimize_acqf
from scipy import stats

from benchmarks.scaling import Jobs
from benchmarks.scaling.column import (
    CHOSEN,
    COLUMN,
    DESIGN,
    EVENT,
    UNCERTAIN,
    USUAL_POINTS,
    area,
    margin,
    running_study,
    spread_designs,
    spread_points,
)
from botorch_rbi import (
    Problem,
    SetEstimate,
    Straddle,
    Study,
    fit_surrogate,
    qExcursionSUR,
    qReliabilitySUR,
)
from botorch_rbi import plots as drawing
from botorch_rbi._utils.sampling import normals
from botorch_rbi.report import report_page


def points(scale: int) -> Jobs:
    """A study of 35 or 350 points."""
    study, designs = running_study(USUAL_POINTS * scale), spread_designs(2048)
    X, Y, model, estimate = study.X, study.Y, study.model, study.estimate()
    candidates = spread_points(1000)[:, None]

    @torch.no_grad()
    def score(criterion: Callable[..., Any]) -> Any:
        return criterion(model, COLUMN)(candidates)

    return {
        "`fit_surrogate`, from scratch": lambda: fit_surrogate(X, Y, COLUMN),
        "`Study.tell`, all points": lambda: Study(COLUMN).tell(X, Y),
        "`Study.run`, one more call": lambda: study.run(margin, len(X) + 1, progress=False),
        "`Study.retract`, all rows": lambda: study.retract(range(1, len(X) + 1)),
        **{
            f"`{criterion.__name__}`, 1,000 candidates": partial(score, criterion)
            for criterion in (qReliabilitySUR, qExcursionSUR, Straddle)
        },
        "`optimize_acqf` of `qReliabilitySUR`": lambda: optimize_acqf(
            qReliabilitySUR(model, COLUMN), COLUMN.bounds, 1, 8, 256
        ),
        "`probability` or `contains`, 2,048 designs": lambda: estimate.probability(designs),
        "`reliability`, 256 designs": lambda: estimate.reliability(designs[:256]),
        "`reliability_interval`, 256 designs": lambda: estimate.reliability_interval(designs[:256]),
        "`volume`, its interval and `expected_error`": lambda: (
            estimate.volume_interval(),
            estimate.expected_error(),
        ),
        "`relative_error`": estimate.relative_error,
        "`probability_of_any`": estimate.probability_of_any,
        "`nearest`": estimate.nearest,
        "`sample`, 256 designs": lambda: estimate.sample(256),
        "`minimize`": lambda: estimate.minimize(area),
        "`largest_box`": estimate.largest_box,
        "`review`": lambda: estimate.review(CHOSEN),
        "`qReliabilitySUR` with `cost`, 1,000 candidates": partial(
            score, partial(qReliabilitySUR, cost=area)
        ),
        "`Study.run` with `design` and `tolerance`, one more call": lambda: study.run(
            margin, len(X) + 1, tolerance=1e-4, progress=False, design=CHOSEN
        ),
    }


def plots(scale: int) -> Jobs:
    """Each plot of a study of 35 or 350 points, rendered."""
    study = running_study(USUAL_POINTS * scale)
    criterion = qReliabilitySUR(study.model, COLUMN)
    names = ("plot_set", "plot_reliability", "plot_evaluations", "plot_expected_error")
    return {
        **{f"`{name}`": partial(rendered, getattr(drawing, name), study) for name in names},
        "`plot_criterion`": partial(rendered, drawing.plot_criterion, criterion),
        "`plot_price`": partial(rendered, partial(drawing.plot_price, cost=area), study),
        "`plot_review`": partial(rendered, drawing.plot_review, study.estimate().review(CHOSEN)),
        "`plot_predictions`": partial(rendered, drawing.plot_predictions, study),
        "`report_page`": partial(report_page, study),
    }


def rendered(plot: Callable[..., Any], *arguments: Any) -> None:
    plt.switch_backend("agg")
    plot(*arguments)
    plt.gcf().canvas.draw()


def other_sizes(scale: int) -> Jobs:
    """Everything else that can grow, with the name giving the usual size."""
    study, X = running_study(USUAL_POINTS), spread_points(USUAL_POINTS)
    estimate, model = study.estimate(), study.model
    table = {tuple(UNCERTAIN): COLUMN.scenarios(normals(10_000 * scale, 3, seed=0))}
    many_inputs = Problem(
        {f"x{i}": (0, 1) for i in range(2 * scale)},
        {f"s{i}": stats.norm() for i in range(3 * scale)},
        EVENT,
        0.9,
    )
    wide = spread_points(120, many_inputs)
    tilt = torch.linspace(0, 1, scale).double()
    many_outputs = Problem(DESIGN, UNCERTAIN, {f"g{i}": (0, None) for i in range(scale)}, 0.95)
    failing = spread_points(USUAL_POINTS * scale)

    def ask_and_estimate(problem: Problem, X: torch.Tensor, Y: torch.Tensor) -> None:
        fresh = Study(problem)
        fresh.tell(X, Y)
        fresh.ask()
        fresh.estimate().volume()

    def decide(problem: Problem, X: torch.Tensor, Y: torch.Tensor) -> None:
        found = SetEstimate(fit_surrogate(X, Y, problem), problem)
        found.minimize(lambda designs: designs.sum(-1))
        found.largest_box()

    @torch.no_grad()
    def score(count: int, q: int = 1, **options: Any) -> Any:
        return qReliabilitySUR(model, COLUMN, **options)(
            spread_points(count * q).view(count, q, -1)
        )

    return {
        "`probability`, 2,048 designs": partial(estimate.probability, spread_designs(2048 * scale)),
        "`sample`, 1,000 designs": lambda: estimate.sample(1000 * scale),
        "`Study.ask`, 4 points": lambda: study.ask(4 * scale),
        "`qReliabilitySUR`, 1,000 candidates": lambda: score(1000 * scale),
        "`qReliabilitySUR`, batches of 2": lambda: score(250, 2 * scale),
        "`qReliabilitySUR`, 100 paths": lambda: score(250, num_paths=100 * scale),
        "`Problem`, a table of 10,000 rows": lambda: Problem(DESIGN, table, EVENT, 0.95),
        "Fit, ask and `volume`: that table": partial(
            ask_and_estimate, Problem(DESIGN, table, EVENT, 0.95), X, margin(*X.T)
        ),
        "Fit, ask and `volume`: 5 inputs, at 120 points": partial(
            ask_and_estimate, many_inputs, wide, _wavy(wide, 2 * scale)
        ),
        "Fit, `minimize` and `largest_box`: the same": partial(
            decide, many_inputs, wide, _wavy(wide, 2 * scale)
        ),
        "Fit, ask and `volume`: 1 output": partial(
            ask_and_estimate, many_outputs, X, margin(*X.T)[:, None] + tilt * (X[:, :1] - 10) / 50
        ),
        "Fit, ask and `volume`: 35 points, a fifth failing": partial(
            ask_and_estimate,
            COLUMN,
            failing,
            margin(*failing.T).where(failing[:, 0] < 13, torch.nan),
        ),
    }


def _wavy(X: torch.Tensor, num_designs: int) -> torch.Tensor:
    weights = 1 / torch.arange(1.0, X.shape[1] + 1).double()
    return (2 * X[:, :num_designs]).sin() @ weights[:num_designs] + 0.2 * X @ weights - 1.2


def ax(scale: int) -> Jobs:
    """An Ax client with 35 or 350 completed trials."""
    from botorch_rbi.ax import make_client

    logging.disable(logging.INFO)
    client = make_client(COLUMN)
    for point in map(COLUMN.named, spread_points(USUAL_POINTS * scale)):
        client.complete_trial(client.attach_trial(point), {"margin": margin(**point)})
    return {"Ax's `get_next_trials`": lambda: client.get_next_trials(max_trials=1)}
