"""The loop of `Study.run`: keep the workers busy, and commit each result as it comes."""

import hashlib
import json
import os
import socket
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress

import psutil
from tqdm import tqdm

from botorch_rbi.simulators.calls import Calls, Simulator
from botorch_rbi.simulators.outcome import Outcome, SimulatorError
from botorch_rbi.study.planner import Planner
from botorch_rbi.study.rows import Row, select, spent, tally
from botorch_rbi.study.stopping import credible_error, has_converged
from botorch_rbi.study.storage import StorageError

# So many failures before the first success of a run mean a broken simulator, not a failing region.
EARLY_FAILURES = 8


class Driver:
    """One run of a simulator for a study. The arguments are those of `Study.run`."""

    def __init__(
        self,
        planner: Planner,
        simulator: Simulator,
        budget: int,
        executor: Executor | None,
        workers: int | None,
        tolerance: float | None,
        retries: int,
    ) -> None:
        self._planner, self._store = planner, planner.store
        self._budget, self._tolerance = budget, tolerance
        outputs = planner.problem.output_names
        self._calls = Calls(simulator, outputs, executor, workers, retries, self._record)
        self._me = _process_name(os.getpid())
        self._started: dict[str, Row] = {}
        self._early_failures: list[tuple[Row, Outcome]] = []
        self._has_succeeded = False

    def run(self, progress: bool) -> None:
        """Runs until the budget is spent or the tolerance is met."""
        bar = tqdm(total=self._budget, initial=self._count(), unit="call", disable=not progress)
        try:
            with bar, self._calls:
                self._fill_workers()
                while len(self._calls):
                    self._note(*self._calls.next_finished())
                    if progress:
                        bar.set_postfix_str(tally(self._store.rows()), refresh=False)
                        bar.update(self._count() - bar.n)
                    self._fill_workers()
        except SimulatorError as error:
            raise SimulatorError(
                f"{error} Nothing was learned from this, and every result is kept: "
                "run the study again to retry its pending points."
            ) from error.__cause__
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("Every finished result is kept. Run the study again to resume.")
            raise
        finally:
            self._release()
        if self._early_failures and (self._seems_broken() or not self._any_result()):
            self._give_up()

    def _count(self) -> int:
        rows = self._store.rows()
        return min(self._budget, spent(rows) - len(select(rows, "pending")))

    def _any_result(self) -> bool:
        return bool(select(self._store.rows(), "done"))

    def _fill_workers(self) -> None:
        while len(self._calls) < self._calls.workers and not self._seems_broken():
            row = self._adopt_pending() or self._propose()
            if row is None:
                return
            name = self._call_name(row)
            self._started[name] = row
            self._calls.submit(name, row.inputs)

    def _adopt_pending(self) -> Row | None:
        """Takes over a pending row that nobody is running, if the budget has room for it."""
        with self._store.transaction():
            rows = self._store.rows()
            mine = {row.id for row in self._started.values()}
            idle = [
                row
                for row in select(rows, "pending")
                if row.id not in mine and (row.driver == self._me or not _is_alive(row.driver))
            ]
            if not idle or spent(rows) - len(idle) >= self._budget:
                return None
            self._store.assign(idle[0].id, self._me)
            return idle[0]

    def _propose(self) -> Row | None:
        if self._tolerance is not None and has_converged(self._errors(), self._tolerance):
            return None
        added = self._planner.add_proposals(1, self._budget, self._me)
        return added[0] if added else None

    def _errors(self) -> list[float]:
        """The expected error at each check. They are stored, so a finished study stays finished."""
        rows = self._store.rows()
        if not self._planner.is_past_initial_design(rows):
            return []
        # A changed problem or a retraction voids the checks so far.
        basis = [repr(self._planner.problem), len(select(rows, "retracted"))]
        stored = self._store.get("checks")
        errors = stored["errors"] if stored and stored["of"] == basis else {}
        if (results := str(len(select(rows, "done")))) not in errors:
            errors[results] = credible_error(self._planner.estimate(rows), int(results))
            self._store.set("checks", {"of": basis, "errors": errors})
        return list(errors.values())

    def _call_name(self, row: Row) -> str:
        """The same when the row is resumed, and different for any other row of any study."""
        key = json.dumps([self._store.get("identity"), row.inputs], sort_keys=True)
        return f"{row.id:04d}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"

    def _record(self, name: str, outcome: Outcome) -> None:
        row = self._started[name]
        try:
            with self._store.transaction():
                now = self._store.rows()[row.id - 1]
                # A driver on another machine may have collected the same call.
                if now.state == "pending" or now.outputs != outcome.outputs:
                    self._store.finish(row.id, row.inputs, outcome)
        except StorageError as error:
            result = outcome.failure or outcome.outputs
            raise StorageError(
                f"{error} The result {result} of row {row.id} is not in it."
            ) from None

    def _note(self, name: str, outcome: Outcome) -> None:
        if outcome.failure is None:
            self._has_succeeded = True
            self._early_failures.clear()
        elif not self._has_succeeded:
            self._early_failures.append((self._started[name], outcome))

    def _seems_broken(self) -> bool:
        # Failures tend to finish first, so each further worker adds one.
        return len(self._early_failures) >= EARLY_FAILURES + self._calls.workers - 1

    def _give_up(self) -> None:
        failures: Sequence[tuple[Row, Outcome]] = sorted(
            self._early_failures, key=lambda failure: failure[0].id
        )
        # Once the simulator is mended, these must neither count nor mark a region as failing.
        self._store.retract([row.id for row, _ in failures], "every early call failed")
        row, outcome = failures[0]
        error = SimulatorError(
            f"All of the first {len(failures)} calls failed, and were set aside. "
            f"The first error, at {row.inputs}: {outcome.failure}"
        )
        if outcome.traceback:
            error.add_note(outcome.traceback)
        raise error

    def _release(self) -> None:
        with suppress(StorageError), self._store.transaction():
            for row in self._store.rows():
                if row.driver == self._me:
                    self._store.assign(row.id, None)


def _process_name(pid: int) -> str:
    # With its start time, since the system reuses ids.
    return f"{socket.gethostname()} {pid} {psutil.Process(pid).create_time():.0f}"


def _is_alive(driver: str | None) -> bool:
    """Whether `driver` is a live process on this machine."""
    if driver is None:
        return False
    pid = int(driver.split()[-2])
    try:
        return _process_name(pid) == driver and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
