"""Sorting, which decides every quantile."""

import torch
from torch import Tensor


def ascending(values: Tensor) -> Tensor:
    """The indices that sort the last axis. Ties come in any order."""
    if values.device.type != "cpu":
        return values.argsort(dim=-1)
    # numpy's vectorised sort is several times as fast as torch's.
    return torch.from_numpy(values.detach().numpy().argsort(axis=-1))


def ranks(order: Tensor) -> Tensor:
    """Each item's place in an `order` along the last axis."""
    places = torch.arange(order.shape[-1], device=order.device).expand_as(order)
    return torch.empty_like(order).scatter_(-1, order, places)
