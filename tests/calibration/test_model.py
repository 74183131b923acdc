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
        lambda x: np.sqrt(x.numpy()),
        lambda x: x.sqrt_(),
        lambda x: [[value**0.5 for value in row] for row in x.tolist()],
    ],
)
def test_a_response_may_return_tensors_arrays_or_lists(response):
    model, rows = model_of(response), ROWS.clone()
    for _ in range(3):
        assert model.measure(rows, rows).tolist() == [[1, 2], [3, 4]]


def test_a_response_gets_tensors_whatever_it_raised_before():
    kinds = []

    def response(x):
        kinds.append(type(x))
        if len(kinds) == 1:
            raise ArithmeticError("once")
        return x

    model = model_of(response)
    with pytest.raises(ArithmeticError, match="once"):
        model.measure(ROWS, ROWS)
    model.measure(ROWS, ROWS)
    assert kinds == [torch.Tensor] * 2


def test_a_response_for_numpy_alone_is_told_what_it_gets():
    with pytest.raises(AttributeError, match=r"x\.numpy\(\)"):
        model_of(lambda x: x.astype(float)).measure(ROWS, ROWS)


def test_a_warning_in_the_response_comes_through():
    with pytest.warns(RuntimeWarning, match="overflow"):
        model_of(lambda x: np.exp(1000 * x.numpy())).measure(ROWS, ROWS)


def test_an_error_in_the_response_comes_through():
    with pytest.raises(IndexError, match="index 5"):
        model_of(lambda x: x.sqrt()[:, 5]).measure(ROWS, ROWS)
