"""The parameters of distributions that engineers state by mean and standard deviation.

This is plain arithmetic, for numbers and tensors alike.
"""

import math
from typing import Any

_EULER = 0.5772156649015329


def gumbel_location_and_scale(mean: Any, sd: Any) -> tuple[Any, Any]:
    scale = sd * math.sqrt(6) / math.pi
    return mean - _EULER * scale, scale


def lognormal_median_and_shape(mean: Any, sd: Any, log1p: Any) -> tuple[Any, Any]:
    """The shape is the standard deviation of the logarithm. `log1p` is math's or torch's."""
    variation = (sd / mean) * (sd / mean)
    return mean / (1 + variation) ** 0.5, log1p(variation) ** 0.5
