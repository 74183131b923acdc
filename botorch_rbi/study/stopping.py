"""When a study has reached its tolerance.

On few points a surrogate can be confidently wrong for several calls running, above all when it
has seen no boundary yet. So its claim must outlast calls that were chosen to test it.
"""

from collections.abc import Sequence

from botorch_rbi.estimate.price import cost_gap
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.estimate.review import failure_probability
from botorch_rbi.problem.cost import Cost
from botorch_rbi.problem.one_design import one_design
from botorch_rbi.study.aim import WHOLE_SET, Aim

_CONFIDENCE = 0.95
CHECKS_IN_A_ROW = 10
# An interval is a stricter claim than an expected error, and every call tests it.
CHECKS_OF_ONE_PROBABILITY = 4
# Results for each input, before a set that looks empty or full is believed.
_TO_BELIEVE_NO_BOUNDARY = 15


def relative_error(estimate: SetEstimate, aim: Aim = WHOLE_SET) -> float:
    """The error that `tolerance` bounds: of the set, of the least cost, or of one probability."""
    if aim.is_one_probability(estimate.problem):
        design = one_design(aim.design, estimate.problem)
        return failure_probability(estimate.event, design, _CONFIDENCE, seed=0).relative_error
    if aim.cost is not None:
        cost = Cost(aim.cost, estimate.problem)
        return cost_gap(estimate.survey.smaller, cost, _CONFIDENCE, seed=0)
    return float(estimate.survey.smaller.relative_error())


def credible_error(estimate: SetEstimate, num_results: int, aim: Aim = WHOLE_SET) -> float:
    """The relative error, or one while it is too early to believe it."""
    problem = estimate.problem
    is_early = num_results < _TO_BELIEVE_NO_BOUNDARY * len(problem.input_names)
    if is_early and not aim.is_one_probability(problem):
        reliable = estimate.survey.smaller.population.margins >= 0
        if reliable.all() or not reliable.any():
            return 1.0
    return min(relative_error(estimate, aim), 1.0)


def has_converged(errors: Sequence[float], tolerance: float, one_probability: bool = False) -> bool:
    """Whether to stop, given the credible error at each check so far, oldest first."""
    count = CHECKS_OF_ONE_PROBABILITY if one_probability else CHECKS_IN_A_ROW
    return len(errors) >= count and max(errors[-count:]) <= tolerance
