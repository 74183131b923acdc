"""The check of a study's surrogate: what it predicted for each call, before the result was in."""

from typing import NamedTuple

import torch

from botorch_rbi.study.planner import table, wild_rows
from botorch_rbi.study.rows import Row, select
from botorch_rbi.study.study import Study, check_study
from botorch_rbi.surrogate.model import surrogates_in

# A user's own surrogate keeps no forecasts, so it is fitted again at these shares of the calls.
_REFITS = (1 / 2, 5 / 8, 3 / 4, 7 / 8)


class Prediction(NamedTuple):
    """One output of the row `id`: its result, and its prediction with a 95% interval."""

    id: int
    result: float
    low: float
    median: float
    high: float

    @property
    def held(self) -> bool:
        """Whether the interval held the result."""
        return self.low <= self.result <= self.high


def predictions(study: Study) -> dict[str, list[Prediction]]:
    """For each output, the predictions in the order of the rows. The first calls have none."""
    check_study(study)
    names, wild = study.problem.output_names, {r.id for r in wild_rows(study.rows, study.problem)}
    rows = [row for row in select(study.rows, "done") if row.id not in wild]
    if len(rows) < 4:
        return {name: [] for name in names}
    if not (surrogates := surrogates_in(study.model)):
        return _replayed(study, rows)
    return {
        name: [Prediction(rows[i].id, f.result, f.low, f.median, f.high) for i, f in made.items()]
        for name, made in zip(names, (part.forecasts for part in surrogates), strict=True)
    }


def prediction_summary(study: Study) -> str:
    """The check in one sentence."""
    made = [each for of_output in predictions(study).values() for each in of_output]
    if not made:
        return "There are too few results to check the surrogate."
    held = sum(each.held for each in made)
    return (
        f"The surrogate's 95% intervals held {held} of the {len(made)} results that it predicted "
        f"before it had seen them ({held / len(made):.0%})."
    )


def wild_summary(study: Study) -> list[str]:
    """A sentence for each row with a wild result."""
    return [f"Row {row.id}: {row.reason}." for row in wild_rows(study.rows, study.problem)]


@torch.no_grad()
def _replayed(study: Study, rows: list[Row]) -> dict[str, list[Prediction]]:
    problem, finished = study.problem, select(study.rows, "done", "failed")
    made: dict[str, list[Prediction]] = {name: [] for name in problem.output_names}
    starts = sorted({int(share * len(rows)) for share in _REFITS})
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        model, block = study.estimate(finished.index(rows[start])).model, rows[start:end]
        posterior = model.posterior(table(block, problem.input_names), observation_noise=True)
        means, reaches = posterior.mean, 1.96 * posterior.variance.sqrt()  # type: ignore[attr-defined]
        for name, mean, reach in zip(made, means.T.tolist(), reaches.T.tolist(), strict=True):
            made[name] += [
                Prediction(row.id, row.outputs[name], m - r, m, m + r)
                for row, m, r in zip(block, mean, reach, strict=True)
            ]
    return made
