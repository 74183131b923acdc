"""The event of a problem, seen through a model's latent Gaussian outputs."""

import math
from collections.abc import Sequence
from copy import copy
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.exceptions import UnsupportedError
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi.posterior.ensembles import MatchedGaussian, members
from botorch_rbi.posterior.model_checks import training_points
from botorch_rbi.posterior.models import read_model
from botorch_rbi.posterior.outputs import GaussianOutput
from botorch_rbi.problem.problem import Problem, check_problem
from botorch_rbi.surrogate.success import fails, success_of

# A margin, in latent units, that nothing overcomes.
FAR = 1e6
# A margin of this many standard deviations leaves no doubt: the chance of the other side is 3e-7.
CERTAIN = 5.0


class Limit(NamedTuple):
    """The condition `sign * (output - level) ≥ 0`, in latent units."""

    output: int
    sign: float
    level: float


class Margins(NamedTuple):
    """How far points are inside each limit: `limits x nx x ns` means and standard deviations."""

    mean: Tensor
    sd: Tensor

    def worst(self, num_sds: float | Tensor = 0.0) -> Tensor:
        """The smallest margin of each point, when all move by `num_sds` standard deviations."""
        return (self.mean + num_sds * self.sd).amin(0)

    def of(self, designs: Tensor) -> "Margins":
        return Margins(self.mean[:, designs], self.sd[:, designs])


class LatentEvent:
    """A model's independent Gaussian outputs, and the problem's limits on their scale.

    Attributes:
        columns: The places of `outputs` among the problem's.
        groups: The events that must each reach an α of their own; one, if there is one α. They
            share no output, so a posteriori they are independent.
        allowed: For a group, the most scenario weight that may violate it at a reliable design.
        tail: For a group, the smaller of α and 1 - α.

    Raises:
        UnsupportedError: If the model is not a Gaussian process for each output, or a mixture of
            such.
        ValueError: If the model does not fit the problem.
    """

    allowed: float
    tail: float

    @torch.no_grad()
    def __init__(
        self, model: Model, problem: Problem, posterior_transform: PosteriorTransform | None = None
    ) -> None:
        check_problem(problem)
        self.problem, self.success = problem, success_of(model)
        readings = [read_model(part, problem, posterior_transform) for part in members(model)]
        self.outputs, levels, self.device = readings[0]
        self._mixed = [reading.outputs for reading in readings] if len(readings) > 1 else []
        if self._mixed:
            if not all(torch.allclose(reading.levels, levels) for reading in readings):
                raise UnsupportedError("The members of `model` cannot be read on one scale.")
            self.outputs = [MatchedGaussian(each) for each in zip(*self._mixed, strict=True)]
        self._tried = training_points(model, problem).to(self.device)
        self.columns = list(range(len(self.outputs)))
        self.limits = [
            Limit(index, sign, float(levels[side, index].nan_to_num(0, FAR, -FAR)))
            for index in range(len(self.outputs))
            for side, sign in enumerate([1.0, -1.0])
            if problem.limits[side, index].isfinite()
        ]
        self.groups = [self.only(group.outputs) for group in problem.groups]
        for event, group in zip(self.groups, problem.groups, strict=True):
            event.allowed, event.tail = group.allowed_failure, group.tail

    @property
    def members(self) -> list["LatentEvent"]:
        """For a mixture, the event under each of its members; otherwise itself."""
        return [self._under(outputs) for outputs in self._mixed] or [self]

    def tried_designs(self, most: int) -> Tensor:
        """Those of the model's last `most` points, moved into the design box, if allowed."""
        box = self.problem.design_box
        designs = box.from_unit(box.to_unit(self._tried[-most:, : len(box)]).clamp(0, 1))
        return designs[self.problem.allows(designs)]

    def _under(self, outputs: list[GaussianOutput]) -> "LatentEvent":
        twin = copy(self)
        twin.outputs, twin._mixed = [outputs[k] for k in self.columns], []
        twin.groups = [twin if group is self else group._under(outputs) for group in self.groups]
        return twin

    def warier(self, factor: float) -> "LatentEvent":
        """The same event, with `factor` times the doubt of each output that has a shared error."""
        outputs = [copy(output) for output in self.outputs]
        for output in outputs:
            if output.shared_error:
                output.shared_error = math.sqrt(factor**2 * (1 + output.shared_error**2) - 1)
        return self if self._mixed else self._under(outputs)

    def only(self, outputs: Sequence[int]) -> "LatentEvent":
        """The event that the limits of these outputs hold."""
        part = copy(self)
        part.groups = [part]
        part.outputs = [self.outputs[k] for k in outputs]
        part.columns = [self.columns[k] for k in outputs]
        part.limits = [
            limit._replace(output=outputs.index(limit.output))
            for limit in self.limits
            if limit.output in outputs
        ]
        return part

    def keeping(self, outputs: Sequence[int]) -> "LatentEvent":
        """The event and its groups, as if the problem had only these outputs."""
        if len(outputs) == len(self.outputs):
            return self
        whole, groups = self.only(outputs), []
        whole.columns = list(range(len(outputs)))
        for group in self.groups:
            if places := [outputs.index(k) for k in group.columns if k in outputs]:
                groups.append(whole.only(places))
                groups[-1].allowed, groups[-1].tail = group.allowed, group.tail
        whole.groups = groups
        return whole

    def allowing(self, failure: float) -> "LatentEvent":
        """The same event as one group, which may be violated with this probability."""
        whole = self.only(range(len(self.outputs)))
        whole.allowed, whole.tail = failure, min(failure, 1 - failure)
        return whole

    def stricter(self, beta: float) -> "LatentEvent":
        """The same event, with `beta` added to each group's reliability index."""
        twin, normal = copy(self), NormalDist()
        twin.groups = [
            g.allowing(normal.cdf(normal.inv_cdf(g.allowed) - beta)) for g in self.groups
        ]
        return twin

    def margins(self, points: Tensor, exact: bool = True) -> Margins:
        """The margins at `nx x ns x d` points, with `exact` as for `modelled_margins`."""
        return self.where_it_runs(self.modelled_margins(points, exact), points)

    def mean_margins(self, points: Tensor) -> Tensor:
        """The `nx x ns` smallest margins of the posterior mean, which cost less."""
        moments = [(mean, mean) for mean in (output.means(points) for output in self.outputs)]
        return self.where_it_runs(self.margins_of(moments), points).worst()

    def where_it_runs(self, margins: Margins, points: Tensor) -> Margins:
        """The margins, with the event violated at the points where the simulator fails."""
        if self.success is None:
            return margins
        return Margins(margins.mean.masked_fill(fails(self.success(points)), -FAR), margins.sd)

    def modelled_margins(self, points: Tensor, exact: bool = True) -> Margins:
        """The margins, were the simulator never to fail, with the outputs' shared errors added.

        Unless `exact`, a standard deviation may be overstated as far as the margin stays `CERTAIN`.
        """
        moments = []
        for k, output in enumerate(self.outputs):
            widening = math.hypot(1, output.shared_error)
            levels = points.new_tensor([limit.level for limit in self.limits if limit.output == k])
            negligible_sd = partial(_nearest_gap, levels, CERTAIN * widening)
            mean, sd = output.marginals(points, None if exact else negligible_sd)
            moments.append((mean, sd * widening))
        return self.margins_of(moments)

    def margins_of(self, moments: list[tuple[Tensor, Tensor]]) -> Margins:
        """The margins for each output's latent means and standard deviations."""
        return Margins(
            torch.stack([sign * (moments[k][0] - level) for k, sign, level in self.limits]),
            torch.stack([moments[limit.output][1] for limit in self.limits]),
        )

    def failure_probability(self, margins: Margins) -> Tensor:
        """The posterior probability that the event is violated at each point."""
        beyond = torch.special.ndtr(-margins.mean / margins.sd)
        owner = torch.tensor([limit.output for limit in self.limits], device=self.device)
        by_output = beyond.new_zeros(len(self.outputs), *beyond.shape[1:]).index_add_(
            0, owner, beyond
        )
        return 1 - (1 - by_output).clamp_min(0).prod(0)


def _nearest_gap(levels: Tensor, unit: float, mean: Tensor) -> Tensor:
    return (mean[..., None] - levels).abs().amin(-1) / unit
