"""Independent priors, seen as transformed standard normals."""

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
