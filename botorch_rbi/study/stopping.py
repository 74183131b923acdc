"""When a study has reached its tolerance.

On few points a surrogate can be confidently wrong for several calls running, above all when it
has seen no boundary yet. So its claim must outlast calls that were chosen to test it.
"""

from collections.abc import Sequence

from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.estimate.reliable_set import SetEstimate

CHECKS_IN_A_ROW = 10
# Results for each input, before a set that looks empty or full is believed.
_TO_BELIEVE_NO_BOUNDARY = 15


def credible_error(estimate: SetEstimate, num_results: int) -> float:
    """The estimate's expected error, or one while it is too early to believe it."""
    problem = estimate.problem
    if num_results < _TO_BELIEVE_NO_BOUNDARY * len(problem.input_names):
        designs = problem.design_box.from_uniform(uniforms(256, len(problem.design_box), seed=0))
        if len(estimate.coarse().contains(designs).unique()) == 1:
            return 1.0
    return float(estimate.expected_error())


def has_converged(errors: Sequence[float], tolerance: float) -> bool:
    """Whether to stop, given the credible error at each check so far, oldest first."""
    latest = errors[-CHECKS_IN_A_ROW:]
    return len(latest) == CHECKS_IN_A_ROW and max(latest) <= tolerance
