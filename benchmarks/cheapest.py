"""The cheapest reliable design, and other decisions: `python -m benchmarks.cheapest`.

Each part prints rows of a Markdown table, with medians over the runs.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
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
_AIMS = "cost", "set"
# The calls after which the cheapest design is looked for, and the excess cost to reach.
CURVES = {
    "youn_choi": ([10, 12, 14, 16, 18, 22, 28, 36, 48, 64], 0.005),
    "bracket": ([25, 30, 35, 42, 50, 60, 70, 100, 140], 0.01),
    "truss": ([80, 100, 120, 140, 170, 200, 240, 280], 0.05),
}


def costs(name: str, runs: int, whole_set: bool, folder: Path) -> str:
    """The cost above the optimum after each number of calls, and the last design's reliability."""
    known, cost, optimum = STRUCTURES[name]()
    checkpoints = CURVES[name][0] if name in CURVES else [known.calls]
    calls = [count for count in checkpoints if whole_set or count <= known.calls]
    folder.mkdir(exist_ok=True)
    for seed in range(1, runs + 1):
        path = folder / f"{name}-{_AIMS[whole_set]}-{seed}.csv"
        if not path.exists():
            study, rows = Study(known.problem, seed=seed, cost=None if whole_set else cost), []
            for count in calls:
                design = study.run(known.simulator, count, progress=False).estimate().minimize(cost)
                rows.append([count, math.inf, math.nan])
                if design is not None:
                    rows[-1][1] = cost(**known.problem.named_design(design)) / optimum - 1
            if design is not None:
                rows[-1][2] = float(failure_ratio(known, design[None], 2**20))
            np.savetxt(path, rows, delimiter=",", header="calls,excess cost,failure ratio")
    table = _stored(folder, name, whole_set)
    medians = " · ".join(f"{n:g}: {m:+.2%}" for n, m in np.median(table[..., :2], axis=0))
    _, excess, ratios = table[np.isfinite(table[:, -1, 1]), -1].T  # Of the designs returned.
    reliable = f"{(ratios <= 1).sum()} of {len(ratios)}"
    return f"| `{name}` | {medians} | {excess.max():+.2%} | {reliable} | {ratios.max():.3f} |"


def _stored(folder: Path, name: str, whole_set: bool) -> np.ndarray:
    """`runs x checkpoints x 3` figures."""
    paths = folder.glob(f"{name}-{_AIMS[whole_set]}-*.csv")
    return np.array([np.loadtxt(path, delimiter=",", ndmin=2) for path in paths])


def draw_curves(folder: Path) -> str:
    """Both aims side by side, from the runs in `folder`."""
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for ax, (name, (_, goal)) in zip(figure.subplots(1, 3), CURVES.items(), strict=True):
        for whole_set, style in enumerate(["o-", "s--"]):
            if len(table := _stored(folder, name, bool(whole_set))):
                excess = (100 * table[..., 1]).clip(0.01, 1000)
                low, median, high = np.percentile(excess, [25, 50, 75], axis=0)
                label = f"aimed at the {_AIMS[whole_set]}, {len(table)} runs"
                ax.plot(table[0, :, 0], median, style, label=label)
                ax.fill_between(table[0, :, 0], low, high, alpha=0.15)
        ax.axhline(100 * goal, color="black", linestyle=":", label=f"{goal:.1%}")
        ax.set(title=name, xlabel="simulator calls", ylabel="cost above the optimum, %")
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.legend(fontsize="small")
    figure.savefig(folder / "cheapest.png", dpi=100)
    return f"wrote {folder / 'cheapest.png'}"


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
    parser.add_argument("parts", nargs="+", choices=[*STRUCTURES, *others, "curves"])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument(
        "--folder", type=Path, default=Path("benchmark_results"), help="keeps the runs"
    )
    parser.add_argument("--whole-set", action="store_true", help="do not aim the calls at the cost")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for part in arguments.parts:
        if part == "curves":
            print(draw_curves(arguments.folder))
        elif part in others:
            print(f"{part}: {others[part](arguments.runs)}", flush=True)
        else:
            print(costs(part, arguments.runs, arguments.whole_set, arguments.folder), flush=True)


if __name__ == "__main__":
    main()
