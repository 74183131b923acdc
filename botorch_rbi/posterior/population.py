"""The one weighted population of designs, on which every integral over the design box is taken.

A design is reliable when its deciding margin Q is not negative. Subset simulation climbs Q until a
tenth of a level is reliable, so the population is dense in the set and on its rim however small
they are, and sparse elsewhere. If no design is reliable, it ends at those that come nearest.

A narrow piece of the set can die out on the way, beside a broader one. Where the model's own data
show such a piece, a box around it is climbed apart.
"""

from collections.abc import Callable, Sequence
from copy import copy

import torch
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed, uniforms
from botorch_rbi._utils.subset import Strata
from botorch_rbi.posterior.climb import FORBIDDEN, Climb, deciding_margins
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.scenarios import Scenarios, ScenarioSampler

_NUM_TO_ADAPT, _CHECK_RATIO, _MOST_PIECES = 96, 8, 4


def scenario_samplers(event: LatentEvent, seed: int) -> list[ScenarioSampler]:
    """One for each group of limits."""
    return [ScenarioSampler(group, child_seed(seed, g)) for g, group in enumerate(event.groups)]


def adapt_all(samplers: Sequence[ScenarioSampler], designs: Tensor) -> None:
    """Centres each group's rare scenarios where these designs fail."""
    for sampler in samplers:
        sampler.adapt(designs)


class DesignPopulation:
    """Allowed designs, with the share of the design box that each stands for.

    Args:
        event: The posterior.
        samplers: One for each group of limits. Rare scenarios are adapted to the designs.
        size: The number of designs at the first level.
        seed: Seeds the designs.
        precise: Whether volumes matter too, and not only where the designs lie. The samplers must
            then be adapted already.
        with_sds: Whether to find `sds`.
        pools: Scenarios for each group, in place of the samplers'.

    Attributes:
        uniform: The `n x dx` numbers that `design_box.from_uniform` turns into `designs`.
        weights: Their shares of the design box.
        margins: Their rough Q, from the few scenarios in `pools`.
        sds: Its standard deviations, if asked for.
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
        with_sds: bool = False,
        pools: Sequence[Scenarios] | None = None,
    ) -> None:
        self._event, box = event, event.problem.design_box
        if not precise:
            self._adapt(
                samplers, box.from_uniform(uniforms(_NUM_TO_ADAPT, len(box), seed).to(event.device))
            )
        self.pools = pools or [s.draw(s.fewest) for s in samplers]
        finer = pools or [s.draw(s.fewest * _CHECK_RATIO ** (1 + precise)) for s in samplers]

        def climbed(ends: Tensor) -> Strata:
            return Climb(event, self.pools, finer, with_sds, ends).run(
                min(size, 1024), seed, precise
            )

        whole = torch.stack([torch.zeros(len(box)), torch.ones(len(box))]).double().to(event.device)
        climb = Climb(event, self.pools, finer, with_sds, whole)
        found = climb.run(size, seed, precise)
        if found.levels.any():
            found = self._with_lost_pieces(found, climb.offset, climbed)
        allowed = found.values[:, 0] > FORBIDDEN
        # One design always stays, if with no weight, so that shapes need no special case.
        kept = allowed.index_fill(0, found.values[:, 0].argmax(), True).nonzero()[:, 0]
        # The first level keeps its Sobol order. In the others, copies of one design must part.
        lots = (
            uniforms(len(kept), 1, child_seed(seed, 2))[:, 0].to(event.device)
            * found.levels[kept].sign()
        )
        kept = kept[(found.levels[kept] + lots).argsort(stable=True)]
        self.uniform, self.levels = found.particles[kept], found.levels[kept]
        self.error = found.error
        self.designs, self.weights = box.from_uniform(self.uniform), (found.weights * allowed)[kept]
        self.margins, self.sds = found.values[kept].T
        if self.levels.any() and not precise:
            self._adapt(samplers, self.designs[self.levels == self.levels.max()])

    def on_host(self) -> "DesignPopulation":
        """The same with its tensors on the CPU, where searches and users' functions run."""
        twin = copy(self)
        vars(twin).update({k: v.cpu() for k, v in vars(self).items() if isinstance(v, Tensor)})
        return twin

    def thinned(self, finest: int, coarse: int, first: int | None = None) -> tuple[Tensor, Tensor]:
        """The rows of a smaller population, and their weights.

        It has up to `first` designs of the first level, `finest` of each of the last two, and
        `coarse` of each level between.
        """
        counts = self.levels.bincount()
        most = torch.full_like(counts, coarse)
        most[-2:], most[0] = finest, first or counts[0]
        place = torch.arange(len(self.levels)).to(counts) - (counts.cumsum(0) - counts)[self.levels]
        rows = (place < most[self.levels]).nonzero()[:, 0]
        return rows, (self.weights * (counts / most).clamp_min(1)[self.levels])[rows]

    def _adapt(self, samplers: Sequence[ScenarioSampler], designs: Tensor) -> None:
        if any(sampler.is_rare for sampler in samplers):
            designs = designs[self._event.problem.allows(designs)]
            adapt_all(samplers, designs[:: max(1, len(designs) // _NUM_TO_ADAPT) | 1])

    def _with_lost_pieces(
        self, found: Strata, offset: float, climbed: Callable[[Tensor], Strata]
    ) -> Strata:
        """Adds the surroundings of tried designs that belong in the last level, yet lie far off."""
        problem, last = self._event.problem, found.levels.max()
        box, least = problem.design_box, found.values[found.levels == last, 0].min()
        tried = self._event.tried_designs(512)
        margins = deciding_margins(self._event, self.pools, tried) + offset
        anchors = box.to_unit(
            tried[margins.argsort(descending=True)[: int((margins >= least).sum())]]
        )
        continuous = ~box.discrete.to(tried.device)
        top = found.particles[found.levels == last][:, continuous]
        if not len(anchors) or not continuous.any():
            return found
        spacing = torch.cdist(top[:256], top[:256], p=torch.inf).where(
            torch.eye(len(top[:256])).to(top) == 0, 1
        )
        for _ in range(_MOST_PIECES):
            gaps = torch.cdist(anchors[:, continuous], top, p=torch.inf).amin(-1)
            far = gaps > 3 * spacing.amin(-1).quantile(0.95)
            if not far.any():
                break
            anchor, gap = anchors[far][0], gaps[far][0]
            top = torch.cat([top, anchor[None, continuous]])
            for share in 1 / 2, 1 / 8, 1 / 32:
                reach = torch.where(continuous, share * gap, 1.0)
                ends = torch.stack([anchor - reach, anchor + reach]).clamp(0, 1)
                piece = climbed(ends)
                if piece.values[:, 0].max() >= least:
                    top = torch.cat(
                        [top, piece.particles[piece.values[:, 0] >= least][:, continuous]]
                    )
                    found = _replaced(found, piece, ends)
                    break
        return found


def _replaced(found: Strata, piece: Strata, ends: Tensor) -> Strata:
    """`found`, with `piece` in place of all that lies within `ends`."""
    outside = ((found.particles < ends[0]) | (found.particles > ends[1])).any(-1)
    # Each design joins the level whose Q it shares.
    floors = ends.new_full((int(found.levels.max()) + 1,), torch.inf)
    floors = floors.scatter_reduce(0, found.levels, found.values[:, 0], "amin").cummax(0).values
    levels = (torch.bucketize(piece.values[:, 0].contiguous(), floors, right=True) - 1).clamp_min(1)
    parts = zip(found[:4], (*piece[:3], levels), strict=True)
    particles, values, weights, levels = (torch.cat([old[outside], new]) for old, new in parts)
    return Strata(particles, values, weights, levels, max(found.error, piece.error))
