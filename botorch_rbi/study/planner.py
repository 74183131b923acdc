"""What follows from a study's rows: its surrogate, its estimate and its next points.

All of it is a function of the rows, the seed and the stored warm start, and only a proposal changes
the warm start. A study that is resumed, or looked at on the way, therefore takes the same course.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.sampling import child_seed
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.problem.problem import Problem
from botorch_rbi.simulators.outcome import variance_name
from botorch_rbi.study.aim import WHOLE_SET, Aim
from botorch_rbi.study.grid import unrepeated
from botorch_rbi.study.initial import initial_point, space_filling_point
from botorch_rbi.study.probes import edge_probe, may_probe
from botorch_rbi.study.proposal import propose
from botorch_rbi.study.repeats import near_repeat, wants_repeat
from botorch_rbi.study.rows import Row, select, spent
from botorch_rbi.study.storage import Store
from botorch_rbi.study.strategies import Strategy
from botorch_rbi.surrogate.failures import FailureRegions
from botorch_rbi.surrogate.fit import fit_outputs, warm_start_of
from botorch_rbi.surrogate.success import fails, with_failures
from botorch_rbi.surrogate.wild import wild_results

# From `X`, `Y`, the problem and, if it takes that keyword, `Yvar`.
SurrogateFit = Callable[..., Model]
_Built = TypeVar("_Built")

_LEAST_TO_FIT = 2
_PROPOSALS, _FAILURES = 0, 1  # Streams of random numbers.


def table(rows: Sequence[Row], names: Sequence[str]) -> Tensor:
    """The inputs or outputs `names` of `rows` as columns, with NaN where a row has none."""
    values = [[row.inputs.get(n, row.outputs.get(n, math.nan)) for n in names] for row in rows]
    return torch.tensor(values, dtype=torch.double).reshape(len(rows), len(names))


def wild_rows(rows: Sequence[Row], problem: Problem) -> list[Row]:
    """The rows whose results are wild, as the failures that they count for."""
    done, names = select(rows, "done"), problem.output_names
    if not done:
        return []
    flags = wild_results(table(done, problem.input_names), table(done, names), problem).tolist()
    reasons = [
        ", ".join(f"{name} = {row.outputs[name]:.5g}" for name in compress(names, wild))
        for row, wild in zip(done, flags, strict=True)
    ]
    return [
        replace(row, state="failed", reason=f"{values} is wild, and counts as a failed call")
        for row, values in zip(done, reasons, strict=True)
        if values
    ]


class Planner:
    """Chooses points for the rows in `store`, and keeps the latest fits."""

    def __init__(
        self,
        problem: Problem,
        store: Store,
        strategy: Strategy,
        surrogate: SurrogateFit | None,
        seed: int,
        aim: Aim,
        device: torch.device,
    ) -> None:
        self.problem, self.store, self.seed, self.device = problem, store, seed, device
        self.aim, self._searched = aim, aim.searched(problem)
        self._strategy, self._surrogate = strategy, surrogate
        self._latest: dict[str, tuple[list[Row], Any]] = {}

    def aimed(self, aim: Aim) -> "Planner":
        """A planner of the same rows and fits, with another aim."""
        twin = copy(self)
        twin.aim, twin._searched = aim, aim.searched(self.problem)
        return twin

    def points(self, rows: Sequence[Row], *states: str) -> Tensor:
        """The `n x d` points of the rows in any of `states`."""
        return table(select(rows, *states), self.problem.input_names)

    def judged(self, rows: Sequence[Row]) -> list[Row]:
        """The rows, with wild results as failures. The private methods take only such rows."""
        wild = {row.id: row for row in self._kept(self._wild, select(rows, "done"))}
        return [wild.get(row.id, row) for row in rows]

    def note_wild(self, rows: Sequence[Row]) -> None:
        """Stores which rows are wild, for `status`, which fits nothing."""
        done = select(rows, "done")
        wild = [[row.id, row.reason] for row in self._kept(self._wild, done)]
        self.store.set("wild", {"judged": max((row.id for row in done), default=0), "rows": wild})

    def model(self, rows: Sequence[Row]) -> Model:
        """The surrogate of the successful rows, which knows where the simulator fails."""
        return self._model(self.judged(rows))

    def _model(self, rows: Sequence[Row]) -> Model:
        return self._kept(self._with_failures, select(rows, "done", "failed"))

    def _fitted(self, rows: Sequence[Row]) -> Model:
        done = select(rows, "done")
        if len(done) < _LEAST_TO_FIT:
            raise RuntimeError(
                f"A surrogate needs {_LEAST_TO_FIT} successful evaluations, "
                f"and the study has {len(done)}."
            )
        return self._kept(self._fit, done)

    def estimate(self, rows: Sequence[Row]) -> SetEstimate:
        """The reliable set, which leaves out what rests on regions where the simulator fails."""
        return self._kept(self._estimate, select(self.judged(rows), "done", "failed"))

    def without_hindsight(self) -> "Planner":
        """A planner for earlier rows, which knows no warm start from later ones."""
        twin = self.aimed(WHOLE_SET)
        twin.store = Store(None, self.problem.input_names, self.problem.output_names)
        twin._latest = {}
        return twin

    def is_past_initial_design(self, rows: Sequence[Row]) -> bool:
        """Whether the next point would be the strategy's."""
        taken = self.points(rows, "done", "failed", "pending")
        return self._initial(rows, taken, self._proposal_seed(len(rows))) is None

    def add_proposals(
        self, count: int, budget: float = math.inf, driver: str | None = None
    ) -> list[Row]:
        """Chooses `count` points and commits them as pending rows, or none if past `budget`."""
        while spent(rows := self.store.rows()) + count <= budget:
            proposals = self._choose(self.judged(rows), count)
            if not proposals:  # A grid has run out of points.
                break
            with self.store.transaction():
                current = self.store.rows()
                # Another process that proposed meanwhile will have chosen the same points.
                rivals = any(row.origin != "told" for row in current[len(rows) :])
                if rivals or spent(current) + count > budget:
                    continue
                for point, origin in proposals:
                    self.store.assign(self.store.add(self.problem.named(point), origin), driver)
                if self._surrogate is None and proposals[-1][1] != "initial":
                    state = warm_start_of(self.model(rows))
                    self.store.set("warm_start", {"of": self._layout(), "state": state})
                self.note_wild(rows)
                return self.store.rows(pending_only=True)[-len(proposals) :]
        return []

    def _choose(self, rows: Sequence[Row], count: int) -> list[tuple[Tensor, str]]:
        taken = self.points(rows, "done", "failed", "pending")
        pending = self.points(rows, "pending")
        proposals: list[tuple[Tensor, str]] = []
        for index in range(count):
            seed = self._proposal_seed(len(rows) + index)
            point, origin = self._initial(rows, taken, seed), "initial"
            if point is None and index == 0:
                point, origin = self._repeat(rows, seed), "repeat"
            if point is None and index == 0:
                point, origin = self._probe(rows, taken, seed), "probe"
            if point is None:
                criterion = self._strategy(
                    self._model(rows),
                    self.problem,
                    X_pending=pending if len(pending) else None,
                    seed=child_seed(seed, 0),
                    **self.aim.options(self._strategy),
                )
                point = propose(criterion, self._searched, taken.to(self.device), seed)
                origin = "strategy"
            point = point.detach().to(taken)
            if (
                origin != "repeat"
                and (point := unrepeated(point, self._searched, taken, rows)) is None
            ):
                break
            proposals.append((point, origin))
            taken, pending = torch.cat([taken, point[None]]), torch.cat([pending, point[None]])
        return proposals

    def _proposal_seed(self, num_rows: int) -> int:
        return child_seed(self.seed, _PROPOSALS, num_rows)

    def _initial(self, rows: Sequence[Row], taken: Tensor, seed: int) -> Tensor | None:
        point = initial_point(self.problem, taken, seed)
        if point is not None and self._searched is not self.problem:
            point = initial_point(self._searched, taken, seed)
        if point is None and len(select(rows, "done")) < _LEAST_TO_FIT:
            return space_filling_point(self._searched, taken, seed)
        return point

    def _repeat(self, rows: Sequence[Row], seed: int) -> Tensor | None:
        if not wants_repeat(rows, self._fitted(rows)):
            return None
        return near_repeat(self._searched, self.points(rows, "done"), seed)

    def _probe(self, rows: Sequence[Row], taken: Tensor, seed: int) -> Tensor | None:
        regions = self._failure_regions(rows)
        if (
            not regions
            or self.aim.is_one_probability(self.problem)
            or not may_probe(
                rows, wasted=lambda row: bool(fails(regions(self.points([row], "failed"))))
            )
        ):
            return None
        unrestricted = SetEstimate(self._fitted(rows), self.problem, seed=self.seed)
        return edge_probe(regions, unrestricted, taken, seed)

    def _with_failures(self, finished: Sequence[Row]) -> Model:
        model, regions = self._fitted(finished), self._failure_regions(finished)
        return with_failures(model, regions) if regions else model

    def _failure_regions(self, rows: Sequence[Row]) -> FailureRegions:
        return self._kept(self._learn_regions, select(rows, "done", "failed"))

    def _kept(self, build: Callable[[list[Row]], _Built], rows: list[Row]) -> _Built:
        """`build(rows)`, computed again only once the rows have changed."""
        latest = self._latest.get(build.__name__)
        if latest is None or latest[0] != rows:
            latest = self._latest[build.__name__] = rows, build(rows)
        return latest[1]

    def _estimate(self, finished: Sequence[Row]) -> SetEstimate:
        return SetEstimate(self._model(finished), self.problem, seed=self.seed)

    def _wild(self, done: Sequence[Row]) -> list[Row]:
        return wild_rows(done, self.problem)

    def _learn_regions(self, finished: Sequence[Row]) -> FailureRegions:
        successes, failures = self.points(finished, "done"), self.points(finished, "failed")
        seed = child_seed(self.seed, _FAILURES, len(finished))
        return FailureRegions(successes, failures, self.problem.box, seed)

    def _fit(self, done: Sequence[Row]) -> Model:
        problem = self.problem
        X, Y = table(done, problem.input_names), table(done, problem.output_names)
        Yvar = table(done, [variance_name(name) for name in problem.output_names])
        X, Y, Yvar = (part.to(self.device) for part in (X, Y, Yvar))
        if self._surrogate is not None:
            return _own_model(self._surrogate, X, Y, problem, Yvar)
        stored = self.store.get("warm_start")
        warm_start = stored["state"] if stored and stored["of"] == self._layout() else None
        return fit_outputs(X, Y, problem, Yvar, warm_start)

    def _layout(self) -> list[Any]:
        """What a warm start's numbers refer to."""
        return [list(self.problem.input_names), list(self.problem.output_names)]


def _own_model(fit: SurrogateFit, X: Tensor, Y: Tensor, problem: Problem, Yvar: Tensor) -> Model:
    """The user's surrogate, which must not lose a known noise variance."""
    noise = {"Yvar": None if Yvar.isnan().all() else Yvar}
    try:
        inspect.signature(fit).bind(X, Y, problem, **noise)
    except TypeError:
        if noise.pop("Yvar") is not None:
            raise TypeError(
                "The study has known noise variances, so `surrogate` must take them: "
                "give it the arguments (X, Y, problem, Yvar)."
            ) from None
    model = fit(X, Y, problem, **noise)
    if not isinstance(model, Model):
        raise TypeError(f"`surrogate` must return a BoTorch model, not {model!r}.")
    return model
