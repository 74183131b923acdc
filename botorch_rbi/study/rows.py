"""The rows of a study: its points, and what became of each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One point of a study, and what became of it.

    Attributes:
        id: Counts from 1, in the order in which points were proposed or told.
        state: "pending", "done", "failed", "retracted", "incomplete" for a result that lacks
            an output which the event has come to use since, or "inapplicable" for a row with
            another value of a constant.
        inputs: The point and the constants, by name.
        outputs: Every number that the simulator reported, by name.
        reason: Why it failed or was retracted.
        origin: "initial" (the initial design), "strategy", "probe" (of the edge of a region where
            the simulator fails), "repeat" (to confirm noise), "check" (that the simulator still
            works) or "told".
        driver: The process that is running it, if any.
        created: When it was proposed or told, in UTC.
        finished: When its result came.
    """

    id: int
    state: str
    inputs: dict[str, float]
    outputs: dict[str, float]
    reason: str
    origin: str
    driver: str | None
    created: str
    finished: str | None


def select(rows: Sequence[Row], *states: str) -> list[Row]:
    """The rows in any of `states`."""
    return [row for row in rows if row.state in states]


def spent(rows: Sequence[Row]) -> int:
    """How much of a budget `rows` take up."""
    return sum(row.state not in ("retracted", "inapplicable") for row in rows)


def tally(rows: Sequence[Row]) -> str:
    """The number of rows in each state, in words."""
    counts = Counter({"done": 0, "failed": 0, "pending": 0})
    counts.update(row.state for row in rows)
    return ", ".join(f"{count} {state}" for state, count in counts.items())
