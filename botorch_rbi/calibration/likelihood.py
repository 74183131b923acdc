"""The likelihood that `calibrate` ends on, and the choice of its density by trial."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_rbi._utils.chunks import in_chunks
from botorch_rbi.calibration.atoms import Atoms
from botorch_rbi.calibration.axes import centre_and_scale
from botorch_rbi.calibration.density import RowDensity
from botorch_rbi.calibration.draws import Draws
from botorch_rbi.calibration.observations import Observations
from botorch_rbi.calibration.rounding import Rounding
from botorch_rbi.calibration.run import Run, by_condition

# Densities as (cells, components), the cheapest first.
FORMS = [(0, 1), (0, 2), (5, 1), (10, 1), (0, 3), (5, 2), (0, 5), (5, 4), (0, 8), (0, 12)]
# A dearer form must gain this much log density for each row and output, and for all rows together.
WORTHWHILE_EACH, WORTHWHILE_IN_ALL = 0.003, 0.2
# Noise that may be added to measurements and simulations alike, in units of their spread.
BLURS = (1e-5, 0.004, 0.016, 0.05, 0.15, 0.4)
NUM_TRIAL_SETS = 16
# The density is an estimate, so intervals are widened by this margin.
MARGIN = 1.06


@dataclass
class RowLikelihood:
    """The sum of the rows' log densities, times `power`.

    Attributes:
        density: How the density of a row is estimated.
        rounding: How the measurements were written down.
        noise: The `G x m x 1` standard deviations of the noise that is added to measurements.
        table: The `G x m x R` measurements, with that noise.
        power: Less than one by as much as the density is overconfident.
    """

    density: RowDensity
    rounding: Rounding
    noise: Tensor
    table: Tensor
    power: float = 1.0

    def __post_init__(self) -> None:
        self._patterns = self.density.atoms.patterns(self.table)

    def __call__(self, simulated: Tensor, draws: Draws) -> Tensor:
        """The `b` log-likelihoods for `b x N x m` simulations."""
        densities = self.density(by_condition(simulated, draws), draws, self.table, self._patterns)
        return self.power * densities.sum((-2, -1))

    def rounded(self, simulated: Tensor) -> Tensor:
        """A table of simulations, as if they had been written down."""
        return simulated.where(self.density.atoms.hold(simulated), self.rounding(simulated.mT).mT)

    def blurred(self, table: Tensor, normals: Tensor) -> Tensor:
        return table.where(self.density.atoms.hold(table), table + self.noise * normals)


def plain_likelihood(
    data: Observations, simulated: Tensor, normals: Tensor, blur: float = BLURS[0]
) -> RowLikelihood:
    """With one normal as its density, for a model that makes the `b x G x m x M` simulations."""
    atoms = Atoms(simulated)
    written = ~atoms.hold(data.values.T).T & (atoms.steps == 0)
    rounding = Rounding(data.values.where(written, torch.nan))
    spread = centre_and_scale(simulated.mT)[1].median(0).values.mT
    # Half a step of noise hides a lattice. Rounding acts as noise on the measurements alone.
    noise = (blur * spread).maximum(atoms.steps[:, None] / 2)
    density = RowDensity(atoms, noise.hypot(rounding.step[:, None] / math.sqrt(12)))
    exact = RowLikelihood(density, rounding, noise, data.grouped(data.values))
    return replace(exact, table=exact.blurred(exact.table, data.grouped(normals)))


def best_likelihood(run: Run, scores: Tensor, count: int) -> RowLikelihood:
    """The likelihood that best tells these parameter sets apart.

    Args:
        run: The model.
        scores: Plausible parameter sets, the best one first.
        count: The rows to simulate for each, at each condition.
    """
    trial = _Trial(run, scores, count)
    normals = torch.randn(run.observed.shape, generator=run.generator, dtype=torch.double)
    best, most = None, -math.inf
    for blur in BLURS:
        plain = plain_likelihood(run.data, trial.fitted, normals.to(run.observed), blur)
        likelihood = trial.closest(plain)
        power, information = trial.discrimination(likelihood)
        # A power cannot mend a density that is overconfident about some parameters only.
        if best is None or power * information > most:
            best, most = replace(likelihood, power=power / MARGIN**2), power * information
        # Blurring only helps where outputs lie so near a curved surface that no mixture fits.
        if power > (0.9 if blur == BLURS[0] else 0.99) or run.model.num_outputs == 1:
            break
    assert best is not None
    return best


class _Trial:
    """Two independent simulations at each of some parameter sets: one to fit, one to judge."""

    def __init__(self, run: Run, scores: Tensor, count: int) -> None:
        self.draws, self.fresh = run.draws(count), run.draws(count)
        others = torch.randperm(len(scores), generator=run.generator)[: NUM_TRIAL_SETS - 1]
        chosen = torch.cat([scores[:1], scores[others]])
        fitted, held_out = (run.simulations(chosen, own) for own in (self.draws, self.fresh))
        usable = ~(fitted + held_out)[:, 0, 0, 0].isnan()
        if usable.sum() < 2:
            raise RuntimeError(
                "Where the model fits best, too many simulated rows are NaN or infinite."
            )
        self.fitted, self.held_out = fitted[usable], held_out[usable]
        self.size = len(run.observed)
        self.weights = self.fresh.weights * run.data.counts[:, None] / self.size

    def closest(self, likelihood: RowLikelihood) -> RowLikelihood:
        """With the cheapest density that predicts the held-out rows nearly as well as any."""
        rows, reference = self._measured(likelihood)[:6], (self.fitted[:1], self.draws)
        outputs, count = rows.shape[-2:]
        tolerance = max(WORTHWHILE_EACH * outputs, WORTHWHILE_IN_ALL / self.size)
        fits: list[tuple[RowDensity, float]] = []
        for cells, components in FORMS:
            # Many components need many rows, and are tried only while more of them still help.
            if components > max(2, count // (3 * (outputs + 1) * (outputs + 2))):
                continue
            if components > 5 and 2 * _cheapest(fits, tolerance).components < components:
                break
            density = replace(
                likelihood.density, cells=cells, components=components, reference=reference
            )
            fit = (self._log_densities(density, rows) * self.weights).sum((-2, -1)).mean()
            fits.append((density, float(fit)))
        return replace(likelihood, density=_cheapest(fits, tolerance))

    def discrimination(self, likelihood: RowLikelihood) -> tuple[float, float]:
        """The power that the density deserves, and the information that it then gives.

        A row comes from one of two parameter sets. The true density gives the log odds of either.
        So a logistic regression on the estimated log odds has the slope one if they are right, and
        less if they are overconfident. The information is what that regression gains over a guess.
        """
        rows = self._measured(likelihood)
        own, before, after = (
            self._log_densities(likelihood.density, rows.roll(shift, 0)).roll(-shift, 0)
            for shift in (0, -1, 1)
        )
        odds = torch.cat([own - before, own - after])
        powers = 0.93 ** torch.arange(80).to(odds)
        losses = torch.stack(
            [(torch.nn.functional.softplus(-power * odds) * self.weights).sum() for power in powers]
        )
        return float(powers[losses.argmin()]), math.log(2) - float(losses.min()) / len(odds)

    def _measured(self, likelihood: RowLikelihood) -> Tensor:
        return likelihood.blurred(likelihood.rounded(self.held_out), self.fresh.spare.mT)

    def _log_densities(self, density: RowDensity, rows: Tensor) -> Tensor:
        return in_chunks(
            lambda fitted, own: density(fitted, self.draws, own, density.atoms.patterns(own)),
            self.fitted[: len(rows)],
            rows,
        )


def _cheapest(fits: list[tuple[RowDensity, float]], tolerance: float) -> RowDensity:
    enough = max(fit for _, fit in fits) - tolerance
    return next(density for density, fit in fits if fit >= enough)
