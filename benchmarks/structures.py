"""Design problems with a cost, from the literature on reliability-based design optimisation.

They are the three limits of Youn and Choi, UQLab's buckling column, the bracket, the side impact of
Dakota's test suite, the ten-bar truss, and a Sallen–Key filter. Each `optimum` is the true least
cost.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from scipy import optimize, special, stats
from torch import Tensor

from botorch_rbi import Problem
from botorch_rbi._utils.sampling import normals
from botorch_rbi.benchmarks.problems import KnownProblem
from botorch_rbi.problem.moments import gumbel_location_and_scale, lognormal_median_and_shape


class Structure(NamedTuple):
    """A problem, its cost by name, and the least cost of a reliable design."""

    known: KnownProblem
    cost: Callable[..., float]
    optimum: float


def failure_ratio(known: KnownProblem, designs: Tensor, count: int = 2**18) -> Tensor:
    """For each design, the largest ratio of a true failure probability to the allowed one."""
    problem, ratios = known.problem, []
    scenarios = problem.scenarios(normals(count, problem.law.dim, seed=1))
    for design in designs:
        values = known.evaluate(problem.points(design[None], scenarios)[0])
        broken = (values < problem.limits[0]) | (values > problem.limits[1])
        shares = [(broken[:, g.outputs].any(-1).double().mean(), g) for g in problem.groups]
        ratios.append(max(float(share) / group.allowed_failure for share, group in shares))
    return designs.new_tensor(ratios)


def _gumbel(mean: float, sd: float) -> Any:
    return stats.gumbel_r(*gumbel_location_and_scale(mean, sd))


def _lognormal(mean: float, sd: float) -> Any:
    median, shape = lognormal_median_and_shape(mean, sd, math.log1p)
    return stats.lognorm(shape, scale=median)


def _weibull(mean: float, sd: float) -> Any:
    def excess(shape: float) -> float:
        law = stats.weibull_min(shape)
        return law.std() / law.mean() - sd / mean

    shape = optimize.brentq(excess, 1, 100)
    return stats.weibull_min(shape, scale=mean / special.gamma(1 + 1 / shape))


def _margins(count: int) -> dict[str, tuple[float, None]]:
    return {f"g{i + 1}": (0.0, None) for i in range(count)}


def youn_choi(each: bool = False) -> Structure:
    def limits(a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
        second = (a + b - 5) ** 2 / 30 + (a - b - 12) ** 2 / 120
        return a * a * b / 20 - 1, second - 1, 80 / (a * a + 8 * b + 5) - 1

    alpha, event, names = stats.norm.cdf(3), _margins(3), ("x1", "x2")
    problem = Problem(
        dict.fromkeys(names, (0, 10)),
        {},
        event,
        dict.fromkeys(event, alpha) if each else alpha,
        scatter=dict.fromkeys(names, stats.norm(0, 0.3)),
    )
    return Structure(
        KnownProblem(problem, limits, 18), lambda x1, x2: x1 + x2, 6.730 if each else 6.823
    )


def column() -> Structure:
    def reserve(b: Tensor, h: Tensor, k: Tensor, E: Tensor, L: Tensor) -> Tensor:
        return k * E * b * h**3 / 12 * (math.pi / L) ** 2 - 1.4622e6

    uncertain = {"k": _lognormal(0.6, 0.06), "E": _lognormal(1e4, 500), "L": _lognormal(3e3, 30)}
    design = dict.fromkeys("bh", (150, 350))
    problem = Problem(design, uncertain, _margins(1), 0.95, constraints=[lambda b, h: b - h])
    return Structure(KnownProblem(problem, reserve, 20), lambda b, h: b * h, 3.23301e9**0.5)


def bracket() -> Structure:
    def limits(*inputs: Tensor) -> tuple[Tensor, Tensor]:
        strut, beam, thickness = (centimetres / 100 for centimetres in inputs[:3])
        load, modulus, strength, density, span = inputs[3:]
        own_weight = 9.81e-3 * density * beam * thickness * span
        moment = span * (load / 3 + own_weight / 18)
        buckling = 1e6 * modulus * thickness * strut**3 / 12 * 27 / 16 * (math.pi / span) ** 2
        return strength - 6e-3 * moment / (
            beam * thickness**2
        ), buckling - 3 * load - 1.5 * own_weight

    sizes = ("wab", "wcd", "t")
    uncertain = {"P": _gumbel(100, 15), "E": _gumbel(200, 16), "fy": _lognormal(225, 18)}
    uncertain |= {"rho": _weibull(7860, 786), "L": stats.norm(5, 0.25)}
    problem = Problem(
        dict.fromkeys(sizes, (5, 30)),
        uncertain,
        _margins(2),
        stats.norm.cdf(2),
        relative_scatter=dict.fromkeys(sizes, stats.norm(0, 0.05)),
    )
    return Structure(
        KnownProblem(problem, limits, 70),
        lambda wab, wcd, t: 3.93 * t * (4 / 27**0.5 * wab + wcd),
        1429,
    )


# Each limit of the car as a polynomial: what it may reach, and the coefficients of its terms.
# The digits are the seven thicknesses, m and n the materials, and a and b the barrier's place.
_CAR: list[tuple[float, dict[str, float]]] = [
    (1, {"": 1.16, "24": -0.3717, "2a": -0.00931, "3n": -0.484, "6a": 0.01343}),
    (32, {"": 28.98, "3": 3.818, "12": -4.2, "5a": 0.0207, "na": 0.32, "6n": 6.63, "7m": -7.7}),
    (
        32,
        {
            "": 33.86,
            "3": 2.95,
            "a": 0.1792,
            "5a": -0.0215,
            "12": -5.057,
            "mn": 22,
            "2m": -11,
            "7m": -9.98,
        },
    ),
    (32, {"": 46.36, "2": -9.9, "1m": -12.9, "3a": 0.1107}),
    (
        0.32,
        {
            "": 0.261,
            "12": -0.0159,
            "1m": -0.188,
            "27": -0.019,
            "35": 0.0144,
            "5a": 0.0008757,
            "6n": 0.08045,
            "mb": 0.00139,
            "ab": 0.00001575,
        },
    ),
    (
        0.32,
        {
            "": 0.214,
            "5": 0.00817,
            "56": -0.00364,
            "5a": 0.0007715,
            "1m": -0.131,
            "1n": -0.0704,
            "26": 0.03099,
            "27": -0.018,
            "3m": 0.0208,
            "3n": 0.121,
            "6a": -0.0005354,
            "mb": 0.00121,
        },
    ),
    (0.32, {"": 0.74, "22": 0.227, "2": -0.61, "3a": 0.001232, "3m": -0.163, "7n": -0.166}),
    (4.01, {"": 4.72, "4": -0.5, "4a": -0.0122, "23": -0.19, "6a": 0.009325, "bb": 0.000191}),
    (9.9, {"": 10.58, "12": -0.674, "2m": -1.95, "3a": 0.02054, "4a": -0.0198, "6a": 0.028}),
    (15.69, {"": 16.45, "37": -0.489, "56": -0.843, "na": 0.0432, "nb": -0.0556, "bb": -0.000786}),
]


def side_impact() -> Structure:
    def limits(*inputs: Tensor) -> tuple[Any, ...]:
        named = dict(zip("1234567mnab", inputs, strict=True))
        return tuple(
            most
            - sum(
                factor * math.prod(map(named.__getitem__, term)) for term, factor in terms.items()
            )
            for most, terms in _CAR
        )

    def weight(**x: float) -> float:
        return 1.98 + sum(
            map(math.prod, zip(x.values(), (4.9, 6.67, 6.98, 4.01, 1.78, 0, 2.73), strict=True))
        )

    ranges = [(0.5, 1.5), (1.1, 1.35), (0.5, 1.5), (1, 1.5), (0.875, 2.625), (0.9, 1.2), (0.4, 1.2)]
    design = {f"x{i + 1}": ends for i, ends in enumerate(ranges)}
    uncertain = {"m": stats.norm(0.345, 0.006), "n": stats.norm(0.192, 0.006)}
    uncertain |= dict.fromkeys("ab", stats.norm(0, 10))
    scatter = dict.fromkeys(design, stats.norm(0, 0.03))
    problem = Problem(design, uncertain, _margins(10), 0.9, scatter=scatter)
    return Structure(KnownProblem(problem, limits, 45), weight, 25.19)


def truss() -> Structure:
    joints = 360 * torch.tensor([[2.0, 1], [2, 0], [1, 1], [1, 0], [0, 1], [0, 0]]).double()
    bars = [(4, 2), (2, 0), (5, 3), (3, 1), (2, 3), (0, 1), (4, 3), (5, 2), (2, 1), (3, 0)]
    lengths = torch.stack([joints[end].dist(joints[start]) for start, end in bars])
    strains = torch.zeros(10, 6, 2, dtype=torch.double)
    for bar, (start, end) in enumerate(bars):
        strains[bar, end] = (joints[end] - joints[start]) / lengths[bar] ** 2
        strains[bar, start] = -strains[bar, end]
    strains = strains[:, :4].flatten(1)  # The last two joints are held.

    def response(*inputs: Tensor) -> tuple[Tensor, Tensor]:
        volumes, (outer, inner, modulus, strength) = (
            torch.stack(inputs[:10], -1) * lengths,
            inputs[10:],
        )
        forces = volumes.new_zeros(*volumes.shape[:-1], 8)
        forces[..., 3], forces[..., 7] = -outer, -inner
        moves = torch.linalg.solve(strains.T @ (volumes[..., None] * strains), forces)
        return moves[..., 1::2].abs().amax(-1) / modulus, (moves @ strains.T).abs().amax(
            -1
        ) / strength

    def weight(**areas: float) -> float:
        return 0.1 * sum(map(math.prod, zip(areas.values(), lengths.tolist(), strict=True)))

    uncertain = dict.fromkeys(["P1", "P2"], _gumbel(60, 9))
    uncertain |= {"E": _lognormal(1e4, 500), "Fy": _lognormal(25, 1.75)}
    design = {f"x{i + 1}": (0.1, 35, "log") for i in range(10)}
    problem = Problem(design, uncertain, {"sag": (None, 2), "use": (None, 1)}, 0.99865)
    return Structure(KnownProblem(problem, response, 200), weight, 5179)


def low_pass() -> KnownProblem:
    def response(R1: Tensor, R2: Tensor, C1: Tensor, C2: Tensor) -> tuple[Tensor, ...]:
        period = (R1 * R2 * C1 * C2).sqrt()
        natural, damping = 1 / (2 * math.pi * period), C2 * (R1 + R2) / (2 * period)
        # The squared gain is 1 / (1 - 2 b u + u²), at the squared relative frequency u.
        b, u = 1 - 2 * damping**2, (1e4 / natural) ** 2
        cutoff = natural * (b + (b * b + 10**0.3 - 1).sqrt()).sqrt()
        return (
            cutoff,
            -10 * (1 - b.clamp_min(0) ** 2).log10(),
            -10 * (1 - 2 * b * u + u * u).log10(),
        )

    design = dict.fromkeys(["R1", "R2"], (1e3, 1e5, "log")) | dict.fromkeys(
        ["C1", "C2"], (1e-9, 1e-7, "log")
    )
    scatter = {name: stats.norm(0, 0.01 if name[0] == "R" else 0.03) for name in design}
    event = {"cutoff": (800, 1250), "peak": (None, 1), "stop": (None, -35)}
    return KnownProblem(Problem(design, {}, event, 0.99, relative_scatter=scatter), response, 100)
