"""An acquisition function over a slice of the joint space."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from matplotlib.axes import Axes

from botorch_rbi.plots.panels import (
    ACCENT,
    DARK,
    SHADES,
    add_legend,
    arranged,
    chosen_columns,
    panels,
)
from botorch_rbi.plots.slices import Slice, anchor, held_fixed
from botorch_rbi.problem.problem import Problem
from botorch_rbi.study.proposal import propose


def plot_criterion(
    criterion: AcquisitionFunction,
    ax: Axes | None = None,
    *,
    variables: Sequence[str] | None = None,
    at: Any = None,
    problem: Problem | None = None,
) -> Axes:
    """The value of calling the simulator at each point of a slice, with a star on the best.

    Args:
        criterion: An acquisition function on points.
        ax: Where to draw.
        variables: One or two inputs; by default the first design variable and the first uncertain
            input.
        at: The point that the slice passes through, or some of its values by name. By default it
            is the best point that a search of the whole box finds.
        problem: Needed only for an acquisition function that has no attribute `problem`.

    Returns:
        The axes.
    """
    if not isinstance(criterion, AcquisitionFunction):
        raise TypeError(
            f"`criterion` must be an acquisition function, not {type(criterion).__name__}."
        )
    problem = getattr(criterion, "problem", None) if problem is None else problem
    if not isinstance(problem, Problem):
        raise TypeError("`problem` must be the Problem that `criterion` was built for.")
    names = problem.input_names
    if variables is None:
        variables = (names[0], *(names[max(1, len(problem.design_names)) :] or names[1:]))[:2]
    columns = chosen_columns(variables, names)
    if len(columns) > 2:
        raise ValueError(f"`variables` must be one or two names, not {variables!r}.")
    # No points, in the precision and on the device of the model.
    none = problem.bounds[:0].to(next(criterion.model.parameters(), problem.bounds))
    through = anchor(at, names, lambda: propose(criterion, problem, none, seed=0).cpu()).double()
    grid = Slice(problem.box, through, columns, 65 if len(columns) == 2 else 257)
    points = grid.points()
    with torch.no_grad():
        values = criterion(points[:, None].to(none)).cpu().nan_to_num(*[torch.nan] * 3)
    shown, best = grid.drawable(values), int(np.nanargmax(values.numpy()))

    [(ax, _)] = panels(arranged(ax, columns), columns, names, problem.box)
    title = type(criterion).__name__
    if len(columns) == 1:
        ax.plot(*grid.coordinates, shown, color=DARK)
        ax.set_ylabel(title)
    else:
        shading = ax.contourf(*grid.coordinates, shown, 10, cmap=SHADES)
        ax.contour(*grid.coordinates, shown, shading.levels, colors=DARK, linewidths=0.3)
        ax.figure.colorbar(shading, ax=ax, label=title, aspect=30, format="%.3g")
    x, y = [*points[best, columns].tolist(), float(values[best])][:2]
    star = ax.plot(x, y, "*", ms=15, mfc=ACCENT, mec="black", clip_on=False, label="best point")
    add_legend(ax, star, held_fixed(through, names, columns))
    return ax
