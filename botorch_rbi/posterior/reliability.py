"""The posterior law of τ(x), on as many scenarios as each design needs.

Every design starts on a few scenarios. It moves on to four times as many only while the sampling
error could change its class and is not small against the posterior's own uncertainty. What is
left of that error is part of the law, so a probability never claims more than was computed.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.chunks import chunk_size
from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi.posterior.event import FAR, LatentEvent, Margins
from botorch_rbi.posterior.paths import open_scenarios, path_factor, path_margins
from botorch_rbi.posterior.scenarios import Scenarios, ScenarioSampler, deciding_margin, upper_rank
from botorch_rbi.posterior.sieve import Sieve, Weighted, left_open
from botorch_rbi.surrogate.success import fails

_MOST_IN_DOUBT, _NUM_PATHS = 48, 512
# A design is clear if it keeps its class when all margins, and the sampling error, move by this
# many standard deviations.
_CLEAR = 3.5
# A pool is sieved by a pilot this many times smaller.
_PILOT_RATIO = 16


class Summary(NamedTuple):
    """For each design, P(τ ≥ α), the mean of τ and, if asked for, two of its quantiles."""

    probability: Tensor
    mean: Tensor
    low: Tensor
    high: Tensor


class ReliabilityPosterior:
    """Summarises τ(x). A design's result depends on the seed, and not on the other designs."""

    most_scenarios = 2**16

    def __init__(self, event: LatentEvent, seed: int) -> None:
        self._event = event
        self._sampler = ScenarioSampler(event, child_seed(seed, 0))
        self._pools: dict[int, Scenarios] = {}
        self._sieves: dict[int, Sieve] = {}
        white = normals(
            _NUM_PATHS, 1 + len(event.outputs) * (1 + _MOST_IN_DOUBT), child_seed(seed, 1)
        )
        self._white_error = white[:, 0].to(event.device)
        self._white = white[:, 1:].T.reshape(1 + _MOST_IN_DOUBT, -1, _NUM_PATHS).to(event.device)

    @torch.no_grad()
    def summarise(self, designs: Tensor, fewest: int = 0, coverage: float | None = None) -> Summary:
        """The summary of `n x dx` designs, on at least `fewest` scenarios.

        With `coverage`, the quantiles bound a central interval of that probability.
        """
        designs = designs.to(self._event.device)
        result = designs.new_zeros(4, len(designs))
        waiting = torch.arange(len(designs), device=designs.device)
        count = self._sampler.fewest
        while count < fewest:
            count *= 4
        while len(waiting):
            again = torch.zeros_like(waiting, dtype=torch.bool)
            margins_each = len(self._pool(count).values) * len(self._event.limits)
            size = chunk_size(margins_each, designs.device)
            for start in range(0, len(waiting), size):
                rows = waiting[start : start + size]
                result[:, rows], again[start : start + size] = self._on_pool(
                    designs[rows], count, coverage
                )
            waiting, count = waiting[again], 4 * count
        return Summary(*result)

    def _pool(self, count: int) -> Scenarios:
        if count not in self._pools:
            self._pools[count] = self._sampler.draw(count)
        return self._pools[count]

    def _on_pool(
        self, designs: Tensor, count: int, coverage: float | None
    ) -> tuple[Tensor, Tensor]:
        """The `4 x n` summary on `count` scenarios, and which designs need more."""
        event, problem, pool = self._event, self._event.problem, self._pool(count)
        allowed = problem.allowed_failure
        runs = event.success(problem.points(designs, pool.values)) if event.success else None
        seen, error = self._evaluate(designs, count, None if runs is None else fails(runs))
        failure = event.failure_probability(seen.margins)
        mean = seen.total(failure)
        # The spread of τ is at most twice this, which it reaches if all scenarios move together.
        spread = seen.total((failure * (1 - failure)).sqrt()) / 2
        unclear = (mean - allowed).abs() < 2.5 * error + spread
        again = unclear & (error > spread / 2) & (4 * count <= self.most_scenarios)

        at_worst, at_best = (seen.total(seen.margins.worst(k) < 0) for k in (-_CLEAR, _CLEAR))
        surely = at_worst + _CLEAR * error <= allowed
        doubtful = ~surely & (at_best - _CLEAR * error <= allowed)
        summary = torch.stack([surely.double(), 1 - mean, 1 - mean, 1 - mean])
        needs_paths = (~again & (doubtful | (coverage is not None))).nonzero()[:, 0]
        size = chunk_size(_MOST_IN_DOUBT * _NUM_PATHS, designs.device, scale=2)
        for rows in needs_paths.split(size) if len(needs_paths) else ():
            failed = self._failure_weights(seen.of(rows)) + error[rows, None] * self._white_error
            summary[0, rows] = (failed <= allowed).double().mean(-1)
            if coverage is not None:
                levels = failed.new_tensor([1 + coverage, 1 - coverage]) / 2
                summary[2:, rows] = 1 - failed.quantile(levels, dim=-1)
        if runs is not None:
            # All doubt about where the simulator fails is taken to resolve in one direction.
            rows = (~again & (summary[0] > 0)).nonzero()[:, 0]
            chance = deciding_margin(runs[rows], pool.weights, allowed)
            summary[0, rows] = torch.minimum(summary[0, rows], chance)
        return summary.clamp(0, 1), again

    def _evaluate(
        self, designs: Tensor, count: int, crashes: Tensor | None
    ) -> tuple[Weighted, Tensor]:
        """Points that stand for `count` scenarios of each design, and their sampling error.

        `crashes` marks the `nx x count` scenarios at which the simulator fails.
        """
        event, pool = self._event, self._pool(count)
        pilot = pool if pool.exact else self._pool(max(self._sampler.fewest, count // _PILOT_RATIO))
        points = event.problem.points(designs, pilot.values)
        margins = event.cautious_margins(points, exact=pilot is not pool)
        error = self._sampling_error(margins, pilot, count)
        if pilot is pool:
            if crashes is not None:
                margins.mean.masked_fill_(crashes, -FAR)
            return Weighted(points, margins, pool.weights.expand(len(designs), -1)), error
        if count not in self._sieves:
            self._sieves[count] = Sieve(pilot.values, pool.values)
        failed, passes = self._sieves[count](margins)
        if crashes is not None:
            failed |= crashes
        return left_open(event, designs, pool, failed, ~(failed | passes)), error

    def _sampling_error(self, margins: Margins, pilot: Scenarios, count: int) -> Tensor:
        """The standard error of `count` scenarios' failure weight, for a design on the boundary."""
        if pilot.exact:
            return margins.mean.new_zeros(margins.mean.shape[1])
        allowed = self._event.problem.allowed_failure
        order, rank = upper_rank(margins.worst(), pilot.weights, allowed)
        squares = pilot.weights.square()[order] * (len(pilot.weights) / count)
        through = squares.cumsum(-1).gather(-1, rank)[:, 0]
        onward = squares.flip(-1).cumsum(-1).flip(-1).gather(-1, rank)[:, 0]
        independent = ((1 - allowed) ** 2 * through + allowed**2 * onward).sqrt()
        # Sobol points do better on a region with a smooth boundary, the more so in few dimensions.
        return independent * min(1.0, 1.2 * math.pow(count, -1 / (2 * self._sampler.dim)))

    def _failure_weights(self, seen: Weighted) -> Tensor:
        """The `n x paths` weights of the scenarios that violate the event."""
        event = self._event
        in_doubt = open_scenarios(event, *seen, _MOST_IN_DOUBT, 1e-5, 0.5)
        residuals = []
        for output, white in zip(event.outputs, self._white.unbind(1), strict=True):
            sites = output.sites(in_doubt.points)
            shared = output.shared_error * sites.variance.sqrt()[..., None]
            factor = torch.cat([shared, path_factor(output, sites)], dim=-1)
            residuals.append(factor @ white[: factor.shape[-1]])
        failed = path_margins(event, in_doubt.margins, residuals).amin(0) < 0
        return in_doubt.settled[:, None] + (in_doubt.weights[:, None] @ failed.double())[:, 0]
