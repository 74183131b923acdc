"""The command `calibrate`."""

import argparse
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from botorch_rbi.calibration import Posterior
    from botorch_rbi.cli.files.calibration_file import CalibrationFile

# The exit status when the result was saved, but does not fit or has not converged.
DOUBTFUL = 3


def register(subparsers: Any) -> None:
    summary = "fit the distributions of uncertain inputs to a table of measurements"
    parser = subparsers.add_parser("calibrate", help=summary, description=summary)
    parser.add_argument("file", type=Path, help="the TOML file that describes the calibration")
    parser.add_argument("--measurements", type=Path, help="a table in place of the file's")
    parser.add_argument("-o", "--output", type=Path, help="where to save the result, as JSON")
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> int:
    from botorch_rbi.cli.files.calibration_file import CalibrationFile

    path = arguments.file
    file = CalibrationFile.read(path)
    columns = _read_columns(arguments.measurements or path.parent / file.measurements, file)
    result = arguments.output or path.parent / (file.calibration.result or f"{path.stem}.json")
    _check_replaceable(result)
    try:
        posterior = _calibrate(path, file, columns)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
    print(posterior.summary())
    posterior.save(result)
    print(f"Saved as {result}.")
    return 0 if posterior.trusted else DOUBTFUL


def _read_columns(table: Path, file: "CalibrationFile") -> dict[str, list[float]]:
    from botorch_rbi.cli.files.tables import read_numbers

    names = [*file.outputs, *file.conditions]
    rows = [dict(zip(names, row, strict=True)) for row in read_numbers(table, names, missing=True)]
    for row in rows:
        if any(math.isnan(row[name]) for name in file.conditions):
            raise ValueError(f"{table}: a specimen lacks one of its conditions: {row}.")
    return {name: [row[name] for row in rows] for name in names}


def _check_replaceable(result: Path) -> None:
    """Refuses, before any solve, a place where the result cannot go or would destroy a file."""
    from botorch_rbi.calibration.stored import Stored

    if not result.parent.is_dir():
        raise ValueError(f"The folder of {result} does not exist.")
    if result.exists():
        try:
            Stored.read(result)
        except ValueError:
            raise ValueError(
                f"{result} exists, and is no calibration. Choose another name."
            ) from None


def _calibrate(path: Path, file: "CalibrationFile", columns: dict[str, list[float]]) -> "Posterior":
    from botorch_rbi.calibration import CalibrationWarning, calibrate, independent_inputs

    priors = {name: law.build() for name, law in file.priors.items()}
    laws = {
        name: law if isinstance(law, tuple) else law.build() for name, law in file.inputs.items()
    }
    with warnings.catch_warnings():
        # The summary says the same.
        warnings.simplefilter("ignore", CalibrationWarning)
        return calibrate(
            independent_inputs(laws, priors),
            {name: columns[name] for name in file.outputs},
            priors,
            response=_response(path, file),
            conditions={name: columns[name] for name in file.conditions} or None,
            noise={name: file.noise.get(name, 0.0) for name in file.outputs}
            if file.noise
            else None,
            seed=file.calibration.seed,
        )


def _response(path: Path, file: "CalibrationFile") -> Any:
    from botorch_rbi.calibration import Emulator
    from botorch_rbi.simulators.program import Program

    limits = {name: (own.lower, own.upper) for name, own in file.limits.items()}
    if file.program is None:
        return _cut_off(list(file.inputs), limits) if limits else None
    arguments = file.program.model_dump(exclude_none=True)
    arguments.setdefault("folder", f"{path.stem}-calls")
    return Emulator(
        Program(**arguments, directory=path.parent),
        [*file.inputs, *file.conditions],
        file.outputs,
        file.calibration.budget,
        workers=file.calibration.workers,
        name="solve",
        limits=limits,
    )


def _cut_off(names: list[str], limits: dict[str, tuple[float | None, float | None]]) -> Any:
    def response(rows: Any) -> dict[str, Any]:
        columns = dict(zip(names, rows.T, strict=True))
        return columns | {name: columns[name].clamp(*ends) for name, ends in limits.items()}

    return response
