"""Work in pieces, so that memory stays bounded however large the input."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

# Elements per temporary array: few enough to stay in a CPU's cache, or enough to fill a GPU.
_CPU_CHUNK, _GPU_CHUNK = 2**18, 2**25


def chunk_size(elements_each: int, device: torch.device, scale: int = 1) -> int:
    """How many items to process at once, when each needs `elements_each` array elements."""
    budget = scale * _CPU_CHUNK if device.type == "cpu" else _GPU_CHUNK
    return max(1, budget // max(1, elements_each))


def in_chunks(function: Callable[..., Tensor], *batches: Tensor) -> Tensor:
    """`function` of the batches, taken a bounded number of values at a time."""
    size = chunk_size(sum(math.prod(batch.shape[1:]) for batch in batches), batches[0].device)
    return torch.cat([function(*c) for c in zip(*(b.split(size) for b in batches), strict=True)])
