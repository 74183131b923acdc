import sys

import pytest
import torch

from benchmarks.scaling.__main__ import cost
from benchmarks.scaling.column import COLUMN, TOML, margin, spread_points
from botorch_rbi.cli.files.study_file import StudyFile


def test_the_commands_and_the_library_are_timed_on_the_same_problem(tmp_path):
    (tmp_path / "study.toml").write_text(TOML)
    file, point = StudyFile(tmp_path / "study.toml"), COLUMN.named(spread_points(1)[0])
    assert repr(file.problem()) == repr(COLUMN)
    assert file.program()(**point) == pytest.approx(margin(**point))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_memory_of_a_job_is_its_own():
    _, large = cost(lambda: torch.ones(25_000_000, dtype=torch.double))
    _, small = cost(lambda: None)
    assert small < 50 < 180 < large < 260
