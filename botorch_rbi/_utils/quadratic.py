"""Constrained minimisation of smooth functions, by scipy's sequential quadratic programming."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import numpy as np
from scipy import optimize


class _Exhausted(Exception):
    """Line searches have used up the evaluations, as they do where no point meets the limits."""


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    limits: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    start: np.ndarray,
    bounds: np.ndarray,
    steps: int,
    precision: float = 1e-6,
) -> np.ndarray:
    """Where the search for the least `objective`, with no limit negative, ends.

    Both functions give values and gradients. Limits are measured in units of their first gradient.
    """
    low, high = bounds.T

    @lru_cache(1)
    def cached(x: bytes) -> tuple[np.ndarray, np.ndarray]:
        return limits(np.frombuffer(x).clip(low, high))

    units = np.linalg.norm(cached(start.tobytes())[1], axis=1).clip(1e-9)
    constraint = {
        "type": "ineq",
        # The small excess keeps rounding from ending on the wrong side.
        "fun": lambda x: cached(x.tobytes())[0] / units - 2 * precision,
        "jac": lambda x: cached(x.tobytes())[1] / units[:, None],
    }
    path = [start]

    def note(x: np.ndarray) -> None:
        path.append(x.copy())
        if cached.cache_info().misses > 2 * steps:
            raise _Exhausted

    with warnings.catch_warnings(), suppress(_Exhausted):
        warnings.filterwarnings("ignore", "Values in x were outside bounds")
        found = optimize.minimize(
            lambda x: objective(x.clip(low, high)),
            start,
            method="SLSQP",
            jac=True,
            bounds=bounds,
            constraints=constraint,
            callback=note,
            options={"maxiter": steps, "ftol": precision},
        )
        path.append(found.x)
    return path[-1].clip(low, high) if np.isfinite(path[-1]).all() else start
