"""Plots of tiny sets, of logarithmic variables, and of one design."""

import numpy as np
import pytest
from scipy import stats

from botorch_rbi import Problem, Study
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.plots import plot_price, plot_reliability, plot_review, plot_set

EDGE = 0.1 * stats.norm.ppf(0.9)


def test_the_map_zooms_to_a_tiny_set(linear):
    ax = plot_set(linear({"a": (0, 1), "b": (0, 1)}, 1.99 - EDGE))
    assert ax.get_xlim() == pytest.approx((0.985, 1), abs=0.004)
    boundary = ax.collections[1].get_paths()[0].vertices
    assert len(boundary) > 10
    np.testing.assert_allclose(boundary.sum(-1), 1.99, atol=0.003)


def test_a_logarithmic_variable_keeps_its_units_and_each_alpha_gets_a_curve(texts):
    event, alpha = {"f": (0, None), "g": (0, None)}, {"f": 0.9, "g": 0.999}
    problem = Problem({"r": (1, 1000, "log")}, {"s": stats.norm()}, event, alpha)
    study, X = Study(problem), problem.box.from_uniform(uniforms(16, 2, seed=1))
    study.tell(X, {"f": X[:, 0].log() - X[:, 1], "g": 8 - X[:, 0].log() + X[:, 1]})
    ax = plot_reliability(study)
    assert (ax.get_xscale(), ax.get_xlim()) == ("log", pytest.approx((1, 1000)))
    r, tau = ax.lines[0].get_data()
    np.testing.assert_allclose(tau, stats.norm.cdf(np.log(r)), atol=0.005)
    assert {"f", "g", "α = 0.9", "α = 0.999"} <= set(texts(ax))


def test_the_review_shows_the_index_and_the_failure_point(plane, texts):
    review = plane.estimate().review({"a": 1, "b": 11.3})
    axes = plot_review(review)
    assert axes[0].lines[1].get_xdata()[0] == pytest.approx(stats.norm.sf(3), rel=0.05)
    assert {"β = 3.00", "at 12.3"} <= set(texts(axes))
    with pytest.raises(TypeError, match="`review`"):
        plot_review(plane)


def test_the_price_rises_with_the_index_until_nothing_is_reliable(linear):
    study = linear({"a": (0, 2)}, 1.7)
    beta, cost = plot_price(study, cost=lambda a: 10 * a, betas=[1, 2, 4]).lines[0].get_data()
    np.testing.assert_allclose(cost, [18, 19, np.nan], rtol=0.003)
    assert beta.tolist() == [1, 2, 4]
    with pytest.raises(TypeError, match="`cost`"):
        plot_price(study)
