"""The example on the real ngspice gives the filter's closed forms."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from botorch_rbi.cli import main
from botorch_rbi.cli.files.study_file import StudyFile

EXAMPLE = Path(__file__).parents[2] / "examples" / "low_pass"


@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
def test_ngspice_runs_from_the_toml_file_and_agrees_with_the_transfer_function(tmp_path):
    for name in ("study.toml", "filter.cir.template"):
        shutil.copy(EXAMPLE / name, tmp_path)
    assert main(["run", str(tmp_path / "study.toml"), "--budget=12"]) == 0
    study = StudyFile(tmp_path / "study.toml").study()
    assert len(study.X) == 12

    R1, R2, C1, C2 = study.X.numpy().T

    def gain(frequency):
        s = 2j * np.pi * frequency
        return -20 * np.log10(abs(1 + s * C2 * (R1 + R2) + s**2 * R1 * R2 * C1 * C2))

    cutoff, peak, stop = study.Y.numpy().T
    np.testing.assert_allclose(gain(cutoff), -3, atol=1e-3)
    np.testing.assert_allclose(gain(np.logspace(-1, 7, 10**5)[:, None]).max(0), peak, atol=2e-3)
    np.testing.assert_allclose(gain(1e4), stop, atol=1e-3)
