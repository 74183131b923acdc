"""The commands `review` and `minimize`, which each answer for one design."""

import argparse
from typing import Any

from botorch_rbi.cli.files.assignments import add_design_argument, named_design
from botorch_rbi.cli.files.study_file import StudyFile, add_command, open_study


def register(subparsers: Any) -> None:
    parser = add_command(
        subparsers, "review", "say how likely a design is to fail, and why", review
    )
    add_design_argument(parser, "design", "the design, unless the problem has no design variable")
    parser = add_command(subparsers, "minimize", "find the cheapest reliable design", minimize)
    parser.add_argument(
        "--confidence",
        type=float,
        default=0.95,
        help="the least probability that the design is reliable (default: 0.95)",
    )


def review(arguments: argparse.Namespace) -> None:
    design = named_design(arguments.design, StudyFile(arguments.file).design_names)
    print(open_study(arguments.file).estimate().review(design))


def minimize(arguments: argparse.Namespace) -> None:
    cost = StudyFile(arguments.file).cost()
    if cost is None:
        raise ValueError(f'{arguments.file}: `cost` is missing. Add one, such as cost = "w * t".')
    if not 0 < arguments.confidence < 1:
        raise ValueError(f"--confidence must lie between 0 and 1, not {arguments.confidence:g}.")
    from botorch_rbi.estimate.summary import choice

    estimate = open_study(arguments.file).estimate()
    design = estimate.minimize(cost, arguments.confidence)
    print(choice(design, cost, estimate.problem, arguments.confidence))
    print(estimate.summary() if design is None else f"\n{estimate.review(design)}")
