"""The speed of the distances beside numpy, and of `calibrate` in yardsticks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks import yardstick
from benchmarks.calibration.problems import PROBLEMS
from botorch_rbi.benchmarks.timing import timed
from botorch_rbi.calibration import (
    bhattacharyya_distance,
    calibrate,
)


def least_seconds(function: Callable[[], Any], repeats: int = 5) -> float:
    return min(timed(function)[0] for _ in range(repeats))


def joint_by_histogramdd(observed: np.ndarray, simulated: np.ndarray, bins: int) -> float:
    """The published distance on a dense grid."""
    both = np.concatenate([observed, simulated])
    span = list(zip(both.min(0), both.max(0), strict=True))
    p, q = (np.histogramdd(x, bins, span)[0] / len(x) for x in (observed, simulated))
    return _minus_log(np.sqrt(p * q).sum())


def joint_by_occupied_cells(observed: np.ndarray, simulated: np.ndarray, bins: int) -> float:
    """The published distance from integer cell keys, which overflow beyond a few features."""
    both = np.concatenate([observed, simulated]).T.copy()
    keys = np.zeros(both.shape[1], dtype=np.int64)
    for column in both:
        low, high = column.min(), column.max()
        index = ((column - low) * (bins / (high - low))).astype(np.int64)
        keys = keys * bins + np.minimum(index, bins - 1)
    (a, p), (b, q) = (np.unique(k, return_counts=True) for k in np.split(keys, [len(observed)]))
    _, i, j = np.intersect1d(a, b, assume_unique=True, return_indices=True)
    return _minus_log(np.sqrt(p[i] * q[j]).sum() / math.sqrt(len(observed) * len(simulated)))


def report_distances(device: str) -> None:
    """Microseconds per pair of samples at n = 100, N = 1,000 and m = 3; and the default's floor."""
    rng = np.random.default_rng(0)
    observed, simulated = rng.normal(size=(100, 3)), rng.normal(size=(1000, 1000, 3))
    first, second = (torch.from_numpy(sample).to(device) for sample in (observed, simulated))

    def batched(method: Any) -> float:
        return least_seconds(lambda: bhattacharyya_distance(first, second, method).cpu()) * 1e3

    def looped(function: Callable[..., float], count: int) -> float:
        seconds = least_seconds(lambda: [function(observed, x, 100) for x in simulated[:count]])
        return seconds / count * 1e6

    joint = batched("joint")
    print(f"{'joint':<28}{joint:10.0f} µs")
    for function, count in ((joint_by_histogramdd, 10), (joint_by_occupied_cells, 500)):
        micros = looped(function, count)
        print(f"{function.__name__:<28}{micros:10.0f} µs, {micros / joint:.1f} times as long")
    for method in ("axes", "gaussian"):
        print(f"{method:<28}{batched(method):10.0f} µs")
    for m in (1, 3, 10, 20):
        small, large = (rng.normal(size=(200, n, m)) for n in (100, 1000))
        floor = bhattacharyya_distance(small, large) / m
        print(f"one distribution, m = {m}: d / m is {floor.mean():.3f}, at most {floor.max():.3f}")


def report_calibrate() -> None:
    """The time of `calibrate` on A, less that of the simulator, in yardsticks."""
    example, simulating = PROBLEMS["A"].example, []

    def counted(function: Any, *arguments: Any) -> Any:
        seconds, result = timed(partial(function, *arguments))
        simulating.append(seconds)
        return result

    run = partial(calibrate, partial(counted, example.inputs), example.observe(100), example.priors)
    response = partial(counted, example.response)
    total, _ = timed(lambda: run(num_uniforms=3, response=response, progress=False))
    own, unit = total - sum(simulating), yardstick.seconds()
    print(
        f"calibrate on A: {total:.2f} s, of which its own {own:.2f} s = {own / unit:.2f} yardsticks"
    )


def _minus_log(overlap: float) -> float:
    return -math.log(overlap) if overlap else math.inf
