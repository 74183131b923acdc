"""Independent priors, seen as transformed standard normals."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from botorch_rbi.problem.distributions import Marginal


class Priors:
    """Samplers move through normal scores, so no proposal can leave the support."""

    def __init__(self, priors: Mapping[str, Any]) -> None:
        if not isinstance(priors, Mapping) or not priors:
            raise TypeError(
                "`priors` must map each parameter's name to a distribution, as in "
                "{'mu': scipy.stats.uniform(3, 4)}."
            )
        self.names = list(priors)
        self.marginals = [Marginal(prior, name) for name, prior in priors.items()]

    def __len__(self) -> int:
        return len(self.names)

    def from_normal(self, scores: Tensor) -> Tensor:
        """The `b x p` parameters with these normal scores."""
        columns = zip(self.marginals, scores.unbind(-1), strict=True)
        return torch.stack([marginal.from_normal(z) for marginal, z in columns], dim=-1)

    def unbounded(self, theta: Tensor) -> Tensor:
        """`b x p` parameters, mapped from their supports to the whole line."""
        columns = []
        for (low, high), values in zip(self._ends(), theta.unbind(-1), strict=True):
            if math.isfinite(high - low):
                values = torch.special.ndtri(
                    ((values - low) / (high - low)).clamp(1e-15, 1 - 1e-15)
                )
            elif math.isfinite(low) or math.isfinite(high):
                values = (
                    (values - low if math.isfinite(low) else high - values).clamp_min(1e-300).log()
                )
            columns.append(values)
        return torch.stack(columns, dim=-1)

    def bounded(self, free: Tensor) -> Tensor:
        """The inverse of `unbounded`."""
        columns = []
        for (low, high), values in zip(self._ends(), free.unbind(-1), strict=True):
            if math.isfinite(high - low):
                values = low + (high - low) * torch.special.ndtr(values)
            elif math.isfinite(low) or math.isfinite(high):
                values = low + values.exp() if math.isfinite(low) else high - values.exp()
            columns.append(values)
        return torch.stack(columns, dim=-1)

    def _ends(self) -> list[tuple[float, float]]:
        return [(-math.inf, math.inf) if m.discrete else m.support for m in self.marginals]
