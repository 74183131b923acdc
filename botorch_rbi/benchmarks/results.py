"""The scores of the inversion benchmark, and their summary."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

RESULTS = "results.csv"


class Score(NamedTuple):
    """One run at one checkpoint. Errors and volumes are shares of the design box."""

    problem: str
    strategy: str
    surrogate: str
    start: str
    run: int
    calls: int
    added: int
    error: float
    expected_error: float
    volume: float
    sure: float  # designs with a probability of at least 0.95
    sure_outside: float  # those of them that are not reliable
    surprising: float  # misclassified designs whose probability was outside [0.05, 0.95]
    step_seconds: float


def read_scores(folder: Path) -> list[Score]:
    """The scores that `folder` holds, if any."""
    if not (folder / RESULTS).exists():
        return []
    with (folder / RESULTS).open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    if rows and tuple(rows[0]) != Score._fields:
        raise ValueError(f"{folder / RESULTS} is not a result of this benchmark.")
    kinds = Score.__annotations__.values()
    return [
        Score._make(kind(cell) for kind, cell in zip(kinds, row, strict=True)) for row in rows[1:]
    ]


def grouped(scores: Iterable[Score], *fields: str) -> dict[tuple, list[Score]]:
    """The scores by the values of `fields`, in order of appearance."""
    groups = defaultdict(list)
    for score in scores:
        groups[tuple(getattr(score, field) for field in fields)].append(score)
    return dict(groups)


def is_behind(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether paired errors exceed 1.2 times the other's by 0.1 point and two standard errors."""
    excess = ours - 1.2 * theirs
    standard_error = excess.std(ddof=1) / np.sqrt(len(excess)) if len(excess) > 1 else 0.0
    return bool(excess.mean() > max(0.001, 2 * standard_error))


def summary(scores: Sequence[Score]) -> str:
    """Markdown tables of median errors and of the default's probabilities."""
    errors = header("Problem", "Method", "Runs", "Median error, %", "Mean, %", "Default's mean, %")
    honesty = header(
        "Problem", "Sure but outside Γ", "Surprising errors", "Γ found surely", "Step, s"
    )
    for (problem, _), of_problem in sorted(grouped(scores, "problem", "start").items()):
        methods = grouped(of_problem, "strategy", "surrogate")
        default = methods.get(("rbi", "default"), [])
        checkpoints = sorted({(score.calls, score.added) for score in of_problem})
        calls = " · ".join(f"{total} (+{added})" for total, added in checkpoints)
        errors.append(f"| **{problem}** | | | *calls* {calls} | | |")
        # Runs finish in any order, so the rows are sorted, with the default first.
        for strategy, surrogate in sorted(methods, key=lambda method: (method[0] != "rbi", method)):
            group = methods[strategy, surrogate]
            medians = [
                np.median([s.error for s in at])
                for _, at in sorted(grouped(group, "calls").items())
            ]
            means = _mean_errors(group)
            cells = [
                strategy + ", plain model" * (surrogate == "plain"),
                str(len(means)),
                " · ".join(f"{100 * median:.2f}" for median in medians),
                f"{100 * np.mean([*means.values()]):.2f}",
                "" if group is default else _comparison(_mean_errors(default), means),
            ]
            errors.append(f"| | {' | '.join(cells)} |")
        if default:
            final = [score for score in default if score.calls == checkpoints[-1][0]]
            found = _ratio(final, "sure", "volume") - _ratio(final, "sure_outside", "volume")
            honesty.append(
                f"| {problem} | {_ratio(default, 'sure_outside', 'sure'):.1%} "
                f"| {_ratio(default, 'surprising', 'error'):.0%} | {found:.0%} "
                f"| {np.mean([score.step_seconds for score in final]):.2f} |"
            )
    return "\n".join([*errors, "", *honesty])


def header(*titles: str) -> list[str]:
    """The first two lines of a Markdown table."""
    return [f"| {' | '.join(titles)} |", "|---" * len(titles) + "|"]


def _mean_errors(scores: Sequence[Score]) -> dict[tuple, float]:
    return {
        run: float(np.mean([s.error for s in of])) for run, of in grouped(scores, "run").items()
    }


def _comparison(default: dict[tuple, float], other: dict[tuple, float]) -> str:
    pairs = np.array([(default[run], other[run]) for run in other if run in default])
    if not len(pairs):
        return ""
    return f"{100 * pairs[:, 0].mean():.2f}" + " (**behind**)" * is_behind(*pairs.T)


def _ratio(scores: Sequence[Score], part: str, whole: str) -> float:
    return sum(getattr(s, part) for s in scores) / (sum(getattr(s, whole) for s in scores) or 1.0)
