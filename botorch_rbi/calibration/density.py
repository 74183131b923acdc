"""The density of one row of measurements, estimated anew from each parameter set's simulations.

Rows are independent, so their log densities add up to a log-likelihood. At each test condition,

    p(row) = P(the row's atoms) × p(its other values | those atoms).

The first factor is counted. The second is a mixture of normals, for the values themselves or for
their normal scores. Missing values are integrated out.
"""

from dataclasses import dataclass, field

from torch import Tensor

from botorch_rbi.calibration.atoms import MISSING, Atoms, Pattern
from botorch_rbi.calibration.draws import Draws
from botorch_rbi.calibration.mixture import Mixture, fit_mixture, from_shares
from botorch_rbi.calibration.warp import Warp

# Each parameter set's mixture starts from the reference's, and so needs only so many steps of EM.
EM_STEPS = 3
# A row that cannot be produced has about this log density. Below it, only the order is kept.
IMPOSSIBLE = -200.0


@dataclass
class RowDensity:
    """A way to estimate the density. Tables are `... x G x m x R`, for `G` test conditions.

    Attributes:
        atoms: The values that are counted.
        blur: The `G x m x 1` standard deviations of noise that is added to the other values.
        cells: Half the cells of the map to normal scores, or zero to do without that map.
        components: The size of the mixture.
        reference: One simulation that fits well, and its draws. Mixtures start from its own.
    """

    atoms: Atoms
    blur: Tensor
    cells: int = 0
    components: int = 1
    reference: tuple[Tensor, Draws] | None = None
    _starts: dict[tuple[int, ...], Mixture] = field(default_factory=dict, init=False)

    def __call__(
        self, simulated: Tensor, draws: Draws, table: Tensor, patterns: list[Pattern]
    ) -> Tensor:
        """The `b x G x R` log densities of the rows of `table`, which has these `patterns`."""
        total = simulated.new_zeros(*simulated.shape[:2], table.shape[-1])
        codes = {column: self.atoms.codes(simulated, column) for column in self.atoms.values}
        for pattern in patterns:
            weights, mass = _matching(codes, draws, pattern)
            if pattern.columns:
                values, scores, slopes = self._scores(simulated, draws, weights, pattern, table)
                mixture = self._mixture(values, weights, pattern)
            for present, rows in pattern.gaps:
                own = mass.log()
                if len(present):
                    own = own + slopes[..., present, :].log().sum(-2)
                    own = own + mixture.marginal(present).log_prob(scores[..., present, :])
                total = own.where(rows, total)
        shortfall = (IMPOSSIBLE - total).nan_to_num(1e300, 1e300).relu().log1p().clamp_max(50)
        return total.where(total > IMPOSSIBLE, IMPOSSIBLE - shortfall)

    def _scores(
        self, simulated: Tensor, draws: Draws, weights: Tensor, pattern: Pattern, table: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Simulations and table without units, and the derivatives of that map at the table."""
        columns, weights = pattern.columns, weights.unsqueeze(-2)
        values = simulated[..., columns, :] + (self.blur * draws.spare.mT)[:, columns]
        scores, unit = table[..., columns, :], self.blur[:, columns]
        if not self.cells:
            centre = (values * weights).sum(-1, keepdim=True)
            scale = (values.sub_(centre).square() * weights).sum(-1, keepdim=True).sqrt()
            scale = scale.maximum(unit / 2)
            return values.div_(scale), (scores - centre) / scale, scale.reciprocal()
        values, scores = values.div_(unit), scores / unit
        warp = Warp(values, weights, self.cells)
        scores, slopes = warp(scores.nan_to_num(0))
        # A far row of little weight must not sway the moments.
        return warp(values)[0].clamp_(-6, 6), scores, slopes / unit

    def _mixture(self, values: Tensor, weights: Tensor, pattern: Pattern) -> Mixture:
        if self.components == 1 or self.reference is None:
            return from_shares(values, weights.unsqueeze(-2))
        if pattern.codes not in self._starts:
            simulated, draws = self.reference
            codes = {column: self.atoms.codes(simulated, column) for column in self.atoms.values}
            own = _matching(codes, draws, pattern)[0]
            sample = self._scores(simulated, draws, own, pattern, simulated[..., :1])[0]
            self._starts[pattern.codes] = fit_mixture(sample, own, self.components)
        return self._starts[pattern.codes].improved(values, weights, EM_STEPS)


def _matching(codes: dict[int, Tensor], draws: Draws, pattern: Pattern) -> tuple[Tensor, Tensor]:
    """The weights of the simulated rows given that they have the pattern, and its probability."""
    weights = draws.weights
    for column, own in codes.items():
        if pattern.codes[column] != MISSING:
            weights = weights * (own == pattern.codes[column])
    mass = weights.sum(-1, keepdim=True)
    return (weights / mass).where(mass > 0, draws.weights), mass
