"""Whether the benchmark's estimates knew how wrong they were."""

from collections.abc import Sequence

import numpy as np

from botorch_rbi.benchmarks.outside import known_problem
from botorch_rbi.benchmarks.problems import NUM_DESIGNS, first_checkpoint
from botorch_rbi.benchmarks.results import Score, grouped, header

# A problem with fewer sure designs than this counts as having so many.
_FEWEST_SURE = 100


def honesty_table(scores: Sequence[Score]) -> str:
    """A Markdown table of the default's runs, at the checkpoints from 4d + 10 calls on."""
    counted = [
        score
        for score in scores
        if (score.strategy, score.surrogate) == ("rbi", "default")
        and score.calls >= first_checkpoint(len(known_problem(score.problem).problem.box))
    ]
    if not counted:
        return ""
    titles = "Sure designs", "Of those, outside Γ", "Error as expected", "Median error, %"
    lines = header("Problem", *titles, "Median expected, %")
    for (name,), group in [*grouped(counted, "problem").items(), (("all",), counted)]:
        sure = NUM_DESIGNS * sum(score.sure for score in group)
        outside = NUM_DESIGNS * sum(score.sure_outside for score in group)
        error, expected = np.array([(score.error, score.expected_error) for score in group]).T
        lines.append(
            f"| {name} | {sure:,.0f} | {outside / max(sure, _FEWEST_SURE):.1%} "
            f"| {np.sum(error <= 2 * expected + 0.005)} of {len(group)} "
            f"| {100 * np.median(error):.2f} | {100 * np.median(expected):.2f} |"
        )
    return "\n".join(lines)
