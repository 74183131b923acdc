"""The reliable set, and the reliability along one design variable."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import NullLocator
from scipy.special import ndtri
from torch import Tensor

from botorch_rbi._utils.arrays import as_tensor
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.plots.panels import (
    ACCENT,
    DARK,
    SHADES,
    add_legend,
    arranged,
    chosen_columns,
    label,
    panels,
)
from botorch_rbi.plots.slices import Slice, anchor, held_fixed, sketch, telling_design, view
from botorch_rbi.study.study import Study

Reliability = Callable[[Tensor], Any]

_LEVELS = [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]
_PROBABILITY = "probability that the design is reliable"
# Wide dashes with a rim stay visible under the estimated boundary, and on any shade.
_BOUNDARY: dict[str, Any] = {"color": ACCENT, "linestyle": (0, (1.5, 1.5)), "linewidth": 4}
_RIM = withStroke(linewidth=5.2, foreground="white")
_RELIABLE: dict[str, Any] = {"facecolor": SHADES(0.9), "label": "reliable (best guess)"}
# Nodes along each axis, by the number of variables: more panels are smaller ones.
_GRID_SIZES = {1: 513, 2: 129}


def plot_set(
    estimate: SetEstimate | Study,
    ax: Any = None,
    *,
    variables: Sequence[str] | None = None,
    at: Any = None,
    truth: Reliability | None = None,
) -> Any:
    """The reliable set and the probability of belonging to it.

    One design variable gives a curve, two a map, and more a slice for each pair. The plot
    zooms to a set that fills under 2% of the box.

    Args:
        estimate: A `SetEstimate`, or a study for its current one.
        ax: One `Axes`, or a `(k - 1) x (k - 1)` array of them for `k > 2` variables.
        variables: The design variables to show; by default the first six.
        at: The design that slices pass through, or some of its values by name. By default it is
            one near both the set's boundary and the centre of the box, or inside a small set.
        truth: The exact τ of `n x dx` designs, to draw the exact boundary.

    Returns:
        The axes.
    """
    found = sketch(estimate)
    problem, names = found.problem, found.problem.design_names
    columns = chosen_columns(variables, names)
    through = anchor(at, names, lambda: telling_design(found))
    axes, size = arranged(ax, columns), _GRID_SIZES.get(len(columns), 33)
    box = view(found, through, columns)
    for panel in panels(axes, columns, names, box):
        grid = Slice(box, through, panel.columns, size)
        probability = grid.refined(found.probability)
        if len(columns) == 1:
            _draw_curve(panel.ax, grid, probability)
        else:
            shading = panel.ax.contourf(*grid.coordinates, probability, _LEVELS, cmap=SHADES)
            panel.ax.contour(*grid.coordinates, probability, [0.5], colors="black", zorder=3)
        if truth is not None:
            coarse = Slice(box, through, panel.columns, size // 2 + 1)
            _draw_exact_boundary(panel.ax, coarse, _exact(truth, coarse), problem.groups[0].alpha)

    if len(columns) == 1:
        handles: list[Artist] = [Patch(**_RELIABLE)]
    else:
        figure = np.ravel(axes)[0].figure
        figure.colorbar(shading, ax=axes, label=_PROBABILITY, spacing="proportional", aspect=30)
        handles = [Line2D([], [], color="black", label="estimated boundary")]
    if truth is not None:
        handles.append(Line2D([], [], label="exact boundary", **_BOUNDARY))
    add_legend(axes, handles, held_fixed(through, names, columns))
    return axes


def plot_reliability(
    estimate: SetEstimate | Study,
    ax: Axes | None = None,
    *,
    variable: str | None = None,
    at: Any = None,
    confidence: float = 0.95,
    truth: Reliability | None = None,
) -> Axes:
    """The reliability τ along one design variable, with its posterior band, against α.

    The scale is logit if α is within 1% of 0 or 1. With an α for each output, each has a curve.

    Args:
        estimate: A `SetEstimate`, or a study for its current one.
        ax: Where to draw.
        variable: The design variable that varies; by default the first.
        at: Where the others are held, as in `plot_set`.
        confidence: The posterior probability of the band.
        truth: The exact τ of `n x dx` designs, to draw as well.

    Returns:
        The axes.
    """
    found = sketch(estimate)
    problem, names = found.problem, found.problem.design_names
    columns = chosen_columns([names[0] if variable is None else variable], names, "variable")
    through = anchor(at, names, lambda: telling_design(found))
    box = view(found, through, columns)
    grid, alphas = Slice(box, through, columns, 41), [group.alpha for group in problem.groups]
    [x], designs = grid.coordinates, grid.points()
    # Zero and one, which a logit scale lacks, are drawn along its ends.
    edge = problem.tail / 100 if problem.tail <= 0.0101 else 0.0
    ends = (max(edge, 0.01) if min(alphas) > 0.5 else edge, 1 - edge if max(alphas) > 0.5 else 0.99)
    ends = ends if edge else (0.0, 1.0)

    [(ax, _)] = panels(arranged(ax, columns), columns, names, box)
    handles: list[Artist] = []
    digits = 3 - math.floor(math.log10(problem.tail))
    for k, alpha in enumerate(alphas):
        output = problem.output_names[k] if len(alphas) > 1 else None
        law = found.failure_law(designs, output)
        mean, low, high = (
            grid.drawable(1 - p).clip(*ends) for p in (law.mean, *law.interval(confidence))
        )
        colour, fill = (f"C{k}", to_rgba(f"C{k}", 0.25)) if output else (DARK, SHADES(0.5))
        line = ax.plot(x, mean, color=colour, label=label(output or "posterior mean"))
        band = ax.fill_between(x, low, high, fc=fill, label=f"{100 * confidence:g}% band")
        mark = ax.axhline(
            alpha, color=colour if output else "black", ls=":", label=f"α = {alpha:.{digits}g}"
        )
        handles += [*line, mark] if output else [*line, band, mark]
    if truth is not None:
        handles += ax.plot(x, _exact(truth, grid).clip(*ends), "--", color=ACCENT, label="exact")
    if edge:
        ax.set_yscale("logit", one_half="0.5")
        ax.set_ylim(ends)
        ax.yaxis.set_minor_locator(NullLocator())
    else:
        bottom, top = ax.get_ylim()
        ax.set_ylim(top=min(top, 1 + 0.05 * (1 - bottom)))
    ax.set(ylabel="reliability τ", xlim=(x[0], x[-1]))
    add_legend(ax, handles, held_fixed(through, names, columns))
    return ax


def _exact(truth: Reliability, grid: Slice) -> np.ndarray:
    designs = grid.points()
    tau = as_tensor(truth(designs), "truth")
    if tau.numel() != len(designs):
        raise ValueError("`truth` must give one reliability for each of `n x dx` designs.")
    return grid.drawable(tau)


def _draw_curve(ax: Axes, grid: Slice, probability: np.ndarray) -> None:
    [x] = grid.coordinates
    ax.fill_between(x, probability, where=probability >= 0.5, **_RELIABLE)
    ax.plot(x, probability, color="black", zorder=3)
    ax.set(ylabel=_PROBABILITY.replace(" the", "\nthe"), xlim=(x[0], x[-1]), ylim=(-0.03, 1.03))


def _draw_exact_boundary(ax: Axes, grid: Slice, tau: np.ndarray, alpha: float) -> None:
    # Normal scores are far nearer to linear between the nodes than τ is.
    excess = ndtri(tau.clip(1e-15, 1 - 1e-15)) - ndtri(alpha)
    x, *y = grid.coordinates
    if not y:
        y, excess = [np.array(ax.get_ylim())], np.stack([excess, excess])
    style: dict[str, Any] = {f"{name}s": [value] for name, value in _BOUNDARY.items()}
    ax.contour(x, *y, excess, [0], **style).set_path_effects([_RIM])
