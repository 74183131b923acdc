"""The joint law of the uncertain inputs, written as a function of independent standard normals.

Quasi-random and importance sampling then work alike for marginals, copulas and tables.
"""

import math
from collections.abc import Mapping
from itertools import accumulate
from numbers import Real
from typing import Any

import torch
from scipy import stats
from torch import Tensor

from botorch_rbi._utils.arrays import as_tensor
from botorch_rbi.problem.blocks import Calibrated, Scalar, Table
from botorch_rbi.problem.box import Axis
from botorch_rbi.problem.distributions import NUM_DRAWS, draw


class JointLaw:
    """The law of a scenario.

    Args:
        inputs: Pairs of a name and a distribution, or of names and a joint law or table.
        correlation: Correlations between the normal scores of inputs: a Gaussian copula.

    Attributes:
        dim: How many standard normals make one scenario.
        num_rows: The size of the smallest table, if any input comes from one.
        parameter_columns: The normals that draw the parameters of calibrated laws.
    """

    def __init__(
        self, inputs: list[tuple[Any, Any]], correlation: Mapping[tuple[str, str], float]
    ) -> None:
        self._blocks: list[Scalar | Table | Calibrated] = []
        pairs = list(correlation.items())
        for key, law in inputs:
            if (calibration := _calibration(law)) is not None:
                names = (key,) if isinstance(key, str) else key
                self._blocks.append(Calibrated(calibration.input_law(names)))
            elif isinstance(key, str):
                self._blocks.append(Scalar(law, key))
            elif normal := _multivariate_normal(law, key):
                mean, covariance = normal
                sd = covariance.diagonal().sqrt()
                for i, name in enumerate(key):
                    self._blocks.append(Scalar(stats.norm(float(mean[i]), float(sd[i])), name))
                    rho = (covariance[i] / sd[i] / sd).tolist()
                    pairs += [((name, key[j]), rho[j]) for j in range(i)]
            else:
                self._blocks.append(Table(_samples(law), key))
        *self._starts, self.dim = accumulate((block.dim for block in self._blocks), initial=0)
        self.parameter_columns = [
            start + j
            for start, block in zip(self._starts, self._blocks, strict=True)
            if isinstance(block, Calibrated)
            for j in range(block.law.num_parameters)
        ]
        self.num_rows = min((b.num_rows for b in self._blocks if b.num_rows), default=None)
        self.correlations = [(pair, rho) for pair, rho in pairs if rho != 0]
        self._mixing = self._copula_factor(pairs)

    def from_normal(self, z: Tensor) -> Tensor:
        """The scenarios for `n x dim` independent standard normals."""
        scores = (z @ self._mixing.T).split([block.dim for block in self._blocks], dim=-1)
        return torch.cat([b.from_normal(s) for b, s in zip(self._blocks, scores, strict=True)], -1)

    def atoms(self, most: int) -> tuple[Tensor, Tensor] | None:
        """All scenarios with their probabilities, if there are no more than `most`."""
        if self.correlations:
            return None
        scenarios, weights = torch.empty(1, 0).double(), torch.ones(1).double()
        for block in self._blocks:
            atoms = block.atoms()
            if atoms is None or len(weights) * len(atoms[1]) > most:
                return None
            old, new = torch.cartesian_prod(
                torch.arange(len(weights)), torch.arange(len(atoms[1]))
            ).T
            scenarios = torch.cat([scenarios[old], atoms[0][new]], dim=1)
            weights = weights[old] * atoms[1][new]
        return scenarios, weights

    def axes(self, reach: float) -> list[Axis]:
        """The range of each input, out to `reach` standard deviations of its normal score."""
        return [axis for block in self._blocks for axis in block.axes(reach)]

    def summaries(self) -> list[tuple[str, float, float]]:
        """The family, mean and standard deviation of each input."""
        return [summary for block in self._blocks for summary in block.summaries()]

    def signature(self) -> list[Tensor]:
        """Numbers that differ between any two laws that give different scenarios."""
        return [self._mixing, *(block.signature() for block in self._blocks)]

    def _copula_factor(self, pairs: list[tuple[tuple[str, str], float]]) -> Tensor:
        position: dict[str, int] = {}
        for i, block in zip(self._starts, self._blocks, strict=True):
            if isinstance(block, Scalar):
                position.setdefault(block.marginal.name, i)
        matrix = torch.eye(self.dim, dtype=torch.double)
        seen: set[frozenset[str]] = set()
        for pair, rho in pairs:
            if not (isinstance(pair, tuple) and len(pair) == len({*pair} & {*position}) == 2):
                raise ValueError(
                    f"A key of `correlation` must be two names out of {list(position)}, "
                    f"not {pair!r}."
                )
            if not (isinstance(rho, Real) and abs(float(rho)) < 1):
                raise ValueError(f"`correlation` of {pair} must lie strictly between -1 and 1.")
            if frozenset(pair) in seen:
                raise ValueError(f"`correlation` of {pair} is given twice.")
            seen.add(frozenset(pair))
            i, j = position[pair[0]], position[pair[1]]
            matrix[i, j] = matrix[j, i] = float(rho)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if failed:
            raise ValueError("`correlation` is inconsistent: its matrix is not positive definite.")
        return factor


def _calibration(law: Any) -> Any:
    """The posterior that `law` is, or whose method `sample_inputs` it is."""
    if getattr(law, "__name__", None) == "sample_inputs":
        law = getattr(law, "__self__", None)
    return law if hasattr(law, "input_law") else None


def _multivariate_normal(law: Any, names: tuple[str, ...]) -> tuple[Tensor, Tensor] | None:
    if isinstance(law, torch.distributions.MultivariateNormal):
        mean, covariance = law.mean, law.covariance_matrix
    elif isinstance(law, type(stats.multivariate_normal())):
        mean, covariance = law.mean, law.cov
    else:
        return None
    if math.prod(mean.shape) != len(names):
        raise ValueError(f"The law of {names} in `uncertain` has shape {tuple(mean.shape)}.")
    return as_tensor(mean, "uncertain").cpu(), as_tensor(covariance, "uncertain").cpu()


def _samples(law: Any) -> Any:
    if isinstance(law, torch.distributions.Distribution) or hasattr(law, "rvs"):
        return draw(law)
    return law(NUM_DRAWS) if callable(law) else law
