import math

import pytest
import torch

from botorch_rbi.calibration.examples import MASSES, nasa_2014, nasa_stand_in, natural_frequencies


def test_the_frequencies_solve_the_eigenproblem():
    generator = torch.Generator().manual_seed(0)
    springs = 10 * torch.rand(200, 3, dtype=torch.double, generator=generator)
    stiffness = (springs + 15).diag_embed() - 5
    squared = torch.linalg.eigvals(stiffness / springs.new_tensor(MASSES)[:, None]).real
    expected = squared.sort().values.sqrt() / (2 * math.pi)
    torch.testing.assert_close(natural_frequencies(springs), expected)
    nominal = natural_frequencies(springs.new_tensor([[4, 5, 6]]))
    assert nominal[0].tolist() == pytest.approx([0.484921, 0.925280, 1.235383], abs=1e-6)


def test_the_nasa_inputs_have_the_moments_that_the_parameters_name():
    example = nasa_2014(nasa_stand_in)
    mean1, variance1, p2, mean4, variance4, mean5, variance5, correlation = example.truth
    inputs = example.draw_inputs(100_000)
    assert inputs.mean(0).tolist() == pytest.approx([mean1, p2, 0.5, mean4, mean5], abs=0.01)
    variances = [variance1, 0, 1 / 12, variance4, variance5]
    assert inputs.var(0).tolist() == pytest.approx(variances, rel=0.02)
    assert inputs[:, 3:].T.corrcoef()[0, 1] == pytest.approx(correlation, abs=0.01)
