"""Strategies side by side: error against calls, from the same initial designs."""

import csv
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from botorch.models import ModelListGP
from botorch.models.model import Model
from scipy.stats import qmc
from torch import Tensor
from tqdm.auto import tqdm

from botorch_rbi._utils.arrays import check_count
from botorch_rbi.benchmarks.outside import OUTSIDE, REPORTED, TUNING, known_problem
from botorch_rbi.benchmarks.problems import PROBLEMS, PUBLISHED
from botorch_rbi.benchmarks.results import RESULTS, Score, read_scores
from botorch_rbi.benchmarks.timing import timed
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.problem.problem import Problem
from botorch_rbi.study.initial import initial_size
from botorch_rbi.study.strategies import STRATEGIES
from botorch_rbi.study.study import Study
from botorch_rbi.surrogate.fit import fit_output
from botorch_rbi.surrogate.likelihood import Structure

# Where a run is scored, as shares of the calls after its initial design.
_CHECKPOINTS = (0.15, 0.3, 0.5, 0.75, 1.0)
_HALVES = {"reported": REPORTED, "tuning": TUNING}


class _Run(NamedTuple):
    problem: str
    strategy: str
    surrogate: str
    start: str
    run: int


def plain_surrogate(X: Tensor, Y: Tensor, problem: Problem) -> Model:
    """An interpolating Matérn 5/2 process with one length scale for each input, and no more."""
    models = [fit_output(X, y, problem.box, structure=Structure()) for y in Y.T]
    return models[0] if len(models) == 1 else ModelListGP(*models)


def run_benchmark(
    problems: Sequence[str],
    strategies: Sequence[str] | Mapping[str, str | Callable[..., Any]] = tuple(STRATEGIES),
    runs: int = 10,
    output: str | os.PathLike[str] = "benchmark_results",
    published: str | os.PathLike[str] | None = None,
    plain: bool = False,
    workers: int = 1,
    progress: bool = True,
) -> list[Score]:
    """Run the studies that `output` does not hold yet, and return all of its scores.

    Args:
        problems: Names in `PROBLEMS` or `OUTSIDE`; "reported" and "tuning" name its halves.
        strategies: Names of built-in strategies, or labels mapped to what `Study` takes. With
            several workers, a strategy of your own must be importable.
        runs: The number of initial designs.
        output: The folder for `results.csv` and the cached true sets.
        published: The folder with the published `initial_<problem>.csv`. Without it, those
            problems start from Latin hypercubes of the published size.
        plain: Use `plain_surrogate` in place of `fit_surrogate`.
        workers: The number of processes, each with one thread.
        progress: Whether to show a progress bar.
    """
    builds = dict(strategies) if isinstance(strategies, Mapping) else {s: s for s in strategies}
    problems = [each for name in problems for each in _HALVES.get(name, [name])]
    if unknown := [name for name in problems if name not in PROBLEMS | OUTSIDE]:
        raise ValueError(
            f"`problems` has {unknown}; choose from {[*PROBLEMS, *_HALVES, *OUTSIDE]}."
        )
    if unknown := [b for b in builds.values() if not (callable(b) or b in STRATEGIES)]:
        raise ValueError(f"`strategies` has {unknown}; choose from {list(STRATEGIES)}.")
    runs, workers = check_count(runs, "runs"), check_count(workers, "workers")
    folder = Path(output)
    finished = {score[: len(_Run._fields)] for score in read_scores(folder)}
    jobs = []
    for number in range(1, runs + 1):
        for name in dict.fromkeys(problems):
            start, X = _initial_design(name, number, published)
            for label, build in builds.items():
                run = _Run(name, label, "plain" if plain else "default", start, number)
                if run not in finished:
                    jobs.append((run, build, X, folder))

    folder.mkdir(parents=True, exist_ok=True)
    for scores in tqdm(_results(jobs, workers), total=len(jobs), unit="run", disable=not progress):
        # One write for each run, so that an interruption leaves no part of one.
        with (folder / RESULTS).open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(scores if file.tell() else [Score._fields, *scores])
    return read_scores(folder)


def _results(jobs: list[Any], workers: int) -> Iterator[list[Score]]:
    if workers == 1:
        yield from (_score_run(*job) for job in jobs)
        return
    pool = ProcessPoolExecutor(workers, get_context("spawn"), torch.set_num_threads, (1,))
    try:
        for future in as_completed([pool.submit(_score_run, *job) for job in jobs]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _initial_design(name: str, number: int, published: Any) -> tuple[str, Tensor | None]:
    """Where a run's first points come from, and those points unless the study chooses them."""
    if name not in PUBLISHED:
        return "default", None
    box = PROBLEMS[name].problem.box
    if published is None:
        unit = qmc.LatinHypercube(len(box), optimization="random-cd", rng=number).random(
            10 * len(box)
        )
        return "hypercube", box.from_unit(torch.from_numpy(unit))
    return "published", published_design(Path(published), name, number)


def published_design(folder: Path, name: str, number: int) -> Tensor:
    """The points of one of a problem's published initial designs."""
    table = np.loadtxt(folder / f"initial_{name}.csv", delimiter=",", skiprows=1)
    if number not in table[:, 0]:
        raise ValueError(f"`runs` is too large: {name} has no published initial design {number}.")
    return torch.from_numpy(table[table[:, 0] == number, 1:])


def _truth(name: str, folder: Path) -> Tensor:
    path = folder / f"truth_{name}.npy"
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}.npy")
        np.save(draft, known_problem(name).truth.numpy())
        draft.replace(path)
    return torch.from_numpy(np.load(path))


def _score_run(run: _Run, strategy: Any, X: Tensor | None, folder: Path) -> list[Score]:
    known = known_problem(run.problem)
    truth = _truth(run.problem, folder)
    surrogate = plain_surrogate if run.surrogate == "plain" else None
    study = Study(known.problem, strategy, surrogate, seed=run.run)
    if X is None:
        study.run(known.simulator, initial_size(known.problem), progress=False)
    else:
        study.tell(X, known.evaluate(X))

    def estimate_after(calls: int) -> SetEstimate:
        return study.run(known.simulator, calls, progress=False).estimate()

    initial, seconds, scores = len(study.X), 0.0, []
    usual = [initial + round(share * (known.calls - initial)) for share in _CHECKPOINTS]
    for added in (calls - initial for calls in known.scored_at or usual):
        spent, estimate = timed(partial(estimate_after, initial + added))
        seconds += spent
        p = estimate.probability(known.designs)
        wrong, sure = (p >= 0.5) != truth, p >= 0.95
        shares = [
            wrong,
            torch.minimum(p, 1 - p),
            truth,
            sure,
            sure & ~truth,
            wrong & (sure | (p < 0.05)),
        ]
        figures = [float(values.double().mean()) for values in shares]
        scores.append(Score._make([*run, initial + added, added, *figures, seconds / added]))
    return scores
