"""The cheapest design near a start whose smooth margins are not negative."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from botorch_rbi._utils.quadratic import minimise
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.scenarios import Scenarios
from botorch_rbi.posterior.smooth import STEP, SmoothMargins
from botorch_rbi.problem.cost import Cost

# The precision of optima that only steer calls or draw a curve.
ROUGHLY = 1e-4


class Descent:
    """Minimises `cost` in the unit cube, with one pool of scenarios for each group of limits.

    A `doubt` is the number of standard deviations by which margins are lowered, and an `offset`
    what they must then reach. A descent ends when it gains less than a step of `precision` would.

    Attributes:
        discrete: Which design variables have levels.
        met_a_wall: Whether a descent has run into an infinite cost.
    """

    def __init__(
        self, event: LatentEvent, pools: Sequence[Scenarios], cost: Cost, precision: float = 1e-6
    ) -> None:
        self._precision = precision
        self._problem, self._cost, self.box = event.problem, cost, event.problem.design_box
        self.margins, self.met_a_wall = SmoothMargins(event, pools), False
        self.discrete = self.box.discrete

    def costs(self, unit: Tensor) -> Tensor:
        """Those of the nearest real designs, and infinity where they are forbidden."""
        designs = self.box.from_unit(unit)
        allowed = self._problem.allows(designs)
        return torch.full_like(unit[:, 0], torch.inf).masked_scatter(
            allowed, self._cost(designs[allowed])
        )

    def descend(
        self,
        start: Tensor,
        doubt: float,
        offset: float = 0.0,
        free: Tensor | None = None,
        steps: int = 40,
    ) -> Tensor:
        """The local optimum near `start`, between levels if need be. Only `free` variables move."""
        free = torch.ones_like(self.discrete) if free is None else free
        first_cost, first_slope = self._relaxed_cost(start)
        if not free.any() or not np.isfinite(first_cost):
            return start
        cost_unit = float(first_slope[free].norm()) or 1.0

        def design(x: np.ndarray) -> Tensor:
            return start.masked_scatter(free, torch.from_numpy(x.copy()))

        def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = self._relaxed_cost(design(x))
            return min((value - first_cost) / cost_unit, 1e3), slope[free].numpy() / cost_unit

        def limits(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, slopes = self.margins.linearised(design(x)[None], doubt, offset)
            return values[0].numpy(), slopes[0][:, free].numpy()

        bounds = np.tile([0.0, 1.0], (int(free.sum()), 1))
        return design(
            minimise(objective, limits, start[free].numpy(), bounds, steps, self._precision)
        )

    def relaxed_costs(self, unit: Tensor) -> Tensor:
        """The costs of `n x dx` designs that may lie between levels."""
        if not self.discrete.any():
            return self._cost(self.box.from_unit(unit))
        return unit.new_tensor([self._relaxed_cost(design)[0] for design in unit])

    def on_levels(self, unit: Tensor, doubt: float, offset: float) -> Tensor:
        """A relaxed optimum, with one discrete variable after another put on its better level."""
        free = torch.ones_like(self.discrete)
        while (free & self.discrete).any():
            nearest, other = self._levels_around(unit)
            j = int(torch.where(free & self.discrete, (unit - nearest).abs(), torch.inf).argmin())
            free[j] = False
            choices = [nearest[j], other[j]][: 1 + int((unit - nearest)[j].abs() > STEP)]
            starts = [unit.index_fill(0, torch.tensor(j), level) for level in choices]
            trials = torch.stack(
                [self.descend(start, doubt, offset, free, steps=8) for start in starts]
            )
            margins = self.margins(trials, doubt) - offset
            least = torch.cat([margins, self.margins.slacks(trials)], dim=-1).amin(-1)
            costs = torch.where(least > -STEP, self.relaxed_costs(trials), torch.inf)
            unit = trials[costs.argmin() if costs.isfinite().any() else least.argmax()]
        return unit

    def _relaxed_cost(self, unit: Tensor) -> tuple[float, Tensor]:
        """The cost, linear between levels, and its gradient."""
        nearest, other = self._levels_around(unit)
        stencil = torch.cat([nearest[None], nearest + (other - nearest).diag()])
        costs = self._cost(self.box.from_unit(stencil))
        self.met_a_wall |= bool(costs.isinf().any())
        slope = ((costs[1:] - costs[0]) / (other - nearest)).nan_to_num(0.0, 0.0, 0.0)
        return float(costs[0] + slope @ (unit - nearest)), slope

    def _levels_around(self, unit: Tensor) -> tuple[Tensor, Tensor]:
        """For each variable its nearest value, and its next one or a tiny step away."""
        nearest, other = unit.clone(), unit + torch.where(unit < 0.5, STEP, -STEP) / 100
        for j, (_, marks) in self.box.levels.items():
            above = int(torch.searchsorted(marks, unit[j]).clamp(1, len(marks) - 1))
            pair = marks[above - 1 : above + 1]
            nearest[j], other[j] = pair[(pair - unit[j]).abs().argsort()]
        return nearest, other
