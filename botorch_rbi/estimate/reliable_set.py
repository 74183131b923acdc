"""What a model says about the reliable set."""

import warnings
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, check_count, check_share
from botorch_rbi._utils.ranges import far_outside
from botorch_rbi._utils.sampling import child_seed
from botorch_rbi.estimate.box import largest_box
from botorch_rbi.estimate.optimum import cheapest
from botorch_rbi.estimate.review import Review, review
from botorch_rbi.estimate.sample import even_sample
from botorch_rbi.estimate.summary import summary
from botorch_rbi.estimate.survey import Survey
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.failure import Effort, FailureLaw, failure_law
from botorch_rbi.problem.cost import Cost
from botorch_rbi.problem.one_design import one_design
from botorch_rbi.problem.problem import Problem

MAX_SAMPLE = 100_000
_SURVEY, _TAU, _SAMPLE, _SEARCH = range(4)  # Streams of random numbers.


class SetEstimate:
    """The posterior of the reliable set Γ = {x : τ(x) ≥ α}.

    Methods take `n x dx` designs, as a tensor, array, list, mapping or data frame. The answer for
    a design does not depend on the designs that come with it. A volume is a share of the whole
    design box, on each variable's own scale; a forbidden design is never reliable.

    Args:
        model: A Gaussian model of the outputs at points, in the problem's units.
        problem: The problem.
        posterior_transform: Scalarises the model's outputs into the event's one output.
        seed: Fixes designs, scenarios and sample paths.
    """

    def __init__(
        self,
        model: Model,
        problem: Problem,
        *,
        posterior_transform: PosteriorTransform | None = None,
        seed: int = 0,
    ) -> None:
        self.model, self.problem = model, problem
        self._seed = check_count(seed, "seed", least=0)
        self.event = LatentEvent(model, problem, posterior_transform)
        self._effort = Effort(scenarios=2048, in_doubt=48, starts=3)

    def probability(self, x: Any) -> Tensor:
        """The posterior probability that each design is reliable."""
        return self.survey.probability(self._designs(x))

    def contains(self, x: Any, confidence: float | None = None) -> Tensor:
        """Whether each design is reliable: the best guess, or with probability `confidence`."""
        least = 0.5 if confidence is None else check_share(confidence, "confidence")
        return self.probability(x) >= least

    def reliability(self, x: Any, output: str | None = None) -> Tensor:
        """The posterior mean of τ(x): for all limits together, or for those of one `output`."""
        return 1 - self.failure_law(x, output).mean

    def reliability_interval(
        self, x: Any, confidence: float = 0.95, output: str | None = None
    ) -> tuple[Tensor, Tensor]:
        """The ends of a central posterior interval for each τ(x), sampling error included."""
        high, low = 1 - self.failure_law(x, output).interval(confidence)
        return low, high

    def volume(self) -> Tensor:
        """The share of the design box that the best guess of Γ fills."""
        return self.survey.volume()

    def volume_interval(self, confidence: float = 0.95) -> tuple[Tensor, Tensor]:
        """A cautious interval for the volume of Γ: all designs are taken to err together."""
        return self.survey.volume_interval(check_share(confidence, "confidence"))

    def expected_error(self) -> Tensor:
        """The share of the design box that the best guess is expected to misclassify."""
        return self.survey.expected_error()

    def relative_error(self) -> Tensor:
        """The expected misclassified volume, as a share of the set's.

        If the best guess is empty, it misses all of any set that there is. The result is then the
        probability that some design is reliable.
        """
        return self.survey.relative_error()

    def probability_of_any(self) -> Tensor:
        """The posterior probability that some design is reliable."""
        return self.survey.probability_of_any()

    def nearest(self) -> Tensor:
        """The design with the widest margin: the safest one, or the nearest to being reliable."""
        return self.survey.nearest

    def sample(self, n: int) -> Tensor:
        """`n x dx` designs, spread evenly over the best guess of Γ; none if that is empty."""
        if check_count(n, "n") > MAX_SAMPLE:
            raise ValueError(f"`n` = {n} is past the limit of {MAX_SAMPLE:,}.")
        return even_sample(self.survey, n, child_seed(self._seed, _SAMPLE))

    def minimize(self, cost: Callable[..., Any], confidence: float = 0.95) -> Tensor | None:
        """The cheapest design that is reliable with probability `confidence`, or None if none is.

        Args:
            cost: Takes one design by name, like the simulator: `lambda w, t: w * t`. A function
                of one other argument is given `n x dx` designs, and returns `n` costs. An infinite
                cost forbids a design.
            confidence: The least posterior probability that the design is reliable.
        """
        least, costs = check_share(confidence, "confidence"), Cost(cost, self.problem)
        return cheapest(self.survey, costs, least, child_seed(self._seed, _SEARCH))

    def largest_box(self, confidence: float = 0.95, around: Any = None) -> Tensor | None:
        """The `2 x dx` ends of the largest box of reliable designs, or None if there is none.

        Args:
            confidence: The least posterior probability that all its designs are reliable.
            around: A design that the box must hold, such as a set point.
        """
        held = None if around is None else one_design(around, self.problem, "around")
        seed = child_seed(self._seed, _SEARCH)
        return largest_box(self.survey, check_share(confidence, "confidence"), held, seed)

    def review(self, x: Any = None, confidence: float = 0.95) -> Review:
        """How likely one design is to fail, where, and because of which inputs.

        Args:
            x: The design. It is left out where the problem has no design variable.
            confidence: The posterior probability of each interval.
        """
        design, seed = one_design(x, self.problem, "x"), child_seed(self._seed, _TAU)
        design = self._designs(design) if self.problem.design_names else design
        return review(self.event, design, check_share(confidence, "confidence"), seed)

    def summary(self) -> str:
        """The answer in words: the set, or where there is no design variable, the review."""
        return summary(self.survey) if self.problem.design_names else str(self.review())

    def coarse(self) -> "SetEstimate":
        """A copy that spends about 1,000 scenarios on a design and fewer designs, for a picture.

        The sampling error that remains widens the band of intermediate probabilities.
        """
        twin = copy(self)
        twin.survey, twin._effort = self.survey.coarse, self._effort._replace(scenarios=1024)
        return twin

    @cached_property
    def survey(self) -> Survey:
        """The population of designs, on which volumes are counted."""
        if not self.problem.design_names:
            raise ValueError("The problem has no design variable, and so no set: use `review()`.")
        return Survey(self.event, child_seed(self._seed, _SURVEY))

    def failure_law(self, x: Any, output: str | None = None) -> FailureLaw:
        """The posterior mean of each 1 - τ(x), and draws of it."""
        names = self.problem.output_names
        if output is not None and output not in names:
            raise ValueError(f"`output` must be one of {list(names)}, not {output!r}.")
        event = self.event if output is None else self.event.only([names.index(output)])
        return failure_law(event, self._designs(x), self._effort, child_seed(self._seed, _TAU))

    def _designs(self, x: Any) -> Tensor:
        names = self.problem.design_names
        designs = as_rows(x, names, "x").detach()
        if remark := far_outside(designs.cpu(), names, self.problem.design_box.bounds, "`x`"):
            warnings.warn(remark, stacklevel=3)
        return designs
