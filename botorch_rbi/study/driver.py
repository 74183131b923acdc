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
from botorch_rbi.study.outage import outage, row_to_check, streak
from botorch_rbi.study.planner import Planner
from botorch_rbi.study.rows import Row, select, spent, tally
from botorch_rbi.study.stopping import credible_error, has_converged
from botorch_rbi.study.storage import StorageError

# So many failures before the first success mean a broken simulator, not a failing region.
EARLY_FAILURES = 8
# Stored checks of another version measured something else, and are void.
_CHECKS_VERSION = 2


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
        self._outcomes: dict[int, Outcome] = {}

    def run(self, progress: bool) -> None:
        """Runs until the budget is spent or the tolerance is met."""
        bar = tqdm(total=self._budget, initial=self._count(), unit="call", disable=not progress)
        try:
            with bar, self._calls:
                # An earlier run may have been killed before it could do this.
                self._set_aside(outage(self._judged()))
                self._fill_workers()
                while len(self._calls):
                    name, outcome = self._calls.next_finished()
                    self._outcomes[self._started[name].id] = outcome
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
        if failures := outage(self._judged()) or self._early_failures():
            self._give_up(failures)
        self._planner.note_wild(self._store.rows())

    def _count(self) -> int:
        rows = self._store.rows()
        return min(self._budget, spent(rows) - len(select(rows, "pending")))

    def _judged(self) -> list[Row]:
        return self._planner.judged(self._store.rows())

    def _fill_workers(self) -> None:
        while len(self._calls) < self._calls.workers and not self._is_in_doubt():
            row = self._check() or self._adopt_pending() or self._propose()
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

    def _check(self) -> Row | None:
        """After a streak of failures, adds a row that repeats a success."""
        if (success := row_to_check(self._judged())) is None:
            return None
        with self._store.transaction():
            if spent(self._store.rows()) >= self._budget:
                return None
            self._store.assign(self._store.add(success.inputs, "check"), self._me)
            return self._store.rows()[-1]

    def _propose(self) -> Row | None:
        planner, tolerance = self._planner, self._tolerance
        if tolerance is not None and has_converged(
            self._errors(), tolerance, planner.aim.is_one_probability(planner.problem)
        ):
            return None
        added = self._planner.add_proposals(1, self._budget, self._me)
        return added[0] if added else None

    def _errors(self) -> list[float]:
        """The expected error at each check. They are stored, so a finished study stays finished."""
        rows = self._store.rows()
        if not self._planner.is_past_initial_design(rows):
            return []
        # A changed problem or aim, or a retraction, voids the checks so far.
        problem, aim = self._planner.problem, self._planner.aim
        basis = [
            _CHECKS_VERSION,
            problem.fingerprint,
            aim.identity(problem),
            len(select(rows, "retracted")),
        ]
        stored = self._store.get("checks")
        errors = stored["errors"] if stored and stored["of"] == basis else {}
        if (results := str(len(select(rows, "done")))) not in errors:
            errors[results] = credible_error(self._planner.estimate(rows), int(results), aim)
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

    def _early_failures(self) -> list[Row]:
        """This run's failures, if the study has no success that could be checked."""
        rows = self._store.rows()
        return [] if select(rows, "done") else [r for r in streak(rows) if r.id in self._outcomes]

    def _is_in_doubt(self) -> bool:
        """Whether the simulator seems broken, or this run awaits the check that will tell."""
        rows = self._judged()
        running = {row.id for row in self._started.values()} - set(self._outcomes)
        awaited = any(row.origin == "check" and row.id in running for row in rows)
        # Failures tend to finish first, so each further worker adds one.
        early = len(self._early_failures()) >= EARLY_FAILURES + self._calls.workers - 1
        return awaited or early or bool(outage(rows))

    def _set_aside(self, failures: Sequence[Row]) -> None:
        # Once the simulator is mended, these must neither count nor mark a region as failing.
        if failures:
            self._store.retract([row.id for row in failures], "the simulator was broken")

    def _give_up(self, failures: Sequence[Row]) -> None:
        self._set_aside(failures)
        first, count = failures[0], len(failures)
        what = (
            f"The last {count} calls failed, one of them at a point that had worked before. They"
            if any(row.origin == "check" for row in failures)
            else f"All of the first {count} calls failed, and"
        )
        error = SimulatorError(
            f"{what} were set aside: mend the simulator, and run the study again. "
            f"The first error, at {first.inputs}: {first.reason}"
        )
        if first.id in self._outcomes and (traceback := self._outcomes[first.id].traceback):
            error.add_note(traceback)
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
