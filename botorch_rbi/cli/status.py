"""The commands `status` and `export`, which only read the study's file."""

import argparse
import statistics
from typing import Any

from botorch_rbi.cli import one_line
from botorch_rbi.cli.files.study_file import BOOKKEEPING, StudyFile, add_command
from botorch_rbi.cli.files.tables import add_output_option, table_writer
from botorch_rbi.study.rows import Row, select, spent, tally
from botorch_rbi.surrogate.gaps import gaps

_MOST_LISTED = 10


def register(subparsers: Any) -> None:
    add_command(subparsers, "status", "show how far the study has come", status)
    add_output_option(add_command(subparsers, "export", "write every row as CSV", export))


def status(arguments: argparse.Namespace) -> None:
    file = StudyFile(arguments.file)
    rows = file.rows()
    print(f"{file.storage}: {tally(rows)}")
    if budget := file.run_options.get("budget"):
        print(f"{spent(rows)} of a budget of {budget}")
    if finished := [row.finished for row in rows if row.finished]:
        print(f"Latest result: {max(finished)}")
    for state in ("pending", "failed"):
        chosen = [row for row in rows if row.state == state]
        if len(chosen) > _MOST_LISTED:
            print(f"The last {_MOST_LISTED} of {len(chosen)} {state} rows (`export` has all):")
        for row in chosen[-_MOST_LISTED:]:
            point = ", ".join(f"{name} = {row.inputs[name]:.5g}" for name in file.input_names)
            print(one_line(f"{state} {row.id}: {point}; {row.reason or f'since {row.created}'}"))
    for line in _wild_lines(file, select(rows, "done"))[-_MOST_LISTED:]:
        print(one_line(line))


def _wild_lines(file: StudyFile, done: list[Row]) -> list[str]:
    """The study's latest verdicts, and the suspects among results that were told since."""
    if not done:
        return []
    verdict = file.store().get("wild") or {"judged": 0, "rows": []}
    present = {row.id for row in done}
    lines = [f"wild {id}: {reason}" for id, reason in verdict["rows"] if id in present]
    for name in file.output_names:
        centre = statistics.median_low(row.outputs[name] for row in done)
        distances = [abs(row.outputs[name] - centre) for row in done]
        for edge, _ in gaps(distances, len(file.input_names) + 2)[:1]:
            lines += [
                f"suspect {row.id}: {name} = {row.outputs[name]:.5g} is far from the other results"
                for row, distance in zip(done, distances, strict=True)
                if distance > edge and row.id > verdict["judged"]
            ]
    return lines


def export(arguments: argparse.Namespace) -> None:
    file = StudyFile(arguments.file)
    rows = file.rows()
    outputs = dict.fromkeys([*file.output_names, *(name for row in rows for name in row.outputs)])
    # A program may echo an input, or report an `id` of its own.
    inputs = [*file.input_names, *file.constants]
    taken = {*BOOKKEEPING, *inputs}
    with table_writer(arguments.output) as write:
        headers = [f"{name} (output)" if name in taken else name for name in outputs]
        write([["id", "state", *inputs, *headers, "reason"]])
        for row in rows:
            point = [row.inputs.get(name) for name in inputs]
            write([[row.id, row.state, *point, *map(row.outputs.get, outputs), row.reason]])
