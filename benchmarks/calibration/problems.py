"""Calibration problems with a known likelihood, and so with an exact posterior to compare with."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.special import ndtri

from botorch_rbi._utils.sampling import normals
from botorch_rbi.calibration import CalibrationWarning, Posterior, calibrate
from botorch_rbi.calibration.examples import Example, spring_mass, uniform_priors
from botorch_rbi.calibration.population import prior_population
from botorch_rbi.calibration.priors import Priors


def quietly_calibrate(*arguments: Any, **options: Any) -> Posterior:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CalibrationWarning)
        return calibrate(*arguments, **options, progress=False)


@dataclass(frozen=True)
class Benchmark:
    """A model, and the `b x n` log densities of `n` rows under `b x p` parameters.

    Attributes:
        size: The number of observations.
        hidden: Whether the density is that of the hidden inputs, and not that of the outputs.
        conditions: The `n x c` test conditions, if there are any.
        missing: In how many rows the last output was not measured.
    """

    example: Example
    log_density: Callable[[Tensor, Tensor], Tensor]
    size: int = 100
    hidden: bool = True
    conditions: Tensor | None = None
    missing: int = 0

    def observe(self, seed: int) -> Tensor:
        observed = self.example.observe(self.size, seed, self.conditions)
        observed[: self.missing, -1] = torch.nan
        return observed

    def calibrate(self, seed: int, **options: Any) -> Posterior:
        """The default run on `observe(seed)`."""
        example = self.example
        options = {**example.options, "conditions": self.conditions, "seed": seed, **options}
        return quietly_calibrate(example.inputs, self.observe(seed), example.priors, **options)

    def exact_posterior(self, seed: int) -> Tensor:
        """Samples given `observe(seed)`, or the hidden inputs behind it."""
        priors = Priors(self.example.priors)
        rows = self.example.draw_inputs(self.size, seed) if self.hidden else self.observe(seed)

        def likelihood(scores: Tensor) -> Tensor:
            values = self.log_density(priors.from_normal(scores), rows).sum(-1)
            return torch.stack([torch.zeros_like(values), values], dim=-1)

        draw, generator = partial(normals, 500, len(priors), seed), torch.Generator()
        population = prior_population(draw, likelihood, generator.manual_seed(seed))
        population.temper(likelihood, memory=0.4)
        return priors.from_normal(population.collect(likelihood, generations=8))


def normal_density(x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
    return -((x - mean) / sd).square() / 2 - sd.log()


def _three_normals_density(theta: Tensor, hidden: Tensor) -> Tensor:
    return normal_density(hidden[:, :3].T, theta[:, :3, None], theta[:, 3:, None]).sum(1)


def two_modes(theta: Tensor, u: Tensor) -> Tensor:
    """A mixture of two normals with weight, means and one common sd."""
    weight, first, second, sd = theta.split(1, dim=-1)
    return (torch.where(u[:, 0] < weight, first, second) + sd * ndtri(u[:, 1])).unsqueeze(-1)


def _two_modes_density(theta: Tensor, y: Tensor) -> Tensor:
    weight, first, second, sd = theta.split(1, dim=-1)
    return torch.logaddexp(
        weight.log() + normal_density(y[:, 0], first, sd),
        (1 - weight).log() + normal_density(y[:, 0], second, sd),
    )


def _student(theta: Tensor, u: Tensor) -> Tensor:
    x0, y0, x_scale, y_scale, rho = theta.split(1, dim=-1)
    # The radius of a spherical bivariate t has a closed quantile function.
    radius, angle = (3 * (u[:, 0] ** (-2 / 3) - 1)).sqrt(), 2 * math.pi * u[:, 1]
    a, b = radius * angle.cos(), radius * angle.sin()
    return torch.stack([x0 + x_scale * a, y0 + y_scale * (rho * a + (1 - rho**2).sqrt() * b)], -1)


def _student_density(theta: Tensor, y: Tensor) -> Tensor:
    x0, y0, x_scale, y_scale, rho = theta.split(1, dim=-1)
    a, b = (y[:, 0] - x0) / x_scale, (y[:, 1] - y0) / y_scale
    squared = (a * a - 2 * rho * a * b + b * b) / (1 - rho**2)
    return -2.5 * (squared / 3).log1p() - (x_scale * y_scale * (1 - rho**2).sqrt()).log()


def _g_and_k_at(theta: Tensor, z: Tensor) -> Tensor:
    a, b, g, k = theta.split(1, dim=-1)
    return a + b * (1 + 0.8 * (g * z / 2).tanh()) * (k * z.square().log1p()).exp() * z


def _g_and_k(theta: Tensor, u: Tensor) -> Tensor:
    return _g_and_k_at(theta, ndtri(u[:, 0])).unsqueeze(-1)


def _g_and_k_density(theta: Tensor, y: Tensor) -> Tensor:
    """Inverts the quantile function by interpolation on a fine grid of normal scores."""
    grid = torch.linspace(-6, 6, 601, dtype=torch.double)
    table, values = _g_and_k_at(theta, grid), y[:, 0].expand(len(theta), -1).contiguous()
    cell = (torch.searchsorted(table, values) - 1).clamp(0, len(grid) - 2)
    low, high = table.gather(-1, cell), table.gather(-1, cell + 1)
    z = grid[cell] + 0.02 * (values - low) / (high - low)
    slope = (_g_and_k_at(theta, z.clamp(-6, 6) + 1e-6) - _g_and_k_at(theta, z.clamp(-6, 6))) / 1e-6
    return -z.square() / 2 - slope.log()


def _ten_outputs(curvature: float, noise: float) -> Example:
    j, k = torch.arange(1.0, 11.0).double(), torch.arange(1.0, 4.0).double()
    loadings = (k[:, None] * j * math.pi / 11).sin() + 0.5

    def inputs(theta: Tensor, u: Tensor) -> Tensor:
        z = ndtri(u)
        hidden = theta[:, None, :3] + theta[:, None, 3:] * z[:, :3]
        return torch.cat([hidden, z[:, 3:].expand(len(theta), -1, -1)], dim=-1)

    def response(rows: Tensor) -> Tensor:
        v = rows[:, :3] @ loadings
        return v.addcmul(v, v, value=curvature).add_(rows[:, 3:], alpha=noise)

    means = {f"mu{i}": (0.0, 5.0) for i in (1, 2, 3)}
    priors = uniform_priors(**means, **{f"sigma{i}": (0.0, 1.0) for i in (1, 2, 3)})
    names = tuple(f"y{i}" for i in range(1, 11))
    return Example(inputs, priors, 13, (1.0, 2.0, 3.0, 0.3, 0.1, 0.2), response, names)


_A = Benchmark(spring_mass(), _three_normals_density)
_B = Benchmark(
    Example(
        two_modes,
        uniform_priors(w=(0.05, 0.95), m1=(-4, 0), m2=(0, 4), s=(0.05, 2)),
        num_uniforms=2,
        truth=(0.35, -1.0, 1.5, 0.4),
    ),
    _two_modes_density,
)
_C = Example(
    _student,
    uniform_priors(m1=(-5, 5), m2=(-5, 5), s1=(0.05, 3), s2=(0.05, 3), rho=(-0.95, 0.95)),
    num_uniforms=2,
    truth=(1.0, -1.0, 1.0, 0.5, 0.6),
    output_names=("y1", "y2"),
)
_D = Example(_g_and_k, uniform_priors(**dict.fromkeys("abgk", (0, 10))), 1, (3.0, 1.0, 2.0, 0.5))

PROBLEMS = {
    "A": _A,
    "B": _B,
    "C": Benchmark(_C, _student_density),
    "D": Benchmark(_D, _g_and_k_density),
    "E": Benchmark(_ten_outputs(curvature=0.0, noise=0.01), _three_normals_density),
    "F": replace(_A, size=25),
    "G": Benchmark(_ten_outputs(curvature=0.1, noise=0.001), _three_normals_density),
    "A1000": replace(_A, size=1000),
    "B1000": replace(_B, size=1000),
}
