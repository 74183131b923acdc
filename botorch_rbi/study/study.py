"""A sequential experiment that learns the reliable set of a problem."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Self

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.arrays import check_count, check_share
from botorch_rbi.estimate.reliable_set import SetEstimate
from botorch_rbi.problem.problem import Problem, check_problem
from botorch_rbi.simulators.calls import RETRIES, Simulator, check_simulator
from botorch_rbi.study.aim import Aim
from botorch_rbi.study.driver import Driver
from botorch_rbi.study.limits import MAX_POINTS, MAX_WORKERS
from botorch_rbi.study.planner import Planner, SurrogateFit, table
from botorch_rbi.study.rows import Row, select, tally
from botorch_rbi.study.storage import Store
from botorch_rbi.study.strategies import STRATEGIES, Strategy, built_in
from botorch_rbi.study.told import tell


class Study:
    """Chooses the simulator calls that reveal a problem's reliable set, and keeps their results.

    Args:
        problem: What to find.
        strategy: "rbi", "straddle", "bect", "random", or a callable
            `(model, problem, X_pending=, seed=) -> AcquisitionFunction`.
        surrogate: A callable `(X, Y, problem) -> Model` to use in place of `fit_surrogate`.
        storage: An SQLite file, to which every proposal and result is committed as it happens.
            Opening it again resumes the study, also with other limits, α or distributions.
        seed: Fixes every choice. By default the stored study's, and 0 for a new one.
        cost: Aim the calls at the cheapest reliable design, and not at the whole set. It is a cheap
            function, as `SetEstimate.minimize` takes it. A stored study may change its cost.
        device: Where the surrogate, the criterion and the estimate compute, such as "cuda". Points
            and results stay on the CPU, and the device is not stored.

    Examples:
        >>> study = Study(problem, storage="beam.db")
        >>> study.run(beam, budget=40)
        >>> study.estimate().contains([[2.5, 3.5]])
    """

    def __init__(
        self,
        problem: Problem,
        strategy: str | Strategy = "rbi",
        surrogate: SurrogateFit | None = None,
        storage: str | os.PathLike[str] | None = None,
        seed: int | None = None,
        cost: Callable[..., Any] | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        check_problem(problem)
        aim = Aim(cost)
        aim.identity(problem)  # Refuses a cost that cannot be computed, before any call is spent.
        build = built_in(strategy) if isinstance(strategy, str) else strategy
        if not callable(build) or isinstance(build, AcquisitionFunction):
            raise ValueError(
                f"`strategy` must be one of {list(STRATEGIES)} or a callable that builds an "
                f"acquisition function, not {strategy!r}."
            )
        if surrogate is not None and (not callable(surrogate) or isinstance(surrogate, Model)):
            raise TypeError("`surrogate` must be a callable (X, Y, problem) -> Model.")
        if storage is not None and not (isinstance(storage, str | os.PathLike) and storage):
            raise TypeError(f"`storage` must be the path of a file, not {storage!r}.")
        if seed is not None:
            seed = check_count(seed, "seed", least=0)
        device = _usable(device)
        self._store = Store(storage, problem.input_names, problem.output_names, problem.constants)
        stored_seed = self._store.get("seed")
        if seed is None:
            seed = stored_seed or 0
        elif seed != stored_seed:
            self._store.set("seed", seed)
        self._planner = Planner(problem, self._store, build, surrogate, seed, aim, device)

    def __repr__(self) -> str:
        return f"Study({tally(self.rows)})"

    @property
    def problem(self) -> Problem:
        """What the study is to find."""
        return self._planner.problem

    @property
    def cost(self) -> Callable[..., Any] | None:
        """The cost whose optimum the calls aim at, if any."""
        return self._planner.aim.cost

    @property
    def rows(self) -> list[Row]:
        """Every point in order, with its `id`, `state`, `inputs`, `outputs` and `reason`."""
        return self._store.rows()

    @property
    def X(self) -> Tensor:
        """The `n x d` points of the successful evaluations."""
        return self._planner.points(self.rows, "done")

    @property
    def Y(self) -> Tensor:
        """Their `n x outputs` values, in the order of the problem's `event`."""
        return table(select(self.rows, "done"), self.problem.output_names)

    @property
    def X_pending(self) -> Tensor:
        """The `p x d` points that were proposed and have no result yet."""
        return self._planner.points(self._store.rows(pending_only=True), "pending")

    @property
    def X_failed(self) -> Tensor:
        """The `f x d` points where the simulator failed."""
        return self._planner.points(self.rows, "failed")

    @property
    def model(self) -> Model:
        """The surrogate of the successful evaluations, in the problem's units."""
        return self._planner.model(self.rows)

    def estimate(self, calls: int | None = None) -> SetEstimate:
        """The reliable set as now known. Where the simulator fails, the event is violated.

        Args:
            calls: Use only so many of the first results and failures, to see how the study went.
        """
        finished = select(self.rows, "done", "failed")
        if calls is None or check_count(calls, "calls") >= len(finished):
            return self._planner.estimate(finished)
        return self._planner.without_hindsight().estimate(finished[:calls])

    def ask(self, q: int = 1) -> Tensor:
        """The next `q x d` points, which stay pending until they are told or retracted."""
        q = check_count(q, "q")
        if q > self._store.room():
            raise ValueError(
                f"`q` = {q} would take the study past its limit of {MAX_POINTS} points."
            )
        return self._planner.points(self._planner.add_proposals(q), "pending")

    def tell(self, X: Any, Y: Any, Yvar: Any = None) -> None:
        """Records results, for any points, asked for or not.

        Args:
            X: `n x d` points. One that matches a pending point, up to rounding, answers it.
                Points far outside the box get a warning, or are refused if off by a factor of 100.
            Y: `n` or `n x outputs` values. NaN, infinity or None records a failure. Further named
                outputs are kept for an event that may use them later.
            Yvar: The variances of the noise on `Y`, in its shape or as one number; NaN if unknown.
        """
        tell(self._store, self.problem, X, Y, Yvar)

    def retract(self, ids: int | Sequence[int], reason: str = "") -> None:
        """Sets aside wrong or abandoned rows, which then count for nothing but stay on record.

        Args:
            ids: The `id` of one or more of `rows`.
            reason: A note that is kept with them.
        """
        checked = [check_count(id, "ids") for id in np.ravel(ids).tolist()]
        self._store.retract(checked, str(reason))

    def run(
        self,
        simulator: Simulator,
        budget: int,
        executor: Executor | None = None,
        workers: int | None = None,
        tolerance: float | None = None,
        retries: int = RETRIES,
        progress: bool = True,
        design: Any = None,
    ) -> Self:
        """Calls the simulator until the study holds `budget` points, pending ones first.

        An exception, NaN, infinity, None or a missing output is recorded as a failure, and the
        study learns to avoid regions that fail. A lost worker, exit code 75 or an `Accident` is
        retried and never learned.

        Args:
            simulator: A `Program`, or a function that takes one point by name and returns a number
                or a mapping of outputs.
            budget: The total: the initial design, told points and failures count.
            executor: Where calls run: a thread or process pool, or Dask's
                `client.get_executor()`.
            workers: How many calls to keep in flight; by default the size of a thread or process
                pool, and otherwise 1. Without an executor, they run in threads.
            tolerance: Stop early at this relative error: of the set's volume that is misclassified,
                of the least `cost`, or of one failure probability's 95% interval.
            retries: How often a call is tried again after an accident, with growing pauses.
            progress: Whether to show a progress bar.
            design: Spend the calls on this one design, to verify it.

        Raises:
            SimulatorError: Every early call failed, or accidents did not end.
            StorageError: The file could not be written.
        """
        budget, retries = check_count(budget, "budget"), check_count(retries, "retries", least=0)
        if budget > MAX_POINTS:
            raise ValueError(f"`budget` = {budget} is past the limit of {MAX_POINTS} points.")
        if workers is not None and check_count(workers, "workers") > MAX_WORKERS:
            raise ValueError(f"`workers` = {workers} is past the limit of {MAX_WORKERS}.")
        if tolerance is not None:
            check_share(tolerance, "tolerance")
        arguments = [*self.problem.input_names, *self.problem.constants]
        check_simulator(simulator, arguments, self.problem.output_names)
        planner = self._planner
        if design is not None:
            planner = planner.aimed(Aim.at(design, self.problem))
        Driver(planner, simulator, budget, executor, workers, tolerance, retries).run(progress)
        return self


def _usable(device: Any) -> torch.device:
    try:
        probe = torch.ones(1, dtype=torch.double, device=device)
        probe.item()
    except (RuntimeError, TypeError, AssertionError, ImportError) as error:
        raise ValueError(
            f"`device` must be a torch device that has double precision, and {device!r} is not "
            f"one here: {str(error).splitlines()[0]}"
        ) from None
    return probe.device


def check_study(study: Any) -> None:
    """Refuses anything but a `Study`."""
    if not isinstance(study, Study):
        raise TypeError(f"`study` must be a Study, not {type(study).__name__}.")
