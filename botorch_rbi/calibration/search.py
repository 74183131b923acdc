"""The first stage of `calibrate`: finding where the model fits, on the plain distance."""

import torch
from torch import Tensor

from botorch_rbi._utils.chunks import in_chunks
from botorch_rbi._utils.smc import Population
from botorch_rbi.calibration.distances import AlongAxes
from botorch_rbi.calibration.population import prior_population
from botorch_rbi.calibration.run import Run


class Search:
    """A rough likelihood, cheap and on the wide side, and the population that follows it."""

    def __init__(self, run: Run, size: int) -> None:
        self.run, self.size = run, size
        # It need not be precise, so it makes do with the first quarter of the rows.
        self.rows = max(run.num_simulations // 4, min(run.num_simulations, 100))
        self.distance = AlongAxes(run.observed, quick=True)
        # 8 n_eff d is about χ², so this weight gives half of the log-likelihood.
        self.weight = 2 / (1 / len(run.observed) + 1 / self.rows)

    def log_likelihood(self, simulated: Tensor) -> Tensor:
        return -self.weight * in_chunks(self.distance, simulated[:, : self.rows])

    def __call__(self, scores: Tensor) -> Tensor:
        u = self.run.common_uniforms[: self.rows]
        values = self.run.evaluate(scores, self.log_likelihood, u)
        return torch.stack([torch.zeros_like(values), values], dim=-1)

    def start(self) -> Population:
        run = self.run
        return prior_population(lambda: run.prior_scores(self.size), self, run.generator)

    def finish(self, population: Population) -> Population:
        population.temper(self, memory=0.35)
        return population
