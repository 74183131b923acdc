"""The command line, on the short column. Times include the start of Python."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from benchmarks.scaling import Jobs
from benchmarks.scaling.column import (
    COLUMN,
    TOML,
    USUAL_POINTS,
    running_study,
    spread_designs,
)

_WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
"""


class Usage(NamedTuple):
    """The CPU time and the whole peak memory of a command."""

    seconds: float
    megabytes: float


def commands(scale: int) -> Jobs:
    """A stored study of 35 or 350 points, and 2,048 or 20,480 designs."""
    folder, count = Path(tempfile.mkdtemp(dir=".")), USUAL_POINTS * scale
    study = running_study(count, storage=folder / "study.db")
    for name in "study", "empty":
        (folder / f"{name}.toml").write_text(TOML)
    (folder / "cost.toml").write_text(f'cost = "b * h"\nstudy.storage = "study.db"\n{TOML}')
    _save(folder / "designs.csv", COLUMN.design_names, spread_designs(2048 * scale))
    _save(folder / "results.csv", (*COLUMN.input_names, "margin"), study.X, study.Y)
    lines = {
        "`--help`": "--help",
        "`status`": "status study.toml",
        "`export`": "export study.toml",
        "`tell`, all points": "tell empty.toml results.csv",
        "`retract`": "retract study.toml 1",
        "`ask`": "ask study.toml",
        "`run`, one more call": f"run study.toml --budget {count + 1}",
        "`classify`, 2,048 or 20,480 designs": "classify study.toml designs.csv",
        "`review`": "review study.toml b=8 h=24",
        "`minimize`": "minimize cost.toml",
        "`report`": "report study.toml",
    }
    return {name: partial(_run, folder, line.split()) for name, line in lines.items()}


def _save(path: Path, names: tuple[str, ...], *columns: Tensor) -> None:
    np.savetxt(path, np.hstack(columns), delimiter=",", header=",".join(names), comments="")


def _run(folder: Path, arguments: list[str]) -> Usage:
    """Runs the command on a copy of `folder`."""
    copy = shutil.copytree(folder, tempfile.mkdtemp(dir="."), dirs_exist_ok=True)
    command = [sys.executable, "-m", "botorch_rbi.cli", *arguments]
    # A child's peak starts at its parent's size, so a small process stands in between.
    usage = subprocess.check_output(
        [sys.executable, "-c", _WATCHER, *command],
        cwd=copy,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    return Usage(*map(float, usage.split()))
