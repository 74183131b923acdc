"""The check of fit: does any parameter value reproduce the observations?"""

from functools import partial

import torch
from torch import Tensor

from botorch_rbi._utils.chunks import in_chunks
from botorch_rbi.calibration.distances import AlongAxes
from botorch_rbi.calibration.weighting import resample

NUM_DATA_SETS = 199


def fit_p_value(
    observed: Tensor, candidates: Tensor, pool: Tensor, generator: torch.Generator
) -> float:
    """The rank of the observations' least distance among those of data that the model made.

    Args:
        observed: `n x m` observations.
        candidates: `b x N x m` simulations at well-fitting parameter sets, the best one first.
        pool: Many more rows, simulated independently at that best one.
        generator: The source for resampling.
    """
    distance_from = partial(AlongAxes, independent=True, quick=True)
    least = in_chunks(distance_from(observed), candidates).min()
    data_sets = resample(pool, NUM_DATA_SETS, len(observed), generator)
    distances = in_chunks(
        lambda sets, simulated: distance_from(sets)(simulated[0]),
        data_sets,
        candidates[:1].expand(NUM_DATA_SETS, -1, -1),
    )
    return (1 + int((distances >= least).sum())) / (1 + NUM_DATA_SETS)
