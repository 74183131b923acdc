"""The reliable set in words."""

from typing import Any, SupportsFloat

from torch import Tensor

from botorch_rbi.estimate.survey import Survey
from botorch_rbi.problem.cost import Cost
from botorch_rbi.problem.problem import Problem

# Sample paths resolve no smaller probability.
_LEAST_PROBABILITY = 0.002
_TINY = 1e-4


def summary(survey: Survey) -> str:
    """The set's size and error; or, if it looks empty, how sure that is and what comes nearest."""
    volume = survey.volume()
    if not volume:
        chance = float(survey.probability_of_any())
        odds = f"under {_LEAST_PROBABILITY:.1%}" if chance < _LEAST_PROBABILITY else percent(chance)
        nearest = design_text(survey.nearest, survey.event.problem)
        return (
            f"No design looks reliable. The probability that one is, all the same, is {odds}. "
            f"The nearest is {nearest}."
        )
    size, low, high = alike(volume, *survey.volume_interval(0.95))
    return (
        f"The reliable set is {size} of the design box (95% interval: {low} to {high}), with an "
        f"expected error of {percent(survey.relative_error())} of the set."
    )


def alike(*shares: SupportsFloat) -> list[str]:
    """Several shares, all as percentages or none."""
    is_tiny = any(0 < float(share) < _TINY for share in shares)
    return [f"{float(share):.2e}" if is_tiny else percent(share) for share in shares]


def percent(share: SupportsFloat) -> str:
    """Three digits, as a percentage unless that would hide a tiny share among zeros."""
    value = float(share)
    if 0 < value < _TINY:
        return f"{value:.2e}"
    return f"{value:.0%}" if value >= 1 else f"{100 * value:.3g}%"


def design_text(design: Tensor, problem: Problem) -> str:
    return ", ".join(
        f"{name} = {value:.6g}" for name, value in problem.named_design(design).items()
    )


def choice(design: Tensor | None, cost: Any, problem: Problem, confidence: float) -> str:
    """What `minimize` found."""
    if design is None:
        return f"No design is reliable with a confidence of {percent(confidence)}."
    return (
        f"The cheapest design that is reliable with a confidence of {percent(confidence)} costs "
        f"{float(Cost(cost, problem)(design[None])):.6g}."
    )
