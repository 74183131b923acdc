"""The command `classify`."""

import argparse
from pathlib import Path
from typing import Any

from botorch_rbi.cli.files.study_file import StudyFile, add_command, open_study
from botorch_rbi.cli.files.tables import add_output_option, read_numbers, table_writer


def register(subparsers: Any) -> None:
    parser = add_command(subparsers, "classify", "say which designs are reliable", classify)
    parser.add_argument("designs", type=Path, help="CSV with a column for each design variable")
    parser.add_argument(
        "--confidence",
        type=float,
        help="call a design reliable only with this probability, such as 0.95 (default: 0.5)",
    )
    add_output_option(parser)


def classify(arguments: argparse.Namespace) -> None:
    names = StudyFile(arguments.file).design_names
    designs = read_numbers(arguments.designs, names)
    with table_writer(arguments.output) as write:
        estimate = open_study(arguments.file).estimate()
        columns = (
            estimate.contains(designs, confidence=arguments.confidence).tolist(),
            estimate.probability(designs).tolist(),
            estimate.reliability(designs).tolist(),
        )
        write([[*names, "reliable", "probability", "reliability"]])
        write([*design, *answers] for design, *answers in zip(designs, *columns, strict=True))
