import numpy as np
import pytest
import torch

from botorch_rbi.calibration.model import StochasticModel

ROWS = torch.tensor([[1.0, 4.0], [9.0, 16.0]]).double()


def model_of(response):
    return StochasticModel(lambda theta, u: u, response, 1, None, ROWS, None)


@pytest.mark.parametrize(
    "response",
    [
        torch.sqrt,
        np.sqrt,
        lambda x: x.astype(float) ** 0.5,
        lambda x: np.sqrt(x.numpy()),
        lambda x: x.sqrt_(),
        lambda x: [[value**0.5 for value in row] for row in x.tolist()],
    ],
)
def test_a_response_may_be_written_in_torch_or_numpy(response):
    model, rows = model_of(response), ROWS.clone()
    for _ in range(3):
        assert model.measure(rows, rows).tolist() == [[1, 2], [3, 4]]


@pytest.mark.filterwarnings("ignore:__array:DeprecationWarning")
def test_a_response_may_mix_torch_and_numpy():
    model = model_of(lambda x: torch.sqrt(np.abs(x)))
    for _ in range(3):
        assert model.measure(ROWS, ROWS).tolist() == [[1, 2], [3, 4]]


def test_an_error_in_the_response_comes_through():
    with pytest.raises(IndexError, match="index 5"):
        model_of(lambda x: x.sqrt()[:, 5]).measure(ROWS, ROWS)
