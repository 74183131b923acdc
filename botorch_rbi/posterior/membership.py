"""The posterior probability that a design is reliable, on as many scenarios as it needs.

Every design starts on a few scenarios. It moves on to four times as many only while the sampling
error could change its class and is not small against the posterior's own uncertainty. What is
left of that error is part of the law, so a probability never claims more than was computed.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_rbi._utils.chunks import chunk_size, in_chunks
from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi.posterior.event import FAR, LatentEvent, Margins
from botorch_rbi.posterior.paths import failure_weights, open_scenarios
from botorch_rbi.posterior.scenarios import Scenarios, ScenarioSampler, deciding_margin, upper_rank
from botorch_rbi.posterior.sieve import Sieve, Weighted, left_open
from botorch_rbi.surrogate.success import fails

MOST_SCENARIOS = 2**16
_MOST_IN_DOUBT, _NUM_PATHS = 48, 512
# A design is clear if it keeps its class when all margins, and the sampling error, move by this
# many standard deviations.
CLEAR = 3.5
# A pool is sieved by a pilot this many times smaller, or by the largest.
_PILOT_RATIO, _LARGEST_PILOT = 16, 2048
# A design that surely fails this many times too often needs no more than a few scenarios.
_HOPELESS, _NUM_LIKELIEST = 10, 8


class Membership:
    """P(x ∈ Γ). A design's result depends on the seed, and not on the other designs."""

    def __init__(self, event: LatentEvent, samplers: Sequence[ScenarioSampler], seed: int) -> None:
        self._problem, self._device = event.problem, event.device
        by_group = [
            [_Group(member, sampler, child_seed(seed, g)) for member in group.members]
            for g, (group, sampler) in enumerate(zip(event.groups, samplers, strict=True))
        ]
        self._members = list(zip(*by_group, strict=True))

    @torch.no_grad()
    def __call__(self, designs: Tensor, most_scenarios: int = MOST_SCENARIOS) -> Tensor:
        """The probabilities of `n x dx` designs, on at most about `most_scenarios` each."""
        designs, repeats = designs.unique(dim=0, return_inverse=True)
        allowed = self._problem.allows(designs.cpu()).double().to(self._device)
        designs, total = designs.to(self._device), torch.zeros_like(allowed)
        for groups in self._members:
            holds, runs = allowed.clone(), torch.ones_like(allowed)
            for group in groups:
                rows = (holds > 0).nonzero()[:, 0]
                of_group = group(designs[rows], most_scenarios)
                holds[rows] *= of_group[0]
                runs[rows] = torch.minimum(runs[rows], of_group[1])
            # All doubt about where the simulator fails is taken to resolve in one direction.
            total += torch.minimum(holds, runs)
        return (total / len(self._members))[repeats]


class _Group:
    def __init__(self, event: LatentEvent, sampler: ScenarioSampler, seed: int) -> None:
        self.event, self._sampler = event, sampler
        self._sieves: dict[int, Sieve] = {}
        count = len(self.event.outputs)
        white = normals(_NUM_PATHS, 1 + count * (1 + _MOST_IN_DOUBT), seed).to(self.event.device)
        self._white_error = white[:, 0]
        self._white = white[:, 1:].T.reshape(-1, count, _NUM_PATHS).transpose(0, 1)

    def __call__(self, designs: Tensor, most_scenarios: int) -> Tensor:
        """`2 x n` probabilities: that the group reaches its α, and that the simulator lets it."""
        result = designs.new_zeros(2, len(designs))
        waiting, count = (~self._hopeless(designs)).nonzero()[:, 0], self._sampler.fewest
        while len(waiting):
            margins_each = len(self._sampler.draw(count).values) * len(self.event.limits)
            again = []
            for rows in waiting.split(chunk_size(margins_each, designs.device)):
                result[:, rows], more = self._on_pool(
                    designs[rows], count, may_refine=4 * count <= most_scenarios
                )
                again.append(rows[more])
            waiting, count = torch.cat(again), 4 * count
        return result

    def _hopeless(self, designs: Tensor) -> Tensor:
        """Where failure must be rare, the few likeliest scenarios rule most designs out."""
        event, pool = self.event, self._sampler.draw(self._sampler.fewest)
        weights, likeliest = pool.weights.topk(min(_NUM_LIKELIEST, len(pool.weights)))
        if not len(designs) or weights.sum() < 2 * _HOPELESS * event.allowed:
            return designs.new_zeros(len(designs), dtype=torch.bool)

        def failing(part: Tensor) -> Tensor:
            points = event.problem.points(part, pool.values[likeliest])
            return (event.modelled_margins(points, exact=False).worst(CLEAR) < 0).double() @ weights

        return in_chunks(failing, designs) > _HOPELESS * event.allowed

    def _on_pool(self, designs: Tensor, count: int, may_refine: bool) -> tuple[Tensor, Tensor]:
        """The `2 x n` probabilities on `count` scenarios, and which designs need more."""
        event, allowed, pool = self.event, self.event.allowed, self._sampler.draw(count)
        runs = event.success(event.problem.points(designs, pool.values)) if event.success else None
        seen, error = self.evaluate(designs, count, None if runs is None else fails(runs))
        failure = event.failure_probability(seen.margins)
        mean = seen.total(failure)
        # The spread of τ is at most twice this, which it reaches if all scenarios move together.
        spread = seen.total((failure * (1 - failure)).sqrt()) / 2
        unclear = (mean - allowed).abs() < 2.5 * error + spread
        again = unclear & (error > spread / 2) & may_refine

        at_worst, at_best = (seen.total(seen.margins.worst(k) < 0) for k in (-CLEAR, CLEAR))
        surely = at_worst + CLEAR * error <= allowed
        doubtful = ~surely & (at_best - CLEAR * error <= allowed)
        result = torch.stack([surely.double(), torch.ones_like(mean)])
        needs_paths = (~again & doubtful).nonzero()[:, 0]
        size = chunk_size(_MOST_IN_DOUBT * _NUM_PATHS, designs.device, scale=2)
        for rows in needs_paths.split(size) if len(needs_paths) else ():
            in_doubt = open_scenarios(event, *seen.of(rows), _MOST_IN_DOUBT, 1e-5, 0.5)
            failed = failure_weights(event, in_doubt, self._white)
            failed += error[rows, None] * self._white_error
            result[0, rows] = (failed <= allowed).double().mean(-1)
        if runs is not None:
            rows = (~again & (result[0] > 0)).nonzero()[:, 0]
            result[1, rows] = deciding_margin(runs[rows], pool.weights, allowed)
        return result, again

    def evaluate(
        self, designs: Tensor, count: int, crashes: Tensor | None
    ) -> tuple[Weighted, Tensor]:
        """Points that stand for `count` scenarios of each design, and their sampling error.

        `crashes` marks the `nx x count` scenarios at which the simulator fails.
        """
        event, sampler = self.event, self._sampler
        pool = sampler.draw(count)
        size = max(sampler.fewest, min(count // _PILOT_RATIO, _LARGEST_PILOT))
        pilot = pool if pool.exact else sampler.draw(size)
        points = event.problem.points(designs, pilot.values)
        margins = event.modelled_margins(points, exact=pilot is not pool)
        error = self._sampling_error(margins, pilot, count)
        if pilot is pool:
            if crashes is not None:
                margins.mean.masked_fill_(crashes, -FAR)
            return Weighted(points, margins, pool.weights.expand(len(designs), -1)), error
        if count not in self._sieves:
            self._sieves[count] = Sieve(pilot.values, pool.values)
        violated, passes = self._sieves[count](margins)
        if crashes is not None:
            violated |= crashes
        return left_open(event, designs, pool, violated, passes), error

    def _sampling_error(self, margins: Margins, pilot: Scenarios, count: int) -> Tensor:
        """The standard error of `count` scenarios' failure weight, for a design on the boundary."""
        if pilot.exact:
            return margins.mean.new_zeros(margins.mean.shape[1])
        allowed = self.event.allowed
        order, rank = upper_rank(margins.worst(), pilot.weights, allowed)
        squares = pilot.weights.square()[order] * (len(pilot.weights) / count)
        through = squares.cumsum(-1).gather(-1, rank)[:, 0]
        onward = squares.flip(-1).cumsum(-1).flip(-1).gather(-1, rank)[:, 0]
        independent = ((1 - allowed) ** 2 * through + allowed**2 * onward).sqrt()
        # Sobol points do better on a region with a smooth boundary, the more so in few dimensions.
        return independent * min(1.0, 1.2 * math.pow(count, -1 / (2 * self._sampler.dim)))
