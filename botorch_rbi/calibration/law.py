"""The calibrated inputs as a function of independent standard normals, which a `Problem` takes.

The first normals draw the parameters, from a mixture fitted to the posterior's samples. The others
draw a specimen from the parametric law at those parameters, whose tails are therefore its own.
"""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.special import ndtr

from botorch_rbi.calibration.draws import weighted_normals
from botorch_rbi.calibration.mixture import Mixture, fit_mixture
from botorch_rbi.calibration.model import StochasticModel
from botorch_rbi.calibration.modes import find_modes
from botorch_rbi.calibration.priors import Priors
from botorch_rbi.calibration.warp import weighted_quantiles

MAX_COMPONENTS, NUM_BISECTIONS, NUM_DRAWS = 5, 32, 2**13


class ParameterLaw:
    """A smooth law for `s x p` samples, within the supports of their priors."""

    def __init__(self, samples: Tensor, priors: Priors) -> None:
        self.samples, self.priors = samples, priors
        free = priors.unbounded(samples)
        self._centre, self._scale = free.mean(0), free.std(0).clamp_min(1e-300)
        self._standard = (free - self._centre) / self._scale
        labels = separate_modes(samples, priors)
        parts = [_fitted(self._standard[labels == mode]) for mode in labels.unique()]
        shares = labels.bincount() / len(labels)
        self._weights = torch.cat([s * part.weights for s, part in zip(shares, parts, strict=True)])
        self._means = torch.cat([part.means for part in parts])[..., 0]
        self._roots = torch.linalg.cholesky(torch.cat([part.covariances for part in parts]))

    def from_normal(self, z: Tensor) -> Tensor:
        """Each parameter is a quantile given those before it (Rosenblatt's transformation)."""
        log_weights = self._weights.log().expand(len(z), -1)
        means, columns = self._means.expand(len(z), -1, -1), []
        for j, score in enumerate(z.T):
            mean, sd = means[..., j], self._roots[:, j, j]
            columns.append(_quantile(log_weights.softmax(-1), mean, sd, score[:, None]))
            white = (columns[-1] - mean) / sd
            log_weights = log_weights - white.square() / 2 - sd.log()
            means = means + white.unsqueeze(-1) * self._roots[..., j]
        theta = self.priors.bounded(self._centre + self._scale * torch.cat(columns, dim=-1))
        for j, marginal in enumerate(self.priors.marginals):
            if marginal.discrete:
                levels = self.samples[:, j].unique()
                theta[:, j] = levels[(theta[:, j, None] - levels).abs().argmin(-1)]
        return theta

    def nearest_sample(self, theta: Tensor) -> Tensor:
        standard = (self.priors.unbounded(theta) - self._centre) / self._scale
        return self.samples[torch.cdist(standard, self._standard).argmin(-1)]


class InputLaw:
    """Some columns of a model's inputs.

    Attributes:
        dim: How many standard normals make one draw.
        num_parameters: How many of them, the first, draw the parameters.
    """

    def __init__(
        self, parameters: ParameterLaw, model: StochasticModel, columns: list[int] | slice
    ) -> None:
        self._parameters, self._model, self._columns = parameters, model, columns
        self.num_parameters = parameters.samples.shape[-1]
        self.dim = self.num_parameters + model.num_uniforms

    def from_normal(self, z: Tensor) -> Tensor:
        """The `n x inputs` values for `n x dim` independent standard normals."""
        scores = z.detach().to(self._parameters.samples)
        theta = self._parameters.from_normal(scores[:, : self.num_parameters])
        u = ndtr(scores[:, self.num_parameters :]).clamp(2.0**-53, 1 - 2.0**-53)
        inputs = self._model.paired_inputs(theta, u)
        # The mixture may reach past a constraint between parameters, which no sample does.
        if (invalid := inputs.isnan().any(-1)).any():
            valid = self._parameters.nearest_sample(theta[invalid])
            inputs[invalid] = self._model.paired_inputs(valid, u[invalid])
        return inputs[:, self._columns].to(z.device)

    def quantiles(self, scores: Tensor) -> Tensor:
        """The `k x inputs` marginal quantiles at `k` normal scores, by importance sampling."""
        values, weights = self._sample
        return weighted_quantiles(values.T.contiguous(), weights, ndtr(scores.double()))[0].T

    def moments(self) -> list[tuple[float, float]]:
        """The mean and standard deviation of each input."""
        values, weights = self._sample
        mean = weights @ values
        sd = (weights @ (values - mean).square()).sqrt()
        return list(zip(mean.tolist(), sd.tolist(), strict=True))

    @cached_property
    def _sample(self) -> tuple[Tensor, Tensor]:
        z, weights = weighted_normals(1, NUM_DRAWS, NUM_DRAWS, self.dim, spare=0, seed=0)
        values = self.from_normal(z[0].clamp(-8, 8))
        finite = values.isfinite().all(-1)
        return values[finite], weights[0, finite] / weights[0, finite].sum()


def separate_modes(samples: Tensor, priors: Priors) -> Tensor:
    """The index of each sample's mode. The levels of a discrete parameter are no modes."""
    smooth = [not marginal.discrete for marginal in priors.marginals]
    return find_modes(priors.unbounded(samples) * samples.new_tensor(smooth))


def _fitted(points: Tensor) -> Mixture:
    """The mixture that is best by Akaike's criterion, counting copies of a point once."""
    count, dim = points.unique(dim=0).shape
    values, weights = points.T.contiguous(), points.new_full((len(points),), 1 / len(points))
    each = (dim + 1) * (dim + 2) / 2

    def merit(mixture: Mixture) -> float:
        fit = float(mixture.log_prob(values).mean().nan_to_num(-math.inf))
        return count * fit - each * len(mixture.weights)

    sizes = range(1, max(1, min(MAX_COMPONENTS, count // (10 * dim))) + 1)
    return max((fit_mixture(values, weights, size) for size in sizes), key=merit)


def _quantile(weights: Tensor, means: Tensor, sd: Tensor, score: Tensor) -> Tensor:
    """The `n x 1` quantiles of `n x K` mixtures. Each is counted from its nearer tail."""
    sign = torch.where(score > 0, -1.0, 1.0)
    means, score = means * sign, score * sign
    low, high = (means + sd * score).aminmax(dim=-1, keepdim=True)
    level = torch.special.log_ndtr(score).exp()
    for _ in range(NUM_BISECTIONS if len(sd) > 1 else 0):
        middle = (low + high) / 2
        shares = torch.special.erfc((means - middle) / (sd * math.sqrt(2)))
        above = (weights * shares).sum(-1, keepdim=True) > 2 * level
        low, high = low.where(above, middle), middle.where(above, high)
    return sign * (low + high) / 2
