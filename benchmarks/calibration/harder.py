"""Few specimens, clusters, test conditions, run-outs and other families, with exact posteriors."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from scipy import stats
from torch import Tensor
from torch.special import log_ndtr, ndtri

from benchmarks.calibration.problems import PROBLEMS, Benchmark, normal_density
from botorch_rbi.calibration import independent_inputs
from botorch_rbi.calibration.examples import Example, uniform_priors

RUN_OUT = 1e7


def _family(
    family: Any, law: Callable[..., Any], size: int, **ranges: tuple[float, float, float]
) -> Benchmark:
    """One measured input. Each parameter has its prior's ends, and then its true value."""
    priors = uniform_priors(**{name: ends[:2] for name, ends in ranges.items()})
    inputs = independent_inputs({"y": (family, *priors)}, priors)

    def log_density(theta: Tensor, y: Tensor) -> Tensor:
        frozen = law(*theta.numpy().T[..., None])
        density = frozen.logpdf if hasattr(frozen.dist, "pdf") else frozen.logpmf
        return torch.as_tensor(density(y.T.numpy()))

    truth = tuple(ends[2] for ends in ranges.values())
    return Benchmark(Example(inputs, priors, 1, truth), log_density, size)


def _lognormal(mean: Any, sd: Any) -> Any:
    spread = 1 + (sd / mean) ** 2
    return stats.lognorm(torch.as_tensor(spread).log().sqrt().numpy(), scale=mean / spread**0.5)


def _pair(theta: Tensor, z: Tensor) -> Tensor:
    x0, y0, x_sd, y_sd, rho = theta.split(1, dim=-1)
    second = rho * z[:, 0] + (1 - rho**2).sqrt() * z[:, 1]
    return torch.stack([x0 + x_sd * z[:, 0], y0 + y_sd * second], dim=-1)


def _pair_density(theta: Tensor, y: Tensor) -> Tensor:
    """The second value may be missing."""
    x0, y0, x_sd, y_sd, rho = theta.split(1, dim=-1)
    mean = y0 + rho * y_sd * (y[:, 0] - x0) / x_sd
    second = normal_density(y[:, 1], mean, y_sd * (1 - rho**2).sqrt())
    return normal_density(y[:, 0], x0, x_sd) + second.where(~y[:, 1].isnan(), 0.0)


def _clusters(theta: Tensor, u: Tensor) -> Tensor:
    z, short = ndtri(u[:, 1:]), (u[:, 0] < theta[:, :1]).unsqueeze(-1)
    return torch.where(short, _pair(theta[:, 1:6], z), _pair(theta[:, 6:], z))


def _clusters_density(theta: Tensor, y: Tensor) -> Tensor:
    return torch.logaddexp(
        theta[:, :1].log() + _pair_density(theta[:, 1:6], y),
        (1 - theta[:, :1]).log() + _pair_density(theta[:, 6:], y),
    )


def _cluster_priors(k: int, x: tuple[float, float], y: tuple[float, float]) -> dict[str, Any]:
    ranges = {"x": x, "y": y, "sx": (0.05, 1.0), "sy": (1.0, 12.0), "rho": (-0.9, 0.9)}
    return uniform_priors(**{f"{name}{k}": ends for name, ends in ranges.items()})


def _curve(curve: Callable[..., Tensor], truth: tuple[float, ...], **ranges: Any) -> Benchmark:
    """y = curve(a, b, c) + noise, at 40 conditions c."""
    priors, c = uniform_priors(**ranges), torch.linspace(0.2, 10, 40).double()
    laws = {"a": ("constant", "a"), "b": ("constant", "b"), "error": ("normal", 0, "sd")}

    def response(rows: Tensor) -> Tensor:
        return curve(rows[:, 0], rows[:, 1], rows[:, 3]) + rows[:, 2]

    def log_density(theta: Tensor, y: Tensor) -> Tensor:
        a, b, sd = theta.split(1, dim=-1)
        return normal_density(y[:, 0], curve(a, b, c), sd)

    example = Example(independent_inputs(laws, priors), priors, 3, truth, response)
    return Benchmark(example, log_density, 40, hidden=False, conditions=c[:, None])


def life_density(log_median: Tensor, sd: Tensor, lives: Tensor) -> Tensor:
    """That of lognormal lives, in tests that stop at `RUN_OUT`."""
    survival = log_ndtr((log_median - math.log(RUN_OUT)) / sd)
    return normal_density(lives.log(), log_median, sd).where(lives < RUN_OUT, survival)


def _fatigue() -> Benchmark:
    """Basquin's law, with six specimens at each of five stresses. A third of them run out."""
    priors = uniform_priors(log_life=(10, 20), slope=(1, 15), sd=(0.1, 2))
    laws = {"strength": ("normal", "log_life", "sd"), "slope": ("constant", "slope")}
    stress = torch.tensor([240.0, 270, 300, 350, 400]).double().repeat_interleave(6)

    def response(rows: Tensor) -> Tensor:
        return (rows[:, 0] - rows[:, 1] * (rows[:, 2] / 300).log()).exp().clamp_max(RUN_OUT)

    def log_density(theta: Tensor, lives: Tensor) -> Tensor:
        log_life, slope, sd = theta.split(1, dim=-1)
        return life_density(log_life - slope * (stress / 300).log(), sd, lives[:, 0])

    example = Example(independent_inputs(laws, priors), priors, 2, (15.3, 7.0, 0.7), response)
    return Benchmark(example, log_density, 30, hidden=False, conditions=stress[:, None])


_CLUSTERS = Example(
    _clusters,
    uniform_priors(w=(0.05, 0.95))
    | _cluster_priors(1, (1, 3), (40, 65))
    | _cluster_priors(2, (3, 6), (65, 100)),
    num_uniforms=3,
    truth=(0.36, 2.04, 54.5, 0.26, 5.8, 0.29, 4.29, 80.0, 0.41, 6.0, 0.38),
    output_names=("duration", "wait"),
)
_PAIR = Example(
    lambda theta, u: _pair(theta, ndtri(u)),
    uniform_priors(x=(-5, 5), y=(-5, 5), sx=(0.05, 3), sy=(0.05, 3), rho=(-0.99, 0.99)),
    num_uniforms=2,
    truth=(1.0, -1.0, 1.0, 0.5, 0.8),
    output_names=("x", "y"),
)

HARDER = {
    "normal9": _family("normal", stats.norm, 9, mean=(-5, 5, 2.0), sd=(0.01, 3, 0.5)),
    "A5": replace(PROBLEMS["A"], size=5),
    "A8": replace(PROBLEMS["A"], size=8),
    "clusters": Benchmark(_CLUSTERS, _clusters_density, 272),
    "sine": _curve(
        lambda a, b, c: a * (b * c).sin(), (2.0, 1.3, 0.2), a=(0, 5), b=(0, 5), sd=(0.01, 2)
    ),
    "decay": _curve(
        lambda a, b, c: a * (-b * c).exp(), (2.0, 0.4, 0.05), a=(0, 5), b=(0, 2), sd=(0.005, 1)
    ),
    "fatigue": _fatigue(),
    "gaps": Benchmark(_PAIR, _pair_density, 40, hidden=False, missing=24),
    "weibull": _family(
        "weibull",
        lambda shape, scale: stats.weibull_min(shape, scale=scale),
        15,
        shape=(0.5, 20, 4.0),
        scale=(1, 30, 10.0),
    ),
    "lognormal": _family("lognormal", _lognormal, 30, mean=(0.5, 20, 5.0), sd=(0.1, 20, 4.0)),
    "cauchy": _family(stats.cauchy, stats.cauchy, 50, loc=(-5, 5, 1.0), scale=(0.05, 3, 0.5)),
    "poisson": _family(stats.poisson, stats.poisson, 20, rate=(0.1, 30, 4.0)),
    "uniform": _family(
        "uniform",
        lambda low, high: stats.uniform(low, high - low),
        30,
        low=(-5, 2, 1.0),
        high=(2, 9, 3.0),
    ),
}
