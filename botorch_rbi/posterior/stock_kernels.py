"""GPyTorch's commonest kernels, computed like the default surrogate's in a third of the time."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpytorch.kernels import MaternKernel, RBFKernel, ScaleKernel
from torch import Tensor

from botorch_rbi.surrogate.kernel import correlation, distances_squared

_FAMILIES = {
    (RBFKernel, None): "rbf",
    (MaternKernel, 2.5): "matern52",
    (MaternKernel, 1.5): "matern32",
}


def stock_covariance(kernel: Any, centre: Tensor) -> Callable[[Tensor, Tensor], Tensor] | None:
    """The function of a plain or scaled RBF or Matérn kernel, for inputs around `centre`."""
    is_scaled = type(kernel) is ScaleKernel
    base = kernel.base_kernel if is_scaled else kernel
    family = _FAMILIES.get((type(base), getattr(base, "nu", None)))
    if (
        family is None
        or base.active_dims is not None
        or kernel.active_dims is not None
        or kernel.batch_shape
    ):
        return None
    return partial(
        _covariance, family, centre, base.lengthscale[0], kernel.outputscale if is_scaled else 1.0
    )


def _covariance(
    family: str, centre: Tensor, lengths: Tensor, variance: Tensor | float, a: Tensor, b: Tensor
) -> Tensor:
    return variance * correlation(
        family, distances_squared((a - centre) / lengths, (b - centre) / lengths)
    )
