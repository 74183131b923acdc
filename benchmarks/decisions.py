"""How far an answer can be trusted: `python -m benchmarks.decisions`.

It checks the cheapest safe design of the cantilever, and studies that stop on a tolerance.
"""

import argparse

import numpy as np
import torch

from botorch_rbi import Study
from botorch_rbi.benchmarks.problems import PROBLEMS

_TOLERANCES = dict.fromkeys(["branin", "cantilever", "piston"], 0.05)


def cheapest(runs: int) -> str:
    """`minimize` on the cantilever's cross-section, against a dense grid of exact reliabilities."""
    known = PROBLEMS["cantilever"]
    side = torch.linspace(1, 4, 2000, dtype=torch.double)
    grid = torch.cartesian_prod(side, side)
    optimum = grid[known.reliability(grid) >= known.problem.alpha].prod(-1).min()
    reliable, excess = 0, []
    for seed in range(1, runs + 1):
        study = Study(known.problem, seed=seed).run(known.simulator, known.calls, progress=False)
        design = study.estimate().minimize(lambda w, t: w * t)
        if design is not None:
            reliable += int(known.reliability(design) >= known.problem.alpha)
            excess.append(float(design.prod() / optimum - 1))
    return (
        f"cantilever, cheapest design: reliable in {reliable} of {runs} runs; its cost exceeds "
        f"the optimum by {np.median(excess):.2%} (median) and {max(excess):.2%} (worst)"
    )


def stopping(name: str, runs: int) -> str:
    """The true error of studies that stop on their own expected error."""
    known, tolerance = PROBLEMS[name], _TOLERANCES[name]
    calls, errors = [], []
    for seed in range(1, runs + 1):
        study = Study(known.problem, seed=seed)
        study.run(known.simulator, 200, tolerance=tolerance, progress=False)
        calls.append(len(study.X))
        errors.append(known.error(study.estimate()) / float(known.truth.double().mean()))
    return (
        f"{name}, tolerance {tolerance:.0%}: stops after {np.median(calls):.0f} calls (median); "
        f"error under twice the tolerance in {sum(e < 2 * tolerance for e in errors)} of {runs} "
        f"runs, median {np.median(errors):.2%}, worst {max(errors):.2%}"
    )


def main() -> None:
    """Runs the checks named on the command line, or all."""
    parts = ["cheapest", *_TOLERANCES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for part in arguments.parts:
        result = cheapest(arguments.runs) if part == "cheapest" else stopping(part, arguments.runs)
        print(result, flush=True)


if __name__ == "__main__":
    main()
