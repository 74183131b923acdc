"""Known constraints between design variables, and the search for designs that satisfy them."""

import inspect
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from botorch_rbi._utils.sampling import normals
from botorch_rbi._utils.subset import subset_simulation

_FIRST_LEVEL, _POOL = 16384, 1024


class Constraint:
    """A function of design variables by name, which allows the designs where it is ≥ 0.

    It is called with whole columns if that gives the same values at `probes` as one call for each
    design does.

    Args:
        function: The user's function. It gets the variables that it has parameters for.
        label: What errors call it.
        names: The columns of a design.
        integers: The names that are passed as integers.
        probes: `n x dx` designs.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        label: str,
        names: Sequence[str],
        integers: Collection[str],
        probes: Tensor,
    ) -> None:
        self.function, self._label, self._integers = function, label, integers
        self._columns = {name: names.index(name) for name in _parameters(function, label, names)}
        one_by_one = self._one_by_one(probes)
        try:
            at_once = self._at_once(probes)
            self._takes_columns = np.allclose(at_once, one_by_one, 1e-9, 0, equal_nan=True)
        except Exception:
            self._takes_columns = False

    def __call__(self, designs: Tensor) -> Tensor:
        """The values at `n x dx` designs, and -inf where the function is undefined."""
        evaluate = self._at_once if self._takes_columns else self._one_by_one
        values = torch.as_tensor(evaluate(designs)).to(designs)
        return values.masked_fill(values.isnan(), -math.inf)

    def __str__(self) -> str:
        if inspect.isroutine(self.function):
            name = self.function.__name__.replace("<lambda>", "function")
            return f"{name}({', '.join(self._columns)}) ≥ 0"
        return str(self.function)

    def _at_once(self, designs: Tensor) -> np.ndarray:
        table = designs.detach().double().cpu().numpy()
        with np.errstate(all="ignore"):
            values = self.function(**{n: table[:, j].copy() for n, j in self._columns.items()})
        return np.array(values, dtype=float).reshape(len(designs))

    def _one_by_one(self, designs: Tensor) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array([self._value(design) for design in designs.tolist()], dtype=float)

    def _value(self, design: list[float]) -> float:
        named = {
            name: round(design[j]) if name in self._integers else design[j]
            for name, j in self._columns.items()
        }
        try:
            value = self.function(**named)
        except Exception as error:
            # Where numpy gives NaN or infinity, Python's own arithmetic raises.
            if isinstance(error, ArithmeticError) or _is_domain_error(error):
                return math.nan
            raise ValueError(f"{self._label} fails at {named}: {error!r}") from error
        if isinstance(value, complex):
            return math.nan
        # False would count as 0, which is allowed.
        if np.asarray(value).dtype.kind not in "fiu" or np.size(np.asarray(value)) != 1:
            raise TypeError(
                f"{self._label} must return one number that is ≥ 0 where the design is allowed, "
                f"such as b - h for b ≥ h, not {value!r}."
            )
        return np.asarray(value).item()


def allowed_pool(slack: Callable[[Tensor], Tensor], dim: int) -> Tensor:
    """Points of the unit cube, spread over where `slack` ≥ 0 however small that region is."""

    def score(particles: Tensor) -> Tensor:
        return slack(torch.special.ndtr(particles)).clamp_max(0)[:, None]

    def reached(_: Tensor, scores: Tensor) -> bool:
        return int((scores >= 0).sum()) >= _POOL

    strata = subset_simulation(
        score, normals(_FIRST_LEVEL, dim, seed=0), reached, 2 * _POOL, seed=0
    )
    pool = torch.special.ndtr(strata.particles[strata.values[:, 0] >= 0])
    if len(pool) < _POOL:
        raise ValueError(
            "No region within the bounds was found that satisfies `constraints`. "
            "For an equality, remove a design variable and compute it in the simulator."
        )
    return pool[: 4 * _POOL]


def _parameters(function: Any, label: str, names: Sequence[str]) -> list[str]:
    if not callable(function):
        raise TypeError(f"{label} must be a function of design variables, not {function!r}.")
    signature = inspect.signature(function)
    takes_all = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    taken = [name for name in names if takes_all or name in signature.parameters]
    try:
        signature.bind(**dict.fromkeys(taken))
    except TypeError as error:
        raise TypeError(
            f"{label} must take design variables by name, out of {list(names)}: {error}."
        ) from None
    return taken


def _is_domain_error(error: Exception) -> bool:
    # The math module says "math domain error", and from Python 3.14 "expected a ... input".
    return isinstance(error, ValueError) and str(error).startswith(("math domain", "expected a"))
