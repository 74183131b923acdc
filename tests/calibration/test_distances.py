import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import integrate, stats

from benchmarks.calibration.speed import joint_by_histogramdd, joint_by_occupied_cells
from botorch_rbi.calibration import (
    BhattacharyyaDistance,
    bhattacharyya_distance,
    euclidean_distance,
)

METHODS = ["axes", "joint", "gaussian"]
SEEDS = st.integers(0, 10_000)


def pair(m, n=100, size=1000, seed=0):
    rng = np.random.default_rng(seed)
    mixing = np.eye(m) + 0.5 * rng.normal(size=(m, m))
    return rng.normal(size=(n, m)) @ mixing, rng.normal(size=(size, m)) @ mixing


@given(SEEDS, st.integers(1, 4), st.integers(1, 20), st.sampled_from([0, 1, 15]))
def test_joint_equals_histogramdd(seed, m, bins, decimals):
    observed, simulated = (x.round(decimals) for x in pair(m, 40, 200, seed))
    distance = bhattacharyya_distance(observed, simulated, "joint", bins)
    assert distance == pytest.approx(joint_by_histogramdd(observed, simulated, bins), abs=1e-12)


@given(SEEDS, st.integers(2, 100))
def test_joint_puts_values_on_and_beside_edges_where_numpy_does(seed, bins):
    rng = np.random.default_rng(seed)
    edges = np.linspace(*np.sort(rng.normal(size=2)), bins + 1)
    values = np.r_[edges, np.nextafter(edges[1:], -np.inf), np.nextafter(edges[:-1], np.inf)]
    observed, simulated = rng.choice(values, (50, 1)), values[:, None]
    distance = bhattacharyya_distance(observed, simulated, "joint", bins)
    assert distance == pytest.approx(joint_by_histogramdd(observed, simulated, bins), abs=1e-12)


def test_joint_follows_the_published_bin_rule():
    observed, simulated = pair(2, size=991)
    expected = joint_by_histogramdd(observed, simulated, 100)
    assert bhattacharyya_distance(observed, simulated, "joint") == pytest.approx(expected, 1e-12)
    assert joint_by_occupied_cells(observed, simulated, 100) == pytest.approx(expected, 1e-12)


def test_joint_works_with_twenty_features():
    observed, simulated = pair(20)
    assert bhattacharyya_distance(observed, simulated, "joint") == math.inf
    simulated[:30] = observed[:30]
    # This row differs from an observation in the first feature only.
    simulated[30] = np.r_[simulated[:, 0].max(), observed[30, 1:]]
    expected = -math.log(30 / math.sqrt(100 * 1000))
    assert bhattacharyya_distance(observed, simulated, "joint") == pytest.approx(expected, 1e-12)


def test_gaussian_equals_the_integral_for_the_fitted_normals():
    observed, simulated = pair(1)
    p, q = (stats.norm(x.mean(), x.std(ddof=1)) for x in (observed, 2 * simulated + 1))
    overlap = integrate.quad(lambda x: math.sqrt(p.pdf(x) * q.pdf(x)), -30, 30)[0]
    distance = bhattacharyya_distance(observed, 2 * simulated + 1, "gaussian")
    assert distance == pytest.approx(-math.log(overlap))


def test_gaussian_is_affine_invariant_and_differentiable():
    observed, simulated = (torch.tensor(x, requires_grad=True) for x in pair(2, 6, 8))
    assert torch.autograd.gradcheck(
        lambda a, b: bhattacharyya_distance(a, b, "gaussian"), (observed, simulated)
    )
    mixing = torch.tensor([[1.0, 3.0], [-2.0, 0.5]]).double()
    torch.testing.assert_close(
        bhattacharyya_distance(observed @ mixing + 1, simulated @ mixing + 1, "gaussian"),
        bhattacharyya_distance(observed, simulated, "gaussian"),
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: x[:3], "more rows than features"),
        (lambda x: x * [1, 0, 1], "Feature 1 .* constant"),
        (lambda x: x[:, [0, 1, 1]], "linearly dependent"),
    ],
)
def test_gaussian_names_why_it_cannot_work(spoil, cause):
    observed, simulated = pair(3)
    with pytest.raises(ValueError, match=cause):
        bhattacharyya_distance(spoil(observed), simulated, "gaussian")


def test_euclidean_is_the_distance_between_the_means():
    assert euclidean_distance([[0, 0], [2, 2]], [[[4, 5]], [[1, 1]]]).tolist() == [5, 0]


@pytest.mark.parametrize("m", [1, 2, 3, 10, 40])
@pytest.mark.parametrize("law", [stats.norm, stats.t(3), stats.expon, stats.poisson(3)])
def test_the_default_is_small_for_two_samples_of_one_distribution(m, law):
    observed, simulated = (law.rvs(size=(4, n, m), random_state=n) for n in (100, 1000))
    assert bhattacharyya_distance(observed, simulated).max() <= 0.03 * m


@given(st.data(), st.integers(1, 4), st.integers(1, 9), st.integers(1, 9))
def test_the_default_is_finite_for_any_finite_input(data, m, n, size):
    values = st.floats(allow_nan=False, allow_infinity=False)
    observed, simulated = (data.draw(arrays(float, (k, m), elements=values)) for k in (n, size))
    assert 0 <= bhattacharyya_distance(observed, simulated) < math.inf


@given(SEEDS, st.integers(1, 5), st.sampled_from([6, 25, 100]))
def test_the_default_ignores_units_and_the_order_of_rows(seed, m, n):
    observed, simulated = pair(m, n, 300, seed)
    rng = np.random.default_rng(seed)
    scale, offset = rng.choice([-1, 1], m) * 10 ** rng.uniform(-12, 12, m), rng.normal(0, 100, m)
    converted = (rng.permutation((x + offset) * scale) for x in (observed, simulated))
    expected = bhattacharyya_distance(observed, simulated).item()
    assert bhattacharyya_distance(*converted) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pair(3),
        lambda: pair(30, n=10),
        lambda: (x.round() for x in pair(3)),
        lambda: ((x > 0) * 1.0 for x in pair(3)),
        lambda: (x * [0, 1, 1] + 7 for x in pair(3)),
        lambda: (x[:, [0, 0, 1]] for x in pair(3)),
    ],
    ids=["normal", "more features than rows", "tied", "binary", "constant", "repeated"],
)
def test_the_default_grows_with_separation(make):
    observed, simulated = make()
    shifts = np.array([0, 1, 3, 10, 1e3, 1e9])[:, None, None] * np.eye(observed.shape[1])[0]
    distances = bhattacharyya_distance(observed, simulated + shifts)
    assert distances.isfinite().all()
    assert (distances.diff() > 0).all()


def test_the_default_sees_spread_dependence_and_a_second_mode():
    observed, simulated = pair(2)
    strong = np.array([[1, 1], [0, 0.3]])
    same = bhattacharyya_distance(observed, simulated)
    for other in (2 * simulated, simulated / 2, np.sign(simulated) + simulated / 5):
        assert bhattacharyya_distance(observed, other) > 3 * same
    dependent = simulated @ strong
    shuffled = np.c_[dependent[:, 0], dependent[::-1, 1]]
    assert bhattacharyya_distance(observed @ strong, shuffled) > 3 * same


@pytest.mark.parametrize("method", METHODS)
def test_batch_dimensions_broadcast(method):
    rng = np.random.default_rng(0)
    observed, simulated = rng.normal(size=(2, 1, 30, 2)), rng.normal(size=(3, 50, 2))
    one_by_one = [[bhattacharyya_distance(a[0], b, method) for b in simulated] for a in observed]
    torch.testing.assert_close(
        bhattacharyya_distance(observed, simulated, method), torch.tensor(one_by_one)
    )
    assert bhattacharyya_distance(observed, simulated[0], method).shape == (2, 1)
    assert bhattacharyya_distance(observed[0, 0], simulated[:0], method).shape == (0,)


@pytest.mark.parametrize("method", METHODS)
def test_a_sample_that_is_not_finite_gives_nan_and_spoils_no_other(method):
    observed, simulated = pair(2)
    batch = np.stack([simulated] * 3)
    batch[0, 5, 1], batch[2, 7, 0] = np.nan, np.inf
    distances = BhattacharyyaDistance(observed, method)(batch)
    assert distances.isnan().tolist() == [True, False, True]
    assert distances[1] == pytest.approx(bhattacharyya_distance(observed, simulated, method).item())


def test_data_frames_are_matched_by_name():
    observed, simulated = (pd.DataFrame(x, columns=["a", "b"]) for x in pair(2))
    expected = bhattacharyya_distance(observed.to_numpy(), simulated.to_numpy()).item()
    assert bhattacharyya_distance(observed, simulated[["b", "a"]]) == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
def test_nan_in_the_observations_is_an_error_that_names_the_row(method):
    observed, simulated = pair(3)
    observed[17, 2] = np.nan
    with pytest.raises(ValueError, match="row 17, column 2"):
        bhattacharyya_distance(observed, simulated, method)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "hist"}, "`method`"),
        ({"bins": 5}, "`bins`"),
        ({"method": "joint", "bins": 0}, "`bins`"),
        ({"simulated": np.zeros((9, 4))}, "features must agree"),
        ({"observed": []}, "`observed` must have rows"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    observed, simulated = pair(3)
    with pytest.raises(ValueError, match=message):
        bhattacharyya_distance(**{"observed": observed, "simulated": simulated, **arguments})


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_gives_the_values_of_the_cpu(method):
    observed, simulated = map(torch.tensor, pair(2, size=8000))
    simulated = simulated.view(8, 1000, 2)
    expected = bhattacharyya_distance(observed, simulated, method).cuda()
    found = bhattacharyya_distance(observed.cuda(), simulated.cuda(), method)
    torch.testing.assert_close(found, expected)
    moved = BhattacharyyaDistance(observed, method).cuda()
    torch.testing.assert_close(moved(simulated.cuda()), expected)
