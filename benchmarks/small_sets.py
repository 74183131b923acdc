"""Reliable sets that fill a tiny part of their box: `python -m benchmarks.small_sets`.

`tiny_piston` is that of arXiv:2506.13211. In each problem the reliability has a closed form or
depends on one corner of the scenarios, so that the true set is known.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from botorch_rbi import Problem, SetEstimate, Study
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS, KnownProblem
from botorch_rbi.benchmarks.timing import timed

_Z = float(stats.norm.ppf(0.95))


class SmallSet(NamedTuple):
    """A problem, and a region that holds its set.

    `around` maps a count to designs spread evenly over that region, and its share of the box.
    """

    known: KnownProblem
    around: Callable[[int], tuple[Tensor, float]]

    def contains(self, designs: Tensor) -> Tensor:
        return self.known.reliability(designs) >= self.known.problem.alpha

    def truth(self, count: int) -> tuple[Tensor, float]:
        """The reliable ones of about `count` designs, and the set's volume."""
        designs, volume = self.around(count)
        inside = self.contains(designs)
        return designs[inside], volume * float(inside.double().mean())


def _in_boxes(known: KnownProblem, boxes: list[Tensor]) -> SmallSet:
    """The `2 x dx` boxes are equally large, and do not overlap."""

    def around(count: int) -> tuple[Tensor, float]:
        unit, box = uniforms(count, boxes[0].shape[1], seed=1), known.problem.design_box
        volume = len(boxes) * float(box.to_unit(boxes[0]).diff(dim=0).prod())
        return torch.cat([low.lerp(high, unit) for low, high in boxes]), volume

    return SmallSet(known, around)


def _with_scatter(
    size: Callable[[Tensor], Tensor], dx: int, level: float, calls: int
) -> KnownProblem:
    """y = size(x) (1 + s / 10), which is reliable where size(x) ≤ `level`."""
    limit = level * (1 + _Z / 10)
    design = {f"x{i + 1}": (0, 1) for i in range(dx)}
    return KnownProblem(
        Problem(design, {"s": stats.norm()}, {"y": (None, limit)}, 0.95),
        lambda *u: size(torch.stack(u[:-1], dim=-1)) * (1 + u[-1] / 10),
        calls,
        lambda *x: torch.special.ndtr(10 * (limit / size(torch.stack(x, dim=-1)) - 1)),
    )


def _cube(centre: Tensor, reach: Tensor | float) -> Tensor:
    return torch.stack([centre - reach, centre + reach]).clamp(0, 1)


def _bowl() -> SmallSet:
    centre, stretch = torch.linspace(0.3, 0.7, 6).double(), torch.linspace(1, 2, 6).double()

    def size(x: Tensor) -> Tensor:
        return (8 * (stretch * (x - centre)).square().sum(-1)).log1p()

    known = _with_scatter(size, 6, math.log1p(8 * 0.0923**2), 150)
    return _in_boxes(known, [_cube(centre, 0.0923 / stretch)])


def _two_pieces() -> SmallSet:
    first, second = torch.tensor([[0.2, 0.3, 0.7, 0.4], [0.8, 0.6, 0.3, 0.5]]).double()

    def size(x: Tensor) -> Tensor:
        near, far = (x - first).square().sum(-1), 1.5 * (x - second).square().sum(-1)
        return 0.1 + near * far / (near + far)

    return _in_boxes(_with_scatter(size, 4, 0.1016, 80), [_cube(first, 0.05), _cube(second, 0.05)])


def _sheet() -> SmallSet:
    def height(x1: Tensor, x2: Tensor, x3: Tensor) -> Tensor:
        return x1 - 0.5 - 0.25 * (4 * x2).sin() * x3

    problem = Problem(
        dict.fromkeys(["x1", "x2", "x3"], (0, 1)),
        {"s": stats.uniform(-0.01, 0.02)},
        {"y": (-0.0096, 0.0096)},
        0.95,
    )

    def reliability(*x: Tensor) -> Tensor:
        return (0.0196 - height(*x).abs()).clamp(0, 0.0192) / 0.02

    known = KnownProblem(problem, lambda *u: height(*u[:3]) + u[3], 40, reliability)
    return _in_boxes(known, [problem.design_box.bounds])


def _ten_designs() -> SmallSet:
    slopes = torch.linspace(1, 2, 10).double()

    def size(x: Tensor) -> Tensor:
        return 1 + x @ slopes + x[..., 0] * x[..., 1] + (x[..., 2] - x[..., 3]).square()

    def simplex(count: int) -> tuple[Tensor, float]:
        gaps = -uniforms(count, 11, seed=1).log()
        designs = 1.6 * gaps[:, 1:] / gaps.sum(-1, keepdim=True) / slopes
        in_box = (designs <= 1).all(-1)
        volume = (1.6 / slopes).prod() / math.factorial(10) * in_box.double().mean()
        return designs[in_box], float(volume)

    return SmallSet(_with_scatter(size, 10, 2.6, 80), simplex)


def _tiny_piston() -> SmallSet:
    piston = PROBLEMS["piston"]
    stated = piston.problem
    problem = Problem(
        dict(zip(stated.design_names, stated.design_box.bounds.T.tolist(), strict=True)),
        {"P0": stats.beta(0.5, 0.5, 9e4, 2e4), "Ta": stats.beta(0.5, 0.5, 290, 6)},
        {"cycle_time": (1.148, None)},
        0.95,
    )
    around = torch.tensor([[56, 0.005, 0.0096, 340], [60, 0.00515, 0.01, 360]], dtype=torch.double)
    return _in_boxes(KnownProblem(problem, piston.formula, 60), [around])


SMALL_SETS = {
    "tiny_piston": _tiny_piston,
    "bowl": _bowl,
    "two_pieces": _two_pieces,
    "sheet": _sheet,
    "ten_designs": _ten_designs,
}


def score(case: SmallSet, estimate: SetEstimate, inside: Tensor, volume: float) -> list[float]:
    """Relative error, expected one, volume ratio; whether the interval and `minimize` held."""
    ratio, sample = float(estimate.volume()) / volume, estimate.sample(256)
    missed = float((~estimate.contains(inside)).double().mean())
    wrong = ratio * float((~case.contains(sample)).double().mean()) if len(sample) else 0.0
    low, high = estimate.volume_interval()
    box = estimate.problem.design_box
    design = estimate.minimize(lambda designs: box.to_unit(designs).sum(-1))
    reliable = design is not None and bool(case.contains(design[None]))
    held = bool(low <= volume <= high)
    return [missed + wrong, float(estimate.relative_error()), ratio, held, reliable]


def main() -> None:
    """Prints a row of a Markdown table for each problem named on the command line, or for all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=SMALL_SETS, default=list(SMALL_SETS))
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--verbose", action="store_true", help="print each run too")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.problems:
        case, rows = SMALL_SETS[name](), []
        known = case.known
        inside, volume = case.truth(2**20 if known.exact_reliability else 2**12)
        inside = inside[:: max(1, len(inside) // 500) | 1]
        for seed in range(1, arguments.runs + 1):
            study = Study(known.problem, seed=seed)
            running, _ = timed(partial(study.run, known.simulator, known.calls, progress=False))
            scoring, figures = timed(partial(score, case, study.estimate(), inside, volume))
            rows.append([*figures, running / known.calls, scoring])
            if arguments.verbose:
                print(name, np.round(rows[-1], 3), flush=True)
        error, expected, ratio, _, _, step, _ = np.median(rows, axis=0)
        held, reliable = np.sum(rows, axis=0)[3:5]
        print(
            f"| `{name}` | {volume:.1e} | {known.calls} | {error:.1%} | {expected:.1%} "
            f"| {ratio:.2f} | {held:.0f} | {reliable:.0f} | {step:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
