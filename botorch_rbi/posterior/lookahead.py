"""How observations that are yet to be made will move the posterior.

Observing a batch reveals independent standard normal *innovations* z, one for each point. The
posterior mean at a site then moves by slopes · z, and its variance falls by |slopes|².
"""

import torch
from torch import Tensor

from botorch_rbi._utils.cholesky import cholesky
from botorch_rbi.posterior.outputs import GaussianOutput, Sites


class Lookahead:
    """One output after its pending points have been observed.

    Args:
        output: The posterior now.
        pending: `p x d` points, possibly none.
        noisy: Whether observations carry the model's noise.
    """

    def __init__(self, output: GaussianOutput, pending: Tensor, noisy: bool) -> None:
        self.output, self._noisy = output, noisy
        self.num_pending = len(pending)
        if self.num_pending:
            self._pending = output.sites(pending)
            self._pending_factor = self.factor(self._pending)

    def after_pending(self, sites: Sites) -> Sites:
        """The sites with the pending points' slopes appended to their basis."""
        if not self.num_pending:
            return sites
        cross = self.output.covariance(sites.flatten(), self._pending)
        slopes = torch.linalg.solve_triangular(
            self._pending_factor.mT, cross, upper=True, left=False
        )
        slopes = slopes.view(*sites.mean.shape, -1)
        variance = (sites.variance - slopes.square().sum(-1)).clamp_min(self.output.floor)
        return Sites(sites.inputs, torch.cat([sites.basis, slopes], dim=-1), sites.mean, variance)

    def pending_slopes(self, sites: Sites) -> Tensor:
        """The `... x p` slopes of sites that came from `after_pending`."""
        return sites.basis[..., sites.basis.shape[-1] - self.num_pending :]

    def candidates(self, X: Tensor) -> Sites:
        """The sites of `b x q x d` candidates."""
        return self.after_pending(self.output.sites(X))

    def factor(self, observed: Sites) -> Tensor:
        """The Cholesky factor of the covariance of observations at `... x q` sites."""
        noise = self.output.noise(observed) if self._noisy else 0.0
        jitter = noise + 10 * self.output.floor + 1e-9 * observed.variance
        if observed.mean.shape[-1] == 1:
            return (observed.variance + jitter).sqrt()[..., None]
        return cholesky(self.output.covariance(observed, observed), jitter)

    def slopes(self, X: Tensor, sites: Sites, sums: Tensor | None = None) -> Tensor:
        """The `b x q x ...` slopes of `...` sites from `after_pending`, for `b x q x d` batches.

        With `n x m` weights, they are those of `m` weighted sums of `n` sites.
        """
        observed = self.candidates(X)
        cross = self.output.covariance(observed.flatten(), sites.flatten(), sums)
        cross = cross.view(*X.shape[:2], -1)
        factor = self.factor(observed)
        if X.shape[1] == 1:
            slopes = cross / factor
        else:
            slopes = torch.linalg.solve_triangular(factor, cross, upper=False)
        return slopes.reshape(*X.shape[:2], *sites.mean.shape) if sums is None else slopes
