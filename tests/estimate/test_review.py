from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import optimize, stats

from botorch_rbi import Problem
from botorch_rbi.calibration import Posterior

SAFE = {"g": (0, None)}
LOADS = {"R": stats.norm(250, 20), "G": stats.norm(200, 20), "Q": stats.norm(150, 40)}


@pytest.fixture(scope="module")
def bar(well_learned):
    problem = Problem({"A": (1, 4)}, LOADS, SAFE, stats.norm.cdf(3))
    return well_learned(problem, lambda A, R, G, Q: A * R - G - Q)


def bar_beta(A):
    return (250 * A - 350) / np.sqrt(400 * A**2 + 2000)


def test_intervals_hold_the_truth_and_are_tight_far_from_alpha(bar):
    A = np.linspace(1.3, 3, 18)
    truth, (low, high) = stats.norm.sf(bar_beta(A)), bar.reliability_interval(A)
    least, most = (1 - high).numpy(), (1 - low).numpy()
    assert truth[0] > 0.5 and truth[-1] < 1e-7
    assert ((least <= truth) & (truth <= most) & (most <= 3 * truth)).sum() >= 16
    np.testing.assert_allclose(1 - bar.reliability(A), truth, rtol=0.15)


def test_a_designs_reliability_does_not_depend_on_its_company(bar):
    together = bar.reliability([1.4, 2.6, 2.0])
    torch.testing.assert_close(bar.reliability([2.6]), together[1:2], rtol=0, atol=1e-12)


def test_a_linear_gaussian_limit_matches_its_closed_form(bar):
    review, beta = bar.review({"A": 2.4}), bar_beta(2.4)
    sds = np.array([-2.4 * 20, 20, 40])
    cosines = sds / np.linalg.norm(sds)
    assert review.beta == pytest.approx(beta, rel=0.005)
    assert review.interval[0] <= stats.norm.sf(beta) <= review.interval[1]
    assert review.importance == pytest.approx(dict(zip(LOADS, cosines**2, strict=True)), rel=0.02)
    point = {
        k: law.mean() + beta * c * law.std()
        for (k, law), c in zip(LOADS.items(), cosines, strict=True)
    }
    assert review.design_point == pytest.approx(point, rel=0.002)
    assert review.by_output == {"g": review.failure_probability}
    assert all(text in str(review) for text in ("A = 2.4", f"{beta:.2f}", "53.5%"))


def test_each_output_of_a_series_system_gets_its_own_probability(well_learned):
    problem = Problem(
        {}, dict.fromkeys("ab", stats.norm()), SAFE | {"h": (None, 3.2), "far": (-6, None)}
    )
    review = well_learned(problem, lambda a, b: (3 - a, b, a + b / 9)).review()
    g, h, far = stats.norm.sf([3, 3.2, 6 / np.hypot(1, 1 / 9)])
    assert review.by_output == pytest.approx({"g": g, "h": h, "far": far}, rel=0.05, abs=0)
    assert review.failure_probability == pytest.approx(g + h - g * h, rel=0.03)
    assert review.importance["a"] == pytest.approx(g / (g + h), abs=0.03)
    assert review.design_point == pytest.approx({"a": 3, "b": 0}, abs=0.02)
    assert review.by_output["h"].beta == pytest.approx(3.2, abs=0.02)


def test_scatter_and_a_skewed_load_share_the_blame_as_at_the_design_point(well_learned):
    load = stats.gumbel_r(5, 0.5)
    problem = Problem(
        {"t": (5, 15)}, {"load": load}, SAFE, 0.99, relative_scatter={"t": stats.norm(0, 0.1)}
    )
    review = well_learned(problem, lambda t, load: t - load).review([10.0])
    nearest = optimize.minimize_scalar(
        lambda t: (t - 10) ** 2 + stats.norm.isf(load.sf(t)) ** 2, bounds=(6, 10)
    )
    assert review.design_point == pytest.approx({"load": nearest.x, "t": nearest.x}, rel=0.005)
    assert review.importance["t"] == pytest.approx((nearest.x - 10) ** 2 / nearest.fun, abs=0.05)


def test_twenty_inputs_and_one_failure_in_a_billion(well_learned):
    problem = Problem({}, {f"s{i}": stats.norm() for i in range(20)}, SAFE)
    review = well_learned(problem, lambda *s: 6 - sum(s) / 20**0.5, n=120).review()
    assert review.failure_probability == pytest.approx(stats.norm.sf(6), rel=0.1)


def test_a_table_is_reviewed_exactly(well_learned):
    rows = np.column_stack([np.arange(20.0), np.arange(20.0) % 3 / 10])
    review = well_learned(Problem({}, {("a", "b"): rows}, SAFE), lambda a, b: 16.5 - a - b).review()
    assert (review.failure_probability, *review.interval) == pytest.approx([0.15] * 3)
    assert review.design_point["a"] >= 17 and review.importance["a"] > 0.99


def test_a_design_that_cannot_fail_has_no_failure_point(well_learned):
    review = well_learned(Problem({}, {"a": stats.uniform()}, SAFE), lambda a: 3 - a).review()
    assert (review.failure_probability, review.beta, review.design_point) == (0, np.inf, {})
    assert "none found" in str(review)


@pytest.mark.parametrize("dim", [2, 5])
def test_sampling_moves_the_edge_of_a_curved_limit_by_under_a_hundredth(well_learned, dim):
    problem = Problem({"x": (10, 60)}, {f"s{i}": stats.norm() for i in range(dim)}, SAFE, 1 - 1e-6)
    estimate = well_learned(problem, lambda x, *s: x - sum(v * v for v in s), n=25 * dim)
    edge = stats.chi2.isf(1e-6, dim)
    assert estimate.contains([0.99 * edge, 1.01 * edge]).tolist() == [False, True]


def test_a_missing_or_needless_design_is_named(bar, well_learned):
    fixed = well_learned(Problem({}, {"a": stats.norm()}, SAFE), lambda a: 3 - a)
    for call in bar.review, lambda: bar.review([1.0, 2.0]), lambda: fixed.review([1.0]):
        with pytest.raises(ValueError, match="`x`"):
            call()
    with pytest.raises(ValueError, match="review"):
        fixed.volume()


def test_few_specimens_show_as_a_range_of_failure_probabilities(well_learned):
    posterior = Posterior.load(Path(__file__).parents[1] / "fixtures" / "calibration_1.json")
    problem = Problem({}, {("load",): posterior}, SAFE)
    review = well_learned(problem, lambda load: 15 - load).review(confidence=0.8)
    mean, sd = posterior.samples.T.numpy()
    known = stats.norm.sf(15, mean, sd)
    assert review.failure_probability == pytest.approx(known.mean(), rel=0.1)
    np.testing.assert_allclose(
        np.log10(review.from_specimens), np.log10(np.quantile(known, [0.1, 0.9])), atol=0.3
    )
    assert "With more specimens" in str(review)
