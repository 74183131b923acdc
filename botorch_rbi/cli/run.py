"""The command `run`."""

import argparse
from typing import Any

from botorch_rbi.cli.files.assignments import add_design_argument, named_design
from botorch_rbi.cli.files.study_file import StudyFile, add_command
from botorch_rbi.study.rows import tally


def register(subparsers: Any) -> None:
    parser = add_command(subparsers, "run", "run the study's program, or resume doing so", run)
    parser.add_argument("--budget", type=int, help="the total number of points")
    parser.add_argument("--workers", type=int, help="how many calls to run at a time")
    parser.add_argument("--tolerance", type=float, help="stop at this relative error, such as 0.05")
    add_design_argument(parser, "--design", "spend the calls on verifying this design")


def run(arguments: argparse.Namespace) -> None:
    file = StudyFile(arguments.file)
    given = {key: getattr(arguments, key) for key in ("budget", "workers", "tolerance")}
    options = file.run_options | {key: value for key, value in given.items() if value is not None}
    program = file.program()
    if "budget" not in options:
        raise ValueError(f"{arguments.file}: `study.budget` is missing; set it or give --budget.")
    design: Any = (
        None if arguments.design is None else named_design(arguments.design, file.design_names)
    )
    study = file.study()
    print(study.problem, flush=True)
    study.run(program, design=design, **options)
    print(f"{file.storage}: {tally(study.rows)}")

    from botorch_rbi.estimate.summary import choice
    from botorch_rbi.study.predictions import wild_summary

    wild = wild_summary(study)
    for line in wild:
        print(line)
    if len(study.X) - len(wild) < 2:
        return
    estimate = study.estimate()
    if design is None and study.cost:
        design = estimate.minimize(study.cost)
        print(choice(design, study.cost, study.problem, 0.95))
    print(estimate.summary() if design is None else estimate.review(design))
