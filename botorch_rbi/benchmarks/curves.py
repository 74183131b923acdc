"""Plots of the inversion benchmark: error against calls."""

import csv
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from botorch_rbi.benchmarks.results import Score, grouped

# Half of one design in 2,048, where an error of zero is drawn on the logarithmic axis.
_FLOOR = 100 / 4096
_PUBLISHED = {"rbi_sur_variance": ("published RBI SUR", "--"), "joint_sur": ("published Bect", ":")}


def error_figure(scores: Sequence[Score], published: Path | None = None) -> Figure:
    """One panel for each problem: median errors, with bands between the quartiles.

    Args:
        scores: The benchmark's scores.
        published: The folder whose `errors.csv` holds the published medians.
    """
    panels = sorted(grouped(scores, "problem", "start").items())
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(4.2 * columns, 2.9 * rows + 0.6), layout="constrained")
    markers = dict(zip(grouped(scores, "strategy", "surrogate"), cycle("os^vDP"), strict=False))
    for index, ((problem, _), of_problem) in enumerate(panels, start=1):
        ax = figure.add_subplot(rows, columns, index)
        for method, group in grouped(of_problem, "strategy", "surrogate").items():
            label = method[0] + ", plain model" * (method[1] == "plain")
            _draw_band(ax, group, label, markers[method], f"C{[*markers].index(method)}")
        ax.set_ylim(0.8 * _FLOOR, 50)
        if published:
            _draw_published(ax, published, of_problem)
        ax.set(
            title=problem, xlabel="simulator calls in all", ylabel="misclassified, %", yscale="log"
        )
    legend = {
        label: line
        for ax in figure.axes
        for line, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        legend.values(), legend, loc="outside upper center", ncols=min(len(legend), 2 * columns)
    )
    return figure


def _draw_band(ax: Axes, scores: Sequence[Score], label: str, marker: str, colour: str) -> None:
    by_calls = sorted(grouped(scores, "calls").items())
    calls = [key[0] for key, _ in by_calls]
    quartiles = [np.percentile([100 * s.error for s in at], [25, 50, 75]) for _, at in by_calls]
    low, median, high = np.maximum(quartiles, _FLOOR).T
    ax.plot(calls, median, marker=marker, color=colour, label=label)
    ax.fill_between(calls, low, high, color=colour, alpha=0.15, linewidth=0)


def _draw_published(ax: Axes, folder: Path, scores: Sequence[Score]) -> None:
    with (folder / "errors.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["problem"] == scores[0].problem]
    initial, most = scores[0].calls - scores[0].added, max(score.added for score in scores)
    for method, (label, style) in _PUBLISHED.items():
        shown = [row for row in rows if row["method"] == method and int(row["step"]) <= most]
        if shown:
            calls = [initial + int(row["step"]) for row in shown]
            medians = [max(100 * float(row["median"]), _FLOOR) for row in shown]
            ax.plot(calls, medians, style, color="black", label=label)
