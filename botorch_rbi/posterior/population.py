"""The one weighted population of designs, on which every integral over the design box is taken.

A design is reliable when its deciding margin Q, the (1 - α)-quantile of its margins, is not
negative. Subset simulation climbs the posterior mean's Q until a tenth of a level is reliable, so
the population is dense in the set and on its rim however small they are, and sparse elsewhere. If
no design is reliable, it ends at those that come nearest.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.special import ndtr

from botorch_rbi._utils.sampling import child_seed, normals, uniforms
from botorch_rbi._utils.subset import subset_simulation
from botorch_rbi.posterior.event import FAR, LatentEvent
from botorch_rbi.posterior.scenarios import Scenarios, ScenarioSampler, deciding_margin, upper_rank

_RELIABLE_SHARE = 0.1
# The levels run on few scenarios. So many designs on so many more show how far that misleads.
_NUM_CHECKED, _CHECK_RATIO = 5, 16
_NUM_TO_ADAPT, _NUM_TO_PRUNE = 96, 32


def scenario_samplers(event: LatentEvent, seed: int) -> list[ScenarioSampler]:
    """One for each group of limits."""
    return [ScenarioSampler(group, child_seed(seed, g)) for g, group in enumerate(event.groups)]


def deciding_margins(event: LatentEvent, pools: Sequence[Scenarios], designs: Tensor) -> Tensor:
    """The posterior mean's Q of `n x dx` designs, with one pool of scenarios for each group."""
    quantiles = [
        deciding_margin(
            group.mean_margins(event.problem.points(designs.to(event.device), pool.values)),
            pool.weights,
            group.allowed,
        )
        for group, pool in zip(event.groups, pools, strict=True)
    ]
    return torch.stack(quantiles).amin(0).to(designs)


class DesignPopulation:
    """Allowed designs, with the share of the design box that each stands for.

    Args:
        event: The posterior.
        samplers: One for each group of limits. Rare scenarios are adapted to the designs.
        size: The number of designs at the first level.
        seed: Seeds the designs.
        precise: Whether volumes matter too, and not only where the designs lie.
        pools: Scenarios for each group, in place of the samplers'.

    Attributes:
        uniform: The `n x dx` numbers that `design_box.from_uniform` turns into `designs`.
        weights: Their shares of the design box.
        margins: Their rough Q.
        offset: What the few scenarios in `pools` take off Q. `margins` have it added.
        levels: The level that each belongs to. Any first few of a level are a fair sample.
        error: The relative standard error of the last level's volume.
    """

    @torch.no_grad()
    def __init__(
        self,
        event: LatentEvent,
        samplers: Sequence[ScenarioSampler],
        size: int,
        seed: int,
        precise: bool = False,
        pools: Sequence[Scenarios] | None = None,
    ) -> None:
        self._event, self._box = event, event.problem.design_box
        start = normals(size, len(self._box), child_seed(seed, 0))
        self._adapt(samplers, self._box.from_uniform(ndtr(start)))
        self.pools = pools or [s.draw(s.fewest) for s in samplers]
        self._finer = pools or [s.draw(s.fewest * _CHECK_RATIO) for s in samplers]
        self._pruned = self.pools
        self.offset, self._ranges = 0.0, list[float]()
        later = 1024 if precise else 256
        found = subset_simulation(
            self._score, start, self._reached, later, child_seed(seed, 1), precise
        )
        allowed = found.values[:, 0] > -1.5 * FAR
        # One design always stays, if with no weight, so that shapes need no special case.
        kept = allowed.index_fill(0, found.values[:, 0].argmax(), True).nonzero()[:, 0]
        # The first level keeps its Sobol order. In the others, copies of one design must part.
        lots = uniforms(len(kept), 1, child_seed(seed, 2))[:, 0] * found.levels[kept].sign()
        kept = kept[(found.levels[kept] + lots).argsort(stable=True)]
        self.uniform, self.levels = ndtr(found.particles[kept]), found.levels[kept]
        self.designs, self.weights = (
            self._box.from_uniform(self.uniform),
            (found.weights * allowed)[kept],
        )
        self.margins, self.error = found.values[kept, 0] + self.offset, found.error
        if self.levels.any():
            self._adapt(samplers, self.designs[self.levels == self.levels.max()])

    def thinned(self, finest: int, coarse: int, first: int | None = None) -> tuple[Tensor, Tensor]:
        """The rows of a smaller population, and their weights.

        It has up to `first` designs of the first level, `finest` of each of the last two, and
        `coarse` of each level between.
        """
        counts = self.levels.bincount()
        most = torch.full_like(counts, coarse)
        most[-2:], most[0] = finest, first or counts[0]
        place = torch.arange(len(self.levels)) - (counts.cumsum(0) - counts)[self.levels]
        rows = (place < most[self.levels]).nonzero()[:, 0]
        return rows, (self.weights * (counts / most).clamp_min(1)[self.levels])[rows]

    def _adapt(self, samplers: Sequence[ScenarioSampler], designs: Tensor) -> None:
        if any(sampler.is_rare for sampler in samplers):
            designs = designs[self._event.problem.allows(designs)]
            for sampler in samplers:
                sampler.adapt(designs[:: max(1, len(designs) // _NUM_TO_ADAPT) | 1])

    def _score(self, particles: Tensor) -> Tensor:
        """Q; and below all of those, how near a forbidden design is to being allowed."""
        designs, repeats = self._box.from_uniform(ndtr(particles)).unique(
            dim=0, return_inverse=True
        )
        slack = self._event.problem.slack(designs).nan_to_num(-1e300, 1e300, -1e300)
        scores, allowed = -2 * FAR + slack.asinh(), slack >= 0
        margins = deciding_margins(self._event, self._pruned, designs[allowed])
        scores[allowed] = margins.clamp(-FAR, FAR)
        return scores[repeats, None]

    def _reached(self, particles: Tensor, values: Tensor) -> bool:
        scores = values[:, 0]
        high = float(scores.quantile(1 - _RELIABLE_SHARE, interpolation="lower"))
        if high < -FAR / 2:
            return False
        designs, best = self._box.from_uniform(ndtr(particles)), float(scores.max())
        self._ranges.append(best - float(scores.median()))
        if high + self.offset + 4 * self._ranges[-1] >= 0:
            checked = (scores - min(high, 0.0)).abs().argsort()[:_NUM_CHECKED]
            gaps = deciding_margins(self._event, self._finer, designs[checked]) - scores[checked]
            self.offset = float(gaps.where(gaps.abs() < FAR / 2, 0.0).median())
        # A climb whose steps keep shrinking, and are tiny against what is missing, has converged.
        latest = self._ranges[-3:]
        converged = len(latest) == 3 and latest == sorted(latest, reverse=True)
        if high + self.offset >= 0 or (converged and 30 * latest[-1] < -best - self.offset):
            return True
        ahead = designs[scores >= scores.median().clamp_min(-FAR / 2)]
        ahead = ahead[:: max(1, len(ahead) // _NUM_TO_PRUNE) | 1].to(self._event.device)
        self._pruned = [
            _pruned(*pair, ahead) for pair in zip(self._event.groups, self.pools, strict=True)
        ]
        return False


def _pruned(group: LatentEvent, pool: Scenarios, designs: Tensor) -> Scenarios:
    """Fewer scenarios that give the same Q near `designs`, which is most of a level's saving.

    Those that are always clearly better than the deciding one go, and those that are always clearly
    worse merge.
    """
    margins = group.mean_margins(group.problem.points(designs, pool.values))
    order, rank = upper_rank(margins, pool.weights, group.allowed)
    place = order.argsort(dim=-1) - rank
    better, worse = (place > 1).all(0), (place < -1).all(0)
    kept, weights = ~(better | worse), pool.weights.clone()
    if worse.any():
        worst = torch.where(worse, place.amax(0), len(worse)).argmin()
        kept[worst], weights[worst] = True, weights[worse].sum()
    return Scenarios(pool.values[kept], weights[kept], pool.exact)
