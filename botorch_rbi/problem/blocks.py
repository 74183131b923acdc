"""The parts of a joint law. Each maps `dim` standard normals to one or more inputs."""

from typing import Any, Protocol

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows
from botorch_rbi._utils.sampling import normals
from botorch_rbi.problem.box import Axis
from botorch_rbi.problem.distributions import NUM_DRAWS, Marginal

# A table column with at most this many values, each repeated, is a discrete input.
_MAX_TABLE_LEVELS = 20
# The normal score beyond which nothing matters: its probability is 1e-12.
_FARTHEST = 7.0


class ParametricLaw(Protocol):
    """Inputs whose law has uncertain parameters, as the `input_law` of a calibration gives it.

    Attributes:
        dim: How many independent standard normals make one draw.
        num_parameters: How many of these, the first, draw the parameters.
    """

    @property
    def dim(self) -> int: ...

    @property
    def num_parameters(self) -> int: ...

    def from_normal(self, z: Tensor) -> Tensor:
        """The `n x inputs` values for `n x dim` normals."""

    def quantiles(self, scores: Tensor) -> Tensor:
        """The `k x inputs` marginal quantiles at `k` normal scores."""

    def moments(self) -> list[tuple[float, float]]:
        """The mean and standard deviation of each input."""


class Scalar:
    """One input with a marginal distribution."""

    dim = 1

    def __init__(self, distribution: Any, name: str) -> None:
        self.marginal = Marginal(distribution, name)
        self.num_rows = NUM_DRAWS if self.marginal.sampled else None

    def from_normal(self, z: Tensor) -> Tensor:
        return self.marginal.from_normal(z)

    def summaries(self) -> list[tuple[str, float, float]]:
        return [(self.marginal.family, self.marginal.mean, self.marginal.sd)]

    def signature(self) -> Tensor:
        quantiles = self.marginal.from_normal(torch.linspace(-_FARTHEST, _FARTHEST, 57))
        return torch.cat([quantiles, *(self.marginal.atoms(_FARTHEST) or ())])

    def atoms(self) -> tuple[Tensor, Tensor] | None:
        atoms = self.marginal.atoms(_FARTHEST)
        return atoms and (atoms[0][:, None], atoms[1])

    def axes(self, reach: float) -> list[Axis]:
        z = torch.tensor([-reach, -1.0, 0.0, 1.0, reach])
        low, below, median, above, high = self.marginal.from_normal(z).tolist()
        if self.marginal.discrete:
            levels = self._levels(reach)
            if len(levels) == 1:  # Any other value is rarer than α asks for.
                levels = self._levels(_FARTHEST)
            return [Axis(float(levels[0]), float(levels[-1]), levels)]
        first, last = self.marginal.support
        if last - first <= 2 * (high - low):
            low, high = first, last
        return [_continuous_axis(low, high, median, (above - below) / 2, reach)]

    def _levels(self, reach: float) -> Tensor:
        if atoms := self.marginal.atoms(reach):
            return atoms[0]
        return self.marginal.from_normal(torch.linspace(-reach, reach, 8192)).unique()


class Table:
    """Several inputs given by equally likely rows."""

    dim = 1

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
        return self.rows[index[:, 0]]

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


class Calibrated:
    """Inputs with a parametric law, which unlike a table of its draws has tails."""

    num_rows = None

    def __init__(self, law: ParametricLaw) -> None:
        self.law, self.dim = law, law.dim

    def from_normal(self, z: Tensor) -> Tensor:
        return self.law.from_normal(z)

    def summaries(self) -> list[tuple[str, float, float]]:
        return [("calibrated", mean, sd) for mean, sd in self.law.moments()]

    def signature(self) -> Tensor:
        return self.from_normal(normals(256, self.dim, seed=0))

    def atoms(self) -> None:
        return None

    def axes(self, reach: float) -> list[Axis]:
        z = torch.tensor([-reach, -1.0, 0.0, 1.0, reach], dtype=torch.double)
        return [
            _continuous_axis(low, high, median, (above - below) / 2, reach)
            for low, below, median, above, high in self.law.quantiles(z).T.tolist()
        ]


def _continuous_axis(low: float, high: float, median: float, spread: float, reach: float) -> Axis:
    # A normal input spans 2 * reach * spread.
    heavy_tailed = high - low > 4 * reach * spread > 0
    return Axis(low, high, core=(median, 2 * spread) if heavy_tailed else None)
