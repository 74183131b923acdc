"""The speed of inversion, in yardsticks: `python -m benchmarks.speed`.

Times are CPU times on one thread, each beside a yardstick measured in the same run.
"""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood
from scipy import stats

from benchmarks import structures, yardstick
from benchmarks.stand_in_device import DEVICE, StandIn
from botorch_rbi import Problem, SetEstimate, Study, qReliabilitySUR
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS, KnownProblem
from botorch_rbi.benchmarks.timing import timed
from botorch_rbi.report import report_page


def _report(what: str, seconds: float, unit: float, remark: str = "") -> None:
    size = f"{seconds / unit:.2f}" if seconds > unit / 2 else f"1/{unit / seconds:.1f}"
    print(f"{what:<58} {seconds:7.3f} s {size:>7} yardstick  {remark}", flush=True)


@torch.no_grad()
def _score_all(work: yardstick.Workload, **options: Any) -> torch.Tensor:
    options |= {"design_points": work.designs, "scenarios": work.scenarios}
    return qReliabilitySUR(work.model, work.problem, **options)(work.candidates[:, None])


def criterion(unit: float) -> None:
    """Build the criterion and score all candidates, beside the plain pass of the same size."""
    pure = partial(_score_all, yardstick.workload(), num_fantasies=10, screening=False)
    _report(
        "criterion, without screening", float(np.median([timed(pure)[0] for _ in range(5)])), unit
    )
    for size in [
        {},
        {"n": 30},
        {"n": 300},
        {"nx": 20, "ns": 200},
        {"nx": 20, "ns": 50},
        {"nc": 1000},
    ]:
        work = yardstick.workload(**size)
        runs = [timed(partial(_score_all, work, num_fantasies=10, seed=seed)) for seed in range(10)]
        # The plain criterion, with many paths, judges the choices and their strongest rivals.
        choices = torch.stack([values.argmax() for _, values in runs])
        rivals = _score_all(work, num_paths=500).topk(8).indices
        judged, place = torch.cat([choices, rivals]).unique(return_inverse=True)
        gains = yardstick.plain_pass(work._replace(candidates=work.candidates[judged]), 2000)
        won = f"first choice wins {gains[place[:10]].mean() / gains.max():.0%}"
        seconds = float(np.median([seconds for seconds, _ in runs]))
        _report(
            f"criterion {size or ''}", seconds, yardstick.seconds(**size) if size else unit, won
        )


def step(unit: float) -> None:
    """Steps of a study on hartmann4, refit included, and the estimate that follows."""
    known = PROBLEMS["hartmann4"]
    study = _told(known, 40)
    times = _stepped(study, known, 100)
    _report("Study.ask, hartmann4, 90 to 110 points", float(np.mean(times[50:70])), unit)
    _report("Study.ask, hartmann4, 40 to 140 points", float(np.mean(times)), unit)
    _report(
        "classify 2,048 designs, 140 points",
        timed(lambda: study.estimate().contains(known.designs))[0],
        unit,
    )
    _report("Study.ask(4), 140 points", timed(lambda: study.ask(4))[0], unit)


def _stepped(study: Study, known: KnownProblem, count: int) -> list[float]:
    """The times of `count` more steps."""
    times = []
    for _ in range(count):
        seconds, X = timed(study.ask)
        study.tell(X, known.evaluate(X))
        times.append(seconds)
    return times


def _told(known: KnownProblem, count: int) -> Study:
    study, box = Study(known.problem), known.problem.box
    X = box.from_uniform(uniforms(count, len(box), seed=0))
    study.tell(X, known.evaluate(X))
    return study


def outputs(unit: float) -> None:
    """Ten outputs of eleven inputs, in studies that chose their own points."""
    known, cost, _ = structures.side_impact()
    for aim, aimed_at in ("the set", None), ("the cost", cost):
        study = Study(known.problem, cost=aimed_at).run(known.simulator, 55, progress=False)
        seconds = float(np.mean(_stepped(study, known, 10)))
        _report(f"Study.ask, side_impact, 55 to 65 points, for {aim}", seconds, unit)
        _report("minimize there", timed(partial(study.estimate().minimize, cost))[0], unit)


def inputs(unit: float) -> None:
    """Ten inputs, with the model fitted beforehand."""
    known = PROBLEMS["ten_inputs"]
    estimate = _told(known, 300).estimate()
    seconds = timed(lambda: estimate.contains(known.designs))[0]
    _report("classify 2,048 designs, 10 inputs, 300 points", seconds, unit)


def report(unit: float) -> None:
    """The report on a study of the truss that aimed its 200 calls at the cost."""
    known, cost, _ = structures.truss()
    with TemporaryDirectory() as folder:
        opened = partial(Study, known.problem, storage=Path(folder, "truss.db"))
        opened(cost=cost).run(known.simulator, 200, progress=False)
        for name, aim, full in (
            ("", None, False),
            (", with a cost", cost, False),
            (", in full", None, True),
        ):
            seconds = timed(partial(report_page, opened(cost=aim), full=full))[0]
            _report(f"report_page, truss, 200 points{name}", seconds, unit)


def points(unit: float) -> None:
    """Steps at the most points that a study holds. The first fits from scratch."""
    known = PROBLEMS["hartmann4"]
    study = _told(known, 1984)
    first, *others = _stepped(study, known, 11)
    chosen = [
        t for t, row in zip(others, study.rows[-10:], strict=True) if row.origin == "strategy"
    ]
    _report("Study.ask, hartmann4, 1,990 points", float(np.mean(chosen)), unit, _peak_memory())
    _report("the same after telling all of them at once", first, unit)


def device(_: float) -> None:
    """What one evaluation of the criterion asks of a GPU, counted on a stand-in."""
    for nx, nc in (10, 25), (40, 25), (10, 250), (40, 250), (160, 1000):
        work = yardstick.workload(nx=nx, nc=nc)
        with StandIn() as stand_in, torch.no_grad():
            given: dict[str, Any] = {"design_points": work.designs, "scenarios": work.scenarios}
            built = qReliabilitySUR(work.model.train().to(DEVICE), work.problem, **given)
            candidates = work.candidates[:, None].to(DEVICE)
            stand_in.counts.clear()
            built(candidates)
        print(f"{nx} designs, {nc} candidates: {dict(stand_in.counts)}", flush=True)


def optimise(unit: float) -> None:
    """`optimize_acqf` on a stock model, against the best of 1,000 random candidates."""
    known, times, ratios = PROBLEMS["hartmann4"], [], []
    for seed in range(5):
        torch.manual_seed(seed)
        X = uniforms(60, 4, seed)
        model = SingleTaskGP(X, known.evaluate(X))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        building, acqf = timed(partial(qReliabilitySUR, model, known.problem, seed=seed))
        seconds, (_, value) = timed(partial(optimize_acqf, acqf, known.problem.bounds, 1, 8, 256))
        with torch.no_grad():
            ratios.append(float(value / acqf(torch.rand(1000, 1, 4).double()).max()))
        times.append(building + seconds)
    _report("optimize_acqf, slowest of 5", max(times), unit, f"at least {min(ratios):.2f} × random")


def large(unit: float) -> None:
    """Ten times the usual sizes, and the peak memory of the whole process."""
    problem = Problem(
        {f"x{i}": (0, 1) for i in range(10)},
        {f"s{i}": stats.uniform() for i in range(10)},
        {"f": (0, None)},
        alpha=0.9,
    )

    def simulate(X: torch.Tensor) -> torch.Tensor:
        return (3 * X[:, :10] + X[:, 10:]).sin().mean(-1) + X[:, 0] * X[:, 1] * X[:, 12] - 0.6

    study, X = Study(problem), uniforms(1000, 20, seed=0)
    study.tell(X, simulate(X))
    for which in "first", "second":
        seconds, X = timed(study.ask)
        study.tell(X, simulate(X))
        _report(f"Study.ask, 1,000 points and 20 inputs, {which}", seconds, unit, _peak_memory())
    work = yardstick.workload()
    many = work._replace(candidates=uniforms(100_000, 4, seed=0))
    _report("score 100,000 candidates", timed(partial(_score_all, many))[0], unit, _peak_memory())
    known = PROBLEMS["cantilever"]
    estimate: SetEstimate = Study(known.problem).run(known.simulator, 35, progress=False).estimate()
    designs = known.problem.design_box.from_uniform(uniforms(100_000, 2, seed=0))
    _report(
        "classify 100,000 designs",
        timed(lambda: estimate.contains(designs))[0],
        unit,
        _peak_memory(),
    )


def _peak_memory() -> str:
    bytes_each = 1 if sys.platform == "darwin" else 1024
    return f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_each / 1e9:.2f} GB"


def main() -> None:
    """Runs the parts named on the command line, or all."""
    parts = {
        part.__name__: part
        for part in (large, points, criterion, step, outputs, inputs, optimise, report, device)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    names = parser.parse_args().parts
    # The yardstick's own memory would hide the peaks, so it is measured in another process.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        unit = pool.submit(yardstick.seconds).result()
    torch.set_num_threads(1)
    print(f"One yardstick is {unit:.2f} s.")
    for name in names:
        parts[name](unit)


if __name__ == "__main__":
    main()
