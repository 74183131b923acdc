"""Axes, labels and legends that the plots share."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from botorch_rbi.problem.box import Axis, Box

# Both differ in lightness as well as in hue. The shades are all light enough for black lines.
DARK, ACCENT = "#08407a", "#e8710a"
SHADES = LinearSegmentedColormap.from_list("shades", ["white", "#a9cbe8", "#3f87c5"])
# Pairs of more variables than this make panels too small to read.
MOST_SHOWN = 6


class Panel(NamedTuple):
    """Axes, and the one or two columns that run along them."""

    ax: Axes
    columns: tuple[int, ...]


def label(name: object, width: int = 28, lines: int = 3) -> str:
    """A user's text, wrapped, as matplotlib shows it literally and not as mathematics."""
    return textwrap.fill(str(name), width, max_lines=lines, placeholder="…").replace("$", r"\$")


def chosen_columns(variables: Any, names: Sequence[str], argument: str = "variables") -> list[int]:
    """The positions of `variables` among `names`; by default the first `MOST_SHOWN`."""
    if not names:
        raise ValueError("The problem has no design variable to plot: use `plot_review`.")
    if variables is None:
        return list(range(min(len(names), MOST_SHOWN)))
    chosen = list(variables) if isinstance(variables, list | tuple) else [variables]
    if not chosen or any(name not in names for name in chosen) or len(set(chosen)) < len(chosen):
        raise ValueError(
            f"`{argument}` must be distinct names among {list(names)}, not {variables!r}."
        )
    if len(chosen) > MOST_SHOWN:
        raise ValueError(f"`{argument}` is past the limit of {MOST_SHOWN} names.")
    return [names.index(name) for name in chosen]


def new_axes(num_variables: int = 1, make_figure: Callable[..., Figure] = plt.figure) -> Any:
    """Axes for one or two variables, or a square array of them for the pairs of more."""
    side = max(1, num_variables - 1)
    size = (1.2 + 2.1 * side, 0.6 + 1.9 * side) if side > 2 else (6.0, 4.8)
    figure = make_figure(figsize=(6.0, 3.6) if num_variables == 1 else size, layout="constrained")
    return figure.subplots(side, side)


def arranged(ax: Any, columns: Sequence[int]) -> Any:
    """The caller's axes, checked against the number of `columns`, or new ones."""
    if ax is None:
        return new_axes(len(columns))
    side, given = max(1, len(columns) - 1), np.asarray(ax, dtype=object)
    if given.size != side**2 or not all(isinstance(item, Axes) for item in given.flat):
        wanted = "one matplotlib Axes" if side == 1 else f"a {side} x {side} array of Axes"
        raise ValueError(f"`ax` must be {wanted}, to show {len(columns)} variable(s).")
    return given.item() if side == 1 else given.reshape(side, side)


def panels(axes: Any, columns: Sequence[int], names: Sequence[str], box: Box) -> Iterator[Panel]:
    """Labelled axes for one column, or for each pair of columns in the lower triangle."""
    for (row, column), ax in np.ndenumerate(np.atleast_2d(axes)):
        if column > row:
            ax.set_axis_off()
            continue
        shown = (columns[column], *columns[row + 1 : row + 2])
        for side, index in zip("xy", shown, strict=False):
            _format_axis(ax, side, names[index], box.axes[index], 3 if len(columns) > 2 else 5)
        if len(columns) > 2:
            ax.tick_params("x", labelrotation=45)
            ax.label_outer()
        yield Panel(ax, shown)


def add_legend(axes: Any, handles: Sequence[Artist], title: str = "") -> None:
    """Puts a legend where it hides nothing: below single axes, or in a grid's empty corner."""
    style: dict[str, Any] = {"handles": handles, "frameon": False, "fontsize": "small"}
    style |= {"columnspacing": 1.2, "handletextpad": 0.5}
    if isinstance(axes, Axes):
        below = 4.1 + 1.4 * axes.get_xlabel().count("\n")
        is_narrow = axes.bbox.width < 3.2 * axes.figure.dpi
        style["ncols"] = 2 if is_narrow or len(handles) == 4 else 3
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=below, **style)
        if title:
            axes.set_title(label(title, 70), fontsize="medium")
    else:
        title = label(title, 24, lines=7)
        legend = axes[0, -1].legend(loc="upper right", title=title, title_fontsize="small", **style)
        legend.set_in_layout(False)


def _format_axis(ax: Axes, side: str, name: str, axis: Axis, num_gaps: int) -> None:
    drawn = ax.xaxis if side == "x" else ax.yaxis
    drawn.set_label_text(label(name))
    if axis.is_log and not axis.pole:
        getattr(ax, f"set_{side}scale")("log")
        # Within a decade, matplotlib labels every minor tick, and they collide.
        drawn.set_minor_formatter(NullFormatter())
        if axis.upper < 100 * axis.lower:
            near = axis.upper < 5 * axis.lower
            drawn.set_major_locator(MaxNLocator(num_gaps) if near else LogLocator(subs=(1, 2, 5)))
            drawn.set_major_formatter("{x:g}")
    elif axis.core:
        # On a linear scale, the bulk of a heavy-tailed input would shrink to a line.
        centre, width = axis.core
        stretch = (
            lambda v: np.arcsinh((v - centre) / width),
            lambda v: centre + width * np.sinh(v),
        )
        getattr(ax, f"set_{side}scale")("function", functions=stretch)
        marks = Box([axis]).from_unit(torch.linspace(0.1, 0.9, num_gaps).double()[:, None])
        ticks = [float(f"{mark:.3g}") for mark in marks[:, 0].tolist()]
        drawn.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    else:
        whole = axis.levels is not None and bool((axis.levels.frac() == 0).all())
        drawn.set_major_locator(MaxNLocator(num_gaps + 1, integer=whole, steps=[1, 2, 5, 10]))
        drawn.set_major_formatter(ScalarFormatter(useOffset=False))
