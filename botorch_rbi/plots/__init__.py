"""Plots. Each takes matplotlib axes, or makes its own, and returns them."""

from botorch_rbi.plots.calibration import plot_clouds, plot_marginals
from botorch_rbi.plots.convergence import plot_expected_error
from botorch_rbi.plots.criterion import plot_criterion
from botorch_rbi.plots.evaluations import plot_evaluations
from botorch_rbi.plots.predictions import plot_predictions
from botorch_rbi.plots.price import plot_price
from botorch_rbi.plots.reliable_set import plot_reliability, plot_set
from botorch_rbi.plots.review import plot_review

__all__ = [
    "plot_clouds",
    "plot_criterion",
    "plot_evaluations",
    "plot_expected_error",
    "plot_marginals",
    "plot_predictions",
    "plot_price",
    "plot_reliability",
    "plot_review",
    "plot_set",
]
