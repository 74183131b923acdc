"""A Gaussian-process stand-in for an expensive response, refined where a calibration needs it."""

import hashlib
import math
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from botorch_rbi._utils.arrays import as_rows, check_count
from botorch_rbi.calibration.cells import Cells
from botorch_rbi.calibration.selection import most_informative, spread_out
from botorch_rbi.problem.box import Axis, Box
from botorch_rbi.simulators.calls import Calls
from botorch_rbi.simulators.outcome import SimulatorError
from botorch_rbi.simulators.program import Program
from botorch_rbi.surrogate.fit import MAX_TRAINING_POINTS, fit_output
from botorch_rbi.surrogate.model import Surrogate

# Errors, in standard deviations of the observations: below the first no more solves are needed,
# and above the second the posterior is not that of the real response.
NEGLIGIBLE_ERROR, TOLERABLE_ERROR = 0.02, 0.2


class Emulator:
    """An expensive `response` for `calibrate`, which solves it only `budget` times or fewer.

    It keeps its solves, so a later calibration starts from them.

    Args:
        solve: A simulator as a `Study` takes it: a `Program`, or a function of one point by name
            that returns a number or a mapping.
        inputs: The names of the random inputs, in the order of their columns, and then those of
            the test conditions.
        outputs: The names of the outputs, in the order of the observations' columns.
        budget: The most solves in all, failed ones included.
        executor: Where solves run: any `concurrent.futures.Executor`.
        workers: How many solves to keep in flight. The default is the size of the pool, or 1.
        name: Starts the names of a `Program`'s folders. If an interrupted calibration is repeated
            under the same name, it reads the finished solves from there.
        limits: For an output the `(lower, upper)` values at which a test stops, such as
            `(None, 1e7)` for run-outs. `solve` returns the uncut value, which is smooth.

    Attributes:
        X: The `n x d` inputs of the successful solves.
        Y: Their `n x m` outputs.
        failures: The inputs of each failed solve, with the reason.
        error: The root mean square error with which the latest solves were predicted, in standard
            deviations of the observations along their worst principal axis.
    """

    def __init__(
        self,
        solve: Callable[..., Any],
        inputs: Sequence[str],
        outputs: Sequence[str],
        budget: int,
        executor: Executor | None = None,
        workers: int | None = None,
        name: str | None = None,
        limits: Mapping[str, tuple[float | None, float | None]] | None = None,
    ) -> None:
        self.inputs, self.outputs = _names(inputs, "inputs"), _names(outputs, "outputs")
        self.budget = check_count(budget, "budget", least=4 * len(self.inputs) + 8)
        if budget > MAX_TRAINING_POINTS:
            raise ValueError(f"`budget` must be at most {MAX_TRAINING_POINTS}, not {budget}.")
        if name is not None and not re.fullmatch(r"[\w-]+", name):
            raise ValueError(f"`name` must be letters, digits, '_' and '-', not {name!r}.")
        if isinstance(solve, Program):
            solve.check(self.inputs)
        workers = None if workers is None else check_count(workers, "workers")
        self._calls = (solve, self.outputs, executor, workers)
        self._workers = Calls(*self._calls).workers
        self._limits = _limits(limits or {}, self.outputs)
        self._name = name or uuid.uuid4().hex[:8]
        self.X = torch.empty(0, len(self.inputs), dtype=torch.double)
        self.Y = torch.empty(0, len(self.outputs), dtype=torch.double)
        self.failures: list[tuple[dict[str, float], str]] = []
        self.error = math.inf
        self._models: list[Surrogate] = []

    @property
    def num_solves(self) -> int:
        return len(self.X) + len(self.failures)

    def __call__(self, rows: Tensor) -> dict[str, Tensor]:
        """The predicted outputs for `rows x d` inputs, by name."""
        if not self._models:
            raise RuntimeError("An Emulator predicts only once `calibrate` has built it.")
        points = as_rows(rows, self.inputs, "rows", finite=False).cpu()
        cut = torch.stack([model.predict(points) for model in self._models], -1).clamp(
            *self._limits
        )
        return dict(zip(self.outputs, cut.unbind(-1), strict=True))

    def refine(
        self, anywhere: Tensor, plausible: Callable[[], tuple[Tensor, Tensor]], progress: bool
    ) -> None:
        """Solve in batches, until a batch was predicted well or the budget is spent.

        Args:
            anywhere: Inputs that the priors allow.
            plausible: Draws inputs that fit the observations, according to the emulator so far. It
                also gives rows with the scatter of the measurements, against which errors count.
            progress: Whether to show the solves.
        """
        anywhere = self._candidates(anywhere)
        box = _box_around(anywhere)
        with tqdm(
            desc="Solving",
            total=self.budget,
            initial=self.num_solves,
            unit="solve",
            disable=not progress,
        ) as bar:
            missing = min(self.budget // 3, 10 * len(box)) - len(self.X)
            self._solve(anywhere[spread_out(box.to_unit(anywhere), self._affordable(missing))], bar)
            self._fit(box)
            while True:
                candidates, scatter = (rows.cpu() for rows in plausible())
                candidates, known = self._candidates(candidates), len(self.X)
                cells = Cells(scatter, len(scatter), 1)
                spread = cells.project(scatter).std(-1).clamp(1, 3)
                count = self._affordable(max(5, self.budget // 8))
                if not count:
                    self.error = max(self.error, self._expected_error(candidates, cells, spread))
                    return
                chosen = self._most_informative(candidates, count, scatter.std(0))
                if not len(chosen):
                    self.error = self._expected_error(candidates, cells, spread)
                    return
                self._solve(chosen, bar)
                if len(self.X) > known:
                    predicted = torch.stack(list(self(self.X[known:]).values()), dim=-1)
                    self.error = _error(
                        predicted, self.Y[known:].clamp(*self._limits), cells, spread
                    )
                    self._fit(box)
                    if self.error < NEGLIGIBLE_ERROR:
                        return

    def _affordable(self, wanted: int) -> int:
        full_batches = math.ceil(max(wanted, 0) / self._workers) * self._workers
        return min(full_batches, (self.budget - self.num_solves) // (1 if len(self.X) else 2))

    def _candidates(self, inputs: Tensor) -> Tensor:
        if inputs.shape[-1] != len(self.inputs):
            raise ValueError(
                f"`simulator` returns {inputs.shape[-1]} inputs, not those of {self.inputs}."
            )
        return inputs[inputs.isfinite().all(-1)].cpu().unique(dim=0)

    def _solve(self, points: Tensor, bar: tqdm) -> None:
        named = {}
        for number, values in enumerate(points.tolist(), start=self.num_solves):
            digest = hashlib.sha256(repr(values).encode()).hexdigest()[:8]
            named[f"{self._name}-{number:04d}-{digest}"] = dict(
                zip(self.inputs, values, strict=True)
            )
        waiting, outcomes = list(reversed(named)), {}
        try:
            with Calls(*self._calls) as calls:
                while waiting or len(calls):
                    while waiting and len(calls) < calls.workers:
                        calls.submit(waiting[-1], named[waiting.pop()])
                    name, outcomes[name] = calls.next_finished()
                    bar.update()
        finally:
            # In the order of asking, so that the result does not depend on who finished first.
            for name in filter(outcomes.__contains__, named):
                if failure := outcomes[name].failure:
                    self.failures.append((named[name], failure))
                else:
                    self.X = torch.cat([self.X, as_rows(named[name], self.inputs, "inputs")])
                    self.Y = torch.cat([self.Y, as_rows(outcomes[name].outputs, self.outputs, "Y")])

    def _fit(self, box: Box) -> None:
        if len(self.X) < 2 and self.failures:
            raise SimulatorError(
                f"{len(self.failures)} of {self.num_solves} solves failed. The last one: "
                f"{self.failures[-1][1]}"
            )
        starts: list[Any] = [m.warm_start for m in self._models] or [None] * len(self.outputs)
        self._models = [
            fit_output(self.X, y, box, warm_start=s) for y, s in zip(self.Y.T, starts, strict=True)
        ]

    def _covariances(self, points: Tensor) -> Tensor:
        """The `m x c x c` posterior covariances of the outputs, to first order in the warp."""
        return torch.stack([model.covariance(points) for model in self._models])

    def _expected_error(self, points: Tensor, cells: Cells, spread: Tensor) -> float:
        sd = self._covariances(points).diagonal(dim1=-2, dim2=-1).mean(-1).relu().sqrt()
        return float(((cells.axes * sd / cells.scale).norm(dim=-1) / spread).max())

    def _most_informative(self, candidates: Tensor, count: int, scales: Tensor) -> Tensor:
        failed = [list(point.values()) for point, _ in self.failures]
        points = torch.cat([candidates, candidates.new_tensor(failed).view(-1, len(self.inputs))])
        covariances = self._covariances(points) / scales.where(scales > 0, 1.0).view(-1, 1, 1) ** 2
        tried = torch.cat([self.X, points[len(candidates) :]])
        untried = ~(candidates[:, None] == tried).all(-1).any(-1)
        return candidates[most_informative(covariances, untried, count)]


def _names(names: Sequence[str], argument: str) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    if not listed or len(set(listed)) < len(listed) or not all(isinstance(n, str) for n in listed):
        raise ValueError(f"`{argument}` must be a list of different names, not {names!r}.")
    return listed


def _limits(limits: Mapping[str, Any], outputs: list[str]) -> Tensor:
    ends = torch.tensor([[-math.inf, math.inf]] * len(outputs), dtype=torch.double)
    for name, (lower, upper) in limits.items():
        pair = [-math.inf if lower is None else lower, math.inf if upper is None else upper]
        if name not in outputs or not pair[0] < pair[1]:
            raise ValueError(f"`limits` must give (lower, upper) for some of {outputs}: {limits}.")
        ends[outputs.index(name)] = ends.new_tensor(pair)
    return ends.T


def _box_around(points: Tensor) -> Box:
    ends = points.quantile(points.new_tensor([0.005, 0.995]), dim=0).T.tolist()
    return Box(Axis(low, high if high > low else low + (abs(low) or 1.0)) for low, high in ends)


def _error(predicted: Tensor, solved: Tensor, cells: Cells, spread: Tensor) -> float:
    misses = cells.project(predicted) - cells.project(solved)
    return float((misses.square().mean(-1).sqrt() / spread).max())
