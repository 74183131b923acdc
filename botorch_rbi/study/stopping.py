"""When a study has reached its tolerance."""

from collections.abc import Sequence

CHECKS_IN_A_ROW = 3


def has_converged(expected_errors: Sequence[float], tolerance: float) -> bool:
    """Whether to stop, given the estimate's expected error at each check so far, oldest first."""
    latest = expected_errors[-CHECKS_IN_A_ROW:]
    return len(latest) == CHECKS_IN_A_ROW and max(latest) <= tolerance
