"""Inversion problems with known answers, by name in `PROBLEMS`.

`branin`, `double_camel` and `hartmann4` are those of arXiv:2211.01008. `ridges`, `kink`, `rough`,
`decades` and `ten_inputs` are made to suit the default surrogate badly. `waves`, `ishigami` and
`misfit` have detail that looks like noise until it is resolved.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from scipy import stats
from torch import Tensor
from torch.special import ndtr

from botorch_rbi._utils.sampling import normals, uniforms
from botorch_rbi.problem.problem import Problem

NUM_DESIGNS = 2048


def first_checkpoint(num_inputs: int) -> int:
    """The calls from which on an estimate must be honest."""
    return 4 * num_inputs + 10


def checkpoints(num_inputs: int) -> tuple[int, int, int]:
    """The calls after which a problem that tests honesty is scored."""
    return first_checkpoint(num_inputs), 5 * num_inputs + 20, 6 * num_inputs + 30


@dataclass(frozen=True, eq=False)
class KnownProblem:
    """A problem, its simulator and its true reliable set.

    Attributes:
        problem: The problem.
        formula: From one tensor for each input, to the output or a tuple of outputs.
        calls: The calls that the benchmark spends.
        exact_reliability: τ from one tensor for each design variable, if it has a closed form.
        noise: The standard deviation of the simulator's noise.
        scored_at: The calls after which it is scored, if not at the usual shares of `calls`.
    """

    problem: Problem
    formula: Callable[..., Any]
    calls: int
    exact_reliability: Callable[..., Tensor] | None = None
    noise: float = 0.0
    scored_at: tuple[int, ...] = ()

    def evaluate(self, X: Tensor) -> Tensor:
        """The `... x outputs` values at `... x d` points, without noise."""
        values = self.formula(*X.unbind(-1))
        return torch.stack(values if isinstance(values, tuple) else [values], dim=-1)

    def simulator(self, **inputs: float) -> dict[str, float]:
        """The outputs at one point, by name. Any noise is seeded by the point."""
        point = [inputs[name] for name in self.problem.input_names]
        values = self.evaluate(torch.tensor(point, dtype=torch.double))
        generator = torch.Generator().manual_seed(hash(tuple(point)) % 2**63)
        values = values + self.noise * torch.randn(values.shape, generator=generator)
        return dict(zip(self.problem.output_names, values.tolist(), strict=True))

    def reliability(self, designs: Tensor) -> Tensor:
        """The true τ: exact, or from at least 16,384 Sobol scenarios wherever it is near α."""
        if self.exact_reliability:
            return self.exact_reliability(*designs.unbind(-1))
        tau = self._sampled_reliability(designs, 1024)
        near = (tau - self.problem.alpha).abs() < 3 * math.sqrt(self.problem.tail / 1024)
        tau[near] = self._sampled_reliability(
            designs[near], 2 ** (13 + min(self.problem.law.dim, 3))
        )
        return tau

    @cached_property
    def designs(self) -> Tensor:
        """The 2,048 Sobol designs on which errors are counted."""
        box = self.problem.design_box
        return box.from_uniform(uniforms(NUM_DESIGNS, len(box), seed=2048))

    @cached_property
    def truth(self) -> Tensor:
        """Whether each of `designs` is reliable."""
        return self.reliability(self.designs) >= self.problem.alpha

    def error(self, estimate: Any) -> float:
        """The share of `designs` that a `SetEstimate` misclassifies."""
        return float((estimate.contains(self.designs).cpu() != self.truth).double().mean())

    def _sampled_reliability(self, designs: Tensor, count: int) -> Tensor:
        problem = self.problem
        scenarios = problem.scenarios(normals(count, problem.law.dim, seed=count))
        tau = designs.new_zeros(len(designs))
        for i, design in enumerate(designs):
            values = self.evaluate(problem.points(design[None], scenarios))
            holds = (problem.limits[0] <= values) & (values <= problem.limits[1])
            tau[i] = holds.all(-1).double().mean()
        return tau


def _branin(x: Tensor, s: Tensor) -> Tensor:
    bowl = (s - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6) ** 2
    branin_hoo = bowl + 10 * (1 - 1 / (8 * math.pi)) * x.cos() + 10
    return branin_hoo / 12 + 3 * (x**1.25).sin() + (s**1.25).sin()


def _double_camel(x1: Tensor, x2: Tensor, s1: Tensor, s2: Tensor) -> Tensor:
    def camel(x: Tensor, s: Tensor) -> Tensor:
        x_2, s_2 = x * x, s * s
        return (4 - 2.1 * x_2 + x_2 * x_2 / 3) * x_2 + x * s + (4 * s_2 - 4) * s_2

    return (camel(x1, s1) + camel(x2, s2)) / 2


# Height, steepness and centre of each bump.
_HARTMANN = [
    (1.0, (10, 3, 17, 3.5), (0.1312, 0.1696, 0.5569, 0.0124)),
    (1.2, (0.05, 10, 17, 0.1), (0.2329, 0.4135, 0.8307, 0.3736)),
    (3.0, (3, 3.5, 1.7, 10), (0.2348, 0.1451, 0.3522, 0.2883)),
    (3.2, (17, 8, 0.05, 10), (0.4047, 0.8828, 0.8732, 0.5743)),
]


def _hartmann4(*u: Tensor) -> Tensor:
    total = torch.zeros_like(u[0])
    for height, steepness, centre in _HARTMANN:
        terms = [a * (v - c) ** 2 for a, v, c in zip(steepness, u, centre, strict=True)]
        total = total + height * (-torch.stack(terms).sum(0)).exp()
    return (total - 1.1) / 0.839


def _margin(w: Tensor, t: Tensor, R: Any, H: Any, V: Any) -> Tensor:
    return R - 600 * V / (w * t**2) - 600 * H / (w**2 * t)


def _margin_reliability(w: Tensor, t: Tensor) -> Tensor:
    variance = 2000**2 + (600 * 100 / (w * t**2)) ** 2 + (600 * 100 / (w**2 * t)) ** 2
    return ndtr(_margin(w, t, 40e3, 500, 1000) / variance.sqrt())


def _two_limits(w: Tensor, t: Tensor, R: Tensor, H: Tensor, V: Tensor, E: Tensor) -> Any:
    return _margin(w, t, R, H, V), 4e6 / (E * w * t) * torch.hypot(V / t**2, H / w**2)


def _piston(M: Tensor, A: Tensor, V0: Tensor, T0: Tensor, P0: Tensor, Ta: Tensor) -> Tensor:
    k, gas = 1000, P0 * V0 * Ta / T0
    force = P0 * A + 19.62 * M - k * V0 / A
    volume = A * ((force**2 + 4 * k * gas).sqrt() - force) / (2 * k)
    return 2 * math.pi * (M / (k + A**2 * gas / volume**2)).sqrt()


def _two_regions(x1: Tensor, x2: Tensor, s1: Tensor, s2: Tensor) -> Tensor:
    # Negative on either side of a slab, whose faces the design variables set.
    across = 0.8 * s1 + 0.6 * s2
    return (x1 - across) * (x2 + across) * (0.1 * s2).exp()


def _ridges(x1: Tensor, x2: Tensor, s1: Tensor, s2: Tensor) -> Tensor:
    first, second = x1 + 0.8 * x2 - 0.5 * s1 + 0.3 * s2, 0.7 * x1 - x2 + 0.4 * s1 + 0.5 * s2
    return (5 * first).sin() + 0.8 * (4 * second).tanh()


def _kink(x1: Tensor, x2: Tensor, s1: Tensor, s2: Tensor) -> Tensor:
    return torch.minimum(2 * x1 - 0.6 * s1 * s2 - 0.3, 0.9 - 2 * (x1 - x2 + 0.4 * s1 - 0.2).abs())


# Random Fourier features of a Matérn 3/2 process with length scale 0.6.
_FEATURES = normals(96, 7, seed=32)
_FREQUENCIES = _FEATURES[:, :3] / _FEATURES[:, 3:6].square().mean(-1, keepdim=True).sqrt() / 0.6


def _rough(*u: Tensor) -> Tensor:
    phases = torch.stack(u, dim=-1) @ _FREQUENCIES.T + 2 * math.pi * ndtr(_FEATURES[:, 6])
    return phases.cos().sum(-1) * math.sqrt(2 / len(_FEATURES))


def _decades(x1: Tensor, x2: Tensor, s1: Tensor, s2: Tensor) -> Tensor:
    return 10 ** (2.5 * x1 + (4 * x2).cos() + 0.25 * s1 * x2) + 10 ** (0.3 * s2 - 2 * x1)


def _ten_inputs(*u: Tensor) -> Tensor:
    x, s = torch.stack(u[:4], dim=-1), torch.stack(u[4:], dim=-1)
    capacity = (0.4 + x + 0.05 * s[..., :4]).square().mean(-1).sqrt()
    return (
        capacity
        - 0.8 * (0.1 * s[..., 4]).exp()
        - 0.2 * (3 * x[..., 0] * x[..., 1] + 0.4 * s[..., 5]).sin()
    )


def _waves(*u: Tensor) -> Tensor:
    return -(5 * torch.stack(u).sum(0)).cos()


def _ishigami(x1: Tensor, x2: Tensor, s: Tensor) -> Tensor:
    return x1.sin() * (1 + 0.1 * s**4) + 7 * x2.sin() ** 2


def _misfit(x1: Tensor, x2: Tensor, x3: Tensor, x4: Tensor, s: Tensor) -> Tensor:
    """The mean gap between a buried source's signal and its readings at nine stations."""
    stations = torch.linspace(-2, 2, 9, dtype=torch.double)

    def signal(place: Any, depth: Any, radius: Any, pressure: Any) -> Tensor:
        return 4 * radius**3 * pressure * depth / (depth**2 + (stations - place) ** 2) ** 1.5

    source = (value[..., None] for value in (x1, x2, x3, x4 * s))
    return (signal(*source) - signal(0.2, 1.5, 0.45, 0.5)).abs().mean(-1)


def _numbered(prefix: str, count: int, value: Any) -> dict[str, Any]:
    return {f"{prefix}{i + 1}": value for i in range(count)}


def _generic(dx: int, ds: int, law: Any, limits: Any, alpha: float, span: Any = (0, 1)) -> Problem:
    return Problem(_numbered("x", dx, span), _numbered("s", ds, law), {"f": limits}, alpha)


_BEAM = {"w": (1.0, 4.0), "t": (1.0, 4.0)}
_LOADS = {"R": stats.norm(40e3, 2e3), "H": stats.norm(500, 100), "V": stats.norm(1e3, 100)}
_SAFE = {"margin": (0.0, None)}


def _cantilever(alpha: float, calls: int, noise: float = 0.0) -> KnownProblem:
    return KnownProblem(
        Problem(_BEAM, _LOADS, _SAFE, alpha), _margin, calls, _margin_reliability, noise
    )


def for_honesty(problem: Problem, formula: Callable[..., Any]) -> KnownProblem:
    """A known problem that is scored at the `checkpoints` of its size."""
    scored_at = checkpoints(len(problem.box))
    return KnownProblem(problem, formula, scored_at[-1], scored_at=scored_at)


# These start from ten points for each input, as in the paper.
PUBLISHED = ("branin", "double_camel", "hartmann4")

PROBLEMS: dict[str, KnownProblem] = {
    "branin": KnownProblem(
        _generic(1, 1, stats.beta(7.5, 1.9, scale=15), (7.5, None), 0.95, (0, 10)), _branin, 50
    ),
    "double_camel": KnownProblem(
        _generic(2, 2, stats.uniform(-1, 2), (1.2, None), 0.85, (-2, 2)), _double_camel, 70
    ),
    "hartmann4": KnownProblem(_generic(2, 2, stats.uniform(), (1.1, None), 0.4), _hartmann4, 140),
    "cantilever": _cantilever(0.95, 35),
    "cantilever_1e-3": _cantilever(1 - 1e-3, 60),
    "cantilever_1e-6": _cantilever(1 - 1e-6, 80),
    "cantilever_noisy": _cantilever(0.95, 100, noise=500.0),
    "cantilever_two_limits": KnownProblem(
        Problem(
            _BEAM,
            _LOADS | {"E": stats.norm(2.9e7, 1.45e6)},
            _SAFE | {"deflection": (None, 2.2535)},
            0.95,
        ),
        _two_limits,
        60,
    ),
    "piston": KnownProblem(
        Problem(
            {"M": (30, 60), "A": (0.005, 0.02), "V0": (0.002, 0.01), "T0": (340, 360)},
            {"P0": stats.beta(0.5, 0.5, 9e4, 2e4), "Ta": stats.beta(0.5, 0.5, 290, 6)},
            {"cycle_time": (0.55, None)},
            0.95,
        ),
        _piston,
        80,
    ),
    "two_regions": KnownProblem(
        _generic(2, 2, stats.norm(), (0, None), 1 - 1e-6, (4, 6)),
        _two_regions,
        60,
        lambda x1, x2: 1 - ndtr(-x1) - ndtr(-x2),
    ),
    "ridges": KnownProblem(_generic(2, 2, stats.uniform(), (0, None), 0.8), _ridges, 80),
    "kink": KnownProblem(_generic(2, 2, stats.uniform(), (0, None), 0.9), _kink, 80),
    "rough": KnownProblem(_generic(2, 1, stats.uniform(), (-0.5, None), 0.8), _rough, 80),
    "decades": KnownProblem(
        _generic(2, 2, stats.norm(), (None, 10), 0.95, (-1, 1.5)), _decades, 80
    ),
    "ten_inputs": KnownProblem(_generic(4, 6, stats.norm(), (-0.15, None), 0.9), _ten_inputs, 80),
    "waves": for_honesty(_generic(2, 2, stats.uniform(), (-0.8, None), 0.9), _waves),
    "ishigami": for_honesty(
        _generic(2, 1, stats.uniform(-math.pi, 2 * math.pi), (4.5, None), 0.9, (-math.pi, math.pi)),
        _ishigami,
    ),
    "misfit": for_honesty(
        Problem(
            {"x1": (-1, 1), "x2": (1, 3), "x3": (0.05, 1), "x4": (-1, 1)},
            {"s": stats.uniform(0.85, 0.3)},
            {"f": (None, 0.025)},
            0.5,
        ),
        _misfit,
    ),
}
