"""The statement of a reliability problem."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from statistics import NormalDist
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.problem.box import Box
from botorch_rbi.problem.checks import check_names, constants_of, flat_names
from botorch_rbi.problem.constraints import Constraint, allowed_pool
from botorch_rbi.problem.design import as_built_axis, design_axis, is_whole
from botorch_rbi.problem.joint_law import JointLaw
from botorch_rbi.problem.printing import aligned, design_values, requirements
from botorch_rbi.problem.requirement import LEAST_TAIL, Group, output_groups, output_limits


class Problem:
    """Find the designs x with P(the event holds at (x, S)) ≥ α.

    With no design variable, the question is the probability itself.

    Args:
        design: For each design variable `(lower, upper)`, `(lower, upper, "log")`, a `range` of
            integers, or a set of values.
        uncertain: For each uncertain input a scipy or torch distribution, or a number for a
            constant. A tuple of names takes a joint distribution, a table of samples, or a function
            from a count to such a table.
        event: For each output its `(lower, upper)` limits, with None for no limit.
        alpha: The required reliability of all limits together, or by output of each one.
        correlation: Correlations of a Gaussian copula, by pairs of names of uncertain inputs.
        scatter: For a design variable, the distribution of as-built minus nominal value.
            Simulator and surrogate see the as-built value only.
        relative_scatter: The same in proportion: as built = nominal × (1 + draw).
        constraints: Functions of nominal design variables by name. A design is allowed where all
            are ≥ 0.

    Attributes:
        design_names: The columns of a design.
        input_names: The columns of a point: design variables, then uncertain inputs.
        output_names: The outputs, in the order of `event`.
        constants: What the simulator gets besides a point.
        limits: `2 x outputs` lower and upper limits, infinite where there is none.
        groups: The outputs that share an α. Without `alpha` it is a placeholder, 0.5.
        box: Where points are searched.
        design_box: Where the nominal designs lie.
        physical_bounds: For a `normalized` problem, the bounds of the original.

    Examples:
        >>> from scipy import stats
        >>> print(Problem({"area": (1, 4)}, {"load": stats.norm(5, 1)}, {"stress": (None, 3)}, 0.9))
        P(stress ≤ 3) ≥ 0.9
          design     area  1 to 4
          uncertain  load  normal, mean 5, sd 1
    """

    alpha: Any
    design_names: tuple[str, ...]
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    scenario_names: tuple[str, ...]
    constants: dict[str, float]
    limits: Tensor
    groups: tuple[Group, ...]
    constraints: tuple[Constraint, ...]
    box: Box
    design_box: Box
    law: JointLaw

    def __init__(
        self,
        design: Mapping[str, Any],
        uncertain: Mapping[Any, Any],
        event: Mapping[str, tuple[float | None, float | None]],
        alpha: float | Mapping[str, float] | None = None,
        correlation: Mapping[tuple[str, str], float] | None = None,
        scatter: Mapping[str, Any] | None = None,
        relative_scatter: Mapping[str, Any] | None = None,
        constraints: Sequence[Callable[..., float]] | None = None,
    ) -> None:
        correlation, scatter, relative = correlation or {}, scatter or {}, relative_scatter or {}
        check_names(
            design=design,
            uncertain=uncertain,
            event=event,
            correlation=correlation,
            scatter=scatter,
            relative_scatter=relative,
        )
        self.constants = constants_of(uncertain)
        uncertain = {key: law for key, law in uncertain.items() if key not in self.constants}
        if not (uncertain or scatter or relative):
            raise ValueError("`uncertain` must hold a distribution, unless a design has scatter.")
        if alpha is None and design:
            raise ValueError("`alpha` is needed where there are design variables.")
        self.design_names = tuple(design)
        self.input_names = (*design, *flat_names(uncertain))
        self.output_names = tuple(event)
        self.limits = torch.tensor([output_limits(*i) for i in event.items()], dtype=torch.double).T
        self.design_box = Box(design_axis(*item) for item in design.items())
        self.law = JointLaw([*uncertain.items(), *scatter.items(), *relative.items()], correlation)
        self.groups = output_groups(0.5 if alpha is None else alpha, list(event), self.law.num_rows)
        self.alpha = dict(alpha) if isinstance(alpha, Mapping) else alpha and float(alpha)

        # A scenario holds the uncertain inputs, then the deviations of the scattered designs.
        self.scenario_names = (*flat_names(uncertain), *scatter, *relative)
        self._added = [self.design_names.index(name) for name in scatter]
        self._scaled = [self.design_names.index(name) for name in relative]
        self._whole_designs = {name for name in design if is_whole(design[name])}
        self._whole_inputs = self._whole_designs - {*scatter, *relative}
        self.box = self._search_box()

        # `normalized` changes the units of designs and scenarios.
        self.physical_bounds: Tensor | None = None
        self._physical_designs = self.design_box
        self._zero = torch.zeros(len(self._scaled), dtype=torch.double)
        self._origin = torch.zeros(len(self.scenario_names), dtype=torch.double)
        self._width = torch.ones_like(self._origin)
        self._set_constraints(constraints or ())

    @property
    def bounds(self) -> Tensor:
        """The `2 x d` bounds in which to search for points."""
        return self.box.bounds.clone()

    @property
    def tail(self) -> float:
        """The least α or 1 - α: the probability that scenarios must resolve."""
        return min(group.tail for group in self.groups)

    @property
    def allowed_failure(self) -> float:
        """The most scenario weight that may violate the event at a reliable design."""
        if len(self.groups) > 1:
            raise ValueError("With an `alpha` for each output, each of `groups` has its own.")
        return self.groups[0].allowed_failure

    @property
    def fingerprint(self) -> str:
        """A digest that changes with any part of the statement, and not between processes."""
        probes = self._probes(1024)
        tensors = [self.limits, self.box.bounds, probes, *self.law.signature()]
        tensors += [axis.levels for axis in self.design_box.axes if axis.levels is not None]
        tensors += [constraint(probes) for constraint in self.constraints]
        names = self.input_names, self.output_names, self.scenario_names, self._scaled
        digest = hashlib.sha256(repr((names, self.constants, self.groups, not self.alpha)).encode())
        for tensor in tensors:
            digest.update(tensor.contiguous().numpy().tobytes())
        return digest.hexdigest()[:32]

    def slacks(self, designs: Tensor) -> Tensor:
        """The `... x constraints` values at `... x dx` nominal designs; -inf where undefined."""
        values = designs.new_empty(*designs.shape[:-1], len(self.constraints))
        if values.numel():
            rows = self._in_physical_units(designs.reshape(-1, designs.shape[-1]))
            for j, constraint in enumerate(self.constraints):
                values[..., j] = constraint(rows).view(designs.shape[:-1])
        return values

    def slack(self, designs: Tensor) -> Tensor:
        """The least value of any constraint at `... x dx` nominal designs."""
        if not self.constraints:
            return designs.new_full(designs.shape[:-1], math.inf)
        return self.slacks(designs).amin(-1)

    def allows(self, designs: Tensor) -> Tensor:
        """Whether `... x dx` nominal designs satisfy the constraints."""
        return self.slack(designs) >= 0

    def allowed_designs(self, count: int, seed: int = 0) -> Tensor:
        """`count x dx` designs, spread over the allowed region however small it is."""
        box = self.design_box
        fresh = box.from_uniform(uniforms(4 * count, len(box), seed))
        fresh = fresh[self.allows(fresh)][:count]
        if len(fresh) == count:
            return fresh
        order = torch.randperm(len(self._pool), generator=torch.Generator().manual_seed(seed))
        chosen = order[torch.arange(count - len(fresh)) % len(order)]
        return torch.cat([fresh, box.from_uniform(self._pool[chosen])])

    def points(self, designs: Tensor, scenarios: Tensor) -> Tensor:
        """The `nx x ns x d` points of `nx x dx` designs under scenarios.

        `scenarios` is `ns x k`, or `nx x ns x k` if each design has its own.
        """
        shape = (len(designs), scenarios.shape[-2], -1)
        sizes = len(self.input_names) - len(self.design_names), len(self._added), len(self._scaled)
        uncertain, added, shares = scenarios.expand(shape).split(sizes, dim=-1)
        points = torch.cat([designs[:, None].expand(shape), uncertain], dim=-1)
        if self._added:
            points[..., self._added] += added
        if self._scaled:
            nominal = designs[:, None, self._scaled] - self._zero.to(designs)
            points[..., self._scaled] += nominal * shares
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
        if len(point) < len(self.input_names):
            return self.named_design(point)
        return _named(self.input_names, point, self._whole_inputs) | self.constants

    def named_design(self, design: Tensor) -> dict[str, float | int]:
        """The values of one nominal design, as a cost takes them."""
        return _named(self.design_names, design, self._whole_designs)

    def normalized(self) -> "Problem":
        """The same problem with `bounds` mapped linearly to the unit cube."""
        lower, upper = self.box.bounds
        width, dx = upper - lower, len(self.design_names)
        maps = list(zip(lower.tolist(), width.tolist(), strict=True))
        twin = copy(self)
        twin.box = Box(axis.rescaled(*maps[j]) for j, axis in enumerate(self.box.axes))
        twin.design_box = Box(a.rescaled(*maps[j]) for j, a in enumerate(self.design_box.axes))
        shift = torch.cat([lower[dx:], lower.new_zeros(len(self._added) + len(self._scaled))])
        stretch = torch.cat([width[dx:], width[self._added], width.new_ones(len(self._scaled))])
        twin._origin, twin._width = self._origin + self._width * shift, self._width * stretch
        twin._zero = (self._zero - lower[self._scaled]) / width[self._scaled]
        twin._whole_designs, twin._whole_inputs = set(), set()
        twin.physical_bounds = self.bounds if self.physical_bounds is None else self.physical_bounds
        return twin

    def __repr__(self) -> str:
        axes = zip(self.design_names, self.design_box.axes, strict=True)
        rows = [("design", name, design_values(axis)) for name, axis in axes]
        rows += [("allowed", "", str(constraint)) for constraint in self.constraints]
        for j, (family, mean, sd) in enumerate(self.law.summaries()):
            name, origin, width = self.scenario_names[j], self._origin[j], self._width[j]
            kind = "scatter" if name in self.design_names else "uncertain"
            text = f"{family}, mean {(mean - origin) / width:g}, sd {sd / width:g}"
            if j >= len(self.scenario_names) - len(self._scaled):
                text = f"{family}, mean {100 * mean:g}%, sd {100 * sd:g}%"
            rows.append((kind, name, text))
        rows += [("constant", name, f"{value:g}") for name, value in self.constants.items()]
        rows += [("copula", ", ".join(pair), f"{rho:g}") for pair, rho in self.law.correlations]
        return "\n".join([*requirements(self), *aligned(rows)])

    def _search_box(self) -> Box:
        # The scenarios that decide reliability lie about β standard deviations out.
        tail = self.tail if self.design_names else LEAST_TAIL
        ranges = self.law.axes(reach=max(3.0, 1.0 - NormalDist().inv_cdf(tail)))
        for name, axis in zip(self.scenario_names, ranges, strict=True):
            if not 0 < axis.upper - axis.lower < math.inf:
                raise ValueError(
                    f"The distribution of {name!r} must have a finite spread above zero. "
                    "A constant is a plain number in `uncertain`."
                )
        axes, count = list(self.design_box.axes), len(self.input_names) - len(self.design_names)
        for j, deviation in zip(self._added + self._scaled, ranges[count:], strict=True):
            axes[j] = as_built_axis(self.design_names[j], axes[j], deviation, j in self._scaled)
        return Box(axes + ranges[:count])

    def _set_constraints(self, functions: Any) -> None:
        if not isinstance(functions, list | tuple):
            raise TypeError(f"`constraints` must be a list of functions, not {functions!r}.")
        if functions and not self.design_names:
            raise ValueError("`constraints` need design variables, and there is none.")
        self.constraints = tuple(
            Constraint(
                f, f"`constraints[{i}]`", self.design_names, self._whole_designs, self._probes(256)
            )
            for i, f in enumerate(functions)
        )
        if self.constraints:
            box = self.design_box
            self._pool = allowed_pool(lambda unit: self.slack(box.from_uniform(unit)), len(box))

    def _probes(self, count: int) -> Tensor:
        return self._physical_designs.from_uniform(uniforms(count, len(self.design_names), seed=0))

    def _in_physical_units(self, designs: Tensor) -> Tensor:
        if self.physical_bounds is None:
            return designs
        lower, upper = self.physical_bounds[:, : len(self.design_names)].to(designs)
        designs, box = torch.lerp(lower, upper, designs), self._physical_designs
        # Rounding must not move a design off its level or bound, where a constraint may be 0.
        unit = box.to_unit(designs)
        nearest = box.from_unit(unit)
        return torch.where((box.to_unit(nearest) - unit).abs() < 1e-12, nearest, designs)


def check_problem(problem: Any) -> None:
    """Refuses anything but a `Problem`."""
    if not isinstance(problem, Problem):
        raise TypeError(f"`problem` must be a Problem, not {type(problem).__name__}.")


def _named(names: Sequence[str], values: Tensor, whole: set[str]) -> dict[str, float | int]:
    pairs = zip(names, values.tolist(), strict=False)
    return {name: round(value) if name in whole else value for name, value in pairs}
