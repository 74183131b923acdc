"""Reliability-based inversion and calibration of expensive simulators, for BoTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from botorch_rbi.acquisition.excursion import qExcursionSUR as qExcursionSUR
    from botorch_rbi.acquisition.reliability import qReliabilitySUR as qReliabilitySUR
    from botorch_rbi.acquisition.straddle import Straddle as Straddle
    from botorch_rbi.estimate.reliable_set import SetEstimate as SetEstimate
    from botorch_rbi.problem.problem import Problem as Problem
    from botorch_rbi.simulators.outcome import Accident as Accident
    from botorch_rbi.simulators.outcome import SimulatorError as SimulatorError
    from botorch_rbi.simulators.program import Program as Program
    from botorch_rbi.study.storage import StorageError as StorageError
    from botorch_rbi.study.study import Study as Study
    from botorch_rbi.surrogate.fit import fit_surrogate as fit_surrogate

# Exports load on first use, so that the command line can answer without importing torch.
_HOMES = {
    "Accident": "simulators.outcome",
    "Problem": "problem.problem",
    "Program": "simulators.program",
    "SetEstimate": "estimate.reliable_set",
    "SimulatorError": "simulators.outcome",
    "StorageError": "study.storage",
    "Straddle": "acquisition.straddle",
    "Study": "study.study",
    "fit_surrogate": "surrogate.fit",
    "qExcursionSUR": "acquisition.excursion",
    "qReliabilitySUR": "acquisition.reliability",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
