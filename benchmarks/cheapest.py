"""The cheapest reliable design, and other decisions: `python -m benchmarks.cheapest`.

Each part prints rows of a Markdown table, with medians over the runs.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import stats

from benchmarks import structures
from benchmarks.structures import Structure, failure_ratio
from botorch_rbi import Problem, Study
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.benchmarks.problems import KnownProblem

STRUCTURES: dict[str, Callable[[], Structure]] = {
    "youn_choi": structures.youn_choi,
    "youn_choi_each": partial(structures.youn_choi, each=True),
    "column": structures.column,
    "bracket": structures.bracket,
    "side_impact": structures.side_impact,
    "truss": structures.truss,
}


def costs(name: str, runs: int, calls: list[int] | None, whole_set: bool) -> str:
    """The cost above the optimum after each number of calls, and the last design's reliability."""
    known, cost, optimum = STRUCTURES[name]()
    calls = calls or [known.calls]
    excess, ratios = np.full((runs, len(calls)), math.inf), []
    for run in range(runs):
        study = Study(known.problem, seed=run + 1, cost=None if whole_set else cost)
        for step, count in enumerate(calls):
            design = study.run(known.simulator, count, progress=False).estimate().minimize(cost)
            if design is not None:
                excess[run, step] = cost(**known.problem.named_design(design)) / optimum - 1
        if design is not None:
            ratios.append(float(failure_ratio(known, design[None], 2**20)))
        print(
            f"  run {run + 1}: {np.round(100 * excess[run], 2)} {np.round(ratios[-1:], 3)}",
            flush=True,
        )
    medians = " · ".join(f"{n}: {m:+.2%}" for n, m in zip(calls, np.median(excess, 0), strict=True))
    reliable = f"{sum(ratio <= 1 for ratio in ratios)} of {len(ratios)}"
    return f"| `{name}` | {medians} | {reliable} | {max(ratios, default=math.nan):.2f} |"


def set_error(known: KnownProblem, calls: int, runs: int) -> str:
    """The misclassified volume over the true set's."""
    box = known.problem.design_box
    designs = box.from_uniform(uniforms(4 ** (len(box) + 4), len(box), seed=5))
    # Few scenarios rule out the designs that are far from reliable.
    truth = failure_ratio(known, designs, 16) < 0.3 / known.problem.tail
    truth[truth.clone()] = failure_ratio(known, designs[truth], 2**15) <= 1
    errors = []
    for seed in range(1, runs + 1):
        estimate = (
            Study(known.problem, seed=seed).run(known.simulator, calls, progress=False).estimate()
        )
        missed = float((~estimate.contains(designs[truth])).double().mean())
        sample = estimate.sample(256)
        wrong = float((failure_ratio(known, sample, 2**15) > 1).double().mean().nan_to_num(0))
        errors.append(missed + wrong * float(estimate.volume() / truth.double().mean()))
        print(
            f"  run {seed}: {errors[-1]:.2%}, expected {estimate.relative_error():.2%}", flush=True
        )
    volume, median = truth.double().mean(), np.median(errors)
    return f"set {volume:.2%} of the box; error {median:.2%}, worst {max(errors):.2%}"


def largest_box(runs: int) -> str:
    """After Kusumo et al. 2020. The best box has an area of 0.227."""
    theta, limits = stats.norm(1, 0.3**0.5), (0.2, 0.75)
    problem = Problem(dict.fromkeys(["d1", "d2"], (-1, 1)), {"theta": theta}, {"y": limits}, 0.95)
    areas, sound = [], 0
    for seed in range(1, runs + 1):
        study = Study(problem, seed=seed).run(
            lambda d1, d2, theta: theta * d1**2 + d2, 35, progress=False
        )
        ends = study.estimate().largest_box()
        areas.append(0.0 if ends is None else float(ends.diff(dim=0).prod()))
        if ends is not None:
            d1, d2 = np.meshgrid(*np.linspace(ends[0], ends[1], 200).T)
            low, high = (theta.cdf((limit - d2) / d1**2) for limit in limits)
            sound += bool((high - low >= 0.95).all())
    return (
        f"area {np.median(areas) / 0.227:.1%} of the best; all reliable in {sound} of {runs} runs"
    )


def main() -> None:
    """Runs the parts named on the command line."""
    others = {
        "low_pass": lambda runs: set_error(structures.low_pass(), 100, runs),
        "youn_choi_set": lambda runs: set_error(structures.youn_choi(each=True).known, 40, runs),
        "kusumo": largest_box,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=[*STRUCTURES, *others])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--calls", type=int, nargs="+", help="when to look for the cheapest design")
    parser.add_argument("--whole-set", action="store_true", help="do not aim the calls at the cost")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for part in arguments.parts:
        if part in others:
            print(f"{part}: {others[part](arguments.runs)}", flush=True)
        else:
            print(costs(part, arguments.runs, arguments.calls, arguments.whole_set), flush=True)


if __name__ == "__main__":
    main()
