"""The published binning: a joint histogram, of which only the occupied cells are ever held."""

import torch
from torch import Tensor

# Cell keys are whole numbers held in doubles, which are exact up to here.
LARGEST_KEY = 2**53


def joint_coefficient(observed: Tensor, simulated: Tensor, bins: int) -> Tensor:
    """Σ √(P_obs P_sim) over `bins` equal bins per feature, for `b x n x m` and `b x N x m` rows."""
    (batch, n, dim), size = observed.shape, simulated.shape[-2]
    # The allocator recycles one block, where three would cost page faults for every chunk.
    values, *scratch = observed.new_empty(3, dim, batch, n + size)
    values[..., :n], values[..., n:] = observed.permute(2, 0, 1), simulated.permute(2, 0, 1)
    first, *others = _bin_index(values, bins, *scratch)
    keys, span = first, bins
    for column in others:
        if span * bins * batch > LARGEST_KEY:
            keys, span = _renumbered(keys, n), n + 1
        keys, span = column.add_(keys, alpha=bins), span * bins

    # Most simulated rows share their cell with no observation. A hash table sieves them out.
    keys, slots = keys.long(), 1 << (32 * n).bit_length()
    hashes = keys & (slots - 1)
    occupied = torch.zeros(batch, slots, dtype=torch.bool, device=keys.device)
    kept = occupied.scatter_(-1, hashes[:, :n], True).gather(-1, hashes).view(-1).nonzero()[:, 0]
    pair, row = kept // (n + size), kept % (n + size)
    cells, cell = (keys.view(-1)[kept] + pair * span).unique(return_inverse=True)
    counts = (2 * cell + (row >= n)).bincount(minlength=2 * len(cells)).double()
    overlaps = (counts[::2] * counts[1::2] / (n * size)).sqrt()
    return overlaps.new_zeros(batch).index_add(0, cells // span, overlaps)


def _bin_index(values: Tensor, bins: int, nearest_edge: Tensor, edge: Tensor) -> Tensor:
    """The bin of each value, decided against edges that are rounded as `numpy.linspace` does."""
    low, high = values.amin(-1, keepdim=True), values.amax(-1, keepdim=True)
    step = ((high - low) / bins).where(high > low, 1.0).clamp(5e-324, 1e300)
    torch.sub(values, low, out=nearest_edge).div_(step).round_()
    torch.mul(nearest_edge, step, out=edge).add_(low)
    below = torch.lt(values, edge, out=edge)
    return nearest_edge.sub_(below).clamp_(0, bins - 1)


def _renumbered(keys: Tensor, n: int) -> Tensor:
    """Cells numbered from 0 to `n - 1` if one of the first `n` keys lies there, and else `n`."""
    occupied = keys[:, :n].sort().values
    found = torch.searchsorted(occupied, keys).clamp_max(n - 1)
    return found.where(occupied.gather(-1, found) == keys, n).double()
