"""The built-in strategies. They are named here and loaded on use, so that this needs no torch."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

# (model, problem, X_pending=, seed=) -> AcquisitionFunction
Strategy = Callable[..., Any]

STRATEGIES = {
    "rbi": "reliability:qReliabilitySUR",
    "straddle": "straddle:Straddle",
    "bect": "excursion:qExcursionSUR",
    "random": "random_choice:RandomChoice",
}


def built_in(name: str) -> Strategy | None:
    """The strategy of this name, if there is one."""
    home = STRATEGIES.get(name)
    return resolve_name(f"botorch_rbi.acquisition.{home}") if home else None
