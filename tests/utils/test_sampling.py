import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_rbi._utils.sampling import thin


@given(
    st.lists(st.sampled_from([0.0, 0.01, 0.3, 1.0, 50.0]), min_size=1, max_size=30),
    st.integers(1, 12),
)
def test_thinning_gives_distinct_items_and_unbiased_sums(importances, count):
    importance = torch.tensor(importances, dtype=torch.double)
    values = importance * torch.linspace(1, 2, len(importance))
    offsets = (torch.arange(2000, dtype=torch.double)[:, None] + 0.37) / 2000
    index, boost = thin(importance.expand(2000, -1), count, offsets)
    chosen = index[7][boost[7] > 0]
    assert len(chosen.unique()) == len(chosen) == min(count, int((importance > 0).sum()))
    assert float((values[index] * boost).sum(-1).mean()) == pytest.approx(
        float(values.sum()), rel=0.01
    )
