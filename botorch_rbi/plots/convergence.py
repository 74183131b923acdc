"""How the estimate improved as results came in."""

from collections.abc import Callable
from typing import SupportsFloat

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from botorch_rbi._utils.arrays import check_count
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.plots.panels import ACCENT, DARK, add_legend, arranged
from botorch_rbi.study.aim import Aim
from botorch_rbi.study.initial import initial_size
from botorch_rbi.study.rows import select
from botorch_rbi.study.stopping import relative_error
from botorch_rbi.study.study import Study, check_study

# In per cent, where smaller errors are drawn: a logarithmic scale has no zero.
_FLOOR = 0.001


def plot_expected_error(
    study: Study,
    ax: Axes | None = None,
    *,
    checks: int = 8,
    relative: bool = False,
    true_error: Callable[[SetEstimate], float] | None = None,
) -> Axes:
    """The error that the estimate expected of itself, against calls.

    It is a share of the design box. With `relative`, it is the error that `tolerance=` bounds: a
    share of the set, of the study's least cost or, with no design variable, of the probability.

    The surrogate is fitted again to the results up to each check. The study is left as it was.

    Args:
        study: The study.
        ax: Where to draw.
        checks: The most points on the curve, from the end of the initial design until now. They
            are closest at the start, where the error falls fastest and a fit costs least.
        relative: Whether to show the relative error.
        true_error: Gives the share that an estimate really misclassifies, to draw as well.

    Returns:
        The axes.
    """
    check_study(study)
    checks = check_count(checks, "checks", least=2)
    study.estimate()  # Refuses a study that has too few results.
    rows = select(study.rows, "done", "failed")
    # A surrogate takes two successes.
    fewest = 1 + rows.index(select(rows, "done")[1])
    first = max(fewest, min(initial_size(study.problem), len(rows)))
    calls = np.unique(np.geomspace(first, len(rows), checks).round().astype(int))
    expected, true = [], []
    for count in calls:
        estimate = study.estimate(calls=int(count))
        is_relative = relative or not study.problem.design_names
        expected.append(
            _percent(
                relative_error(estimate, Aim(study.cost))
                if is_relative
                else estimate.expected_error()
            )
        )
        if true_error is not None:
            true.append(_percent(true_error(estimate)))

    axes = arranged(ax, [0])
    handles = axes.plot(calls, expected, "o-", color=DARK, label="expected")
    if true:
        handles += axes.plot(calls, true, "s--", color=ACCENT, label="true")
    share = "expected relative error" if is_relative else "misclassified share\nof the design box"
    axes.set(xlabel="simulator calls", ylabel=share, yscale="log")
    low, high = np.log10(axes.get_ylim())
    axes.set_ylim(max(10 ** np.floor(low + 0.2), _FLOOR) / 1.6, 10 ** np.ceil(high - 0.2) * 1.6)
    axes.yaxis.set_major_locator(LogLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(_percent_tick))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.grid(axis="y", color="0.9")
    add_legend(axes, handles)
    return axes


def _percent(share: SupportsFloat) -> float:
    return min(max(100 * float(share), _FLOOR), 1 / _FLOOR)


def _percent_tick(value: float, _: int) -> str:
    return f"{value:g}%" if value > 1.5 * _FLOOR else f"≤ {value:g}%"
