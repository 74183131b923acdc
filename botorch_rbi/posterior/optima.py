"""The local optima of a cost among the designs that a posterior holds reliable."""

import torch
from torch import Tensor

from botorch_rbi._utils.search import best_apart, local_search
from botorch_rbi.posterior.descent import Descent
from botorch_rbi.posterior.population import DesignPopulation

# Optima closer than this in the unit cube are the same one.
SAME_OPTIMUM = 0.03
# The merit of a design that falls short is below this, and that of any other above.
SHORT = -1e3
_NEARLY = 1e-3


def merits(descent: Descent, unit: Tensor, doubt: float, offset: float = 0.0) -> Tensor:
    """Ranks `n x dx` designs: the reliable ones by cost, and below them the rest by margin."""
    unit = descent.box.to_unit(descent.box.from_unit(unit))
    costs, margins = descent.costs(unit), descent.margins(unit, doubt).amin(-1) - offset
    # This is increasing, and precise for costs of any size.
    ranked = -costs.sign() * (costs.abs().log() + 750).clamp_min(0) / 2
    return torch.where(
        costs.isinf(), -torch.inf, torch.where(margins >= 0, ranked, SHORT + margins)
    )


def starting_points(descent: Descent, population: DesignPopulation, count: int) -> Tensor:
    """The `best_starts` in a population."""
    rows, _ = population.thinned(finest=512, coarse=64)
    return best_starts(descent, population.designs[rows], population.margins[rows], count)


def best_starts(descent: Descent, designs: Tensor, margins: Tensor, count: int) -> Tensor:
    """The cheapest designs that look reliable, and those cheaper ones that come nearest."""
    unit, margins = descent.box.to_unit(designs).cpu(), margins.cpu()
    costs = descent.costs(unit)
    reliable = torch.where(margins >= 0, costs, torch.inf)
    cheaper = torch.where(costs < reliable.min(), margins, -torch.inf)
    apart = 0.25 * (unit[margins >= 0].std(0) * 12**0.5 if (margins >= 0).sum() > 8 else 1.0)
    chosen = best_apart(unit, -reliable, count // 2, apart)
    return unit[chosen + best_apart(unit, cheaper, count - len(chosen), 0.25)]


def local_optima(
    descent: Descent, starts: Tensor, doubt: float, seed: int, offset: float = 0.0, steps: int = 40
) -> Tensor:
    """The distinct designs that descents from `starts` end at, best first."""
    if not len(starts):
        return starts
    unit = torch.stack([descent.descend(start, doubt, offset, steps=steps) for start in starts])
    if descent.discrete.any():
        distinct = best_apart(unit, torch.zeros(len(unit)), len(unit), SAME_OPTIMUM)
        unit = torch.stack(
            [descent.on_levels(relaxed, doubt, offset) for relaxed in unit[distinct]]
        )
    # A descent may end a hair short, which the caller's own check allows for.
    offset -= 0.0 if descent.discrete.all() else _NEARLY
    unit = torch.cat([unit, starts])
    values = merits(descent, unit, doubt, offset)
    # Levels, and walls of infinite cost, are edges that a descent cannot follow.
    if descent.discrete.any() or descent.met_a_wall:
        radii = [0.3 * 0.7**k for k in range(14)]
        unit, values = local_search(
            lambda u: merits(descent, u, doubt, offset), unit, radii, 48, 2, seed
        )
    best = unit[best_apart(unit, values, len(starts), SAME_OPTIMUM)]
    return descent.box.to_unit(descent.box.from_unit(best))


def least_cost(descent: Descent, starts: Tensor, doubt: float, seed: int) -> float:
    """The cost of the best optimum, or infinity if its margins are negative."""
    # A start that was found with less doubt would pass for an optimum that is only a hair short.
    starts = (
        torch.stack([descent.descend(start, doubt) for start in starts]) if len(starts) else starts
    )
    best = local_optima(descent, starts, doubt, seed, steps=4)[:1]
    holds = len(best) and merits(descent, best, doubt, -_NEARLY) > SHORT
    return float(descent.costs(best)) if holds else float("inf")
