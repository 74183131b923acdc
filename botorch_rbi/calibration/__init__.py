"""Calibration: the distributions of a simulator's random inputs, inferred from measurements."""

from botorch_rbi.calibration.automatic import calibrate
from botorch_rbi.calibration.distances import (
    BhattacharyyaDistance,
    bhattacharyya_distance,
    euclidean_distance,
)
from botorch_rbi.calibration.emulator import Emulator
from botorch_rbi.calibration.inputs import independent_inputs
from botorch_rbi.calibration.posterior import CalibrationWarning, Posterior
from botorch_rbi.calibration.samplers import rejection_abc, tempered_abc, two_step_abc

__all__ = [
    "BhattacharyyaDistance",
    "CalibrationWarning",
    "Emulator",
    "Posterior",
    "bhattacharyya_distance",
    "calibrate",
    "euclidean_distance",
    "independent_inputs",
    "rejection_abc",
    "tempered_abc",
    "two_step_abc",
]
