"""The first stage of `calibrate`: finding every region where the model fits."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from botorch_rbi._utils.chunks import in_chunks
from botorch_rbi.calibration.distances import AlongAxes
from botorch_rbi.calibration.draws import Draws, even_draws
from botorch_rbi.calibration.likelihood import plain_likelihood
from botorch_rbi.calibration.modes import MIN_POPULATIONS, Found, Mode, gather_modes
from botorch_rbi.calibration.population import prior_population
from botorch_rbi.calibration.rounding import Rounding
from botorch_rbi.calibration.run import Run

# The longer a population's way, the likelier it loses a mode. For so many sweeps there is one more.
SWEEPS_PER_POPULATION = 7

Rough = Callable[[Tensor], Tensor]


class Search:
    """A rough likelihood, cheap and on the wide side, and the populations that follow it.

    Attributes:
        scores: Where the latest population ended. At first, draws from the priors.
        failure: Why it stalled, if it did.
    """

    def __init__(self, run: Run, size: int) -> None:
        self.run, self.size, count = run, size, run.num_simulations
        self.scores = run.prior_scores(size)
        self.failure: str | None = None
        complete = run.observed[~run.observed.isnan().any(-1)]
        mostly_complete = len(complete) >= max(3, len(run.observed) / 2)
        self._comparable = len(run.data.distinct) == 1 and mostly_complete
        self._complete = complete
        # It need not be precise, so it makes do with a part of the rows.
        self.draws: Draws
        if self._comparable:
            rows = max(count // 8, min(count, 128))
            self.draws = even_draws(run.model.uniforms(rows, run.next_seed()))
        else:
            self.draws = run.draws(max(count // 4, min(count, 32)))

    def modes(self, least: int = MIN_POPULATIONS) -> list[Mode]:
        """The modes that `least` populations or more find. Empty if the first one stalls."""

        def needed(started: int) -> float:
            sweeps = (self.run.num_parameter_sets - before) / (started * (self.size // 2))
            return max(least, sweeps / SWEEPS_PER_POPULATION)

        rough, before = self._rough(), self.run.num_parameter_sets
        return gather_modes((self._explore(rough) for _ in itertools.count()), needed)

    def _explore(self, rough: Rough) -> Found | None:
        def likelihood(scores: Tensor) -> Tensor:
            values = run.evaluate(scores, rough, self.draws)
            return torch.stack([torch.zeros_like(values), values], dim=-1)

        run = self.run
        draw = partial(run.prior_scores, self.size // 2)
        population = prior_population(draw, likelihood, run.generator)
        population.temper(likelihood, memory=0.5)
        self.scores, self.failure = population.scores, population.failure
        return None if self.failure else Found(self.scores, population.values[:, 1])

    def _rough(self) -> Rough:
        return self._by_distance() if self._comparable else self._by_marginals()

    def _by_distance(self) -> Rough:
        distance, rounding = AlongAxes(self._complete, quick=True), Rounding(self._complete)
        # 8 n_eff d is about χ², so this weight gives half of the log-likelihood.
        weight = 2 / (1 / len(self._complete) + 1 / self.draws.weights.numel())
        return lambda simulated: -weight * in_chunks(distance, rounding(simulated))

    def _by_marginals(self) -> Rough:
        """Rows taken under different conditions, or with gaps, form no sample to compare with."""
        run, parts = self.run, []
        simulated = run.simulations(run.prior_scores(self.size), self.draws)
        simulated = simulated[~simulated[:, 0, 0, 0].isnan()][:32]
        if not len(simulated):
            return lambda simulated: simulated[:, 0, 0] * torch.nan
        for j in range(run.model.num_outputs):
            data, column = run.data.column(j), simulated[:, :, j, None]
            plain = plain_likelihood(data, column, torch.zeros_like(data.values), blur=1e-9)
            parts.append(replace(plain, density=replace(plain.density, cells=4)))

        def rough(simulated: Tensor) -> Tensor:
            draws = self.draws._replace(spare=self.draws.spare[..., :1])
            terms = [part(simulated[..., j, None], draws) for j, part in enumerate(parts)]
            # The outputs may all tell the same, so their mean stands for them.
            return torch.stack(terms).mean(0) / 2

        return rough
