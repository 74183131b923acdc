"""How well a study's surrogate predicted its calls."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from botorch_rbi.plots.panels import ACCENT, DARK, add_legend, arranged, chosen_columns, label
from botorch_rbi.study.predictions import predictions
from botorch_rbi.study.study import Study

_STYLES = {True: ("o", DARK, "interval held"), False: ("v", ACCENT, "interval missed")}


def plot_predictions(study: Study, ax: Any = None, *, output: str | None = None) -> Any:
    """Each call's prediction before it was made, with its 95% interval, against its result.

    Good predictions lie on the diagonal, and honest intervals cross it 19 times in 20.

    Args:
        study: The study.
        ax: One `Axes`.
        output: The output to show; by default the first.

    Returns:
        The axes.
    """
    by_output, names = predictions(study), study.problem.output_names
    column = chosen_columns(None if output is None else [output], names, "output")[0]
    made, ax = by_output[names[column]], arranged(ax, [0, 1])
    for held, (marker, colour, _) in _STYLES.items():
        _, result, low, median, high = np.reshape([p for p in made if p.held == held], (-1, 5)).T
        ax.vlines(result, low, high, color=colour, alpha=0.4, linewidth=1)
        ax.plot(result, median, marker, color=colour, ms=4)
    if made:
        # The results set the view, since one early interval can dwarf all the others.
        least, most = min(p.result for p in made), max(p.result for p in made)
        room = 0.15 * ((most - least) or abs(most) or 1.0)
        ends = least - room, most + room
        if 0 < 30 * least < most:  # A few large results would squeeze the rest into a corner.
            ax.set(xscale="log", yscale="log")
            ends = least / 1.5, most * 1.5
        ax.set(xlim=ends, ylim=ends)
        ax.plot(ends, ends, color="0.5", linewidth=0.8, zorder=0)
    ax.set(xlabel=label(f"{names[column]}: result", 60), ylabel="prediction before the call")
    handles = [Line2D([], [], marker=m, color=c, label=text) for m, c, text in _STYLES.values()]
    add_legend(ax, handles)
    return ax
