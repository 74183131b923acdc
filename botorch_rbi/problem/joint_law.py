"""The joint law of the uncertain inputs, written as a function of independent standard normals.

Quasi-random and importance sampling then work alike for marginals, copulas and tables.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import torch
from scipy import stats
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, as_tensor
from botorch_rbi.problem.box import Axis
from botorch_rbi.problem.distributions import NUM_DRAWS, Marginal, draw

# A table column with at most this many values, each repeated, is a discrete input.
_MAX_TABLE_LEVELS = 20


class _Scalar:
    """One input with a marginal distribution."""

    def __init__(self, distribution: Any, name: str) -> None:
        self.marginal = Marginal(distribution, name)
        self.num_rows = NUM_DRAWS if self.marginal.sampled else None

    def from_normal(self, z: Tensor) -> Tensor:
        return self.marginal.from_normal(z)[:, None]

    def summaries(self) -> list[tuple[str, float, float]]:
        return [(self.marginal.family, self.marginal.mean, self.marginal.sd)]

    def signature(self) -> Tensor:
        quantiles = self.marginal.from_normal(torch.linspace(-7, 7, 57))
        return torch.cat([quantiles, self.marginal.cdf(quantiles)])

    def atoms(self) -> tuple[Tensor, Tensor] | None:
        if not self.marginal.discrete:
            return None
        values = self._levels(7.0)
        cumulative = self.marginal.cdf(values)
        cumulative[-1] = 1.0
        return values[:, None], cumulative.diff(prepend=cumulative.new_zeros(1))

    def axes(self, reach: float) -> list[Axis]:
        z = torch.tensor([-reach, -1.0, 0.0, 1.0, reach])
        low, below, median, above, high = self.marginal.from_normal(z).tolist()
        if self.marginal.discrete:
            levels = self._levels(reach)
            return [Axis(float(levels[0]), float(levels[-1]), levels)]
        first, last = self.marginal.support
        if last - first <= 2 * (high - low):
            low, high = first, last
        return [_continuous_axis(low, high, median, (above - below) / 2, reach)]

    def _levels(self, reach: float) -> Tensor:
        return self.marginal.from_normal(torch.linspace(-reach, reach, 8192)).unique()


class _Table:
    """Several inputs given by equally likely rows."""

    def __init__(self, rows: Any, names: tuple[str, ...]) -> None:
        rows = as_rows(rows, names, f"uncertain[{names}]").detach().cpu()
        if len(rows) < 2:
            raise ValueError(f"The table for {names} in `uncertain` needs at least two rows.")
        # Ordered along their main axis, evenly spaced rows represent the table better.
        scores = ((rows - rows.mean(0)) / rows.std(0)).nan_to_num(0.0, 0.0, 0.0)
        main_axis = torch.linalg.eigh(scores.T @ scores).eigenvectors[:, -1]
        self.rows = rows[(scores @ main_axis).argsort(stable=True)]
        self.num_rows: int | None = len(rows)

    def from_normal(self, z: Tensor) -> Tensor:
        index = (torch.special.ndtr(z) * len(self.rows)).long().clamp_max(len(self.rows) - 1)
        return self.rows[index]

    def summaries(self) -> list[tuple[str, float, float]]:
        return [(f"{len(c)} samples", float(c.mean()), float(c.std())) for c in self.rows.T]

    def signature(self) -> Tensor:
        return self.rows

    def atoms(self) -> tuple[Tensor, Tensor] | None:
        return self.rows, self.rows.new_full((len(self.rows),), 1 / len(self.rows))

    def axes(self, reach: float) -> list[Axis]:
        z = torch.tensor([-reach, -1.0, 0.0, 1.0, reach], dtype=torch.double)
        positions = (torch.special.ndtr(z) * (len(self.rows) - 1)).round().long()
        axes = []
        for column in self.rows.sort(dim=0).values.T:
            levels = column.unique()
            low, below, median, above, high = column[positions].tolist()
            if len(levels) <= min(_MAX_TABLE_LEVELS, len(column) / 2):
                axes.append(Axis(float(levels[0]), float(levels[-1]), levels))
            else:
                axes.append(_continuous_axis(low, high, median, (above - below) / 2, reach))
        return axes


def _continuous_axis(low: float, high: float, median: float, spread: float, reach: float) -> Axis:
    # A normal input spans 2 * reach * spread.
    heavy_tailed = high - low > 4 * reach * spread > 0
    return Axis(low, high, core=(median, 2 * spread) if heavy_tailed else None)


class JointLaw:
    """The law of a scenario.

    Args:
        inputs: Pairs of a name and a distribution, or of names and a joint law or table.
        correlation: Correlations between the normal scores of inputs: a Gaussian copula.

    Attributes:
        dim: How many standard normals make one scenario.
        num_rows: The size of the smallest table, if any input comes from one.
    """

    def __init__(
        self, inputs: list[tuple[Any, Any]], correlation: Mapping[tuple[str, str], float]
    ) -> None:
        self._blocks: list[_Scalar | _Table] = []
        pairs = list(correlation.items())
        for key, law in inputs:
            if isinstance(key, str):
                self._blocks.append(_Scalar(law, key))
            elif normal := _multivariate_normal(law, key):
                mean, covariance = normal
                sd = covariance.diagonal().sqrt()
                for i, name in enumerate(key):
                    self._blocks.append(_Scalar(stats.norm(float(mean[i]), float(sd[i])), name))
                    rho = (covariance[i] / sd[i] / sd).tolist()
                    pairs += [((name, key[j]), rho[j]) for j in range(i)]
            else:
                self._blocks.append(_Table(_samples(law), key))
        self.dim = len(self._blocks)
        self.num_rows = min((b.num_rows for b in self._blocks if b.num_rows), default=None)
        self.correlations = [(pair, rho) for pair, rho in pairs if rho != 0]
        self._mixing = self._copula_factor(pairs)

    def from_normal(self, z: Tensor) -> Tensor:
        """The scenarios for `n x dim` independent standard normals."""
        scores = (z @ self._mixing.T).unbind(-1)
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
        for i, block in enumerate(self._blocks):
            if isinstance(block, _Scalar):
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
