"""The likelihood that `calibrate` ends on: Bhattacharyya residuals, weighted as they deserve.

Near a fit, the Bhattacharyya distance is a plain sum of squares, of √P_obs − √P_sim over the cells.
That counts the same evidence twice where axes depend on each other, and too little of it where soft
cells overlap. Here the covariance of those residuals is simulated, and they are whitened by it. The
result is a Gaussian likelihood whose width needs no ε.
"""

import torch
from torch import Tensor

from botorch_rbi._utils.chunks import in_chunks
from botorch_rbi.calibration.cells import Cells

# Independent residuals have variance 1. Far smaller ones would reward what is only nonlinearity.
LEAST_VARIANCE = 0.2
# The weight left to uninformative residuals: enough to rule out parameters that are far off.
DISCOUNT = 0.05
# The residuals are only roughly normal, so intervals are widened by this margin.
MARGIN = 1.1


class WeightedResiduals:
    """Maps `b x N x m` simulations to `b` log-likelihoods of the observations.

    Args:
        observed: `n x m` observations.
        replicates: `R x N x m` independent simulations at one parameter set that fits well. The
            cells come from these: cells fitted to the observations would flatter them.
        generator: The source for resampling.
    """

    def __init__(self, observed: Tensor, replicates: Tensor, generator: torch.Generator) -> None:
        self.size = len(observed)
        pool = replicates.flatten(0, 1)
        self.cells = Cells(pool, self.size, fineness=2)
        centre, positions = (
            self._summarize(pool),
            self.cells.project(pool, quick=True).T.contiguous(),
        )

        count = max(2000, 16 * len(centre))
        summaries = torch.cat(
            [
                self._summarize_positions(resample(positions, 50, self.size, generator).mT)
                for _ in range(count // 50)
            ]
        )
        # A cell that is nearly always empty here has no variance, but would as soon as it filled.
        expected = self.size * self.cells.count(positions.T.contiguous())[0].flatten()
        covariance = summaries.T.cov()
        covariance.diagonal()[: len(expected)] += (-2 * expected).exp()
        variances, directions = torch.linalg.eigh(covariance)
        # The factor allows for the error of this covariance.
        whitening = directions * variances.clamp_min(LEAST_VARIANCE).rsqrt()
        self.whitening = whitening * (1 - len(centre) / count)
        self._replicates = self.summarize(replicates)
        # Square roots and correlations are biased in a small sample.
        self.target = self._summarize(observed) - (summaries.mean(0) - centre)

    def summarize(self, simulated: Tensor) -> Tensor:
        return in_chunks(self._summarize, simulated)

    def focus(self, groups: list[Tensor], num_parameters: int) -> None:
        """Discount the residuals that the parameters hardly move.

        With hundreds of residuals, the noise of the simulations would pass for information.

        Args:
            groups: Summaries at plausible parameter sets. Each group has its own random numbers.
            num_parameters: How many parameters there are.
        """
        changes = torch.cat([group - group.mean(0) for group in groups]) @ self.whitening
        self.whitening = self.whitening @ torch.linalg.eigh(changes.T @ changes)[1].flip(-1)
        # Twice as many directions as parameters leave room for a curved response.
        self.whitening[:, 2 * num_parameters :] *= DISCOUNT**0.5
        noise = (self._replicates @ self.whitening[:, :num_parameters]).var(0).mean()
        self.whitening /= MARGIN * (1 + noise).sqrt()

    def __call__(self, simulated: Tensor) -> Tensor:
        return -((self.summarize(simulated) - self.target) @ self.whitening).square().sum(-1) / 2

    def _summarize(self, sample: Tensor) -> Tensor:
        return self._summarize_positions(self.cells.project(sample, quick=True))

    def _summarize_positions(self, positions: Tensor) -> Tensor:
        """Shares and correlations, on scales where `n` rows give each a variance near 1."""
        shares, correlation = self.cells.count(positions.contiguous())
        first, second = torch.triu_indices(shares.shape[-2], shares.shape[-2], offset=1)
        roots = 2 * (self.size * shares + 3 / 8).sqrt()
        fisher = self.size**0.5 * (0.95 * correlation[..., first, second]).atanh()
        return torch.cat([roots.flatten(-2), fisher], dim=-1)


def resample(pool: Tensor, count: int, size: int, generator: torch.Generator) -> Tensor:
    """`count x size x m` data sets, drawn with replacement from the rows of `pool`."""
    return pool[torch.randint(len(pool), (count, size), generator=generator)]
