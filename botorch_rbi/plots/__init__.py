"""Plots. Each takes matplotlib axes, or makes its own, and returns them."""

from botorch_rbi.plots.convergence import plot_expected_error
from botorch_rbi.plots.criterion import plot_criterion
from botorch_rbi.plots.evaluations import plot_evaluations
from botorch_rbi.plots.reliable_set import plot_reliability, plot_set

__all__ = [
    "plot_criterion",
    "plot_evaluations",
    "plot_expected_error",
    "plot_reliability",
    "plot_set",
]
