import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_rbi.calibration.rounding import Rounding


@given(st.integers(0, 10_000), st.sampled_from([0.5, 0.1, 1e-3, 1e-4]))
def test_simulations_are_rounded_only_in_the_columns_that_were(seed, step):
    values = torch.tensor(np.random.default_rng(seed).normal(50, 1, (200, 2)))
    written = torch.stack([(values[:, 0] / step).round() * step, values[:, 1]], dim=-1)
    assert Rounding(written[:100])(values).numpy() == pytest.approx(written.numpy(), abs=1e-7)
