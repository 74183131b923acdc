"""What one call of a simulator came to: values, a failure, or an accident."""

import math
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

# `EX_TEMPFAIL` of sysexits.h: the same call may well succeed later.
TEMPORARY_FAILURE = 75


class Accident(Exception):
    """A call went wrong for a reason that has nothing to do with its inputs. It is retried."""


class SimulatorError(RuntimeError):
    """The simulator cannot be run, so going on would only waste the budget."""


@dataclass(frozen=True)
class Outcome:
    """The result of a call.

    Attributes:
        outputs: The finite numbers that came back, by name, asked for or not.
        failure: Why the call failed, or None if it gave every output that was asked for.
        traceback: Where the simulator raised an exception, if it did.
    """

    outputs: dict[str, float] = field(default_factory=dict)
    failure: str | None = None
    traceback: str = ""


def variance_name(output: str) -> str:
    """The name under which the variance of the noise on `output` is reported."""
    return f"{output}_noise_variance"


def outcome_of(returned: Any, output_names: Sequence[str]) -> Outcome:
    """Reads what a simulator returned: a mapping, a number, or numbers in the outputs' order."""
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    if hasattr(returned, "keys") and not hasattr(returned, "shape"):
        values = dict(returned)
    elif hasattr(returned, "keys") and any(name in returned for name in output_names):
        values = dict(returned.items())
    elif returned is None:
        return Outcome(failure="the simulator returned None")
    elif len(flat := _flatten(returned)) == len(output_names):
        values = dict(zip(output_names, flat, strict=True))
    else:
        shown = reprlib.repr(returned)
        return Outcome(failure=f"expected the outputs {list(output_names)}, but got {shown}")

    numbers = {str(name): _number(value) for name, value in values.items()}
    outputs = {name: number for name, number in numbers.items() if math.isfinite(number)}
    for name in output_names:
        if name not in values:
            return Outcome(outputs, f"the output {name!r} is missing from {list(numbers)}")
        if name not in outputs:
            return Outcome(outputs, f"the output {name!r} is {reprlib.repr(values[name])}")
        if outputs.get(variance_name(name), 0.0) < 0:
            return Outcome({}, f"{variance_name(name)!r} is negative")
    return Outcome(outputs)


def _flatten(value: Any) -> list[Any]:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [item for part in value for item in _flatten(part)]
    return [value]


def _number(value: Any) -> float:
    match _flatten(value):
        case [Real() as number] if not isinstance(number, bool):
            with suppress(OverflowError):
                return float(number)
    return math.nan
