"""Plots of a calibration. Line styles and markers, not colours, tell things apart."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes

from botorch_rbi._utils.arrays import as_rows
from botorch_rbi.calibration import Posterior
from botorch_rbi.calibration.samplers import TwoSteps
from botorch_rbi.plots.panels import ACCENT, DARK, label

Posteriors = Posterior | TwoSteps | Mapping[str, Posterior]

# The last posterior gets the first style.
_STYLES = [("black", "-"), (ACCENT, "--"), (DARK, ":"), ("0.4", "-.")]


def plot_marginals(
    posteriors: Posteriors, truth: Any = None, axes: Sequence[Axes] | np.ndarray | None = None
) -> np.ndarray:
    """The prior and the posterior density of each parameter, over the range of the posteriors.

    Args:
        posteriors: One posterior, the result of `two_step_abc`, or posteriors by label.
        truth: Values to mark, in the order of the priors or by name.
        axes: One for each parameter.

    Returns:
        The axes, as a flat array.
    """
    labelled = _labelled(posteriors)
    priors = next(iter(labelled.values())).priors
    if any(posterior.names != priors.names for posterior in labelled.values()):
        raise ValueError("`posteriors` must all have the same parameters.")
    marks = None if truth is None else as_rows(truth, priors.names, "truth")[0]
    panels = _panels(axes, len(priors), columns=3 if len(priors) in (5, 6, 9) else 4)
    for j, (ax, prior) in enumerate(zip(panels, priors.marginals, strict=True)):
        columns = [posterior.samples[:, j].cpu().numpy() for posterior in labelled.values()]
        low, high = np.quantile(np.concatenate(columns), [0.001, 0.999])
        low, high = np.clip([low - (high - low) / 2, high + (high - low) / 2], *prior.support)
        edges = _edges(np.array([low, high]), prior.discrete, bins=200)
        density = np.diff(prior.cdf(torch.from_numpy(edges)).numpy()) / np.diff(edges)
        ax.stairs(density, edges, fill=True, color="0.8", label="prior")
        styles = reversed([style for style, _ in zip(cycle(_STYLES), columns)])
        for title, values, (colour, dashes) in zip(
            map(label, labelled), columns, styles, strict=True
        ):
            edges = _edges(values, prior.discrete, bins=16)
            density = np.histogram(values, edges, density=True)[0]
            ax.stairs(density, edges, color=colour, linestyle=dashes, linewidth=1.5, label=title)
        if marks is not None:
            on_axis = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 5}
            ax.plot(
                float(marks[j]), 0.03, "k^", markersize=9, mfc="white", label="truth", **on_axis
            )
        ax.set(xlabel=label(prior.name), ylabel="density", yticks=[])
        ax.locator_params(axis="x", nbins=5)
    panels[0].legend(fontsize="small")
    return panels


def plot_clouds(
    posteriors: Posteriors,
    outputs: Sequence[int | str] | None = None,
    names: Sequence[str] | None = None,
    prior: bool = True,
    axes: Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """The observations against 1,000 predictive draws, in one panel for each step.

    Args:
        posteriors: One posterior, the result of `two_step_abc`, or posteriors by label.
        outputs: Two outputs for clouds, or one for histograms, by name or position. The default is
            the first two.
        names: The names of all outputs, if the observations had none.
        prior: Whether the first panel shows draws from the priors.
        axes: One for each panel.

    Returns:
        The axes, as a flat array.
    """
    labelled = _labelled(posteriors)
    first = next(iter(labelled.values()))
    count = first.observed.shape[1]
    labels = list(names or first.model.output_names or [f"output {j}" for j in range(count)])
    if len(labels) != count:
        raise ValueError(f"`names` must name all {count} outputs, not {len(labels)}.")
    outputs = range(min(count, 2)) if outputs is None else outputs
    outputs = [outputs] if isinstance(outputs, int | str) else outputs
    if len(outputs) not in (1, 2) or any(o not in (*labels, *range(count)) for o in outputs):
        raise ValueError(f"`outputs` must be one or two of {labels}, not {outputs!r}.")
    shown = [labels.index(o) if isinstance(o, str) else o for o in outputs]
    steps = {"prior": first.prior(), **labelled} if prior else labelled
    panels = _panels(axes, len(steps), columns=4, shared=True)
    for ax, (title, step) in zip(panels, steps.items(), strict=True):
        observed = step.observed[:, shown].cpu().numpy()
        simulated = step.sample_outputs(1000)[:, shown].cpu().numpy()
        simulated = simulated[np.isfinite(simulated).all(-1)]
        if len(shown) == 2:
            ax.scatter(*simulated.T, s=9, color="0.7", linewidths=0, label="simulated")
            ax.scatter(*observed.T, s=14, color="k", marker="+", linewidths=0.7, label="observed")
        else:
            edges = _extended(_edges(observed, discrete=False, bins=12), simulated)
            ax.hist(simulated, edges, density=True, color="0.75", label="simulated")
            ax.hist(observed, edges, density=True, histtype="step", color="k", label="observed")
        vertical = labels[shown[1]] if len(shown) == 2 else "density"
        ax.set(title=label(title), xlabel=label(labels[shown[0]]), ylabel=label(vertical))
    panels[-1].legend(fontsize="small")
    return panels


def _labelled(posteriors: Posteriors) -> Mapping[str, Posterior]:
    if isinstance(posteriors, Posterior):
        return {"posterior": posteriors}
    if isinstance(posteriors, TwoSteps):
        return dict(zip(("step 1: Euclidean", "step 2: Bhattacharyya"), posteriors, strict=True))
    if not isinstance(posteriors, Mapping) or not posteriors:
        raise TypeError("`posteriors` must be a posterior, or a mapping from labels to posteriors.")
    return posteriors


def _panels(axes: Any, count: int, columns: int, shared: bool = False) -> np.ndarray:
    if axes is not None:
        if np.size(axes) != count:
            raise ValueError(f"`axes` must hold {count} axes, not {np.size(axes)}.")
        return np.ravel(axes)
    rows, columns = math.ceil(count / columns), min(count, columns)
    size = (3.2 * columns, 2.8 * rows)
    _, grid = plt.subplots(
        rows, columns, figsize=size, sharex=shared, sharey=shared, layout="constrained"
    )
    for spare in np.ravel(grid)[count:]:
        spare.remove()
    return np.ravel(grid)[:count]


def _edges(values: np.ndarray, discrete: bool, bins: int) -> np.ndarray:
    if discrete and np.ptp(values) <= 200:
        return np.arange(np.floor(values.min()) - 0.5, values.max() + 1)
    return np.histogram_bin_edges(values, bins)


def _extended(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """More bins of the same width to cover `values`, so that all panels bin observations alike."""
    width = edges[1] - edges[0]
    places = (np.append(values, edges) - edges[0]) / width
    first, last = np.clip([np.floor(places.min()), np.ceil(places.max())], -200, 200)
    return edges[0] + width * np.arange(first, last + 2)
