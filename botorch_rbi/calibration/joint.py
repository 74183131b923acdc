"""The published binning: a joint histogram, of which only the occupied cells are ever held."""

import torch
from torch import Tensor

# Cell keys are whole numbers held in doubles, which are exact up to here.
LARGEST_KEY = 2**53


def joint_coefficient(observed: Tensor, simulated: Tensor, bins: int) -> Tensor:
    """Σ √(P_obs P_sim) over `bins` equal bins per feature, for `b x n x m` and `b x N x m` rows."""
    n, size = observed.shape[-2], simulated.shape[-2]
    index = _bin_index(torch.cat([observed.mT, simulated.mT], dim=-1), bins)
    keys, span = index[:, 0], bins
    for column in index.unbind(1)[1:]:
        if span * bins > LARGEST_KEY:
            keys, span = _observed_cell(keys, n).double(), n + 1
        keys, span = column.add(keys, alpha=bins), span * bins
    cell = _observed_cell(keys, n)
    empty, ones = keys.new_zeros(len(keys), n + 1), keys.new_ones(()).expand_as(keys)
    observed_counts = empty.scatter_add(-1, cell[:, :n], ones)
    simulated_counts = empty.scatter_add(-1, cell[:, n:], ones)
    return (observed_counts * simulated_counts).sqrt().sum(-1) / (n * size) ** 0.5


def _bin_index(values: Tensor, bins: int) -> Tensor:
    """The bin of each value, decided against edges that are rounded as `numpy.linspace` does."""
    low, high = values.amin(-1, keepdim=True), values.amax(-1, keepdim=True)
    step = torch.where(high > low, (high - low) / bins, 1.0)
    nearest_edge = (values - low).div_(step).round_()
    edge = (nearest_edge * step).add_(low)
    below = torch.lt(values, edge, out=edge)
    return nearest_edge.sub_(below).nan_to_num_(0.0).clamp_(0, bins - 1)


def _observed_cell(keys: Tensor, n: int) -> Tensor:
    """Renumber cells from 0 to `n - 1` if one of the first `n` keys lies there, else as `n`."""
    occupied = keys[:, :n].sort().values
    # A binary search in lockstep has no branches to mispredict, unlike `searchsorted`.
    found = torch.zeros_like(keys, dtype=torch.long)
    whole, occupied, length = keys.long(), occupied.long(), n
    while length > 1:
        half = length // 2
        probe = occupied[:, half:].gather(-1, found)
        found.add_(torch.le(probe, whole, out=probe), alpha=half)
        length -= half
    return found.masked_fill_(occupied.gather(-1, found) != whole, n)
