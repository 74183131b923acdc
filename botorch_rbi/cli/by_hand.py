"""The commands `ask`, `tell` and `retract`, for simulators that are started by hand."""

import argparse
from pathlib import Path
from typing import Any

from botorch_rbi.cli.files.study_file import StudyFile, add_command
from botorch_rbi.cli.files.tables import add_output_option, table_writer
from botorch_rbi.study.rows import tally


def register(subparsers: Any) -> None:
    parser = add_command(subparsers, "ask", "propose points to simulate, as CSV", ask)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("-n", "--count", type=int, default=1, help="how many points (default: 1)")
    which.add_argument("--pending", action="store_true", help="list the pending points instead")
    add_output_option(parser)

    parser = add_command(subparsers, "tell", "record the results in a table", tell)
    parser.add_argument(
        "results", type=Path, help="CSV or workbook with the outputs, and ids or inputs"
    )

    parser = add_command(subparsers, "retract", "set aside wrong or abandoned rows", retract)
    parser.add_argument("ids", type=int, nargs="+", metavar="id", help="as in `ask` and `export`")
    parser.add_argument("--reason", default="", help="a note to keep with them")


def ask(arguments: argparse.Namespace) -> None:
    file = StudyFile(arguments.file)
    if arguments.count < 1:
        raise ValueError(f"--count must be at least 1, not {arguments.count}.")
    with table_writer(arguments.output) as write:
        asked = None if arguments.pending else file.study().ask(arguments.count).tolist()
        blanks = [""] * len(file.output_names)
        write([["id", *file.input_names, *file.constants, *file.output_names]])
        for row in file.rows():
            point = [row.inputs[name] for name in file.input_names]
            if row.state == "pending" and (asked is None or point in asked):
                write([[row.id, *point, *file.constants.values(), *blanks]])


def tell(arguments: argparse.Namespace) -> None:
    from botorch_rbi.cli.files import telling
    from botorch_rbi.cli.files.results import Results

    file = StudyFile(arguments.file)
    results = Results(
        arguments.results, file.input_names, file.output_names, file.constants, file.ranges()
    )
    store = file.store()
    told = telling.tell(results, store)
    failures = sum(line.failure is not None for line in told.added)
    known = len(results.lines) - len(told.added) - len(told.amended)
    print(
        f"Added {len(told.added) - failures} results and {failures} failures. "
        f"Skipped {known} rows told before and {results.num_blank} without a result."
    )
    if told.amended:
        print(f"Added further outputs to {len(told.amended)} rows.")
    print(f"{file.storage}: {tally(store.rows())}")


def retract(arguments: argparse.Namespace) -> None:
    file = StudyFile(arguments.file)
    file.store().retract(arguments.ids, arguments.reason)
    print(f"{file.storage}: {tally(file.rows())}")
