import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_rbi.plots.slices import Slice
from botorch_rbi.problem.box import Axis, Box

LEVELS = torch.tensor([0, 0.2, 0.3, 0.9, 1], dtype=torch.double)


@given(st.floats(0.1, 0.9), st.floats(0.06, 0.5), st.floats(1e-4, 0.1), st.booleans())
def test_refinement_agrees_with_the_full_grid_in_far_fewer_calls(centre, radius, blur, stepwise):
    box = Box([Axis(0, 1, LEVELS if stepwise else None), Axis(0, 1), Axis(0, 1)])
    grid, calls = Slice(box, torch.full((3,), centre).double(), [2, 0], 129), []

    def disc(x):
        calls.append(len(x))
        return torch.sigmoid((radius - (x - centre).norm(dim=-1)) / blur)

    refined, cost = grid.refined(disc), sum(calls)
    full = grid.drawable(disc(grid.points()))
    assert refined.shape == tuple(len(nodes) for nodes in reversed(grid.coordinates))
    assert np.mean(abs(refined - full) > 0.1) < 0.002
    assert cost < len(grid.points()) / 3


@pytest.mark.parametrize("centre", [0.06, 0.19, 0.44, 0.81])
def test_the_island_that_is_sliced_shows_though_it_lies_between_the_coarse_nodes(centre):
    grid = Slice(Box([Axis(0, 1), Axis(0, 1)]), torch.full((2,), centre).double(), [0, 1], 33)

    def island(x):
        return ((x - centre).norm(dim=-1) < 0.05).double()

    full = grid.drawable(island(grid.points()))
    assert full.any()
    assert np.array_equal(grid.refined(island) > 0.5, full > 0.5)
