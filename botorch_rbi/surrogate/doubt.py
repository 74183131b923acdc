"""How far to trust a fit, measured on results that it predicted before it had seen them.

A fit is tuned to its own data, so its errors there flatter it. Its forecasts cannot.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from botorch_rbi.surrogate.data import Data
from botorch_rbi.surrogate.process import Process

# A forecast counts half after so many more, since the fit that made it has been replaced.
_HALF_LIFE = 20
# Before the first forecast, a fit is taken at its word with the weight of so many.
_PRIOR_WEIGHT = 4
# A larger error, in standard deviations, says no more than that the fit was wrong.
_LARGEST_ERROR = 30
# The variance of the shared error, in posterior variances, for a fit that explains nothing.
_MOST_SHARED = 3
# A forecast reaches so many times as far as its 95% interval.
_REACH = 2
_MEAN_ABSOLUTE_NORMAL = math.sqrt(2 / math.pi)


class Forecast(NamedTuple):
    """A result, and what was predicted for it.

    Attributes:
        result: The result, in physical units like the next three.
        low: With `high`, a central 95% interval, widened by the doubt of the time.
        median: The prediction.
        error: Its error, in the fitted process's own standard deviations.
        sd: That standard deviation, as a share of the spread of the warped results.
    """

    result: float
    low: float
    median: float
    high: float
    error: float
    sd: float


class Doubt(NamedTuple):
    """What is added to a fitted process.

    Attributes:
        inflation: A factor on the kernel's variances.
        shared_error: An error, in posterior standard deviations, that the scenarios of a design
            share.
    """

    inflation: float
    shared_error: float


def measure_doubt(forecasts: Iterable[Forecast]) -> Doubt:
    """The doubt that forecasts, the oldest first, call for.

    Variances grow until the mean absolute error is the expected one. The shared error grows with
    the share of the output's spread that the forecasts left unexplained: the less a fit has
    resolved, the less it can know that its errors average out over scenarios.
    """
    errors, sds = np.reshape([(each.error, each.sd) for each in forecasts], (-1, 2)).T
    weights = 0.5 ** (np.arange(len(errors))[::-1] / _HALF_LIFE)
    ratios = np.abs(errors).clip(max=_LARGEST_ERROR) / _MEAN_ABSOLUTE_NORMAL
    scale = (weights @ ratios + _PRIOR_WEIGHT) / (weights.sum() + _PRIOR_WEIGHT)
    unexplained = np.average(sds.clip(max=1), weights=weights) if len(sds) else 1.0
    return Doubt(max(1.0, float(scale)) ** 2, math.sqrt(_MOST_SHARED * unexplained))


def optimism(count: int, num_parameters: int) -> float:
    """Akaike's final prediction error of a fit to `count` results, over its residual variance."""
    return (count + num_parameters) / max(count - num_parameters, 1)


def surprised(forecasts: Sequence[Forecast], count: int) -> bool:
    """Whether one of the last `count` results lay outside its interval."""
    return any(not each.low <= each.result <= each.high for each in forecasts[-count:])


def comes_near(forecasts: Sequence[Forecast], limits: Sequence[float]) -> bool:
    """Whether a limit was in reach of a recent forecast, or it is too early to say."""
    return len(forecasts) < _PRIOR_WEIGHT or any(
        abs(limit - each.median) <= _REACH * (each.high - each.low) / 2
        for each in forecasts[-_HALF_LIFE:]
        for limit in limits
    )


def forecast(process: Process, data: Data, count: int, doubt: Doubt) -> list[Forecast]:
    """Predicts each of the last `count` rows of `data` from the rows before it."""
    z, factor, errors = process.whiten(data)
    sd, errors = factor.diagonal()[-count:], errors[-count:]
    reach = 1.96 * sd * (doubt.inflation * (1 + doubt.shared_error**2)) ** 0.5
    latent = (z[-count:] - sd * errors)[:, None] + reach[:, None] * z.new_tensor([-1, 0, 1])
    predicted = process.warp.untransform(latent)[0].nan_to_num()
    table = torch.column_stack([data.y[-count:], predicted, errors, sd])
    return [Forecast(*row) for row in table.tolist()]
