import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.special import ndtr, ndtri

from botorch_rbi._utils.sampling import normals
from botorch_rbi._utils.search import best_apart, local_search
from botorch_rbi._utils.subset import subset_simulation


def climbed(score, dim, seed=0):
    def reached(_, values):
        return (values >= 0).double().mean() >= 0.1

    return subset_simulation(
        lambda z: score(z)[:, None], normals(4096, dim, seed), reached, 1024, seed, precise=True
    )


def radius_of(volume, dim):
    return (volume * math.gamma(dim / 2 + 1) / math.pi ** (dim / 2)) ** (1 / dim)


@settings(max_examples=6)
@given(st.integers(1, 15), st.floats(1, 9), st.integers(0, 100))
def test_a_half_space_gets_its_probability_and_the_weights_sum_to_one(dim, decades, seed):
    beta = -ndtri(torch.tensor(10**-decades, dtype=torch.double))
    found = climbed(lambda z: z.sum(-1) / dim**0.5 - beta, dim, seed)
    assert float(found.weights.sum()) == pytest.approx(1)
    assert float(found.weights @ (found.values[:, 0] >= 0).double()) == pytest.approx(
        10**-decades, rel=0.25
    )


def test_a_billionth_of_a_box_in_fifteen_dimensions_is_measured():
    found = climbed(lambda z: radius_of(1e-9, 15) - (ndtr(z) - 0.45).norm(dim=-1), 15)
    assert float(found.weights[found.values[:, 0] >= 0].sum()) == pytest.approx(1e-9, rel=0.2)


def test_separate_pieces_each_keep_their_volume():
    centres, volumes = torch.tensor([[0.25], [0.75]]), [1e-6, 2.5e-7]
    radii = torch.tensor([radius_of(volume, 4) for volume in volumes])
    found = climbed(lambda z: (radii - (ndtr(z)[:, None] - centres).norm(dim=-1)).amax(-1), 4)
    inside, second = found.values[:, 0] >= 0, found.particles[:, 0] > 0
    pieces = [float(found.weights[inside & side].sum()) for side in (~second, second)]
    assert pieces == pytest.approx(volumes, rel=0.3)


def test_a_flat_score_ends_at_once_and_a_hopeless_one_in_bounded_time():
    assert climbed(lambda z: 0 * z[:, 0] - 1, 3).levels.max() == 0
    hopeless = climbed(lambda z: -1 - z.norm(dim=-1), 3)
    assert hopeless.levels.max() < 21
    assert hopeless.values.max() == pytest.approx(-1, abs=0.01)


def test_the_local_search_finds_the_higher_of_two_peaks_and_skips_what_is_ruled_out():
    def merit(unit):
        peaks = torch.maximum(-(unit - 0.2).norm(dim=-1), 0.1 - (unit - 0.8).norm(dim=-1))
        return peaks.masked_fill(unit[:, 0] > 0.9, -torch.inf)

    start = torch.tensor([[0.2, 0.2], [0.6, 0.7], [0.95, 0.8]], dtype=torch.double)
    unit, merits = local_search(merit, start, [0.3 * 0.5**k for k in range(8)], 32, 2, seed=0)
    assert unit[merits.argmax()].tolist() == pytest.approx([0.8, 0.8], abs=0.005)
    assert (unit[best_apart(unit, merits, 50, 0.01), 0] <= 0.9).all()
