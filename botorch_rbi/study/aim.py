"""What a study's calls are for."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor


class Aim(NamedTuple):
    """The whole set, the reliable design of least `cost`, or one `1 x dx` design's reliability."""

    cost: Callable[..., Any] | None = None
    design: Tensor | None = None


WHOLE_SET = Aim()
