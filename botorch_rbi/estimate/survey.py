"""Integrals over the design box, counted on the population of designs."""

import math
from copy import copy
from functools import cached_property
from statistics import NormalDist
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed
from botorch_rbi._utils.search import best_apart, local_search
from botorch_rbi.posterior.climb import deciding_margins, margins_at, quantile_moments
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.joint import joint_classes
from botorch_rbi.posterior.membership import MOST_SCENARIOS, Membership
from botorch_rbi.posterior.population import DesignPopulation, scenario_samplers
from botorch_rbi.posterior.scenarios import Scenarios

# The designs of the last two levels, of those between, and of the first, in a whole survey.
_FINEST, _COARSE, _FIRST = 1536, 256, 4096
# A rough survey's share of them.
_ROUGH = 0.25
# The scenarios for each design in a search, and at most in a picture.
_FEW_SCENARIOS = 1024


class Survey:
    """A population of designs with their probabilities, each computed when first needed.

    Its `smaller` and `coarse` twins share its scenarios, and a rough population. They give a small
    set's volume only roughly, but ratios of volumes fairly.

    Args:
        event: The posterior.
        seed: Fixes designs, scenarios and paths.
    """

    def __init__(self, event: LatentEvent, seed: int) -> None:
        self.event, self._seed = event, seed
        self._samplers = scenario_samplers(event, child_seed(seed, 0))
        self._membership = Membership(event, self._samplers, child_seed(seed, 1))
        self._share, self._most_scenarios = 1.0, MOST_SCENARIOS
        self._populations: dict[float, DesignPopulation] = {}

    @property
    def population(self) -> DesignPopulation:
        return self._population(self._share)

    def probability(self, designs: Tensor) -> Tensor:
        """That each of `n x dx` designs is reliable."""
        self._adapt()
        return self._membership(designs, self._most_scenarios)

    @cached_property
    def smaller(self) -> "Survey":
        """The same on a quarter of the designs."""
        return self if self._share < 1 else self._twin(_share=_ROUGH)

    @cached_property
    def coarse(self) -> "Survey":
        """The same on fewer designs and scenarios."""
        is_coarse = self._most_scenarios == _FEW_SCENARIOS
        return self if is_coarse else self._twin(_share=_ROUGH, _most_scenarios=_FEW_SCENARIOS)

    def warier(self, factor: float) -> "Survey":
        """The same if the default surrogate's errors were `factor` times as large."""
        self._population(_ROUGH)
        event = self.event.warier(factor)
        membership = Membership(event, self._samplers, child_seed(self._seed, 1))
        return self._twin(event=event, _membership=membership, _share=_ROUGH)

    def sample(self, share: float = 1.0) -> tuple[Tensor, Tensor, Tensor]:
        """The population's rows, weights and probabilities in a `share` of the survey."""
        sizes = (math.ceil(share * self._share * size) for size in (_FINEST, _COARSE, _FIRST))
        rows, weights = self.population.thinned(*sizes)
        fresh = rows[self._known[rows].isnan()]
        if len(fresh):
            self._known[fresh] = self.probability(self.population.designs[fresh]).cpu()
        return rows, weights, self._known[rows]

    def volume(self, least: float = 0.5) -> Tensor:
        """The share of the box whose designs are reliable with probability `least` or more."""
        _, weights, p = self.sample()
        return weights @ (p >= least).double()

    def volume_interval(self, confidence: float) -> tuple[Tensor, Tensor]:
        """From the sure designs to those not ruled out, widened by the error of counting them."""
        tail = (1 - confidence) / 2
        reach = -NormalDist().inv_cdf(tail)
        low = self.volume(1 - tail) * (-reach * self._counting_error(1 - tail)).exp()
        high = self.volume(tail) * (reach * self._counting_error(tail)).exp()
        return low, (high + self.sample()[1].min()).clamp_max(1)

    def expected_error(self) -> Tensor:
        """The share of the box that the best guess is expected to misclassify."""
        # A large error shows on few designs: stop at a standard error of about a tenth.
        for share in 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1:
            _, weights, p = self.sample(share)
            errors = weights * torch.minimum(p, 1 - p)
            if errors.sum() ** 2 > 80 * errors.square().sum():
                break
        return errors.sum()

    def relative_error(self) -> Tensor:
        volume = self.volume()
        return self.expected_error() / volume if volume else self.probability_of_any()

    def looks_empty(self) -> bool:
        """Whether not even the nearest design is probably reliable."""
        return bool(
            self.population.margins.max() < 0 and self.probability(self.nearest[None]) < 0.5
        )

    def probability_of_any(self) -> Tensor:
        rows, _, p = self.sample()
        designs = torch.cat([self.population.designs[rows], self.nearest[None]])
        p = torch.cat([p, self.probability(self.nearest[None]).cpu()])
        least = p.max().maximum(self._chance_of_surprise())
        if not 0 < p.max() < 1:
            return least
        unit = self.event.problem.design_box.to_unit(designs)
        best = best_apart(unit, p.log(), count=128, apart=0.02)
        classes = joint_classes(
            self.event, self.population.pools, designs[best], p[best], self._seed
        )
        return classes.any(0).double().mean().cpu().maximum(least)

    @cached_property
    def nearest(self) -> Tensor:
        """The allowed design whose deciding margin is widest, for the posterior mean."""
        population, problem = self.population, self.event.problem
        box, pools = problem.design_box, [s.draw(4 * s.fewest) for s in self._samplers]

        def margins(unit: Tensor) -> Tensor:
            designs = box.from_unit(unit)
            return deciding_margins(self.event, pools, designs).where(
                problem.allows(designs), -torch.inf
            )

        best = box.to_unit(population.designs[population.margins.argsort(descending=True)[:32]])
        radii = [(best.std(0, correction=0) + 1e-6) * 0.6**k for k in range(5)]
        unit, merits = local_search(margins, best, radii, 32, 1, child_seed(self._seed, 3))
        return box.from_unit(unit[merits.argmax()])

    def other_pools(self, seed: int, count: int = _FEW_SCENARIOS) -> list[Scenarios]:
        """Scenarios for each group that are independent of those behind `probability`."""
        self._adapt()
        return [s.reseeded(seed).draw(max(count, s.fewest)) for s in self._samplers]

    def _twin(self, **changes: Any) -> "Survey":
        twin = copy(self)
        for cached in "smaller", "coarse", "nearest", "_known":
            vars(twin).pop(cached, None)
        vars(twin).update(changes)
        return twin

    def _population(self, share: float) -> DesignPopulation:
        if share not in self._populations:
            if share != _ROUGH:
                self._adapt()
            size, seed = round(_FIRST * share), child_seed(self._seed, 2)
            self._populations[share] = DesignPopulation(
                self.event, self._samplers, size, seed, precise=share != _ROUGH
            ).on_host()
        return self._populations[share]

    def _adapt(self) -> None:
        """Rare scenarios are adapted once, to the rough population."""
        if any(sampler.is_rare for sampler in self._samplers):
            self._population(_ROUGH)

    @cached_property
    def _known(self) -> Tensor:
        return torch.full_like(self.population.weights, math.nan)

    def _chance_of_surprise(self) -> Tensor:
        """That the nearest design is reliable, if errors have heavy tails.

        An empty set rests on the extreme of the model's predictions, where it errs most.
        """
        event, design, pools = self.event, self.nearest[None], self.population.pools
        mean, sd = quantile_moments(event, margins_at(event, pools, design), pools).cpu()[:, 0]
        z = (mean / sd).clamp_max(0)
        # Student's distribution function for two degrees of freedom, below the median.
        return (1 + z / (2 + z * z).sqrt()) / 2 * (mean < 0) * event.problem.allows(design)[0]

    def _counting_error(self, least: float) -> Tensor:
        """The standard error of `volume(least)`, as a share of it."""
        rows, weights, p = self.sample()
        counted, first = weights * (p >= least), self.population.levels[rows] == 0
        # Sobol designs do better than random ones, and those with common ancestors worse.
        sobol = (counted > 0).sum().clamp_min(1) ** (-1 / self.population.designs.shape[1])
        variance = (counted.square() * torch.where(first, sobol, 2.0)).sum() + counted.max() ** 2
        return (variance / (counted.sum() ** 2 + 1e-300) + 2 * self.population.error**2).sqrt()
