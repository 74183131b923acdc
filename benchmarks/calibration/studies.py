"""The worked examples of the docs: NASA's real observations, and the figures."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import stats
from torch import Tensor
from torch.special import ndtri

from benchmarks.calibration.problems import quietly_calibrate
from botorch_rbi.calibration import bhattacharyya_distance, independent_inputs, two_step_abc
from botorch_rbi.calibration.examples import spring_mass, uniform_priors
from botorch_rbi.plots.calibration import plot_clouds, plot_marginals


def two_normals(theta: Tensor, u: Tensor) -> Tensor:
    weight, mean1, sd1, mean2, sd2 = theta.split(1, dim=-1)
    z = ndtri(u[:, 1])
    return torch.where(u[:, 0] < weight, mean1 + sd1 * z, mean2 + sd2 * z)


def report_nasa(published: Path) -> None:
    """Fit one normal, and a mixture of two, to the output that NASA observed."""
    observed = np.loadtxt(published / "nasa2014_x1.csv", delimiter=",", skiprows=1).T.ravel()
    one = uniform_priors(mean=(0, 0.5), sd=(0.005, 0.3))
    two = uniform_priors(
        weight=(0.05, 0.95),
        mean1=(0, 0.25),
        sd1=(0.005, 0.15),
        mean2=(0.25, 0.5),
        sd2=(0.005, 0.15),
    )
    normal = independent_inputs({"y": ("normal", "mean", "sd")}, one)
    for name, posterior in (
        ("One normal", quietly_calibrate(normal, observed, one)),
        ("Two normals", quietly_calibrate(two_normals, observed, two, num_uniforms=2)),
    ):
        predicted = posterior.sample_outputs(4096)[:, 0].numpy()
        print(
            f"{name}: Bhattacharyya distance {bhattacharyya_distance(observed, predicted):.3f}, "
            f"Kolmogorov–Smirnov distance {stats.ks_2samp(observed, predicted).statistic:.3f}\n"
            f"{posterior.summary()}\n"
        )


def draw_figures(folder: Path) -> None:
    """The two published steps and the default, on the spring–mass problem."""
    example = spring_mass()
    problem = (example.inputs, example.observe(100), example.priors)
    steps = two_step_abc(*problem, epsilon=(2e-3, 0.05), bins=5, **example.options, progress=False)
    posteriors = {
        "step 1: Euclidean": steps.euclidean,
        "step 2: Bhattacharyya": steps.bhattacharyya,
        "calibrate": quietly_calibrate(*problem, **example.options),
    }
    clouds, marginals = (Figure(size, layout="constrained") for size in ((11, 3), (11, 5.5)))
    axes = clouds.subplots(1, 4, sharex=True, sharey=True)
    plot_clouds(posteriors, names=example.output_names, axes=axes)
    plot_marginals(posteriors, truth=example.truth, axes=marginals.subplots(2, 3))
    for name, figure in (("clouds", clouds), ("marginals", marginals)):
        figure.savefig(folder / f"calibration_{name}.png", dpi=90)
