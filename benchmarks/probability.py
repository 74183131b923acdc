"""One failure probability, with no design variable: `python -m benchmarks.probability`.

The RP problems are those of the TNO reliability challenge. With `--peer`, OpenTURNS' active
learning runs beside each.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import stats

from botorch_rbi import Problem, Study

TOLERANCE, BUDGET = 0.1, 150


class Limit(NamedTuple):
    """A margin, the means and standard deviations of its normal inputs, and P(margin < 0)."""

    margin: Callable[..., Any]
    inputs: list[tuple[float, float]]
    failure: float


def _four_branch(a: float, b: float) -> float:
    along, across = abs(a + b) / 2**0.5, abs(a - b)
    return min(3 + across**2 / 10 - along, 18**0.5 - across)


def _oscillator(m: float, c1: float, c2: float, r: float, force: float, t: float) -> float:
    stiffness = c1 + c2
    return 3 * r - abs(2 * force / stiffness * np.sin((stiffness / m) ** 0.5 * t / 2))


def _rp38(*x: float) -> float:
    a, b, c, d, e, f, h = x
    above = d * d - 4 * e * f * h * h + d * (4 * e + f + 2 * f * h)
    return 155900 - a / 2 * (b / c) ** 3 * above / (d * e * (d + f + 2 * f * h))


_PLANE = [(0.0, 1.0)] * 2
_SPRINGS = [(1, 0.05), (1, 0.1), (0.1, 0.01), (0.5, 0.05)]
LIMITS = {
    "four_branch": Limit(_four_branch, _PLANE, 4.46e-3),
    "oscillator": Limit(_oscillator, [*_SPRINGS, (1, 0.2), (1, 0.2)], 2.85e-2),
    "RP22": Limit(lambda a, b: 2.5 + (a - b) ** 2 / 10 - (a + b) / 2**0.5, _PLANE, 4.207e-3),
    "RP31": Limit(lambda a, b: 2 + (4 * a) ** 4 - b, _PLANE, 3.227e-3),
    "RP35": Limit(
        lambda a, b: min(4.5 - a * b, 2 + np.exp(-a * a / 10) + (a / 5) ** 4 - b), _PLANE, 3.479e-3
    ),
    "RP38": Limit(_rp38, [(m, m / 10) for m in (350, 50.8, 3.81, 173, 9.38, 33.1, 0.036)], 8.1e-3),
    "RP53": Limit(
        lambda a, b: 2 + np.sin(2.5 * a) - (b - 1) * (4 + a * a) / 20, [(1.5, 1), (2.5, 1)], 3.13e-2
    ),
    "hat": Limit(lambda a, b: 20 - 8 * (a + b - 4) ** 3 - (a - b) ** 2, [(0.25, 1)] * 2, 3.865e-4),
    "RP28": Limit(lambda a, b: a * b - 146.14, [(78064, 11710), (0.0104, 0.00156)], 1.453e-7),
    "four_branch_rare": Limit(lambda a, b: 4 + _four_branch(a, b), _PLANE, 5.5e-9),
    "oscillator_rare": Limit(_oscillator, [*_SPRINGS, (0.45, 0.075), (1, 0.2)], 1.55e-8),
}


def ours(limit: Limit, seed: int) -> tuple[int, float, bool]:
    """The calls, the estimate's relative error, and whether its interval holds the truth."""
    laws = {f"s{i}": stats.norm(*moments) for i, moments in enumerate(limit.inputs)}
    study = Study(Problem({}, laws, {"g": (0, None)}), seed=seed)
    study.run(lambda **s: limit.margin(*s.values()), BUDGET, tolerance=TOLERANCE, progress=False)
    review = study.estimate().review()
    low, high = review.interval
    return (
        len(study.rows),
        review.failure_probability / limit.failure - 1,
        low <= limit.failure <= high,
    )


def peer(limit: Limit) -> tuple[int, float]:
    """The calls and the relative error of kriging with the U function, on 100,000 draws."""
    import openturns as ot
    from openturns import experimental

    ot.RandomGenerator.SetSeed(1)
    dim, (means, sds) = len(limit.inputs), np.array(limit.inputs).T
    margin = ot.PythonFunction(dim, 1, lambda z: [limit.margin(*(means + sds * z))])
    start = ot.LHSExperiment(
        ot.JointDistribution([ot.Uniform(-4, 4)] * dim), 2 * dim + 8
    ).generate()
    kernel, trend = ot.MaternModel([2.0] * dim, 2.5), ot.ConstantBasisFactory(dim).build()
    fitter = ot.GaussianProcessFitter(start, margin(start), kernel, trend)
    fitter.run()
    vector = ot.CompositeRandomVector(margin, ot.RandomVector(ot.Normal(dim)))
    draws = ot.ProbabilitySimulationAlgorithm(
        ot.ThresholdEvent(vector, ot.Less(), 0), ot.MonteCarloExperiment()
    )
    draws.setBlockSize(100_000)
    draws.setMaximumOuterSampling(1)
    search = experimental.ActiveLearningReliabilityAlgorithm(
        fitter, draws, experimental.ActiveLearningUFunction(0.0, 2.0)
    )
    search.setConvergenceCriterion(search.PROBABILITY_UNCERTAINTY)
    search.setConvergenceCriterionThreshold(2 * TOLERANCE)
    search.setMaximumIterations(BUDGET - len(start))
    search.run()
    return len(
        search.getInputDoE()
    ), search.getResult().getProbabilityEstimate() / limit.failure - 1


def main() -> None:
    """Prints a row of a Markdown table for each problem named on the command line, or for all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=LIMITS, default=list(LIMITS))
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--peer", action="store_true", help="needs `pip install openturns`")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.problems:
        limit = LIMITS[name]
        calls, errors, held = np.array([ours(limit, s + 1) for s in range(arguments.runs)]).T
        cells = [f"{limit.failure:.2g}", f"{np.median(calls):g} ({calls.max():g})"]
        cells += [f"{(abs(errors) <= TOLERANCE).sum()}", f"{held.sum():g}"]
        if arguments.peer:
            cells.append("{} calls, {:+.0%}".format(*peer(limit)))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
