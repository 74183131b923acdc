"""The price of reliability."""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from botorch_rbi._utils.arrays import as_tensor, check_share
from botorch_rbi.estimate.price import price
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.plots.panels import DARK, SHADES, add_legend, arranged
from botorch_rbi.plots.slices import sketch
from botorch_rbi.problem.cost import Cost
from botorch_rbi.study.study import Study

_MOST_BETA = 6.0


def plot_price(
    estimate: SetEstimate | Study,
    ax: Axes | None = None,
    *,
    cost: Callable[..., Any] | None = None,
    betas: Sequence[float] | None = None,
    confidence: float = 0.95,
) -> Axes:
    """The least cost against the required reliability index β = Φ⁻¹(α), from the calls so far.

    With an α for each output, β is the highest one's, and the others move by as much.

    Args:
        estimate: A `SetEstimate`, or a study for its current one.
        ax: Where to draw.
        cost: As for `SetEstimate.minimize`; by default the study's.
        betas: Where to find the least cost; by default within 1.5 of the problem's β.
        confidence: The band runs from a design that is this unlikely to be reliable, to one that
            is this likely. It reaches the top where no design is.

    Returns:
        The axes.
    """
    found = sketch(estimate)
    costs = Cost(cost or getattr(estimate, "cost", None), found.problem)
    own = NormalDist().inv_cdf(max(group.alpha for group in found.problem.groups))
    if betas is None:
        betas = np.unique((own + np.linspace(-1.5, 1.5, 5)).clip(-_MOST_BETA, _MOST_BETA)).tolist()
    values = as_tensor(betas, "betas").flatten().sort().values
    if not len(values) or not (values.abs() <= _MOST_BETA).all():
        raise ValueError(f"`betas` must be numbers between -{_MOST_BETA:g} and {_MOST_BETA:g}.")
    least = price(
        found.survey, costs, values.tolist(), check_share(confidence, "confidence"), seed=0
    )

    axes = arranged(ax, [0])
    beta, hopeful, expected, sure = (part.numpy() for part in least)
    handles = [*axes.plot(beta, np.where(np.isinf(expected), np.nan, expected), "o-", color=DARK)]
    handles[0].set_label("expected")
    known = np.concatenate([hopeful, expected, sure])
    known = known[np.isfinite(known)]
    top = known.max() + 0.15 * (np.ptp(known) or 1.0) if len(known) else 1.0
    band = axes.fill_between(
        beta, hopeful.clip(max=top), sure.clip(max=top), fc=SHADES(0.5), label="doubt"
    )
    mark = axes.axvline(own, color="black", linestyle=":", label=f"required β = {own:.3g}")
    axes.set(xlabel="required reliability index β", ylabel="least cost", ylim=(None, top))
    add_legend(axes, [*handles, band, mark])
    return axes
