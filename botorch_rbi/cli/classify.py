"""The command `classify`."""

import argparse
import warnings
from pathlib import Path
from typing import Any

from botorch_rbi.cli.files.study_file import StudyFile, add_command, open_study
from botorch_rbi.cli.files.tables import add_output_option, read_numbers, table_writer


def register(subparsers: Any) -> None:
    parser = add_command(subparsers, "classify", "say which designs are reliable", classify)
    parser.add_argument("designs", type=Path, help="table with a column for each design variable")
    parser.add_argument(
        "--confidence",
        type=float,
        default=0.5,
        help="call a design reliable only with this probability, such as 0.95 (default: 0.5)",
    )
    parser.add_argument(
        "--reliability", action="store_true", help="add each design's expected reliability (slower)"
    )
    add_output_option(parser)


def classify(arguments: argparse.Namespace) -> None:
    if not 0 < arguments.confidence < 1:
        raise ValueError(f"--confidence must lie between 0 and 1, not {arguments.confidence:g}.")
    from botorch_rbi._utils.ranges import far_outside

    file = StudyFile(arguments.file)
    names, ranges = file.design_names, file.ranges()
    designs = read_numbers(arguments.designs, names, ranges=ranges)
    bounds = list(zip(*(ranges[name] for name in names), strict=True))
    if remark := far_outside(designs, names, bounds, str(arguments.designs)):
        warnings.warn(remark, stacklevel=1)
        # The estimate would say it again.
        warnings.filterwarnings("ignore", "`x` has .* far outside")
    with table_writer(arguments.output) as write:
        estimate = open_study(arguments.file).estimate()
        probability = estimate.probability(designs)
        columns = {"reliable": probability >= arguments.confidence, "probability": probability}
        if arguments.reliability:
            columns["reliability"] = estimate.reliability(designs)
        rows = zip(designs, *(column.tolist() for column in columns.values()), strict=True)
        write([[*names, *columns]])
        write([*design, *answers] for design, *answers in rows)
