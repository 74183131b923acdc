"""The statement of a reliability-based inversion problem."""

import math
from collections.abc import Mapping
from copy import copy
from statistics import NormalDist
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import check_share
from botorch_rbi.problem.box import Axis, Box
from botorch_rbi.problem.joint_law import JointLaw

# τ = α counts as reliable, and rounding must not decide that tie.
TIE_TOLERANCE = 1e-9
# The least α or 1 - α. Tables cannot be importance sampled, so they resolve less.
_LEAST_TAIL, _LEAST_TABLE_TAIL = 1e-9, 1e-3


class Problem:
    """Find the designs x with P(the event holds at (x, S)) ≥ α.

    Args:
        design: For each design variable its `(lower, upper)` bounds, or a `range` of integers.
        uncertain: For each uncertain input a scipy or torch distribution. A tuple of names takes
            a joint distribution, a table of samples, or a function from a count to such a table.
        event: For each output its `(lower, upper)` limits, with None for no limit. All must hold.
        alpha: The required reliability.
        correlation: Correlations of a Gaussian copula, by pairs of names of uncertain inputs.
        scatter: For a design variable, the distribution of as-built minus nominal value.
            Simulator and surrogate see the as-built value only.

    Attributes:
        design_names: The columns of a design.
        input_names: The columns of a point: design variables, then uncertain inputs.
        output_names: The outputs, in the order of `event`.
        limits: `2 x outputs` lower and upper limits, infinite where there is none.
        box: Where points are searched.
        design_box: Where the nominal designs lie.
        physical_bounds: For a `normalized` problem, the bounds of the original.

    Examples:
        >>> from scipy import stats
        >>> print(Problem({"area": (1, 4)}, {"load": stats.norm(5, 1)}, {"stress": (None, 3)}, 0.9))
        P(stress ≤ 3) ≥ 0.9
          design     area  1 to 4
          uncertain  load  mean 5, sd 1
    """

    alpha: float
    design_names: tuple[str, ...]
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    scenario_names: tuple[str, ...]
    limits: Tensor
    box: Box
    design_box: Box
    law: JointLaw
    _scattered: list[int]
    _integers: set[str]
    _origin: Tensor
    _width: Tensor

    def __init__(
        self,
        design: Mapping[str, tuple[float, float] | range],
        uncertain: Mapping[Any, Any],
        event: Mapping[str, tuple[float | None, float | None]],
        alpha: float,
        correlation: Mapping[tuple[str, str], float] | None = None,
        scatter: Mapping[str, Any] | None = None,
    ) -> None:
        correlation, scatter = correlation or {}, scatter or {}
        _check_names(design, uncertain, event, correlation, scatter)
        self.alpha = check_share(alpha, "alpha")
        self.design_names = tuple(design)
        self.input_names = (*design, *_flat_names(uncertain))
        self.output_names = tuple(event)
        self.limits = torch.tensor([_limits(*item) for item in event.items()], dtype=torch.double).T
        self.design_box = Box(_design_axis(*item) for item in design.items())
        self.law = JointLaw([*uncertain.items(), *scatter.items()], correlation)
        self.physical_bounds: Tensor | None = None
        self._check_resolution()

        # A scenario holds the uncertain inputs, then the deviations of the scattered designs.
        self._scattered = [self.design_names.index(name) for name in scatter]
        self._integers = {n for n in design if isinstance(design[n], range) and n not in scatter}
        self.scenario_names = (*_flat_names(uncertain), *scatter)
        self.box = self._search_box()
        self._origin = torch.zeros(len(self.scenario_names), dtype=torch.double)
        self._width = torch.ones_like(self._origin)

    @property
    def bounds(self) -> Tensor:
        """The `2 x d` bounds in which to search for points."""
        return self.box.bounds.clone()

    @property
    def tail(self) -> float:
        """The smaller of α and 1 - α: the probability that scenarios must resolve."""
        return min(self.alpha, 1 - self.alpha)

    @property
    def allowed_failure(self) -> float:
        """The most scenario weight that may violate the event at a reliable design."""
        return (1 - self.alpha) + self.tail * TIE_TOLERANCE + 1e-15

    def points(self, designs: Tensor, scenarios: Tensor) -> Tensor:
        """The `nx x ns x d` points of `nx x dx` designs under scenarios.

        `scenarios` is `ns x k`, or `nx x ns x k` if each design has its own.
        """
        shape = (len(designs), scenarios.shape[-2], -1)
        num_uncertain = len(self.input_names) - len(self.design_names)
        scenarios = scenarios.expand(shape)
        points = torch.cat([designs[:, None].expand(shape), scenarios[..., :num_uncertain]], dim=-1)
        if self._scattered:
            points[..., self._scattered] += scenarios[..., num_uncertain:]
        return points

    def scenarios(self, normals: Tensor) -> Tensor:
        """The scenarios for `n x law.dim` independent standard normals."""
        return (self.law.from_normal(normals) - self._origin) / self._width

    def all_scenarios(self, most: int) -> tuple[Tensor, Tensor] | None:
        """Every scenario and its probability, if there are no more than `most`."""
        atoms = self.law.atoms(most)
        return atoms and ((atoms[0] - self._origin) / self._width, atoms[1])

    def named(self, point: Tensor) -> dict[str, float | int]:
        """The simulator's keyword arguments for one point, or the values of one design."""
        pairs = zip(self.input_names, point.tolist(), strict=False)
        return {name: round(value) if name in self._integers else value for name, value in pairs}

    def normalized(self) -> "Problem":
        """The same problem with `bounds` mapped linearly to the unit cube."""
        lower, upper = self.box.bounds
        width, num_designs = upper - lower, len(self.design_names)
        maps = list(zip(lower.tolist(), width.tolist(), strict=True))
        twin = copy(self)
        twin.box = Box(axis.rescaled(*maps[j]) for j, axis in enumerate(self.box.axes))
        twin.design_box = Box(a.rescaled(*maps[j]) for j, a in enumerate(self.design_box.axes))
        shift = torch.cat([lower[num_designs:], lower.new_zeros(len(self._scattered))])
        twin._origin = self._origin + self._width * shift
        twin._width = self._width * torch.cat([width[num_designs:], width[self._scattered]])
        twin._integers = set()
        twin.physical_bounds = self.bounds if self.physical_bounds is None else self.physical_bounds
        return twin

    def __repr__(self) -> str:
        event = " and ".join(map(_condition, self.output_names, *self.limits.tolist()))
        rows = [
            ("design", name, f"{a.lower:g} to {a.upper:g}" + ", stepwise" * (a.levels is not None))
            for name, a in zip(self.design_names, self.design_box.axes, strict=True)
        ]
        for j, (mean, sd) in enumerate(self.law.moments()):
            name, origin, width = self.scenario_names[j], self._origin[j], self._width[j]
            kind = "scatter" if name in self.design_names else "uncertain"
            rows.append((kind, name, f"mean {(mean - origin) / width:g}, sd {sd / width:g}"))
        rows += [("copula", ", ".join(pair), f"{rho:g}") for pair, rho in self.law.correlations]
        pad = max(len(name) for _, name, _ in rows)
        lines = [f"  {kind:<9}  {name:<{pad}}  {text}" for kind, name, text in rows]
        return "\n".join([f"P({event}) ≥ {self.alpha:.12g}", *lines])

    def _check_resolution(self) -> None:
        rows = self.law.num_rows
        least = max(1 / rows, _LEAST_TABLE_TAIL) if rows else _LEAST_TAIL
        if self.tail < least * (1 - 1e-6):
            source = f"a table of {rows} samples resolves" if rows else "the scenarios resolve"
            raise ValueError(
                f"`alpha` = {self.alpha:.12g} is too close to {round(self.alpha)}: "
                f"{source} probabilities down to {least:g}."
            )

    def _search_box(self) -> Box:
        # The scenarios that decide reliability lie about β standard deviations out.
        reach = max(3.0, 1.0 - NormalDist().inv_cdf(self.tail))
        ranges = self.law.axes(reach)
        for name, axis in zip(self.scenario_names, ranges, strict=True):
            if not 0 < axis.upper - axis.lower < math.inf:
                raise ValueError(
                    f"The distribution of {name!r} must have a finite spread above zero. "
                    "Give a constant to the simulator itself."
                )
        axes, num_uncertain = list(self.design_box.axes), len(ranges) - len(self._scattered)
        for j, deviation in zip(self._scattered, ranges[num_uncertain:], strict=True):
            axes[j] = Axis(axes[j].lower + deviation.lower, axes[j].upper + deviation.upper)
        return Box(axes + ranges[:num_uncertain])


def check_problem(problem: Any) -> None:
    """Refuses anything but a `Problem`."""
    if not isinstance(problem, Problem):
        raise TypeError(f"`problem` must be a Problem, not {type(problem).__name__}.")


def _flat_names(uncertain: Mapping[Any, Any]) -> list[Any]:
    return [name for key in uncertain for name in (key if isinstance(key, tuple) else [key])]


def _check_names(design: Any, uncertain: Any, event: Any, correlation: Any, scatter: Any) -> None:
    arguments = {"design": design, "uncertain": uncertain, "event": event, "scatter": scatter}
    for argument, mapping in (arguments | {"correlation": correlation}).items():
        if not isinstance(mapping, Mapping):
            raise TypeError(
                f"`{argument}` must be a mapping by name, not {type(mapping).__name__}."
            )
    seen = set()
    for argument, names in [
        ("design", design),
        ("uncertain", _flat_names(uncertain)),
        ("event", event),
    ]:
        if not names and not (argument == "uncertain" and scatter):
            raise ValueError(f"`{argument}` must not be empty.")
        for name in names:
            if not (isinstance(name, str) and name):
                raise TypeError(f"Names in `{argument}` must be non-empty strings, not {name!r}.")
            if name in seen:
                raise ValueError(f"The name {name!r} in `{argument}` is used twice.")
            seen.add(name)
    if unknown := [name for name in scatter if name not in design]:
        raise ValueError(f"`scatter` names {unknown}, which are not design variables.")


def _pair(values: Any, label: str) -> tuple[float, float]:
    try:
        lower, upper = values
        lower = -math.inf if lower is None else float(lower)
        upper = math.inf if upper is None else float(upper)
    except (TypeError, ValueError):
        raise ValueError(f"{label} must be a pair (lower, upper), not {values!r}.") from None
    if not lower < upper:
        raise ValueError(f"{label} must have lower < upper, not {values!r}.")
    return lower, upper


def _limits(name: str, limits: Any) -> tuple[float, float]:
    lower, upper = _pair(limits, f"`event` of {name!r}")
    if math.isinf(lower) and math.isinf(upper):
        raise ValueError(f"`event` of {name!r} needs a lower or an upper limit.")
    return lower, upper


def _design_axis(name: str, bounds: Any) -> Axis:
    if isinstance(bounds, range):
        if not 2 <= len(bounds) <= 10**6:
            raise ValueError(f"`design` of {name!r} must hold 2 to 1,000,000 integers: {bounds}.")
        levels = torch.arange(bounds.start, bounds.stop, bounds.step).double().sort().values
        return Axis(float(levels[0]), float(levels[-1]), levels)
    lower, upper = _pair(bounds, f"`design` of {name!r}")
    if math.isinf(upper - lower):
        raise ValueError(f"`design` of {name!r} must have finite bounds, not {bounds!r}.")
    return Axis(lower, upper)


def _condition(name: str, lower: float, upper: float) -> str:
    if math.isinf(upper):
        return f"{name} ≥ {lower:g}"
    return f"{name} ≤ {upper:g}" if math.isinf(lower) else f"{lower:g} ≤ {name} ≤ {upper:g}"
