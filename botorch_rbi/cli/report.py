"""The command `report`."""

import argparse
from pathlib import Path
from typing import Any

from botorch_rbi.cli.files.assignments import add_design_argument, named_design
from botorch_rbi.cli.files.study_file import add_command, open_study

_SIGNATURE = b'<meta name="generator" content="botorch-rbi report">'


def register(subparsers: Any) -> None:
    parser = add_command(subparsers, "report", "write one HTML page on the study", report)
    parser.add_argument(
        "-o", "--output", type=Path, help="the page (default: beside the TOML file, as .html)"
    )
    parser.add_argument("--full", action="store_true", help="leave nothing out for a large study")
    add_design_argument(
        parser, "--design", "the design to review (default: the cheapest or safest)"
    )


def report(arguments: argparse.Namespace) -> None:
    path = arguments.output or arguments.file.with_suffix(".html")
    if not path.parent.is_dir():
        raise ValueError(f"--output: there is no folder {path.parent}.")
    if path.is_dir() or (path.is_file() and not _is_report(path)):
        raise ValueError(f"{path} exists, and is not a report. Choose another with --output.")
    study = open_study(arguments.file)

    from botorch_rbi.report import report_page

    names = study.problem.design_names
    design = None if arguments.design is None else named_design(arguments.design, names)
    page = report_page(study, arguments.file.stem, design, arguments.full)
    path.write_text(page, encoding="utf-8", errors="replace")
    print(f"Wrote {path}.")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(200)
    return not start or _SIGNATURE in start
