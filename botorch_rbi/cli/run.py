"""The command `run`."""

import argparse
from typing import Any

from botorch_rbi.cli.files.study_file import StudyFile, add_command
from botorch_rbi.study.rows import tally


def register(subparsers: Any) -> None:
    parser = add_command(subparsers, "run", "run the study's program, or resume doing so", run)
    parser.add_argument("--budget", type=int, help="the total number of points")
    parser.add_argument("--workers", type=int, help="how many calls to run at a time")
    parser.add_argument("--tolerance", type=float, help="stop at this relative error, such as 0.05")


def run(arguments: argparse.Namespace) -> None:
    file = StudyFile(arguments.file)
    given = {key: getattr(arguments, key) for key in ("budget", "workers", "tolerance")}
    options = file.run_options | {key: value for key, value in given.items() if value is not None}
    program = file.program()
    if "budget" not in options:
        raise ValueError(f"{arguments.file}: `study.budget` is missing; set it or give --budget.")
    study = file.study()
    print(study.problem, flush=True)
    study.run(program, **options)
    print(f"{file.storage}: {tally(study.rows)}")
    if len(study.X) > 1:
        print(study.estimate().summary())
