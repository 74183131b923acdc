"""Whether `tolerance=` stops with the error that it promises: `python -m benchmarks.tolerance`."""

import argparse

import torch

from botorch_rbi.benchmarks.outside import REPORTED, known_problem
from botorch_rbi.study.study import Study

PROBLEMS = [*REPORTED, "waves", "misfit", "ishigami", "two_regions"]


def error_at_stop(name: str, tolerance: float, seed: int) -> float | None:
    """The true error as a share of the true set, or None if the budget ended the run."""
    known = known_problem(name)
    study = Study(known.problem, seed=seed)
    study.run(known.simulator, known.calls, tolerance=tolerance, progress=False)
    if len(study.rows) == known.calls:
        return None
    volume = max(float(known.truth.double().mean()), 1 / len(known.truth))
    return known.error(study.estimate()) / volume


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tolerance", type=float, default=0.1)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    errors = []
    for seed in range(1, arguments.runs + 1):
        for name in PROBLEMS:
            error = error_at_stop(name, arguments.tolerance, seed)
            print(name, seed, "did not stop" if error is None else f"{error:.1%}", flush=True)
            errors += [] if error is None else [error]
    kept = sum(error < 2 * arguments.tolerance for error in errors)
    print(f"{kept} of the {len(errors)} runs that stopped erred by under twice the tolerance.")


if __name__ == "__main__":
    main()
