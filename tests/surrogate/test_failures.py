import pytest
import torch

from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.problem.box import Axis, Box
from botorch_rbi.surrogate.failures import FailureRegions

CUBE = Box([Axis(0, 1)] * 5)
TEST_POINTS = uniforms(4096, 5, seed=99)
REGIONS = {
    "one input": lambda u: u[:, 0] > 0.83,
    "oblique": lambda u: u[:, 0] + u[:, 1] > 1.4,
    "blob": lambda u: (u[:, 1:3] - 0.5).norm(dim=1) < 0.22,
    "corner": lambda u: (u[:, 0] > 0.6) & (u[:, 4] > 0.6),
    "two regions": lambda u: (u[:, 0] > 0.85) | (u[:, 3] < 0.12),
}


def learn(points, failed, seed=0):
    return FailureRegions(points[~failed], points[failed], CUBE, seed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", REGIONS)
def test_a_region_of_any_shape_is_found_among_five_inputs(name, seed):
    points, truth = uniforms(100, 5, seed), REGIONS[name](TEST_POINTS)
    runs = learn(points, REGIONS[name](points), seed)
    assert ((runs(TEST_POINTS) < 0.5) != truth).sum() < 0.33 * truth.sum()
    assert (runs(points[~REGIONS[name](points)]) == 1).all()


def test_a_handful_of_failures_locate_an_edge_between_the_nearest_calls():
    points = uniforms(30, 5, seed=1)
    failed = REGIONS["one input"](points)
    runs, edge = learn(points, failed), TEST_POINTS.clone()
    assert failed.sum() <= 6
    edge[:, 0] = points[failed, 0].min()
    assert (runs(edge) < 0.5).double().mean() > 0.95
    edge[:, 0] = points[~failed, 0].max()
    assert (runs(edge) > 0.5).double().mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_random_failures_cost_no_part_of_the_box(seed):
    failed = torch.rand(80, generator=torch.Generator().manual_seed(seed)) < 0.15
    assert (learn(uniforms(80, 5, seed), failed)(TEST_POINTS) < 0.5).double().mean() < 0.01


def test_a_failure_at_a_point_that_also_ran_is_chance():
    points = uniforms(10, 5, seed=0)
    assert not FailureRegions(points, points[:1], CUBE)


def test_the_units_of_the_inputs_do_not_matter():
    points = uniforms(40, 5, seed=0)
    failed = REGIONS["oblique"](points)
    box = Box([Axis(1e6, 1e6 + 1e-2)] * 5)
    scaled = box.from_unit(points)
    runs = FailureRegions(scaled[~failed], scaled[failed], box)
    in_batches = runs(box.from_unit(TEST_POINTS).reshape(64, 64, 5))
    assert (in_batches.flatten() - learn(points, failed)(TEST_POINTS)).abs().mean() < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_a_small_blob_is_not_taken_for_chance_among_ten_inputs(seed):
    points = uniforms(60, 10, seed)
    points[:, :2] = 0.4 + 0.6 * points[:, :2]
    failed = (points[:, :2] - 0.7).norm(dim=1) < 0.15
    runs = FailureRegions(points[~failed], points[failed], Box([Axis(0, 1)] * 10), seed)
    points[:, :2] = 0.7
    assert (runs(points) < 0.5).all()
