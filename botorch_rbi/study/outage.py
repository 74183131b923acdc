"""Telling a simulator that has broken from a region where it fails.

After a streak of failures, a point that once worked is run again, as a row of the origin "check".
"""

from collections.abc import Sequence

from botorch_rbi.study.rows import Row, select

_SHORTEST_STREAK, _LONGEST_STREAK = 3, 8
# A simulator that fails at random may seem broken about once in so many calls.
_FALSE_ALARM = 1e-3


def streak(rows: Sequence[Row]) -> list[Row]:
    """The failures of the study's own calls since their latest success."""
    own = [row for row in select(rows, "done", "failed") if row.origin != "told"]
    if not (done := select(own, "done")):
        return own
    # With several workers, an earlier call can end later.
    last, ended = done[-1].id, max(row.finished or "" for row in done)
    return [row for row in select(own, "failed") if row.id > last or (row.finished or "") > ended]


def row_to_check(rows: Sequence[Row]) -> Row | None:
    """A success to run again, if the streak is too long for the failure rate before it."""
    done, length = select(rows, "done"), len(streak(rows))
    if not done or any(row.origin == "check" for row in select(rows, "pending")):
        return None
    earlier = len(select(rows, "failed")) - length
    rate = (earlier + 1) / (earlier + len(done) + 2)
    if length < _SHORTEST_STREAK or (
        length < _LONGEST_STREAK and rate**length * rate > _FALSE_ALARM
    ):
        return None
    return max(done, key=lambda row: (row.origin != "told", row.id))


def outage(rows: Sequence[Row]) -> list[Row]:
    """The streak, if a point that once worked has failed in it."""
    failures = streak(rows)
    return failures if any(row.origin == "check" for row in failures) else []
