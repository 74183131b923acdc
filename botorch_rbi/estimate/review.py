"""The review of one design: how likely it is to fail, where, and because of which inputs."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, normals, systematic_sample
from botorch_rbi.posterior.event import FAR, LatentEvent
from botorch_rbi.posterior.failure import (
    Effort,
    OwnScenarios,
    failure_law,
    law_on,
    nearest_edge,
    own_scenarios,
)

_EFFORT, _ROUGH = Effort(2**15, in_doubt=256, starts=8), Effort(1024, in_doubt=2, starts=3)
_NUM_BLAMED, _NUM_PARAMETER_DRAWS = 128, 64


class FailureProbability(float):
    """A posterior median, with the `interval` around it and its reliability index `beta`."""

    interval: tuple[float, float]

    @classmethod
    def of(cls, draws: Tensor, confidence: float) -> Self:
        levels = draws.new_tensor([1 - confidence, 1, 1 + confidence]) / 2
        # No scenario lies so far out, so what is left there is rounding.
        low, median, high = draws.where(draws > 1e-15, 0.0).quantile(levels).tolist()
        probability = cls(median)
        probability.interval = low, high
        return probability

    @property
    def failure_probability(self) -> float:
        return float(self)

    @property
    def beta(self) -> float:
        return _beta(self)

    @property
    def beta_interval(self) -> tuple[float, float]:
        return _beta(self.interval[1]), _beta(self.interval[0])

    @property
    def relative_error(self) -> float:
        """How far the interval reaches, as a share of the estimate."""
        low, high = self.interval
        return max(high - self, self - low) / self if self else float("inf")


@dataclass(frozen=True)
class Review:
    """What the surrogate says about one design. It prints as a table.

    Attributes:
        design: The design, by name.
        failure_probability: That any limit is broken: the posterior median.
        confidence: The posterior probability of each interval, which includes sampling error.
        by_output: Each output's own failure probability, a number with an `interval` and a `beta`.
        design_point: The likeliest failing values of the uncertain inputs and of the as-built
            design variables. It is empty if no failure was found.
        importance: Each one's share of the blame. For one linear limit these are the squared
            direction cosines; otherwise their average over the ways to fail.
        from_specimens: With calibrated inputs, an interval for the failure probability that
            knowing their parameters would give. It shows the doubt that comes from few specimens.
    """

    design: dict[str, float]
    failure_probability: FailureProbability
    confidence: float
    by_output: dict[str, FailureProbability]
    design_point: dict[str, float]
    importance: dict[str, float]
    from_specimens: tuple[float, float] | None

    @property
    def interval(self) -> tuple[float, float]:
        """The ends of the interval for the failure probability."""
        return self.failure_probability.interval

    @property
    def beta(self) -> float:
        """The reliability index, -Φ⁻¹(failure probability)."""
        return self.failure_probability.beta

    @property
    def beta_interval(self) -> tuple[float, float]:
        """The ends of its interval."""
        return self.failure_probability.beta_interval

    def __repr__(self) -> str:
        span = f"{100 * self.confidence:g}% interval"
        limits = [("Limit", "P(failure)", span, "β", span)]
        rows = [*self.by_output.items(), ("any", self.failure_probability)]
        for name, p in rows if len(rows) > 2 else rows[:1]:
            ends = (
                "{:.3g} to {:.3g}".format(*p.interval),
                "{:.2f} to {:.2f}".format(*p.beta_interval),
            )
            limits.append((name, f"{p:.3g}", ends[0], f"{p.beta:.2f}", ends[1]))
        inputs = [("Input", "Likeliest failure at", "Share of the blame")]
        for name, share in sorted(self.importance.items(), key=lambda item: -item[1]):
            value = f"{self.design_point[name]:.5g}" if self.design_point else "none found"
            inputs.append((name, value, f"{share:.1%}"))
        values = [f"{name} = {value:.6g}" for name, value in self.design.items()]
        lines = ",\n        ".join(", ".join(values[i : i + 5]) for i in range(0, len(values), 5))
        parts = [lines and f"Design: {lines}", _table(limits), _table(inputs)]
        if self.from_specimens:
            low, high = self.from_specimens
            parts.append(f"With more specimens, P(failure) may prove {low:.3g} to {high:.3g}.")
        return "\n\n".join(filter(None, parts))


@torch.no_grad()
def failure_probability(
    event: LatentEvent, design: Tensor, confidence: float, seed: int
) -> FailureProbability:
    """That of a `1 x dx` design."""
    return FailureProbability.of(failure_law(event, design, _EFFORT, seed).draws[0], confidence)


@torch.no_grad()
def review(event: LatentEvent, design: Tensor, confidence: float, seed: int) -> Review:
    """The review of a `1 x dx` design."""
    problem, design = event.problem, design.to(event.device)
    own = own_scenarios(event, design, _EFFORT, seed)
    overall = FailureProbability.of(law_on(event, own, _EFFORT.in_doubt, seed).draws[0], confidence)
    by_output = {
        name: failure_probability(event.only([k]), design, confidence, seed)
        if len(event.outputs) > 1
        else overall
        for k, name in enumerate(problem.output_names)
    }
    point = _design_point(event, design, own)
    values = {} if point is None else dict(zip(problem.input_names, point.tolist(), strict=True))
    return Review(
        problem.named_design(design[0]),
        overall,
        confidence,
        by_output,
        {name: values[name] for name in problem.scenario_names if values},
        dict(zip(problem.scenario_names, _importance(event, design, own).tolist(), strict=True)),
        _from_specimens(event, design, confidence, seed),
    )


def _design_point(event: LatentEvent, design: Tensor, own: OwnScenarios) -> Tensor | None:
    failing = (own.margins.worst()[0] < 0).cpu()
    if not failing.any():
        return None
    if own.exact or event.problem.law.num_rows:
        # Rows of a table have no density, so the one nearest their centre stands for the likeliest.
        points, weights = own.points[0].cpu(), own.weights[0].cpu()
        distances = ((points - weights @ points) / points.std(0)).nan_to_num(0, 0, 0).norm(dim=-1)
        return points[torch.where(failing, 1e-6 * distances - weights.log(), torch.inf).argmin()]
    z = own.normals[0]
    nearest = torch.where(failing != failing[z.norm(dim=-1).argmin()], z.norm(dim=-1), torch.inf)
    if nearest.isinf().all():
        nearest = z.norm(dim=-1)
    found, distance = nearest_edge(event, design, z[nearest.argsort()[:16]][None], steps=16)
    scenario = event.problem.scenarios(found[:, distance.argmin()])
    return event.problem.points(design.cpu(), scenario)[0, 0]


def _importance(event: LatentEvent, design: Tensor, own: OwnScenarios) -> Tensor:
    """The mean squared direction of the margin's gradient, with each input scaled by its spread."""
    problem, worst, weights = event.problem, own.margins.worst()[0].cpu(), own.weights[0].cpu()
    # The rarer side of the edge lies close to it.
    side = (worst < 0) == (weights @ (worst < 0).double() < 0.5)
    mass = weights * side if side.any() else (worst.abs() == worst.abs().min()).double()
    chosen = systematic_sample(mass, _NUM_BLAMED, offset=0.5)
    overall = problem.scenarios(normals(1024, problem.law.dim, seed=0)).std(0)
    if own.exact:
        scenarios, spreads = own.scenarios[0, chosen], overall.expand(_NUM_BLAMED, -1)
    else:
        z, steps = own.normals[0, chosen, None], 0.05 * torch.eye(problem.law.dim).double()
        above, below = (problem.scenarios((z + h).flatten(0, 1)) for h in (steps, -steps))
        spreads = (above - below).view(_NUM_BLAMED, len(steps), -1).norm(dim=1) / 0.1
        # The steps of a discrete input or a table say nothing about its spread.
        stepwise = (spreads == 0).any(0) | bool(problem.law.num_rows)
        scenarios, spreads = own.scenarios[0, chosen], torch.where(stepwise, overall, spreads)
    steps = 0.02 * spreads.diag_embed()
    stencil = torch.stack([scenarios[:, None] + steps, scenarios[:, None] - steps]).flatten(0, 2)
    margins = event.mean_margins(problem.points(design, stencil.to(design))).clamp_min(-FAR / 1e5)
    squares = margins.cpu().view(2, _NUM_BLAMED, -1).diff(dim=0)[0].square() + 1e-300
    return (squares / squares.sum(-1, keepdim=True)).mean(0)


def _from_specimens(
    event: LatentEvent, design: Tensor, confidence: float, seed: int
) -> tuple[float, float] | None:
    if not (count := len(event.problem.law.parameter_columns)):
        return None
    held = normals(_NUM_PARAMETER_DRAWS, count, child_seed(seed, 3)).to(design)
    rows = torch.cat([design.expand(len(held), -1), held], dim=-1)
    return FailureProbability.of(failure_law(event, rows, _ROUGH, seed).mean, confidence).interval


def _beta(probability: float) -> float:
    if not 0 < probability < 1:
        return float("inf") if probability <= 0 else float("-inf")
    return -NormalDist().inv_cdf(probability)


def _table(rows: list) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
