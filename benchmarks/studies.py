"""Figures for studies on real simulators: `python -m benchmarks.studies --help`."""

import argparse
import random
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch import Tensor

from botorch_rbi.benchmarks.inversion import published_design
from botorch_rbi.benchmarks.problems import PROBLEMS
from botorch_rbi.simulators.calls import Simulator
from botorch_rbi.study.study import Study

# Where the cantilever's simulator is made to fail, as functions of its design variables.
FAILING_REGIONS: dict[str, Callable[..., Tensor]] = {
    "wide": lambda w, t: w > 3.5,
    "oblique": lambda w, t: w + 0.6 * t > 5.6,
    "blob": lambda w, t: (w - 3.2) ** 2 + (t - 3.2) ** 2 < 0.5**2,
}


def run_with_kills(
    open_study: Callable[[Path], Study],
    simulator: Simulator,
    budget: int,
    path: Path,
    kills: int,
    longest_delay: float,
) -> tuple[int, int, int]:
    """Runs the study at `path` to its end, in processes that get SIGKILL at random moments.

    The kills are spread over the study: each waits for its share of the rows, and then for up to
    `longest_delay` seconds.

    Returns:
        How many kills hit a running study, how many committed results went missing, and how many
        rows the study had after the last kill.
    """

    def run() -> None:
        open_study(path).run(simulator, budget, progress=False)

    rng, hits, lost = random.Random(0), 0, 0
    for kill in range(kills):
        process = get_context("fork").Process(target=run)
        process.start()
        while len(rows := open_study(path).rows) < kill * budget // kills and process.is_alive():
            time.sleep(0.02)
        committed = [row for row in rows if row.state == "done"]
        time.sleep(rng.uniform(0, longest_delay))
        process.kill()
        process.join()
        hits += process.exitcode == -9
        survivors = open_study(path).rows
        lost += sum(row not in survivors for row in committed)
        with closing(sqlite3.connect(path)) as database:
            if database.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise RuntimeError(f"A kill damaged {path}.")
    run()
    return hits, lost, len(survivors)


def kills(_: argparse.Namespace) -> None:
    """Fifty kills of a cantilever study, against a study that is never stopped."""
    known, budget = PROBLEMS["cantilever"], 60
    start = time.perf_counter()
    unbroken = Study(known.problem).run(known.simulator, budget, progress=False)
    step = (time.perf_counter() - start) / budget
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.db")
        hits, lost, reached = run_with_kills(
            lambda path: Study(known.problem, storage=path), known.simulator, budget, path, 50, step
        )
        resumed = Study(known.problem, storage=path)
        print(f"{hits} kills up to row {reached}, {lost} results lost")
        print(f"{len(resumed.rows)} rows for a budget of {budget}")
        print(f"the same points as without kills: {torch.equal(resumed.X, unbroken.X)}")


def failing(arguments: argparse.Namespace) -> None:
    """The cantilever at 60 calls, with a simulator that fails in a region."""
    known, fails = PROBLEMS["cantilever"], FAILING_REGIONS[arguments.region]

    def simulator(**inputs: float) -> dict[str, float] | None:
        return None if fails(inputs["w"], inputs["t"]) else known.simulator(**inputs)

    inside, figures = fails(*known.designs.T), []
    print("wasted calls, error outside the region, share of the region called reliable, and sure")
    for seed in range(arguments.runs):
        study = Study(known.problem, seed=seed).run(simulator, 60, progress=False)
        wasted = np.mean([row.state == "failed" for row in study.rows if row.origin != "initial"])
        p = study.estimate().probability(known.designs)
        reliable, sure = p >= 0.5, p >= 0.95
        error = (reliable != known.truth)[~inside].double().mean()
        figures.append(
            [
                wasted,
                float(error),
                *(float(claimed[inside].double().mean()) for claimed in (reliable, sure)),
            ]
        )
        print(f"seed {seed}:", *(f"{x:.2%}" for x in figures[-1]), flush=True)
    for summary in (median, max):
        print(f"{summary.__name__}:", *(f"{summary(x):.2%}" for x in zip(*figures, strict=True)))


def workers(_: argparse.Namespace) -> None:
    """How busy four workers are over 60 calls of 5 s, from the start of `run` to its end."""
    known, budget, seconds = PROBLEMS["cantilever"], 60, 5.0

    def simulator(**inputs: float) -> dict[str, float]:
        time.sleep(seconds)
        return known.simulator(**inputs)

    start = time.perf_counter()
    Study(known.problem).run(simulator, budget, workers=4, progress=False)
    print(f"busy {budget * seconds / 4 / (time.perf_counter() - start):.1%} of the time")


def pending(arguments: argparse.Namespace) -> None:
    """hartmann4's error 50 and 65 calls after the initial design, with several calls in flight."""
    known = PROBLEMS["hartmann4"]
    errors: list[list[float]] = []
    for run in range(1, arguments.runs + 1):
        study = Study(known.problem, seed=run)
        if arguments.published:
            X = published_design(arguments.published, "hartmann4", run)
        else:
            X = study.ask(20)
        study.tell(X, known.evaluate(X))
        errors.append([])
        for calls in range(1, 66):
            study.ask(arguments.in_flight - len(study.X_pending))
            oldest = study.X_pending[:1]
            study.tell(oldest, known.evaluate(oldest))
            if calls in (50, 65):
                errors[-1].append(known.error(study.estimate()))
        print(f"run {run}:", *(f"{error:.2%}" for error in errors[-1]), flush=True)
    print("median:", *(f"{median(column):.2%}" for column in zip(*errors, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(required=True)
    for figure in (kills, failing, workers, pending):
        options = subparsers.add_parser(figure.__name__, help=figure.__doc__)
        options.set_defaults(figure=figure)
        if figure in (failing, pending):
            options.add_argument("--runs", type=int, default=10)
        if figure is failing:
            options.add_argument("--region", choices=FAILING_REGIONS, default="wide")
        if figure is pending:
            options.add_argument("--in-flight", type=int, default=4)
            options.add_argument("--published", type=Path, help="folder of initial designs")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    arguments.figure(arguments)


if __name__ == "__main__":
    main()
