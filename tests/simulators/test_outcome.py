import math
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import torch

from botorch_rbi.simulators.outcome import outcome_of


@pytest.mark.parametrize(
    "returned",
    [
        2,
        2.0,
        np.float32(2),
        np.array([[2.0]]),
        torch.tensor(2.0, requires_grad=True),
        [2],
        {"y": 2},
    ],
)
def test_one_number_is_read_in_any_container(returned):
    outcome = outcome_of(returned, ["y"])
    assert (outcome.outputs, outcome.failure) == ({"y": 2.0}, None)


@pytest.mark.parametrize(
    "returned",
    [(1, 2), {"b": 2, "a": 1}, pd.Series({"b": 2, "a": 1}), namedtuple("Result", "b a")(2, 1)],
)
def test_several_outputs_go_by_name_or_else_by_order(returned):
    assert outcome_of(returned, ["a", "b"]).outputs == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (None, "None"),
        (math.nan, "nan"),
        (-math.inf, "inf"),
        (10**400, "'y' is 1000"),
        ({"y": None}, "None"),
        ({"z": 1}, "missing"),
        ("3.5", "'3.5'"),
        (1j, "1j"),
        (True, "True"),
        ([1, 2], "expected"),
        (np.ma.masked, "None"),
        ({"y": 1, "y_noise_variance": -1}, "negative"),
    ],
)
def test_anything_but_a_finite_number_is_a_failure_with_its_cause(returned, cause):
    outcome = outcome_of(returned, ["y"])
    assert cause in outcome.failure
    assert "y" not in outcome.outputs


def test_further_numbers_are_kept_and_the_rest_is_dropped():
    outcome = outcome_of({"y": 1, "mass": 3, "note": "ok", "gap": math.nan}, ["y"])
    assert (outcome.outputs, outcome.failure) == ({"y": 1, "mass": 3}, None)
