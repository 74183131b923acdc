"""What a reliable design must do: limits on the outputs, and how often they must hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from botorch_rbi._utils.arrays import check_share
from botorch_rbi.problem.checks import as_pair

# τ = α counts as reliable, and rounding must not decide that tie.
TIE_TOLERANCE = 1e-9
# The least α or 1 - α. Tables cannot be importance sampled, so they resolve less.
LEAST_TAIL, _LEAST_TABLE_TAIL = 1e-9, 1e-3


class Group(NamedTuple):
    """Outputs whose limits must hold together. A reliable design satisfies every group.

    Attributes:
        outputs: Indices into the problem's outputs.
        alpha: The required reliability.
        allowed_failure: The most scenario weight that may violate a limit at a reliable design.
    """

    outputs: tuple[int, ...]
    alpha: float
    allowed_failure: float

    @property
    def tail(self) -> float:
        """The smaller of α and 1 - α: the probability that scenarios must resolve."""
        return min(self.alpha, 1 - self.alpha)


def output_limits(name: str, limits: Any) -> tuple[float, float]:
    lower, upper = as_pair(limits, f"`event` of {name!r}")
    if math.isinf(lower) and math.isinf(upper):
        raise ValueError(f"`event` of {name!r} needs a lower or an upper limit.")
    return lower, upper


def output_groups(alpha: Any, outputs: Sequence[str], num_rows: int | None) -> tuple[Group, ...]:
    """One group for a single `alpha`, and one for each output for a mapping.

    `num_rows` is the size of the smallest table of samples among the uncertain inputs.
    """
    if not isinstance(alpha, Mapping):
        return (_group(tuple(range(len(outputs))), alpha, "alpha", num_rows),)
    if unknown := [name for name in alpha if name not in outputs]:
        raise ValueError(f"`alpha` names {unknown}, but the outputs are {list(outputs)}.")
    if missing := [name for name in outputs if name not in alpha]:
        raise ValueError(f"`alpha` lacks {missing}: give one number, or one for every output.")
    return tuple(
        _group((i,), alpha[name], f"alpha[{name!r}]", num_rows) for i, name in enumerate(outputs)
    )


def _group(outputs: tuple[int, ...], alpha: Any, argument: str, num_rows: int | None) -> Group:
    alpha = check_share(alpha, argument)
    tail = min(alpha, 1 - alpha)
    least = max(1 / num_rows, _LEAST_TABLE_TAIL) if num_rows else LEAST_TAIL
    if tail < least * (1 - 1e-6):
        source = f"a table of {num_rows} samples resolves" if num_rows else "the scenarios resolve"
        raise ValueError(
            f"`{argument}` = {alpha:.12g} is too close to {round(alpha)}: "
            f"{source} probabilities down to {least:g}."
        )
    return Group(outputs, alpha, (1 - alpha) + tail * TIE_TOLERANCE + 1e-15)
