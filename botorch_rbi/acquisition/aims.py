"""What a criterion aims at: the whole set, the cheapest reliable design, or one probability.

The three share all machinery. They differ in which designs count, and for how much.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi.acquisition.designs import WeightedDesigns, choose_designs
from botorch_rbi.posterior.climb import deciding_margins
from botorch_rbi.posterior.deciding import on_deciding_outputs
from botorch_rbi.posterior.descent import ROUGHLY, Descent
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.failure import Effort, law_on, own_scenarios
from botorch_rbi.posterior.optima import SHORT, best_starts, local_optima, merits
from botorch_rbi.posterior.population import DesignPopulation, adapt_all, scenario_samplers
from botorch_rbi.posterior.scenarios import Scenarios, ScenarioSampler
from botorch_rbi.problem.cost import Cost
from botorch_rbi.problem.requirement import LEAST_TAIL

# The points, designs times scenarios, of the population's first level.
_FIRST_POINTS = 24576
_NUM_DESIGNS, _NUM_SCENARIOS = 48, 512
# The margins of a hopeful and of a sure optimum are moved by so many standard deviations.
_HOPEFUL, _SURE = -1.5, 1.645
_CLIMB_EVERY = 6
# An interval narrower than this share of its probability is worth testing elsewhere.
_NARROW = 0.5
# So is a small set, once its uncertainty is under these shares of the set and of the box.
_OF_SET, _OF_BOX = 0.15, 1.5e-4
_ONE_DESIGN = Effort(4096, in_doubt=64, starts=8)


class Target(NamedTuple):
    """What an aim comes to: the event with its α, the designs that count, and their scenarios.

    `untested` are points at which a surprise would overturn an answer that looks settled.
    """

    event: LatentEvent
    designs: WeightedDesigns
    pools: Sequence[Scenarios]
    untested: Tensor | None = None


def given_designs(
    event: LatentEvent,
    designs: Tensor,
    pools: Sequence[Scenarios] | None,
    cost: Cost | None,
    seed: int,
) -> Target:
    """Designs count equally or, with a cost, by what they save against the cheapest sure one."""
    samplers = scenario_samplers(event, child_seed(seed, 0))
    if not pools:
        adapt_all(samplers, designs[:256])
        pools = _pools(samplers)
    weights = event.problem.allows(designs).double() / len(designs)
    if cost is not None:
        descent, unit = Descent(event, pools, cost), event.problem.design_box.to_unit(designs.cpu())
        costs = descent.costs(unit)
        sure = costs[merits(descent, unit, _SURE) > SHORT]
        bar = sure.min() if len(sure) else costs.nan_to_num(posinf=-torch.inf).max()
        weights = weights * (bar - costs).nan_to_num(0.0).clamp_min(0).to(weights)
    return Target(event, WeightedDesigns(designs, weights), pools)


def without_far_limits(
    aim_of: Callable[[LatentEvent], Target], event: LatentEvent, seed: int
) -> Target:
    """`aim_of` the event, less the outputs that are far from deciding any of its designs."""
    problem, seed = event.problem, child_seed(seed, 4)

    def search(outputs: list[int]) -> tuple[Tensor, Target]:
        aim = aim_of(event.keeping(outputs))
        return aim.designs.values, aim

    guesses = problem.allowed_designs(_NUM_DESIGNS, seed).to(event.device)
    guesses = torch.cat([guesses, event.tried_designs(_NUM_DESIGNS)])
    return on_deciding_outputs(search, event, guesses, seed)


def whole_set(event: LatentEvent, pools: Sequence[Scenarios] | None, seed: int) -> Target:
    """Designs count by their volume."""
    samplers = scenario_samplers(event, child_seed(seed, 0))
    population = _population(event, samplers, pools, seed, with_sds=True)
    # Outputs with one α share the work of one.
    count = _NUM_SCENARIOS // min(2, len(event.outputs) // len(event.groups))
    designs = choose_designs(event, population, _NUM_DESIGNS)
    untested = _other_pieces(event, population, designs, child_seed(seed, 2))
    return Target(event, designs, pools or _pools(samplers, count), untested)


def _other_pieces(
    event: LatentEvent, population: DesignPopulation, designs: WeightedDesigns, seed: int
) -> Tensor | None:
    """Once a small set is in sight, a point at the design where another piece hides most easily.

    The calls for such a set crowd together, so nothing else tests the surrogate away from it.
    """
    assert designs.standings is not None
    problem, p = event.problem, torch.special.ndtr(designs.standings)
    in_sight = designs.weights @ (p * (1 - p)) < min(_OF_SET * designs.scale, _OF_BOX)
    margins = population.margins
    if not (population.levels.any() and in_sight and margins.max() >= 0):
        return None
    if not len(tried := event.tried_designs(512)):
        return None
    unit, tried = map(problem.design_box.to_unit, (population.designs, tried))
    to_calls = torch.cdist(unit, tried).amin(-1)
    to_set = torch.cdist(unit, unit[margins >= 0][:256]).amin(-1)
    # How sharply the surrogate's error must bend for a design to be as good as the best.
    bend = (margins.max() - margins) / (to_calls * to_set)
    design = population.designs[bend.where(margins < 0, torch.inf).argmin()]
    scenario = problem.scenarios(normals(1, problem.law.dim, seed)).to(design)
    return problem.points(design[None], scenario)[0]


def cheapest_design(
    event: LatentEvent, pools: Sequence[Scenarios] | None, cost: Cost, seed: int
) -> Target:
    """Designs count by what they would save against the cheapest sure one."""
    samplers = scenario_samplers(event, child_seed(seed, 0))
    tried = event.tried_designs(_NUM_DESIGNS // 2)
    # Descents find their own way into a small set. Only now and then is it climbed for them.
    if len(tried) and seed % _CLIMB_EVERY:
        if not pools:
            adapt_all(samplers, tried[-8:])
        designs = torch.cat(
            [event.problem.allowed_designs(2 * _NUM_DESIGNS, seed).to(tried), tried]
        )
        margins = deciding_margins(event, pools or _pools(samplers, 0), designs)
    else:
        population = _population(event, samplers, pools, seed, with_sds=False)
        designs, margins = population.designs, population.margins
    descent = Descent(event, pools or _pools(samplers, 256), cost, ROUGHLY)
    starts = best_starts(descent, designs, margins, 4)
    hopeful = local_optima(descent, starts, _HOPEFUL, seed, steps=20)
    hopeful = hopeful[merits(descent, hopeful, _HOPEFUL, -0.05) > SHORT][:3]
    if len(hopeful):
        if not pools:
            adapt_all(samplers, descent.box.from_unit(hopeful))
        descent = Descent(event, pools or _pools(samplers, 256), cost, ROUGHLY)
        if savers := _savers(descent, hopeful, event.device):
            return Target(event, savers, pools or _pools(samplers))
    # With no optimum in sight, the set comes first.
    return whole_set(event, pools, seed)


def _savers(descent: Descent, hopeful: Tensor, device: torch.device) -> WeightedDesigns | None:
    """Designs between each hopeful optimum and its sure neighbour, where the true one may be."""
    likely = torch.stack([descent.descend(unit, 0.0, steps=15) for unit in hopeful])
    sure = torch.stack([descent.descend(unit, _SURE, steps=10) for unit in likely])
    costs, holds = descent.relaxed_costs(sure), descent.margins(sure, _SURE).amin(-1) > -0.05
    bar = costs[holds].min() if holds.any() else costs.max()
    along = torch.linspace(0, 1, 6, dtype=torch.double)[:, None, None]
    unit = torch.cat([hopeful.lerp(likely, along), likely.lerp(sure, along[1:4])]).flatten(0, 1)
    standings = torch.cat([_HOPEFUL * (1 - along), _SURE * along[1:4]]).expand(-1, len(sure), 1)
    savings = (bar - descent.relaxed_costs(unit)).nan_to_num(0.0, 0.0, 0.0).clamp_min(0)
    if not savings.any():
        return None
    parts = descent.box.from_unit(unit), savings / len(along), standings.flatten()
    values, weights, standings = (part[savings > 0].to(device) for part in parts)
    return WeightedDesigns(values, weights, standings, abs(float(bar)))


def one_probability(event: LatentEvent, design: Tensor, seed: int) -> Target:
    """Copies of a `1 x dx` design count, whose limits are moved across the range of the doubt.

    Their α is the design's own reliability as now believed. So whether a copy is reliable asks on
    which side of some value the failure probability lies, and together they ask for its value.
    """
    own = own_scenarios(event, design, _ONE_DESIGN, child_seed(seed, 0))
    law = law_on(event, own, _ONE_DESIGN.in_doubt, child_seed(seed, 0))
    failure = float(law.draws.median().clamp(LEAST_TAIL, 1 - LEAST_TAIL))
    pool = Scenarios(own.scenarios[0], own.weights[0].cpu(), own.exact).arranged(event.device)
    standings = normals(_NUM_DESIGNS // 2, 1, child_seed(seed, 1))[:, 0].to(design)
    weights = (standings.square() / 2).softmax(0)
    designs = WeightedDesigns(design.expand(len(weights), -1), weights, standings)
    settled = float(law.interval(0.95).diff(dim=0)) < _NARROW * failure
    untested = _safe_shell(event, design, failure, child_seed(seed, 2)) if settled else None
    return Target(event.allowing(failure), designs, [pool], untested)


def _safe_shell(event: LatentEvent, design: Tensor, failure: float, seed: int) -> Tensor | None:
    """Points that look safe, so far out that failures from there on would add a tenth."""
    rays = normals(256, event.problem.law.dim, seed)
    z = -NormalDist().inv_cdf(failure / 10) * rays / rays.norm(dim=-1, keepdim=True)
    points = event.problem.points(design, event.problem.scenarios(z).to(design))
    safe = event.mean_margins(points) > 0
    return points[safe] if safe.any() else None


def _population(
    event: LatentEvent,
    samplers: Sequence[ScenarioSampler],
    pools: Sequence[Scenarios] | None,
    seed: int,
    with_sds: bool,
) -> DesignPopulation:
    each = len(pools[0].values) if pools else max(sampler.fewest for sampler in samplers)
    # A point's cost grows with the outputs and the square of the training set.
    each *= len(event.outputs) * (1 + event.outputs[0].width // 500)
    size = min(max(_FIRST_POINTS // each, 96), 1536)
    return DesignPopulation(
        event, samplers, size, child_seed(seed, 1), with_sds=with_sds, pools=pools
    )


def _pools(samplers: Sequence[ScenarioSampler], most: int = _NUM_SCENARIOS) -> list[Scenarios]:
    # With a moderate α, half as many scenarios put as many on its rarer side.
    return [s.draw(max(most // (1 + (s.event.tail >= 0.2)), s.fewest)) for s in samplers]
