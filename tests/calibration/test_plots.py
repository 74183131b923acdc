import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from botorch_rbi.calibration import rejection_abc
from botorch_rbi.calibration.examples import spring_mass
from botorch_rbi.plots.calibration import plot_clouds, plot_marginals

EXAMPLE = spring_mass()


@pytest.fixture(scope="module")
def posterior():
    observed = pd.DataFrame(EXAMPLE.observe(30).numpy(), columns=EXAMPLE.output_names)
    options = {**EXAMPLE.options, "num_draws": 3000, "num_simulations": 30, "progress": False}
    yield rejection_abc(EXAMPLE.inputs, observed, EXAMPLE.priors, **options)
    plt.close("all")


def test_marginals_are_named_densities_told_apart_without_colour(posterior):
    given = Figure().subplots(2, 3)
    axes = plot_marginals({"a": posterior, "b": posterior}, EXAMPLE.truth, given)
    assert list(axes) == list(given.flat)
    assert [ax.get_xlabel() for ax in axes] == posterior.names
    prior, a, b = axes[0].patches
    assert prior.get_data().values == pytest.approx(1 / 4)
    assert a.get_data().values @ np.diff(a.get_data().edges) == pytest.approx(1)
    assert a.get_linestyle() != b.get_linestyle()


def test_clouds_show_the_chosen_outputs_before_and_after(posterior):
    before, after = plot_clouds(posterior, outputs=["f3", "f1"])
    assert (after.get_xlabel(), after.get_ylabel()) == ("f3", "f1")
    simulated, observed = (np.asarray(points.get_offsets()) for points in after.collections)
    assert observed == pytest.approx(posterior.observed[:, [2, 0]].numpy())
    assert (before.collections[0].get_offsets().std(0) > 1.5 * simulated.std(0)).all()


def test_one_output_gives_a_histogram(posterior):
    (ax,) = plot_clouds(posterior, outputs="f2", prior=False)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("f2", "density")


def test_mistakes_are_named(posterior):
    with pytest.raises(ValueError, match="`outputs`"):
        plot_clouds(posterior, outputs=["f9"])
    with pytest.raises(ValueError, match="`axes` must hold 6"):
        plot_marginals(posterior, axes=Figure().subplots(2))
