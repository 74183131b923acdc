"""A second torch device that computes on the CPU, to check and count device code without a GPU.

It refuses what CUDA refuses: tensors of two devices in one call, and numpy's view of a tensor. It
says nothing about a GPU's speed or rounding.
"""

from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, _HOST = torch.device("meta"), torch.device("cpu")
_READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__format__"}
# The host waits for these too, since their result or its shape depends on the values.
_WAITS = {"nonzero", "unique", "equal", "allclose", "bincount", "masked_select"}
_MAY_MIX = {"copy_", "__setitem__", "__getitem__", "expand_as", "view_as", "__set__"}


def is_on_device(tensor: Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_stand_in", False)


def _marked(tensor: Tensor) -> Tensor:
    tensor.untyped_storage().on_stand_in = True  # type: ignore[attr-defined]
    return tensor


class StandIn(TorchFunctionMode):
    """While it is entered, `DEVICE` holds values.

    Attributes:
        counts: Of "calls" on the device, of values that went "to host", and "to device".
    """

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = dict(kwargs or {}), func.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        placed = [is_on_device(tensor) for tensor in tensors]
        if name == "__get__" and func.__self__ is Tensor.device:
            return DEVICE if placed[0] else _HOST
        if name == "_has_compatible_shallow_copy_type":  # Modules then get new parameters.
            return placed[0] == placed[1]
        if name == "_parse_to" and any(placed):
            return DEVICE, *func(*args, **kwargs)[1:]
        if name in ("to", "cpu", "type_as"):
            return self._moved(name, *args, **kwargs)
        wanted = kwargs.pop("device", None)
        on_device = any(placed) if wanted is None else torch.device(wanted) == DEVICE
        if name.startswith("new_") and wanted is None:
            on_device = placed[0]
        elif wanted is None and any(placed):
            self._check(name, args, tensors, placed)
        result = func(*args, **kwargs)
        if not on_device or (name in ("__get__", "__set__", "backward") and result is None):
            return result
        self.counts["calls"] += name != "__get__"
        masks = name == "__getitem__" and any(t.dtype == torch.bool for t in tensors[1:])
        self.counts["to host"] += name in _READS or name in _WAITS or masks
        if name == "as_tensor" and not any(placed):
            result = result.clone()
        if name not in ("copy_", "__setitem__"):
            tree_map_only(Tensor, _marked, result)
        return result

    def _check(self, name: str, args: Any, tensors: list[Tensor], placed: list[bool]) -> None:
        if name in ("numpy", "__array__"):
            raise TypeError("A tensor on the stand-in device cannot be converted to numpy.")
        strays = [t for t, there in zip(tensors, placed, strict=True) if not there and t.ndim]
        # An index may come from the host. A value that is assigned through one may not.
        if name in ("__getitem__", "__setitem__"):
            indexed = any(isinstance(leaf, Tensor | list) for leaf in _as_tuple(args[1]))
            stray_value = name == "__setitem__" and any(t is args[2] for t in strays)
            if indexed and (stray_value or not placed[0]):
                raise RuntimeError(f"`{name}` mixes the stand-in device with the CPU.")
        if strays and name not in _MAY_MIX:
            raise RuntimeError(f"`{name}` mixes the stand-in device with the CPU.")

    def _moved(self, name: str, tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        there = was_there = is_on_device(tensor)
        dtype = tensor.dtype
        for value in (_HOST,) if name == "cpu" else (*args, *kwargs.values()):
            if isinstance(value, Tensor):
                there, dtype = is_on_device(value), value.dtype
            elif isinstance(value, torch.dtype):
                dtype = value
            elif isinstance(value, str | torch.device):
                there = torch.device(value) == DEVICE
        if there != was_there:
            self.counts["to device" if there else "to host"] += 1
        result = tensor.to(dtype, copy=there != was_there or kwargs.get("copy", False))
        return _marked(result) if there else result


def _as_tuple(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)
