"""Where a study has called its simulator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from botorch_rbi.plots.panels import ACCENT, DARK, add_legend, arranged, chosen_columns, panels
from botorch_rbi.problem.problem import Problem
from botorch_rbi.study.planner import table
from botorch_rbi.study.rows import Row, select
from botorch_rbi.study.study import Study, check_study

_STYLES = {
    "event holds": ("o", DARK),
    "event violated": ("v", ACCENT),
    "call failed": ("X", "black"),
    "pending": ("s", "0.55"),
}


def plot_evaluations(
    study: Study, ax: Any = None, *, variables: Sequence[str] | None = None
) -> Any:
    """A study's points in the joint space of design variables and uncertain inputs, pair by pair.

    The shape of a marker tells the outcome. It is filled if the study chose the point, and hollow
    if the point was told or belongs to the initial design.

    Args:
        study: The study.
        ax: One `Axes`, or a `(k - 1) x (k - 1)` array of them for `k > 2` variables.
        variables: The inputs to show; by default the first six. One is shown against the row's id.

    Returns:
        The axes.
    """
    check_study(study)
    problem, names = study.problem, study.problem.input_names
    columns = chosen_columns(variables, names)
    rows = select(study.rows, "done", "failed", "pending")
    points, ids = table(rows, names).numpy(), np.array([row.id for row in rows])
    outcomes = np.array([_outcome(row, problem) for row in rows], dtype=str)
    chosen = np.array([row.origin not in ("initial", "told") for row in rows], dtype=bool)
    styles = {outcome: style for outcome, style in _STYLES.items() if outcome in outcomes}
    size = (6.0 if len(columns) <= 2 else 4.5) * min(1.0, (100 / max(1, len(rows))) ** 0.3)

    axes = arranged(ax, columns)
    for panel in panels(axes, columns, names, problem.box):
        x, y = np.column_stack([points[:, panel.columns], ids]).T[:2]
        for filled in (False, True):
            for outcome, (marker, colour) in styles.items():
                shown, face = (
                    (outcomes == outcome) & (chosen == filled),
                    colour if filled else "none",
                )
                panel.ax.plot(x[shown], y[shown], marker, color=colour, mfc=face, ms=size, mew=0.8)
        # The whole box stays in view, to show what was left unexplored.
        corners = problem.bounds[:, [panel.columns[0], panel.columns[-1]]].numpy()
        panel.ax.update_datalim(corners, updatey=len(columns) > 1)
        panel.ax.autoscale_view()
    if len(columns) == 1:
        axes.set_ylabel("row")
        axes.locator_params("y", integer=True)

    handles = [Line2D([], [], ls="", marker=m, color=c, label=k) for k, (m, c) in styles.items()]
    hollow = "hollow: initial or told"
    handles.append(Line2D([], [], ls="", marker="o", color="0.4", mfc="none", label=hollow))
    add_legend(axes, handles)
    return axes


def _outcome(row: Row, problem: Problem) -> str:
    if row.state != "done":
        return "pending" if row.state == "pending" else "call failed"
    limits = zip(problem.output_names, *problem.limits.tolist(), strict=True)
    holds = all(lower <= row.outputs[name] <= upper for name, lower, upper in limits)
    return "event holds" if holds else "event violated"
