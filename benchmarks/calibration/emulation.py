"""Does a calibration on an emulator agree with the one on the real response?"""

from functools import partial

import torch

from benchmarks.calibration.problems import quietly_calibrate
from botorch_rbi.benchmarks.timing import timed
from botorch_rbi.calibration import Emulator
from botorch_rbi.calibration.examples import natural_frequencies, spring_mass


def solve(k1: float, k2: float, k3: float) -> list[float]:
    return natural_frequencies(torch.tensor([k1, k2, k3], dtype=torch.double)).tolist()


def report(num_data_sets: int, budget: int) -> None:
    """For each spring–mass data set, the worst of the six parameters."""
    example, rows = spring_mass(), []
    print("data set  solves  full run's  shift of mean / sd  change of width  CPU s")
    for seed in range(num_data_sets):
        problem = (example.inputs, example.observe(100, seed), example.priors)
        full = quietly_calibrate(*problem, response=example.response, seed=seed)
        emulator = Emulator(solve, ["k1", "k2", "k3"], example.output_names, budget)
        seconds, emulated = timed(
            partial(quietly_calibrate, *problem, response=emulator, seed=seed)
        )
        shifts = (emulated.samples.mean(0) - full.samples.mean(0)) / full.samples.std(0)
        changes = emulated.interval().diff(dim=0) / full.interval().diff(dim=0) - 1
        rows.append([float(shifts.abs().max()), float(changes.abs().max())])
        print(
            f"{seed:8}{emulated.num_calls:8}{full.num_calls:12,}{rows[-1][0]:20.2f}"
            f"{rows[-1][1]:17.0%}{seconds:7.1f}  {emulated.failure or ''}",
            flush=True,
        )
    shift, change = torch.tensor(rows).quantile(0.5, dim=0).tolist()
    print(f"{'median':>8}{shift:40.2f}{change:17.0%}")
