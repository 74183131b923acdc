"""The review of one design."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from botorch_rbi.estimate.review import Review
from botorch_rbi.plots.panels import ACCENT, DARK, SHADES, label

# Smaller probabilities are drawn here: a logarithmic scale has no zero.
_FLOOR = 1e-12
_MOST_INPUTS = 12


def plot_review(review: Review, ax: Any = None) -> Any:
    """Each limit's failure probability with its interval, beside the inputs' shares of the blame.

    Args:
        review: What `SetEstimate.review` returns.
        ax: Two `Axes`.

    Returns:
        The axes.
    """
    if not isinstance(review, Review):
        raise TypeError(f"`review` must come from `estimate.review`, not {type(review).__name__}.")
    axes = review_axes(review) if ax is None else np.asarray(ax, dtype=object).ravel()
    if len(axes) != 2 or not all(isinstance(item, Axes) for item in axes):
        raise ValueError("`ax` must be two matplotlib Axes.")
    left, right = axes
    rows = [*review.by_output.items()]
    rows += [("any limit", review.failure_probability)] * (len(rows) > 1)
    for place, (_, probability) in enumerate(rows):
        low, middle, high = np.maximum(
            [probability.interval[0], probability, probability.interval[1]], _FLOOR
        )
        colour = ACCENT if place == len(rows) - 1 else DARK
        left.plot([low, high], [place] * 2, "|-", color=colour)
        left.plot(middle, place, "<" if middle == _FLOOR else "o", color=colour)
    names = [f"{label(name, 18, 2)}\nβ = {p.beta:.2f}" for name, p in rows]
    left.set_yticks(range(len(rows)), names)
    left.set(xscale="log", ylim=(len(rows) - 0.5, -0.5))
    low, high = np.log10(left.get_xlim())
    left.set_xlim(10 ** np.floor(low), min(10 ** np.ceil(high), 1.3))
    left.tick_params("x", which="minor", labelbottom=False)
    left.set_xlabel(f"failure probability, with its {100 * review.confidence:g}% interval")
    left.grid(axis="x", color="0.9")

    shares = sorted(review.importance.items(), key=lambda item: -item[1])[:_MOST_INPUTS]
    bars = right.barh(range(len(shares)), [share for _, share in shares], color=SHADES(0.9))
    point = review.design_point
    right.bar_label(
        bars, [f"at {point[name]:.4g}" if point else "" for name, _ in shares], padding=3
    )
    right.set_yticks(range(len(shares)), [label(name, 18, 2) for name, _ in shares])
    right.set(xlim=(0, 1.35 * shares[0][1]), ylim=(len(shares) - 0.4, -0.6))
    right.set_xticks([tick for tick in right.get_xticks() if tick <= min(1, right.get_xlim()[1])])
    right.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    right.set_xlabel("share of the blame, and likeliest failing value")
    return axes


def review_axes(review: Review, make_figure: Any = plt.figure) -> Any:
    """Two axes, tall enough for the rows of `review`."""
    rows = max(1.5 * len(review.by_output) + 1.5, min(len(review.importance), _MOST_INPUTS))
    figure: Figure = make_figure(figsize=(9, 1.2 + 0.32 * rows), layout="constrained")
    return figure.subplots(1, 2)
