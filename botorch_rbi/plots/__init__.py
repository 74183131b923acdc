"""Plots. Each takes matplotlib axes, or makes its own, and returns them."""

from botorch_rbi.plots.calibration import plot_clouds, plot_marginals
from botorch_rbi.plots.convergence import plot_expected_error
from botorch_rbi.plots.criterion import plot_criterion
from botorch_rbi.plots.evaluations import plot_evaluations
from botorch_rbi.plots.reliable_set import plot_reliability, plot_set

__all__ = [
    "plot_clouds",
    "plot_criterion",
    "plot_evaluations",
    "plot_expected_error",
    "plot_marginals",
    "plot_reliability",
    "plot_set",
]
