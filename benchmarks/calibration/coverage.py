"""Do the default intervals cover the truth, how wide are they, and is a wrong model flagged?"""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.calibration import problems
from benchmarks.calibration.harder import HARDER
from benchmarks.calibration.problems import quietly_calibrate
from botorch_rbi.benchmarks.timing import timed
from botorch_rbi.calibration import Posterior, independent_inputs
from botorch_rbi.calibration.check import SIGNIFICANCE
from botorch_rbi.calibration.examples import uniform_priors

PROBLEMS = problems.PROBLEMS | HARDER
# A normal model for the data of B.
WRONG_MODEL = "B-normal"


def default_run(name: str, seed: int) -> dict[str, Any]:
    """The results of `calibrate` on one data set."""
    seconds, posterior = timed(partial(_default_posterior, name, seed))
    return {
        "interval": posterior.interval().tolist(),
        "p_value": posterior.fit_p_value,
        "converged": posterior.converged,
        "sets": posterior.num_parameter_sets,
        "seconds": seconds,
    }


def _default_posterior(name: str, seed: int) -> Posterior:
    if name == WRONG_MODEL:
        priors = uniform_priors(mean=(-4, 4), sd=(0.05, 4))
        normal = independent_inputs({"y": ("normal", "mean", "sd")}, priors)
        return quietly_calibrate(
            normal, PROBLEMS["B"].example.observe(100, seed), priors, seed=seed
        )
    return PROBLEMS[name].calibrate(seed)


def exact_interval(name: str, seed: int) -> list[list[float]]:
    """The `2 x p` ends of the exact posterior's 90% intervals."""
    levels = torch.tensor([0.05, 0.95], dtype=torch.double)
    return PROBLEMS[name].exact_posterior(seed).quantile(levels, dim=0).tolist()


def report(names: Sequence[str], num_data_sets: int, folder: Path) -> None:
    """Print a table. Results are kept in `folder`, so that a stopped run resumes."""
    print("problem   data sets  coverage  (exact)  width  (worst)  flagged  most sets  CPU s")
    pooled, alarms = [], []
    for name in names:
        seeds = range(max(1, num_data_sets // 4) if name.endswith("1000") else num_data_sets)
        runs = _kept(folder / "runs", name, seeds, partial(default_run, name))
        flagged = [run["p_value"] < SIGNIFICANCE for run in runs]
        accuracy = ""
        if name != WRONG_MODEL:
            ours = np.array([run["interval"] for run in runs])
            exact = np.array(_kept(folder / "exact", name, seeds, partial(exact_interval, name)))
            truth = np.array(PROBLEMS[name].example.truth)
            hits, exact_hits = ((x[:, 0] <= truth) & (truth <= x[:, 1]) for x in (ours, exact))
            widths = (np.diff(ours, axis=1) / np.diff(exact, axis=1))[:, 0]
            width, worst = np.median(widths), np.median(widths, axis=0).max()
            accuracy = f"{hits.mean():10.1%}{exact_hits.mean():9.1%}{width:7.2f}{worst:9.2f}"
            if not name.endswith("1000"):
                pooled += hits.ravel().tolist()
                alarms += flagged
        unfinished = sum(not run["converged"] for run in runs)
        print(
            f"{name:<10}{len(runs):9}{accuracy:35}{np.mean(flagged):9.1%}"
            f"{max(run['sets'] for run in runs):11,}{np.median([r['seconds'] for r in runs]):7.1f}"
            + (f"  {unfinished} not converged" if unfinished else ""),
            flush=True,
        )
    if pooled:
        print(f"Pooled: coverage {np.mean(pooled):.1%}, false alarms {np.mean(alarms):.1%}")


def _kept(folder: Path, name: str, seeds: range, compute: Callable[[int], Any]) -> list[Any]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = {seed: folder / f"{name}_{seed}.json" for seed in seeds}
    for seed, path in paths.items():
        if not path.exists():
            partial_path = path.with_suffix(".partial")
            partial_path.write_text(json.dumps(compute(seed)))
            partial_path.replace(path)
    return [json.loads(path.read_text()) for path in paths.values()]
