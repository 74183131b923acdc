"""The increasing map from an output's physical values to the scale on which it is Gaussian."""

import torch
from botorch.models.transforms.outcome import OutcomeTransform
from botorch.posteriors import GPyTorchPosterior, Posterior, TransformedPosterior
from torch import Tensor


class LatentPosterior(GPyTorchPosterior):
    """A Gaussian whose variance may be zero, as an interpolant's is, with no floor or warning."""

    @property
    def variance(self) -> Tensor:
        covariance = self.distribution.lazy_covariance_matrix
        return covariance.diagonal(dim1=-1, dim2=-2).clamp_min(0)[..., None]


class Warp(OutcomeTransform):
    """z = (asinh((y - centre) / width) - shift) / scale, or the same without asinh.

    Either is a bijection of the real line. With the centre just beyond the data, asinh acts on
    them as a shifted logarithm, yet no limit or later observation falls outside its domain.
    """

    constants: Tensor

    def __init__(self, centre: float, width: float, shift: float, scale: float, curved: bool):
        super().__init__()
        self.register_buffer(
            "constants", torch.tensor([centre, width, shift, scale], dtype=torch.double)
        )
        self.curved = curved

    def forward(
        self, Y: Tensor, Yvar: Tensor | None = None, X: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Latent values and, to first order, their noise variances."""
        centre, width, shift, scale = self.constants
        u = (Y - centre) / width
        Z = ((u.asinh() if self.curved else u) - shift) / scale
        return Z, None if Yvar is None else Yvar * self.slope(Z).square()

    def untransform(
        self, Y: Tensor, Yvar: Tensor | None = None, X: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The inverse of `forward`."""
        centre, width, shift, scale = self.constants
        t = shift + scale * Y
        physical = centre + width * (t.sinh() if self.curved else t)
        return physical, None if Yvar is None else Yvar / self.slope(Y).square()

    def slope(self, Z: Tensor) -> Tensor:
        """dz/dy at latent values."""
        _, width, shift, scale = self.constants
        stretch = (shift + scale * Z).clamp(-300, 300).cosh() if self.curved else torch.ones_like(Z)
        return 1 / (scale * width * stretch)

    def untransform_posterior(self, posterior: Posterior, X: Tensor | None = None) -> Posterior:
        """The posterior in physical units, with its exact mean and variance."""
        assert isinstance(posterior, GPyTorchPosterior)
        return TransformedPosterior(
            LatentPosterior(posterior.distribution),
            sample_transform=lambda Z: self.untransform(Z)[0],
            mean_transform=lambda mean, variance: self._moments(mean, variance)[0],
            variance_transform=lambda mean, variance: self._moments(mean, variance)[1],
        )

    def noisy_variance(self, mean: Tensor, variance: Tensor, noise: Tensor | float) -> Tensor:
        """The latent variance at which the physical variance is greater by `noise`."""
        _, width, shift, scale = self.constants
        if not self.curved:
            return variance + noise / (scale * width).square()
        target = (self._moments(mean, variance)[1] + noise) / width.square()
        # The variance in `_moments` is a quadratic in expm1(v).
        c = (2 * (shift + scale * mean)).cosh()
        return (
            4 * target / (c + 1 + ((c + 1).square() + 8 * c * target).sqrt())
        ).log1p() / scale**2

    def _moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        centre, width, shift, scale = self.constants
        m, v = shift + scale * mean, scale.square() * variance
        if self.curved:
            m, v = m.sinh() * (v / 2).exp(), v.expm1() * (v.exp() * (2 * m).cosh() + 1) / 2
        return centre + width * m, width.square() * v
